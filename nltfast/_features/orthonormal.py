"""The polynomials that are orthonormal on a variable's values."""

from dataclasses import dataclass, replace

import numpy as np

from nltfast._expr.nodes import Expr, polynomials
from nltfast._features.feature import Feature, KernelForm
from nltfast._kernels.arguments import LINEAR, NEXT
from nltfast._support.arrays import Array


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
        return self._values_and_slopes(x, self.width)[0]

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        return self._values_and_slopes(x, chosen.max(initial=-1) + 1)[0][:, chosen]

    def slopes(self, x: Array) -> Array:
        return self._values_and_slopes(x, self.width)[1]

    def _values_and_slopes(self, x: Array, degree: int) -> tuple[Array, Array]:
        """Rows 0 and 1 of each table stand for the degrees -1 and 0."""
        u, (p, slope) = (x - self.centre) * self.gain, np.zeros((2, degree + 2, len(x)))
        p[1] = 1.0
        for k, (A, B, C) in enumerate(self.recurrence[:degree], 1):
            linear = A * u + B
            p[k + 1] = linear * p[k] - C * p[k - 1]
            slope[k + 1] = A * self.gain * p[k] + linear * slope[k] - C * slope[k - 1]
        return p[2:].T, slope[2:].T

    def kernel_form(self) -> KernelForm:
        kinds = np.where(np.arange(self.width), NEXT, LINEAR)
        A, B, C = np.reshape(self.recurrence, (-1, 3)).T
        return KernelForm.of(kinds, np.full(self.width, self.centre), self.gain, A, B, C)

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        return replace(self, recurrence=self.recurrence[: chosen.max() + 1]), chosen

    def exprs(self, x: Expr) -> list[Expr]:
        return polynomials((x - self.centre) * self.gain, self.recurrence)[1:]

    def names(self, variable: str) -> list[str]:
        return [f"P{k}({variable})" for _, k in self.powers(variable)]

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return [(variable, k) for k in range(1, self.width + 1)]
