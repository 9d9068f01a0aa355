"""The map "category", and a category as one coded input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._expr.nodes import Expr, lookup
from nltfast._features.feature import ColumnSummary, Feature, KernelForm
from nltfast._features.identity import Identity
from nltfast._kernels.arguments import LEVEL
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property

UNSEEN = -1
"""The position of a level that the fit never saw."""


@dataclass(frozen=True)
class Category(Feature):
    """A function for each level, which is 1 at its position. At UNSEEN each takes its mean."""

    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    """Of the fitted rows' weight. If they had gaps, those are one more level, after the others."""
    has_baseline: bool = False
    """Whether the user chose the first level, from which the others are then always measured."""

    name = "category"
    is_map = True
    parameters, needs_parameters = ("baseline",), False
    reads = "level"
    are_indicators = True

    @classmethod
    def learn(cls, column: ColumnSummary, *arguments: Any) -> "Category":
        levels = (*arguments, *sorted(column.levels.keys() - set(arguments), key=_numbers_first))
        weights = [column.levels[level] for level in levels]
        if column.gap_weight:
            weights.append(column.gap_weight)
        total = math.fsum(weights)
        return cls(levels, tuple(weight / total for weight in weights), bool(arguments))

    @property
    def width(self) -> int:
        return len(self.shares)

    @cached_property
    def _shares(self) -> Array:
        return np.array(self.shares)

    def values(self, x: Array) -> Array:
        return self.chosen_values(x, np.arange(self.width))

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        matches, unseen = x[:, None] == chosen, x == UNSEEN
        if not unseen.any():
            return matches
        return np.where(unseen[:, None], self._shares[chosen], matches)

    def write(self, x: Array, zeros: Array) -> None:
        if len(x) and x.min() >= 0 and x.max() < self.width:
            zeros[np.arange(len(x)), x.astype(np.intp)] = 1.0
        else:
            super().write(x, zeros)

    def slopes(self, x: Array) -> Array:
        return np.zeros((len(x), self.width))

    def chosen_slopes(self, x: Array, chosen: Array) -> Array:
        return np.zeros((len(x), len(chosen)))

    def kernel_form(self) -> KernelForm:
        return KernelForm.of(LEVEL, np.arange(self.width), 1.0, 0.0, self._shares)

    def exprs(self, x: Expr) -> list[Expr]:
        rows = np.eye(self.width).tolist()
        return [lookup(x, row, share) for row, share in zip(rows, self.shares, strict=True)]

    def names(self, variable: str) -> list[str]:
        names = [f"{variable}[{level}]" for level in self.levels]
        return [*names, f"missing({variable})"][: self.width]

    def products(self, degree: int) -> Iterator[tuple[int, ...]]:
        return ((position,) for position in range(self.width if degree == 1 else 0))


@dataclass(frozen=True)
class Code(Identity):
    """The position itself, for a learner that chooses among the functions of the levels."""

    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()

    name = "code"
    reads = "level"

    @property
    def category(self) -> Category:
        return Category(self.levels, self.shares)

    def slopes(self, x: Array) -> Array:
        return np.zeros((len(x), 1))


def _numbers_first(level: str) -> tuple[float, str]:
    try:
        return float(np.nan_to_num(float(level), nan=np.inf)), level
    except ValueError:
        return np.inf, level
