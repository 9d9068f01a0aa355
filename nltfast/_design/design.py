"""The matrix Z, known only by what it can do."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.moments import truncated
from nltfast._algebra.plans import entry_count
from nltfast._algebra.price import working_bytes
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._design.gram import SumMoments, SumProducts, Triangularize
from nltfast._design.losses import RequireDomain, SumLosses
from nltfast._design.statistics import Statistics, SumColumns, require_finite_sums
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._passes.sample import spread_rows
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.memory import require_memory

FEWER_TERMS = (
    "Lower Q, use fewer inputs, choose fewer terms with terms=, or let fit_sparse choose them."
)
_PENALIZE = "With an alpha or an l1, fit_linreg and fit_logreg need no such tables."


def gram_bytes(terms: Terms, targets: int = 1, folds: int = 1) -> int:
    entries = entry_count(terms, isinstance(terms, AllTerms)) + targets * terms.D
    return working_bytes(terms.D, entries, folds)


def require_gram_memory(
    terms: Terms, targets: int = 1, folds: int = 1, remedy: str = f"{FEWER_TERMS} {_PENALIZE}"
) -> None:
    require_memory(gram_bytes(terms, targets, folds), terms.D, "the tables of a fit", remedy)


@dataclass(frozen=True, eq=False)
class Design:
    """Z has a row for each row of the runner, and a column for each polynomial of the basis.

    Every w here is in that basis, and every sum is weighted by the rows' sample weights.
    """

    runner: Runner
    basis: Basis
    statistics: Statistics
    folds: Folds | None = None
    moments: Array | None = None
    """The sums of `Moments` in this basis, where the first pass took them."""
    for_gram: bool = False
    """Whether the solver sums ZᵀZ, so that others may have it at no cost."""

    @classmethod
    def of(
        cls, runner: Runner, terms: Terms, folds: Folds | None = None, *, for_gram: bool = False
    ) -> "Design":
        """The first pass. It costs O(d) a row, unless it can give `gram` as well."""
        sums = None
        if for_gram and isinstance(terms, AllTerms) and terms.Q:
            moments = runner.run(SumMoments(terms, runner.targets, folds))
            statistics, sums = Statistics.within(moments, terms), moments.sums
        else:
            statistics = Statistics.of(runner.run(SumColumns(terms.d, folds)))
        runner.check_rounding(*statistics.ranges)
        return cls(runner, statistics.basis(terms), statistics, folds, sums, for_gram)

    @property
    def terms(self) -> Terms:
        return self.basis.terms

    @property
    def marginals(self) -> Marginals:
        return self.statistics.marginals

    def up_to(self, degree: int) -> "Design":
        if degree >= self.terms.Q:
            return self
        moments = None if self.moments is None else truncated(self.moments, self.terms, degree)
        return replace(self, basis=self.basis.over(self.terms.up_to(degree)), moments=moments)

    def require_domain(self, loss: Loss) -> None:
        """Refuse a y that the loss does not admit. Only then a pass runs, to find its row."""
        if not loss.admits(np.array([self.statistics.y_low, self.statistics.y_high])).all():
            self.runner.run(RequireDomain(self.basis, np.zeros((1, self.terms.D)), loss))

    def in_basis(self, basis: Basis) -> "Design":
        return replace(self, basis=basis, moments=None)

    def standardized(self) -> "Design":
        """On inputs of mean 0 and variance 1."""
        return self.in_basis(self.marginals.standardized(self.terms))

    def sample(self, size: int) -> Array:
        """Up to `size` rows of X from the first block, for checks that need no whole pass."""
        pick = functools.partial(spread_rows, size=size)
        samples = (visit(pick) for visit in self.runner.visits())
        return next(rows for rows in samples if rows is not None)

    def losses(self, loss: Loss, w: Array) -> Array:
        """Σ weight·loss of Z·w for each target, where w is (targets, D) or a stack of such."""
        return self.runner.run(SumLosses(self.basis, w, loss))

    def gram(self) -> FoldSystems:
        """ZᵀZ, Zᵀy and yᵀy, for each fold. They are summed only once."""
        return self._gram

    @cached_property
    def _gram(self) -> FoldSystems:
        y_centre = self.statistics.y_centre(self.terms)
        if self.moments is not None:
            return FoldSystems(self.basis, y_centre, self.moments)
        sums = self.runner.run(SumProducts(self.basis, y_centre, self.folds))
        require_finite_sums(sums)
        return FoldSystems(self.basis, y_centre, sums)

    def qr(self) -> FoldSystems:
        """The R of [Z | y], for each fold."""
        copies, D = 6 + 12 * (self.folds.count if self.folds else 1), self.terms.D
        require_memory(8 * copies * D**2, D, "a QR of these inputs", FEWER_TERMS)
        y_centre = self.statistics.y_centre(self.terms)
        triangles = self.runner.run(Triangularize(self.basis, y_centre, self.folds))
        return FoldSystems(self.basis, y_centre, triangles)

    def newton_reduction(self, by_qr: bool) -> Triangularize | SumProducts:
        return (Triangularize if by_qr else SumProducts)(self.basis, np.zeros(1))
