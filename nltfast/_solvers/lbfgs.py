"""The steps of limited-memory BFGS (Nocedal, 1980), which need only gradients."""

import math

import numpy as np

from nltfast._solvers.descent import Move, Point, Step
from nltfast._solvers.objective import Operator
from nltfast._solvers.solver import Stop
from nltfast._support.arrays import Array


class LBFGS(Step[Point]):
    """Each step corrects a first Hessian, whose inverse is given, by the change of the gradient.

    With `rescale`, the latest step also corrects that Hessian's size.
    """

    def __init__(self, inverse: Operator, negligible: float, rescale: bool = False) -> None:
        self.inverse, self.negligible, self.rescale = inverse, negligible, rescale
        self._before: Point | None = None
        self._memory: list[tuple[Array, Array]] = []

    def propose(self, point: Point) -> Move | Stop:
        if self._before:
            step, change = point.w - self._before.w, point.gradient - self._before.gradient
            if np.vdot(step, change) > 0:
                self._memory.append((step, change))
        self._before = point
        direction = -self._corrected_inverse(point.gradient)
        gain = -float(np.vdot(point.gradient, direction)) / 2
        return Move(direction, gain, self.negligible) if 0 <= gain < math.inf else Stop.NO_PROGRESS

    def _corrected_inverse(self, gradient: Array) -> Array:
        shares = []
        for step, change in reversed(self._memory):
            shares.append(np.vdot(step, gradient) / np.vdot(step, change))
            gradient = gradient - shares[-1] * change
        result = self.inverse(gradient)
        if self.rescale and self._memory:
            step, change = self._memory[-1]
            result = result * (np.vdot(step, change) / np.vdot(change, self.inverse(change)))
        for (step, change), share in zip(self._memory, reversed(shares), strict=True):
            result = result + step * (share - np.vdot(change, result) / np.vdot(step, change))
        return result
