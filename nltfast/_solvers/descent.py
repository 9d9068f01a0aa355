"""The one descent loop, with its line search and its stopping rule. A Step gives the directions.

See "Descent" in docs/numerics.md.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from nltfast._solvers.solver import Stop
from nltfast._support.arrays import Array

# The rounding of a value may hide a gain below this share of it.
VISIBLE = 1e-10
# A rise up to this share of such a gain passes for rounding.
_TRUSTED = 1e-3
# The share of the expected gain that a whole step must bring.
_SUFFICIENT = 1e-4
# Each row holds the lengths that one pass tries.
_HALVINGS = 0.5 ** np.arange(1, 129).reshape(-1, 8)


class Objective(ABC):
    """A convex function of the weights w."""

    @abstractmethod
    def at(self, w: Array, origin: "Point | None" = None) -> "Point":
        """`origin` is the point from which a search tries w."""

    def values(self, many: Array, origin: "Point") -> Array:
        """For each w of many. An objective that reads rows does this in one pass."""
        return np.array([self.at(w, origin).value for w in many])

    def scale(self, value: float) -> float:
        """What a gain is small or large against."""
        return abs(value)


@dataclass(frozen=True, eq=False)
class Point:
    objective: Objective
    w: Array
    value: float
    gradient: Array
    loss: float = math.nan
    """The value without its penalty, where that was measured."""

    @property
    def scale(self) -> float:
        return self.objective.scale(self.value)

    @property
    def rounding(self) -> float:
        """The largest gain that the rounding of the value may hide."""
        return VISIBLE * max(abs(self.value), self.scale)


P = TypeVar("P", bound=Point)


class Move(NamedTuple):
    direction: Array
    gain: float
    """What the whole of it would take off the value, if the Step's model were exact."""
    negligible: float
    """A gain up to this ends the descent."""


class Step(ABC, Generic[P]):
    """A way to choose directions. It may remember the points of one descent."""

    @abstractmethod
    def propose(self, point: P) -> Move | Stop:
        """A Stop if the point shows that no minimum will be reached."""

    def verdict(self, point: P) -> Stop | None:
        """What a negligible gain means here. None goes on."""
        return Stop.CONVERGED

    def advance(self, point: P, move: Move) -> P | Stop:
        return line_search(point, move) or Stop.NO_PROGRESS


@dataclass(frozen=True, eq=False)
class Descent(Generic[P]):
    w: Array
    point: P
    """The last that was measured."""
    history: tuple[float, ...]
    """The value at the start and after each step."""
    stop: Stop
    last: Move | None = None
    """The move whose gain was negligible, if it is yet to be made."""

    def finished(self) -> "Descent[P]":
        """With the last move made, which about doubles the digits of a Newton step's w."""
        point, move = self.point, self.last
        if move is None:
            return self
        w, value = point.w + move.direction, point.value - move.gain
        # A shorter move gains what it promises, to the last digit.
        if move.gain > VISIBLE * point.scale:
            value = float(point.objective.values(w[None], point)[0])
        if not value <= point.value:
            w, value = point.w, point.value
        return Descent(w, point, (*self.history, value), self.stop)


def descend(step: Step[P], point: P, max_iter: int) -> Descent[P]:
    """Take steps until the gain of the next is negligible."""
    history = [point.value]
    while True:
        move = step.propose(point) if math.isfinite(point.value) else Stop.NO_PROGRESS
        if isinstance(move, Stop):
            return Descent(point.w, point, tuple(history), move)
        stop = step.verdict(point) if move.gain <= move.negligible else None
        if stop is Stop.CONVERGED:
            return Descent(point.w, point, tuple(history), stop, move)
        if stop is None and len(history) > max_iter:
            stop = Stop.MAX_ITER
        reached = stop or step.advance(point, move)
        if isinstance(reached, Stop):
            return Descent(point.w, point, tuple(history), reached)
        point = reached
        history.append(point.value)


def line_search(point: P, move: Move) -> P | None:
    """The whole move if it gains, or else the best of ever shorter ones, or None."""
    # A gain that values cannot show is taken on trust, unless the value clearly rises.
    allowed = _TRUSTED * point.rounding if move.gain <= point.rounding else -_SUFFICIENT * move.gain
    trial = point.objective.at(point.w + move.direction, point)
    return cast(P, trial) if trial.value <= point.value + allowed else shortened(point, move)


def shortened(point: P, move: Move) -> P | None:
    objective = point.objective
    for lengths in _HALVINGS:
        many = point.w + np.multiply.outer(lengths, move.direction)
        values = np.nan_to_num(objective.values(many, point), nan=np.inf)
        if values.min() < point.value:
            return cast(P, objective.at(many[values.argmin()], point))
    return None
