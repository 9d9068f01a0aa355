"""The polynomials that are orthonormal on a variable's values."""

from dataclasses import dataclass

import numpy as np

from nltfast import _kernels
from nltfast._expr.nodes import Expr, polynomials
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array, frozen
from nltfast._support.caching import cached_property


@dataclass(frozen=True)
class Orthonormal(Feature):
    """P₁, P₂ and so on. With u = (x - centre)·gain and (A, B, C) = recurrence[k],

    P₀ = 1,    Pₖ₊₁ = (A·u + B)·Pₖ - C·Pₖ₋₁.
    """

    centre: float
    gain: float
    recurrence: tuple[tuple[float, ...], ...]

    name = "orthonormal"
    separator = " "

    @property
    def width(self) -> int:
        return len(self.recurrence)

    @property
    def degree(self) -> int:
        return len(self.recurrence)

    def values(self, x: Array) -> Array:
        return self.chosen_values(x, np.arange(self.width))

    def slopes(self, x: Array) -> Array:
        return self.chosen_slopes(x, np.arange(self.width))

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        return self._by_kernel(x, chosen, slopes=False)

    def chosen_slopes(self, x: Array, chosen: Array) -> Array:
        return self._by_kernel(x, chosen, slopes=True)

    @cached_property
    def _steps(self) -> Array:
        steps = [(self.centre, self.gain, *row) for row in self.recurrence]
        return frozen(np.reshape(steps, (-1, 5)), float)

    def _by_kernel(self, x: Array, chosen: Array, slopes: bool) -> Array:
        steps = self._steps[: chosen.max(initial=-1) + 1]
        X, rows = frozen(x[:, None], float), np.arange(len(x), dtype=np.int32)
        inputs, degrees = np.zeros(len(steps), np.int32), frozen(chosen[:, None] + 1, np.int32)
        return _kernels.polynomial_products(X, rows, inputs, steps, degrees, slopes)

    def exprs(self, x: Expr) -> list[Expr]:
        return polynomials((x - self.centre) * self.gain, self.recurrence)[1:]

    def names(self, variable: str) -> list[str]:
        return [f"P{k}({variable})" for _, k in self.powers(variable)]

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return [(variable, k) for k in range(1, self.width + 1)]
