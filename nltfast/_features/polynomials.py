"""The polynomials of one variable: its powers, or those that are orthonormal on its values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nltfast._expr.nodes import Expr, polynomials
from nltfast._features.feature import Feature, KernelForm, NewtonForm
from nltfast._kernels.arguments import LINEAR, NEXT
from nltfast._support.arrays import Array


@dataclass(frozen=True)
class Polynomials(Feature):
    """P₁, P₂ and so on. With u = (x - centre)·gain and (A, B, C) = recurrence[k],

    P₀ = 1,    Pₖ₊₁ = (A·u + B)·Pₖ - C·Pₖ₋₁.
    """

    centre: float
    gain: float
    recurrence: tuple[tuple[float, ...], ...]

    separator = " "

    @property
    def width(self) -> int:
        return len(self.recurrence)

    degree = width

    def values(self, x: Array) -> Array:
        # Rows 0 and 1 stand for the degrees -1 and 0.
        u, p = (x - self.centre) * self.gain, np.zeros((self.width + 2, len(x)))
        p[1] = 1.0
        for k, (A, B, C) in enumerate(self.recurrence, 1):
            p[k + 1] = (A * u + B) * p[k] - C * p[k - 1]
        return p[2:].T

    def slopes(self, x: Array) -> Array:
        u, slope = (x - self.centre) * self.gain, np.zeros((self.width + 2, len(x)))
        p = [0.0, 1.0, *self.values(x).T]
        for k, (A, B, C) in enumerate(self.recurrence, 1):
            slope[k + 1] = A * self.gain * p[k] + (A * u + B) * slope[k] - C * slope[k - 1]
        return slope[2:].T

    def exprs(self, x: Expr) -> list[Expr]:
        return polynomials((x - self.centre) * self.gain, self.recurrence)[1:]

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        return replace(self, recurrence=self.recurrence[: chosen.max(initial=-1) + 1]), chosen

    def kernel_form(self) -> KernelForm:
        kinds = np.where(np.arange(self.width), NEXT, LINEAR)
        A, B, C = np.reshape(self.recurrence, (-1, 3)).T
        return KernelForm.of(kinds, np.full(self.width, self.centre), self.gain, A, B, C)

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return [(variable, k) for k in range(1, self.width + 1)]


class Orthonormal(Polynomials):
    name = "orthonormal"

    def names(self, variable: str) -> list[str]:
        return [f"P{k}({variable})" for _, k in self.powers(variable)]


class Powers(Polynomials):
    """Function k is (u - nodes[0]) ... (u - nodes[k])."""

    name = "powers"

    @classmethod
    def of(cls, nodes: Sequence[float], centre: float = 0.0, gain: float = 1.0) -> Self:
        return cls(centre, gain, tuple((1.0, 0.0 - node, 0.0) for node in nodes))

    @property
    def nodes(self) -> list[float]:
        return [-B for _, B, _ in self.recurrence]

    @property
    def newton_form(self) -> NewtonForm:
        return NewtonForm(self.centre, self.gain, self.nodes)

    @property
    def are_powers(self) -> bool:
        return (self.centre, self.gain) == (0, 1) and not any(self.nodes)

    def exprs(self, x: Expr) -> list[Expr]:
        if any(self.nodes):
            return super().exprs(x)
        return [((x - self.centre) * self.gain) ** k for k in range(1, self.width + 1)]

    def names(self, variable: str) -> list[str]:
        return [variable if k == 1 else f"{variable}^{k}" for _, k in self.powers(variable)]
