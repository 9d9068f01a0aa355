"""What every solver is, and what it returns."""

import enum
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.conformal import HeldOutErrors
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.systems import Factorization
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._passes.sample import Rows
from nltfast._solvers.bounds import Bounds, Given, checked_bounds
from nltfast._sources.reader import Reader
from nltfast._support.arrays import Array
from nltfast._support.errors import AccuracyWarning, ConvergenceWarning, non_negative, whole_number
from nltfast._support.options import flag, option

TOL, MAX_ITER = 1e-10, 100


class Stop(enum.Enum):
    """Why a solver stopped."""

    CONVERGED = enum.auto()
    INACCURATE = enum.auto()
    """At the optimum, as far as rounding lets it tell; `Solution.doubts` says how far."""
    SEARCH_ENDED = enum.auto()
    """A search that promises no optimum has taken the steps that it was given."""
    MAX_ITER = enum.auto()
    NO_PROGRESS = enum.auto()
    ILL_CONDITIONED = enum.auto()
    SEPARABLE = enum.auto()
    UNBOUNDED = enum.auto()
    VANISHING = enum.auto()
    """As UNBOUNDED, for counts."""


_FAILURES = {
    Stop.MAX_ITER: "The fit did not converge in max_iter={} steps. Raise it, or use an alpha.",
    Stop.NO_PROGRESS: "The fit did not converge: rounding hides any further gain, as it does with "
    "nearly separable data or a row very far from the rest. Use an alpha above 0, or a lower Q.",
    Stop.ILL_CONDITIONED: "The fit did not converge, since its terms are too nearly dependent. "
    "Raise the penalty, keep standardize=True, or leave out inputs that others all but give.",
    Stop.SEPARABLE: "The data is separable at this degree, so the loss has no minimum. The model "
    "classifies every row correctly, but its probabilities mean nothing. Use an alpha above 0, or "
    "a lower Q.",
    Stop.UNBOUNDED: "Part of the data is separable at this degree, so some weights grow without "
    "bound. Use an alpha above 0, or a lower Q.",
    Stop.VANISHING: "The loss has no finite minimum: y is 0 on all the rows that some terms single "
    "out, so the mean there falls to 0, and a weight goes to -infinity (grows without bound). "
    "Use an alpha above 0, a lower Q, or leave those rows out.",
}


class Rounds(NamedTuple):
    """Of a solver that chooses its terms: each round's number of terms and held-out error."""

    sizes: tuple[float, ...] = ()
    errors: tuple[float, ...] = ()
    best: int | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    basis: Basis
    w: Array
    """Of shape (targets, D), in that basis."""
    objective: float
    """Σ weight·loss and the penalty; the mean over several targets."""
    stop: Stop
    method: str
    iterations: int = 0
    history: tuple[float, ...] = ()
    """The objective at the start and after each iteration."""
    doubts: tuple[str, ...] = ()
    """Each becomes an AccuracyWarning."""
    estimated_error: float = math.nan
    """Of the fitted values, as a share of y's spread."""
    w_residue: Array | None = None
    """What rounding took from w, where that is known."""
    kept: Array | None = None
    """False for each term that depends on earlier ones. None keeps all."""
    training_loss: Array | None = None
    """Σ weight·loss for each target, where that is known. It may save a pass."""
    held_out_loss: Array | None = None
    """The same on the fold that was left out."""
    factorization: Factorization | None = None
    """Of half the Hessian at w. It gives the standard errors."""
    rounds: Rounds = Rounds()
    held_out_errors: tuple[HeldOutErrors, ...] | None = None
    """They give the prediction intervals, where standard errors would be too small."""
    relative_gradient: float | None = None
    """Of an iterative solver: the size of the last gradient, as a share of the first."""
    deferred_penalty: tuple[float, Penalty] | None = None
    """Its alpha and its kind, if standard errors can be had from the rows when they are wanted."""
    rows: Rows | None = None
    """All of them, if the solver held them anyway."""
    loss: Loss | None = None
    """The loss that was fitted, which the data may settle: softmax, or Huber's threshold."""
    class_roots: Array | None = None
    """Of a softmax fit: the rows for each class of a root of the inverse of half its Hessian."""
    bounds: Array | None = None
    """The (2, D) limits of the raw weights. Both ends of a weight that is held are its value."""

    @property
    def rank(self) -> int:
        return self.basis.terms.D if self.kept is None else int(np.count_nonzero(self.kept))

    @property
    def warnings(self) -> tuple[Warning, ...]:
        if self.stop in _FAILURES:
            message = _FAILURES[self.stop].format(self.iterations)
            if self.relative_gradient is not None:
                message += f" The gradient fell to {self.relative_gradient:.1e} of its first size."
            return (ConvergenceWarning(message),)
        return tuple(map(AccuracyWarning, self.doubts))


@dataclass(frozen=True, eq=False)
class Solver(ABC):
    """A frozen dataclass whose fields are its options."""

    several_targets: ClassVar[bool] = False
    chooses_terms: ClassVar[bool] = False
    """If so, its design has only the constant, and Q is one of its own options."""

    @property
    def uses_gram(self) -> bool:
        """Whether the first pass should sum ZᵀZ, at the price of D² of memory."""
        return False

    @property
    def is_penalized(self) -> bool:
        return False

    def require_suitable(self, reader: Reader, terms: Terms) -> None:  # noqa: B027
        """Refuse, before any pass, what cannot be fitted."""

    def first_pass(self, runner: Runner, terms: Terms) -> Design:
        return Design.of(runner, terms, for_gram=self.uses_gram)

    @abstractmethod
    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        """`lower` solves a like problem with the same terms or fewer, and may serve as a start."""


@dataclass(frozen=True, eq=False)
class RidgeSolver(Solver):
    """One whose objective has the penalty alpha·‖w‖²."""

    alpha: float = option(0.0, non_negative)
    penalize_intercept: bool = flag(False)
    standardize: bool = flag(True)

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.penalize_intercept, self.standardize)

    @property
    def is_penalized(self) -> bool:
        return self.alpha > 0


@dataclass(frozen=True, eq=False)
class PenalizedSolver(RidgeSolver):
    """One that `costs.by_cost` may replace by a cheaper one, and does if l1 is above 0."""

    l1: float = option(0.0, non_negative)
    bounds: Given | None = option(None, checked_bounds)

    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        self.bounds_on(terms, reader.names, reader.targets)

    def bounds_on(self, terms: Terms, inputs: tuple[str, ...] | None, scores: int) -> Bounds | None:
        if not self.bounds:
            return None
        if self.l1:
            raise ValueError("bounds do not go with l1. Leave out one of them, or use an alpha.")
        if scores > 1:
            raise ValueError("bounds are for one target, or two classes. Fit each score alone.")
        return Bounds.of(self.bounds, terms, inputs)

    @property
    def is_penalized(self) -> bool:
        return self.alpha > 0 or self.l1 > 0


@dataclass(frozen=True, eq=False)
class IterativeSolver(PenalizedSolver):
    tol: float = option(TOL, non_negative)
    max_iter: int = option(MAX_ITER, whole_number, 1)

    def penalty_of(self, w: Array, stated: Basis) -> float:
        """For weights in the basis in which the penalties are stated."""
        covered = w[..., int(self.penalty.frees_intercept(stated.terms)) :]
        return float(self.alpha * np.vdot(covered, covered) + self.l1 * np.abs(covered).sum())
