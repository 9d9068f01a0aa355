"""The first pass of every fit: moments, which also tell the ranges and the spread of the data."""

import operator

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.conditioning import Spread, spread_of
from nltfast._algebra.moments import Moments, truncated
from nltfast._algebra.plans import entry_count
from nltfast._algebra.price import working_bytes
from nltfast._algebra.reduction import NO_FOLD, Reduction, outside_each
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._passes.runner import Runner
from nltfast._passes.sums import SumMoments
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array
from nltfast._support.errors import Overflow
from nltfast._support.memory import require_memory

FEWER_TERMS = "Lower Q, use fewer inputs, or choose fewer terms with terms=."


class Survey:
    def __init__(self, moments: Moments, terms: AllTerms, folds: Folds | None = None) -> None:
        self.moments, self.terms, self.folds = moments, terms, folds
        if not np.isfinite(moments.sums).all():
            raise Overflow(
                "Sums of the squares of X, y or the weights overflow float64. Rescale the largest."
            )
        self.require_moderate_targets(1e140)
        self._outside = outside_each(moments.sums, operator.add)
        self._spreads: dict[int, Spread] = {}
        self.low, self.high = moments.extent.low[: terms.d], moments.extent.high[: terms.d]
        self.largest = np.maximum(-self.low, self.high)

    def weight(self, fold: int = NO_FOLD) -> float:
        """Of the rows outside a fold, as are `rows` and `spread`."""
        return float(self._outside[fold][0])

    def rows(self, fold: int = NO_FOLD) -> int:
        return int(self.moments.rows.sum() - (0 if fold == NO_FOLD else self.moments.rows[fold]))

    def spread(self, fold: int = NO_FOLD) -> Spread:
        if fold not in self._spreads:
            self._spreads[fold] = spread_of(self.moments, self._outside[fold], self.terms.d)
        return self._spreads[fold]

    def basis(self, terms: Terms) -> Basis:
        if terms.closed:
            return self.moments.basis(terms)
        return Basis(terms, np.zeros(terms.d), np.ldexp(1.0, -np.frexp(self.largest)[1]))

    def y_centre(self, terms: Terms) -> Array:
        return self.moments.centre[terms.d :] * terms.has_constant

    def reduction(self, terms: AllTerms) -> Reduction:
        lower = (
            self.moments if terms is self.terms else truncated(self.moments, self.terms, terms.Q)
        )
        return Reduction(self.basis(terms), self.y_centre(terms), lower.sums)

    def require_moderate_targets(self, limit: float) -> None:
        """Their squares, and in a sweep the squares of those, must stay within float64."""
        extent, d = self.moments.extent, self.terms.d
        for width in (extent.high[d:] - extent.low[d:]).tolist():
            if width and not 1 / limit <= width <= limit:
                raise Overflow(
                    f"y spans {width:.3g}, so its squared errors would overflow or vanish in "
                    f"float64. Rescale it to a span between {1 / limit:.0e} and {limit:.0e}."
                )

    def require_finite_powers(self, terms: Terms) -> None:
        if not np.isfinite(terms.values_at(self.largest)).all():
            column = int(self.largest.argmax())
            raise Overflow(
                f"Powers of X overflow float64 at degree {terms.Q}: column {column} reaches "
                f"{self.largest[column]:.3g}. Rescale it, or lower Q."
            )


def moment_terms(terms: Terms) -> AllTerms:
    """Degree 1 at least, since the spread needs it."""
    return terms if isinstance(terms, AllTerms) and terms.Q else all_terms(terms.d, 1)


def require_room(terms: Terms, targets: int = 1, folds: int = 1) -> None:
    for each in (terms, moment_terms(terms)):
        entries = entry_count(each, isinstance(each, AllTerms)) + targets * each.D
        needed = working_bytes(each.D, entries, folds)
        require_memory(needed, terms.D, "the tables of a fit", FEWER_TERMS)


def take_survey(runner: Runner, terms: Terms, folds: Folds | None = None) -> Survey:
    summed = moment_terms(terms)
    return Survey(runner.run(SumMoments(summed, runner.reader.targets, folds)), summed, folds)
