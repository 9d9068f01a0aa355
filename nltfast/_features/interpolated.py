"""Polynomials that hold only at the few values which a variable takes."""

from dataclasses import dataclass

import numpy as np

from nltfast._expr.nodes import Expr, broken_line
from nltfast._features.feature import Feature
from nltfast._features.rank import Rank
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property


@dataclass(frozen=True)
class Interpolated(Feature):
    """The functions of another Feature at the knots, straight between them, and flat beyond."""

    feature: Feature
    knots: tuple[float, ...]

    name = "interpolated"
    degree = 1
    remark = "Straight between their values"

    @property
    def width(self) -> int:
        return self.feature.width

    @cached_property
    def _lines(self) -> list[Rank]:
        heights = self.feature.values(np.array(self.knots)).T.tolist()
        return [Rank(self.knots, tuple(each)) for each in heights]

    def values(self, x: Array) -> Array:
        return np.hstack([line.values(x) for line in self._lines])

    def slopes(self, x: Array) -> Array:
        return np.hstack([line.slopes(x) for line in self._lines])

    def exprs(self, x: Expr) -> list[Expr]:
        return [broken_line(x, line.knots, line.heights) for line in self._lines]

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        feature, numbers = self.feature.only(chosen)
        return Interpolated(feature, self.knots), numbers

    def names(self, variable: str) -> list[str]:
        return self.feature.names(variable)

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return self.feature.powers(variable)

    @property
    def separator(self) -> str:
        return self.feature.separator

    def breaks(self, low: float, high: float) -> Array:
        return np.array(self.knots)
