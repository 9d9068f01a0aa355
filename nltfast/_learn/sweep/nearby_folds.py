"""The fits outside all folds at once, by Newton steps from the fit on all rows.

See "Folds near the whole fit" in docs/numerics.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import IndirectBasis
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.rank import Rounding
from nltfast._algebra.systems import Factorization, NormalEquations
from nltfast._design.derivatives import SumNewtonSystem
from nltfast._design.design import Design, gram_bytes
from nltfast._design.gram import SumProducts, transposed_product
from nltfast._design.scores import ScoringJob, scores_of
from nltfast._learn.sweep.validation import Estimate
from nltfast._losses import Loss
from nltfast._solvers.solver import RidgeSolver, Solution, Stop
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array, may_overflow
from nltfast._support.memory import memory_limit

# The error that is allowed in the mean held-out loss, as a share of its scale: none to speak of
# for few rows, where more steps cost little, and otherwise far less than its standard error.
_FEW_ROWS, _TIGHT, _LOOSE = 50_000, 1e-10, 1e-5
_CONDITION = 1e5
_MOST_STEPS, _MOST_FOLDS = 20, 20


class _SumNewtonSystemByFold(SumNewtonSystem):
    uses_positions = True


@dataclass(frozen=True, eq=False)
class SumHeldOut(ScoringJob[Array]):
    """Σ weight·loss for each loss and fold, where a fold is scored with its own row of w."""

    losses: tuple[Loss, ...]
    folds: Folds

    label, outputs = "held-out losses", 16

    @property
    def cost(self) -> int:
        return 4 * self.basis.terms.D

    @may_overflow
    def step(self, block: Block) -> Array:
        totals = np.zeros((len(self.losses), len(self.w)))
        for fold, rows in enumerate(block.rows_by_fold(self.folds)):
            held = block.take(rows)
            score = scores_of(self.basis, held, self.w[[fold]])
            for number, loss in enumerate(self.losses):
                values = loss.value(held.y.T, score)[0]
                totals[number, fold] = values.sum() if held.weight is None else values @ held.weight
        return totals


@dataclass(frozen=True, eq=False)
class SumGradientsOutside(ScoringJob[Array]):
    """For each fold, the gradient of the losses of all other rows, at its own row of w."""

    loss: Loss
    folds: Folds

    label = "gradients of the folds"

    @property
    def outputs(self) -> int:
        return 16 + len(self.w)

    @may_overflow
    def step(self, block: Block) -> Array:
        slopes, y = scores_of(self.basis, block, self.w), np.ascontiguousarray(block.y[:, 0])
        for row, held in zip(slopes, block.rows_by_fold(self.folds), strict=True):
            row[:] = self.loss.slope(y, row)
            row[held] = 0.0
        return transposed_product(self.basis, block, slopes)


class NearbyFolds(NamedTuple):
    """Of one degree and penalty. The design has the basis of the whole fit, and the folds."""

    design: Design
    solver: RidgeSolver
    loss: Loss
    whole: Solution

    def estimates(self, measured: Sequence[Loss]) -> list[Estimate] | None:
        """For each measured loss, or None if the folds need fits of their own."""
        design, folds, w = self.design, self.design.folds, self.whole.w[0]
        assert folds is not None
        if not self._is_suitable(folds):
            return None
        reduce = SumProducts(design.basis, np.zeros(1), folds)
        sums = design.runner.run(_SumNewtonSystemByFold(reduce, w, self.loss, 0))
        systems = FoldSystems(design.basis, reduce.y_centre, sums.system)
        factors = design.runner.each(lambda f: self._factor(systems, f), range(folds.count))
        if not all(map(self._is_sound, factors)):
            return None
        steps = np.array([each.cholesky.backward(each.projections)[:, 0] for each in factors])
        few = design.marginals.rows < _FEW_ROWS
        allowed = (_TIGHT if few else _LOOSE) * design.scale(self.loss, float(sums.loss))
        losses = tuple(dict.fromkeys([*measured, self.loss]))

        def held_out(by_fold: Array) -> dict[Loss, Array]:
            totals = design.runner.run(SumHeldOut(design.basis, by_fold, losses, folds))
            return dict(zip(losses, totals, strict=True))

        totals = None if few else held_out(w + steps)
        quadratic = sums.loss + sum(_quadratic_gain(systems, *each) for each in enumerate(steps))
        if not (totals and 3 * folds.count * abs(totals[self.loss].sum() - quadratic) <= allowed):
            by_fold = self._iterate(factors, w + steps, allowed)
            if by_fold is None:
                return None
            totals = held_out(by_fold)
        weight = design.statistics.fold_weight
        return [Estimate.from_folds(totals[loss], weight) for loss in measured]

    def _is_suitable(self, folds: Folds) -> bool:
        """The loss must be smooth, and the whole fit one that came from a factor of its Hessian."""
        return (
            self.loss.is_likelihood
            and not (self.loss.is_quadratic or self.loss.joint)
            and self.whole.stop is Stop.CONVERGED
            and self.whole.factorization is not None
            and not isinstance(self.design.basis, IndirectBasis)
            and folds.count <= _MOST_FOLDS
            and gram_bytes(self.design.terms) * folds.count <= memory_limit() // 2
        )

    def _factor(self, systems: FoldSystems, fold: int) -> Factorization:
        basis, marginals = self.design.basis, self.design.statistics.outside(fold)
        P = self.solver.penalty.matrix(self.solver.alpha, basis, marginals)
        left_out = None if self.whole.kept is None else ~self.whole.kept
        rounding = Rounding.of(basis, marginals)
        return systems.training(fold).factorize(P, self.whole.w.T, rounding, left_out)

    def _is_sound(self, factor: Factorization) -> bool:
        cholesky, D = factor.cholesky, self.design.terms.D
        return cholesky.kept.sum() == self.whole.rank and cholesky.inverse_norm(D) <= _CONDITION

    @may_overflow
    def _iterate(self, factors: list[Factorization], w: Array, allowed: float) -> Array | None:
        """More steps with the same Hessians, for as long as each is under half the one before."""
        design, w = self.design, w.copy()
        assert design.folds is not None
        first = last = np.array([np.linalg.norm(each.projections) for each in factors])
        for _ in range(_MOST_STEPS):
            gradients = design.runner.run(
                SumGradientsOutside(design.basis, w, self.loss, design.folds)
            )
            lengths = np.empty(len(w))
            for fold, (_, P, _, cholesky, _) in enumerate(factors):
                pull = 0.0 if P is None else P.T @ (P @ w[fold])
                projections = cholesky.forward(-(gradients[fold] / 2 + pull)[:, None])
                w[fold] += cholesky.backward(projections)[:, 0]
                lengths[fold] = np.linalg.norm(projections)
            # The next step would be shorter by this same ratio.
            ratios = lengths / np.maximum(last, 1e-300)
            errors = 2 * first * lengths * np.minimum(ratios, 1.0)
            if errors.sum() <= allowed:
                return w
            if not ((ratios <= 0.5) | (errors <= allowed / len(w))).all():
                break
            last = lengths
        return None


def _quadratic_gain(systems: FoldSystems, fold: int, step: Array) -> float:
    """What a step would add to the losses of a fold's own rows, were they quadratic."""
    system = systems.held_out(fold)
    assert isinstance(system, NormalEquations)
    return float(step @ (system.gram() @ step - 2 * system.projections[:, 0]))
