"""No map at all."""

from dataclasses import dataclass

import numpy as np

from nltfast._expr.nodes import Expr
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array


@dataclass(frozen=True)
class Identity(Feature):
    """x itself."""

    name = "none"
    learns_from = "nothing"
    degree = 1
    are_powers = True

    def values(self, x: Array) -> Array:
        return x[:, None]

    def slopes(self, x: Array) -> Array:
        return np.ones((len(x), 1))

    def exprs(self, x: Expr) -> list[Expr]:
        return [x]

    def inverse(self, values: Array) -> Array:
        return values

    def names(self, variable: str) -> list[str]:
        return [variable]
