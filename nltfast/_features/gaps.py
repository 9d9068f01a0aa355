"""What missing="indicate" makes of a column's gaps, which are NaN."""

from dataclasses import dataclass

import numpy as np

from nltfast._expr.nodes import Expr, filled, is_gap
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array


@dataclass(frozen=True)
class Fill(Feature):
    """x, with a value in its gaps."""

    value: float

    name = "fill"
    degree = 1

    def values(self, x: Array) -> Array:
        return np.where(np.isnan(x), self.value, x)[:, None]

    def slopes(self, x: Array) -> Array:
        return np.where(np.isnan(x), 0.0, 1.0)[:, None]

    def exprs(self, x: Expr) -> list[Expr]:
        return [filled(x, self.value)]

    def inverse(self, values: Array) -> Array:
        return values


@dataclass(frozen=True)
class Flag(Feature):
    """1 in a gap."""

    name = "missing"
    degree = 0
    are_indicators = True

    def values(self, x: Array) -> Array:
        return np.isnan(x)[:, None]

    def slopes(self, x: Array) -> Array:
        return np.zeros((len(x), 1))

    def exprs(self, x: Expr) -> list[Expr]:
        return [is_gap(x)]
