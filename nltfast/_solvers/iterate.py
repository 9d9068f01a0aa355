"""An approximate least-squares solution with estimates of its error, and a step that refines it.

Errors are those of the fitted values, as a share of y's spread. docs/numerics.md derives each
estimate under "The error of a solution".
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import NO_FOLD, FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.rank import Rounding, with_dropped_zeroed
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


@dataclass(eq=False)
class Iterate:
    problem: Subproblem
    systems: FoldSystems
    factorization: Factorization
    marginals: Marginals
    basis: Basis
    w: Array
    """In double-double, of shape (2, targets, D)."""
    training_loss: Array
    held_out_loss: Array
    losses_noisy: bool
    y_norm: Array
    """Errors are shares of this, for each target."""
    condition: float
    """Of Z, which is the root of that of the Gram matrix."""
    contraction: float
    """What a step of refinement leaves of the error."""
    attainable: float
    """The error that refinement cannot beat without double-double residuals."""
    error: float
    evaluation_error: float
    cancels: bool
    """Whether evaluation may lose digits, which only double-double residuals can show."""
    goal: float = 0.0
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
    def is_whole(self) -> bool:
        return self.problem.fold == NO_FOLD

    @property
    def total_error(self) -> float:
        """That of a fold's evaluation does not count, since it never becomes a model."""
        error = max(self.error, self.evaluation_error if self.is_whole else 0.0)
        return math.inf if self.lost_rank or math.isnan(error) else error

    @property
    def needs_refinement(self) -> bool:
        return not self.exhausted and (self.losses_noisy or not self.error <= self.goal)

    @property
    def needs_double_double(self) -> bool:
        """What evaluation loses is measured in the last steps, and not while others must follow."""
        far_from_goal = self.contraction < 0.1 and self.error * self.contraction > 4 * self.goal
        return self.stalled or self.attainable > self.goal or (self.cancels and not far_from_goal)

    def refine(self, residuals: Residuals, double_double: bool) -> None:
        """One step of iterative refinement, from the residuals of the present weights."""
        cholesky, P, D = self.factorization.cholesky, self.factorization.P, self.D
        descent = gradient = residuals.gradient.sum(axis=0).T[:D]
        if P is not None:
            descent = gradient - P[:D, :D].T @ (P[:D, :D] @ self.w[0].T)
        projections = cholesky.forward(descent)
        step = float(_largest_share(projections.T, self.y_norm))
        self.training_loss, self.held_out_loss = residuals.training, residuals.held_out
        if step < self.last_step:
            change = cholesky.backward(projections)
            self.w = add_dd(self.w, as_dd(change.T))
            gain = (2 * change * gradient - projections**2).sum(axis=0)
            gain += self.factorization.penalty(change.T)
            self.training_loss = np.maximum(residuals.training - gain, 0.0)
        stalls = not step < self.last_step / 4
        # A fold's loss was measured before the step, so the step must be small itself.
        error = step * min(1.0, self.contraction) if self.is_whole and not stalls else step
        self.error = error if double_double else max(error, self.attainable)
        if self.cancels and double_double:
            measured = residuals.rounding * self.marginals.weight**0.5 / self.y_norm
            self.evaluation_error = float(measured.max())
        self.losses_noisy = self.cancels and not double_double
        self.steps += 1
        self.last_step = math.inf if stalls else step
        self.stalled |= stalls
        self.exhausted = (stalls and double_double) or self.steps >= _MOST_STEPS


def first_iterates(
    statistics: Statistics,
    systems: FoldSystems,
    problems: Sequence[Subproblem],
    penalty: Penalty,
    kept: Array | None = None,
) -> Iterator[Iterate]:
    """With no pass: for each fold and alpha, the iterates of its degrees, lowest first.

    `kept` settles the rank, which the factors otherwise find.
    """
    basis, ordered = systems.basis, sorted(problems, key=lambda each: each[::-1])
    for fold, in_fold in itertools.groupby(ordered, lambda each: each.fold):
        marginals = statistics.outside[fold]
        system, rounding = systems.training(fold), Rounding.of(basis, marginals)
        rank_rule = (rounding, None) if kept is None else (Rounding.none(basis.terms), ~kept)
        root = functools.cache(functools.partial(penalty.root, basis, marginals))
        for alpha, nested in itertools.groupby(in_fold, lambda each: each.alpha):
            P = math.sqrt(alpha) * root() if alpha else None
            factored = system.factorize(P, systems.origin(), *rank_rule)._replace(rounding=rounding)
            yield from _nested(list(nested), systems, factored, marginals)


def _nested(
    problems: list[Subproblem],
    systems: FoldSystems,
    factorization: Factorization,
    marginals: Marginals,
) -> Iterator[Iterate]:
    """The factor of the top degree holds that of each lower one. Arrays have the degrees first."""
    system, _, rounding, cholesky, projections = factorization
    top = systems.basis
    bases = [top.over(top.terms.up_to(problem.degree)) for problem in problems]
    sizes = np.array([basis.terms.D for basis in bases])
    w = np.zeros((len(bases), len(systems.y_centre), top.terms.D))
    for row, basis in zip(w, bases, strict=True):
        own = cholesky.backward(projections[: basis.terms.D])
        row[:, : len(own)] = with_dropped_zeroed(basis, cholesky, own).T
    if problems[0].fold == NO_FOLD:
        loss, noise = held_out, _ = system.squared_errors(w)
    else:  # A fold's training loss serves only the estimates, for which a bound will do.
        loss = np.tile(system.squares, (len(w), 1))
        held_out, noise = systems.held_out(problems[0].fold).squared_errors(w)
    noisy = ~(noise <= _NOISY * held_out).all(axis=1)

    unit = rounding.arithmetic
    condition = np.array(list(map(cholesky.inverse_norm, sizes)))
    y_norm = np.sqrt(np.maximum(system.squares, loss))
    y_norm[y_norm == 0] = np.inf
    length = _largest_share(w * cholesky.norms, y_norm)
    evaluation = unit * _largest_share(w * system.column_norms(), y_norm)
    residual = (np.sqrt(loss) / y_norm).max(axis=1) * np.sqrt(np.minimum(sizes / marginals.rows, 1))
    with np.errstate(over="ignore", invalid="ignore"):  # The condition may be infinite.
        error = attainable = unit * (length + condition * residual)
        contraction = 8 * unit * condition
        if not systems.triangular:
            contraction += 8 * EPS * condition**2
            error = attainable + EPS * condition * (length + 1)
    cancels = (evaluation > _SAFE_EVALUATION) | systems.triangular | marginals.has_light_far_row

    w_dd = add_dd(as_dd(w), as_dd(systems.origin().T[None]))
    weights = [w_dd[:, i, :, :D] for i, D in enumerate(sizes)]
    estimates = condition, contraction, attainable, error, evaluation, cancels
    by_degree: list[Any] = [bases, weights, loss, held_out, noisy, y_norm]
    by_degree += [each.tolist() for each in estimates]
    for problem, *fields in zip(problems, *by_degree, strict=True):
        yield Iterate(problem, systems, factorization, marginals, *fields)


def _largest_share(by_target: Array, y_norm: Array) -> Array:
    return (np.sqrt((by_target * by_target).sum(axis=-1)) / y_norm).max(axis=-1)
