"""The powers of a centred and scaled variable."""

from dataclasses import dataclass

import numpy as np

from nltfast._expr.nodes import Expr, polynomials
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array


@dataclass(frozen=True)
class Powers(Feature):
    """With u = (x - centre)·gain, function k is (u - nodes[0]) ... (u - nodes[k])."""

    centre: float
    gain: float
    nodes: tuple[float, ...]

    name = "powers"
    separator = " "

    @classmethod
    def plain(cls, degree: int) -> "Powers":
        return cls(0.0, 1.0, (0.0,) * degree)

    @property
    def width(self) -> int:
        return len(self.nodes)

    @property
    def degree(self) -> int:
        return len(self.nodes)

    @property
    def are_powers(self) -> bool:
        return self == Powers.plain(self.degree)

    def _differences(self, x: Array) -> Array:
        return ((x - self.centre) * self.gain)[:, None] - np.array(self.nodes)

    def values(self, x: Array) -> Array:
        return self._differences(x).cumprod(axis=1)

    def slopes(self, x: Array) -> Array:
        differences, values = self._differences(x), self.values(x)
        slopes = np.ones_like(values)
        for k in range(1, self.width):
            slopes[:, k] = slopes[:, k - 1] * differences[:, k] + values[:, k - 1]
        return slopes * self.gain

    def exprs(self, x: Expr) -> list[Expr]:
        u = (x - self.centre) * self.gain
        if any(self.nodes):
            return polynomials(u, [(1.0, -node, 0.0) for node in self.nodes])[1:]
        return [u**k for k in range(1, self.width + 1)]

    def names(self, variable: str) -> list[str]:
        return [variable if k == 1 else f"{variable}^{k}" for _, k in self.powers(variable)]

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return [(variable, k) for k in range(1, self.width + 1)]
