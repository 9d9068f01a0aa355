"""The map "log"."""

from dataclasses import dataclass

import numpy as np

from nltfast._expr.nodes import Expr, log
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array


@dataclass(frozen=True)
class Log(Feature):
    name = "log"
    is_map = True
    reads = "positive"
    learns_from = "nothing"

    def values(self, x: Array) -> Array:
        return np.log(x)[:, None]

    def slopes(self, x: Array) -> Array:
        return 1 / x[:, None]

    def exprs(self, x: Expr) -> list[Expr]:
        return [log(x)]

    def inverse(self, values: Array) -> Array:
        return np.exp(values)
