"""The powers of a centred and scaled variable."""

from dataclasses import dataclass, replace

import numpy as np

from nltfast._expr.nodes import Expr, polynomials
from nltfast._features.feature import Feature, KernelForm
from nltfast._kernels.arguments import LINEAR, NEXT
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

    def kernel_form(self) -> KernelForm:
        kinds, centres = np.where(np.arange(self.width), NEXT, LINEAR), [self.centre] * self.width
        return KernelForm.of(kinds, centres, self.gain, 1.0, np.negative(self.nodes))

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        return replace(self, nodes=self.nodes[: chosen.max() + 1]), chosen

    def exprs(self, x: Expr) -> list[Expr]:
        u = (x - self.centre) * self.gain
        if any(self.nodes):
            return polynomials(u, [(1.0, -node, 0.0) for node in self.nodes])[1:]
        return [u**k for k in range(1, self.width + 1)]

    def names(self, variable: str) -> list[str]:
        return [variable if k == 1 else f"{variable}^{k}" for _, k in self.powers(variable)]

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return [(variable, k) for k in range(1, self.width + 1)]
