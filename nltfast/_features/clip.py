"""The map "clip"."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._expr.nodes import Expr, clip
from nltfast._features.feature import ColumnSummary, Feature
from nltfast._support.arrays import Array


@dataclass(frozen=True)
class Clip(Feature):
    """x, held between two ends."""

    low: float
    high: float

    name = "clip"
    is_map = True
    degree = 1
    remark = "Held to their fitted ranges"

    @classmethod
    def learn(cls, column: ColumnSummary, *arguments: Any) -> "Clip":
        return cls(column.low, column.high)

    def values(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.low), self.high)[:, None]

    def slopes(self, x: Array) -> Array:
        within = (self.low <= x) & (x <= self.high) & (self.low < self.high)
        return within.astype(float)[:, None]

    def exprs(self, x: Expr) -> list[Expr]:
        return [clip(x, self.low, self.high)]

    def inverse(self, values: Array) -> Array:
        return values

    def breaks(self, low: float, high: float) -> Array:
        return np.array([self.low, self.high])
