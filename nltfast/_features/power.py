"""A negative or fractional power."""

from dataclasses import dataclass

import numpy as np

from nltfast._expr.nodes import Expr
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array


def refuse_outside_domain(x: Array, exponent: float, label: str, remedy: str) -> None:
    is_outside = ((x == 0) & (exponent < 0)) | ((x < 0) & (exponent % 1 != 0))
    if is_outside.any():
        raise ValueError(
            f"{label} holds {x[is_outside][0]:g}, which has no power {exponent:g}. {remedy}"
        )


@dataclass(frozen=True)
class Power(Feature):
    exponent: float
    label: str
    """The input's name, for messages."""

    name = "power"
    separator = " "
    are_raw = True

    def values(self, x: Array) -> Array:
        remedy = "Leave out such rows, or fit without that power."
        refuse_outside_domain(x, self.exponent, self.label, remedy)
        return np.power(x, self.exponent)[:, None]

    def slopes(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):  # A root is infinitely steep at 0.
            return self.exponent * np.power(x, self.exponent - 1)[:, None]

    def exprs(self, x: Expr) -> list[Expr]:
        return [x**self.exponent]

    def names(self, variable: str) -> list[str]:
        return [f"{variable}^{self.exponent:g}"]
