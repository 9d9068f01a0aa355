"""An approximate least-squares solution with estimates of its error, and a step that refines it.

Errors are those of the fitted values, as a share of y's spread. docs/numerics.md derives each
estimate under "The error of a solution".
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import NO_FOLD, FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.rank import Rounding, zeroing_of_dropped
from nltfast._algebra.systems import Factorization
from nltfast._design.residuals import Residuals
from nltfast._design.statistics import Statistics
from nltfast._support.arrays import EPS, Array
from nltfast._support.double_double import add_dd, as_dd

# A squared error from moments is measured anew if rounding may exceed this share of it.
_NOISY = 1e-8
_SAFE_EVALUATION = 3e-12
_MOST_STEPS = 10


class Subproblem(NamedTuple):
    degree: int
    alpha: float
    fold: int = NO_FOLD
    """The fold that is held out."""


class Sensitivity(NamedTuple):
    """What rounding can do to one problem."""

    y_norm: Array
    """Errors are shares of this, for each target."""
    condition: float
    """Of Z, which is the root of that of the Gram matrix."""
    attainable: float
    """The error that refinement cannot beat without double-double residuals."""
    contraction: float
    """What a step of refinement leaves of the error."""
    cancels: bool
    """Whether evaluation may lose digits, which only double-double residuals can show."""


class Iterate(NamedTuple):
    problem: Subproblem
    systems: FoldSystems
    factorization: Factorization
    marginals: Marginals
    sensitivity: Sensitivity
    basis: Basis
    centred: Array
    """The weights for the centred targets, in double-double, of shape (2, targets, D)."""
    training_loss: Array
    held_out_loss: Array
    losses_noisy: bool
    error: float
    evaluation_error: float
    steps: int = 0
    last_step: float = math.inf
    stalled: bool = False
    exhausted: bool = False
    lost_rank: bool = False
    """Whether it dropped a term that is known to be independent."""

    @property
    def D(self) -> int:
        return self.basis.terms.D

    @property
    def kept(self) -> Array:
        return self.factorization.cholesky.kept[: self.D]

    @property
    def w(self) -> Array:
        """In double-double, for the targets as they are."""
        w = self.centred.copy()
        w[:, :, 0] = add_dd(w[:, :, 0], as_dd(self.systems.y_centre))
        return w

    def refined(self, residuals: Residuals, double_double: bool) -> "Iterate":
        """One step of iterative refinement, from the residuals of the present weights."""
        cholesky, P, D = self.factorization.cholesky, self.factorization.P, self.D
        y_norm, _, attainable, contraction, cancels = self.sensitivity
        descent = gradient = residuals.gradient.sum(axis=0).T[:D]
        if P is not None:
            descent = gradient - P[:D, :D].T @ (P[:D, :D] @ self.w[0].T)
        projections = cholesky.forward(descent)
        step = _largest_share(projections.T, y_norm)
        centred, loss = self.centred, residuals.training
        if step < self.last_step:
            change = cholesky.backward(projections)
            centred = add_dd(centred, as_dd(change.T))
            gain = (2 * change * gradient - projections**2).sum(axis=0)
            loss = np.maximum(loss - (gain + self.factorization.penalty(change.T)), 0.0)
        stalled = not step < self.last_step / 4
        # A fold's loss was measured before the step, so the step must be small itself.
        trusted = not stalled and self.problem.fold == NO_FOLD
        error = step * min(1.0, contraction) if trusted else step
        measured = float((residuals.rounding * self.marginals.weight**0.5 / y_norm).max())
        return self._replace(
            centred=centred,
            training_loss=loss,
            held_out_loss=residuals.held_out,
            losses_noisy=cancels and not double_double,
            error=error if double_double else max(error, attainable),
            evaluation_error=measured if cancels and double_double else self.evaluation_error,
            steps=self.steps + 1,
            last_step=math.inf if stalled else step,
            stalled=self.stalled or stalled,
            exhausted=(stalled and double_double) or self.steps + 1 >= _MOST_STEPS,
        )


def first_iterates(
    statistics: Statistics,
    systems: FoldSystems,
    problems: Sequence[Subproblem],
    penalty: Penalty,
    kept: Array | None = None,
) -> Iterator[list[Iterate]]:
    """With no pass: for each fold and alpha, the iterates of its degrees, lowest first.

    `kept` settles the rank, which the factors otherwise find.
    """
    ordered = sorted(problems, key=lambda each: (each.fold, each.alpha, each.degree))
    for fold, in_fold in itertools.groupby(ordered, lambda each: each.fold):
        system, root = systems.training(fold), None
        marginals = statistics.marginals if fold == NO_FOLD else statistics.outside(fold)
        rounding = Rounding.of(systems.basis, marginals)
        rank_rule = (rounding, None) if kept is None else (Rounding.none(rounding.terms), ~kept)
        for alpha, group in itertools.groupby(in_fold, lambda each: each.alpha):
            if alpha and root is None:
                root = penalty.root(systems.basis, marginals)
            P = None if root is None else math.sqrt(alpha) * root
            factorization = system.factorize(P, systems.offset(), *rank_rule)._replace(
                rounding=rounding
            )
            yield list(_nested_iterates(list(group), systems, factorization, marginals))


def _nested_iterates(
    problems: list[Subproblem],
    systems: FoldSystems,
    factorization: Factorization,
    marginals: Marginals,
) -> Iterator[Iterate]:
    """The factor of the top degree holds that of each lower one."""
    top, cholesky, fold = systems.basis, factorization.cholesky, problems[0].fold
    bases = [top.over(top.terms.up_to(problem.degree)) for problem in problems]
    padded = np.zeros((len(bases), len(systems.y_centre), top.terms.D))
    for row, basis in zip(padded, bases, strict=True):
        w = cholesky.backward(factorization.projections[: basis.terms.D])
        row[:, : len(w)] = (w + zeroing_of_dropped(basis, cholesky, w)).T
    training, noise = held_out, _ = factorization.system.squared_errors(padded)
    if fold != NO_FOLD:
        held_out, noise = systems.held_out(fold).squared_errors(padded)
    for i, (problem, basis) in enumerate(zip(problems, bases, strict=True)):
        w = padded[i, :, : basis.terms.D]
        sensitivity, *errors = _estimate(factorization, systems, w, training[i], marginals)
        noisy = not (noise[i] <= _NOISY * held_out[i]).all()
        given = problem, systems, factorization, marginals, sensitivity, basis
        yield Iterate(*given, as_dd(w), training[i], held_out[i], noisy, errors[0], errors[1])


def _estimate(
    factorization: Factorization, systems: FoldSystems, w: Array, loss: Array, marginals: Marginals
) -> tuple[Sensitivity, float, float]:
    """The sensitivity, the error of the solution w, and that of evaluating it in float64."""
    system, cholesky, D = factorization.system, factorization.cholesky, w.shape[1]
    unit, condition = factorization.rounding.arithmetic, cholesky.inverse_norm(D)
    y_norm = np.sqrt(np.maximum(system.squares, loss))
    y_norm = np.where(y_norm > 0, y_norm, np.inf)
    length = _largest_share(w * cholesky.norms[:D], y_norm)
    residual = float((np.sqrt(loss) / y_norm).max()) * min(1.0, (D / marginals.rows) ** 0.5)
    evaluation = unit * _largest_share(w * system.column_norms()[:D], y_norm)
    error = attainable = unit * (length + condition * residual)
    contraction = 8 * unit * condition
    if not systems.triangular:
        contraction += 8 * EPS * condition**2
        error += EPS * condition * (length + 1)
    cancels = systems.triangular or evaluation > _SAFE_EVALUATION or marginals.has_light_far_row
    return Sensitivity(y_norm, condition, attainable, contraction, cancels), error, evaluation


def _largest_share(by_target: Array, y_norm: Array) -> float:
    return float((np.sqrt((by_target * by_target).sum(axis=1)) / y_norm).max())
