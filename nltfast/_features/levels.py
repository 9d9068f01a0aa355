"""The functions of a category. x is the position of a row's level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nltfast._expr.nodes import Expr, lookup
from nltfast._features.elementary import Identity
from nltfast._features.feature import ColumnSummary, Feature, KernelForm, Steps
from nltfast._kernels.arguments import LEVEL, LOOKUP
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property

UNSEEN = -1
"""The position of a level that the fit never saw."""


@dataclass(frozen=True)
class Levels(Steps):
    """Each function has one value on its own levels, one on the others, and its mean at UNSEEN."""

    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()

    @cached_property
    def own_levels(self) -> Sequence[Sequence[int]]:
        return [[position] for position in range(len(self.shares))]

    def on_and_off(self, share: Array) -> tuple[Any, Any]:
        """The first two of those values, given the share of each function's own levels."""
        return 1.0, 0.0

    @cached_property
    def width(self) -> int:
        return len(self.own_levels)

    @cached_property
    def _numbers(self) -> Array:
        """For each function: its only level or else NaN, and then its three values."""
        level = [own[0] if len(own) == 1 else np.nan for own in self.own_levels]
        share = np.array([sum(self.shares[k] for k in own) for own in self.own_levels])
        on, off = self.on_and_off(share)
        return np.array(np.broadcast_arrays(level, on, off, on * share + off * (1 - share)))

    def names(self, variable: str) -> list[str]:
        names = [f"{variable}[{level}]" for level in self.levels]
        return [*names, f"missing({variable})"][: self.width]

    def values(self, x: Array) -> Array:
        return self.chosen_values(x, np.arange(self.width))

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        level, on, off, mean = self._numbers[:, chosen]
        is_on = x[:, None] == level
        for k in np.flatnonzero(np.isnan(level)):
            is_on[:, k] = np.isin(x, self.own_levels[chosen[k]])
        values = np.where(is_on, on, off)
        values[x == UNSEEN] = mean
        return values

    def _tables(self, chosen: Array) -> Array:
        """A row for each of these functions, with its values from UNSEEN on."""
        return self.chosen_values(np.arange(UNSEEN, len(self.shares)), chosen).T

    def exprs(self, x: Expr) -> list[Expr]:
        tables = self._tables(np.arange(self.width)).tolist()
        return [lookup(x, values, mean) for mean, *values in tables]

    def kernel_form(self) -> KernelForm:
        """A single level needs no table."""
        form = KernelForm.of(LEVEL, *self._numbers)
        sets = np.flatnonzero(np.isnan(self._numbers[0]))
        form.kinds[sets] = LOOKUP
        form.numbers[sets, 0] = 1 + np.arange(len(sets)) * (len(self.shares) + 1)
        return form._replace(table=self._tables(sets).ravel())


@dataclass(frozen=True)
class Category(Levels):
    """The map that has an indicator for each level."""

    has_baseline: bool = False

    name = "category"
    is_map = True
    parameters, needs_parameters = ("baseline",), False
    reads = "level"
    learns_from = "levels"
    are_indicators = True

    @classmethod
    def learn(cls, column: ColumnSummary, *arguments: Any) -> "Category":
        levels = (*arguments, *sorted(column.levels.keys() - set(arguments), key=_numbers_first))
        weights = [column.levels[level] for level in levels]
        if column.gap_weight:
            weights.append(column.gap_weight)
        total = math.fsum(weights)
        return cls(levels, tuple(weight / total for weight in weights), bool(arguments))

    def write(self, x: Array, zeros: Array) -> None:
        if len(x) and x.min() >= 0 and x.max() < self.width:
            zeros[np.arange(len(x)), x.astype(np.intp)] = 1.0
        else:
            super().write(x, zeros)

    def for_growth(self) -> Feature:
        return Code(self.levels, self.shares)

    def products(self, degree: int) -> Iterator[tuple[int, ...]]:
        return ((position,) for position in range(self.width if degree == 1 else 0))


def _numbers_first(level: str) -> tuple[float, str]:
    try:
        return float(np.nan_to_num(float(level), nan=np.inf)), level
    except ValueError:
        return np.inf, level


@dataclass(frozen=True)
class Code(Identity):
    """The position itself, for a learner that chooses among the functions of the levels."""

    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()

    name = "code"
    reads = "level"

    @property
    def stands_for(self) -> Category:
        return Category(self.levels, self.shares)


@dataclass(frozen=True)
class LevelSets(Levels):
    """Function k is 1 at the positions in members[k], or if it is negated at all others."""

    members: tuple[tuple[int, ...], ...] = ()
    negated: tuple[bool, ...] = ()

    name = "levels"

    @property
    def own_levels(self) -> Sequence[Sequence[int]]:
        return self.members

    def on_and_off(self, share: Array) -> tuple[Array, Array]:
        off = np.array(self.negated, float)
        return 1 - off, off

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        members = tuple(self.members[k] for k in chosen)
        negated = tuple(self.negated[k] for k in chosen)
        return replace(self, members=members, negated=negated), np.arange(len(chosen))

    def names(self, variable: str) -> list[str]:
        levels, names = [*self.levels, "(missing)"], []
        for members, negated in zip(self.members, self.negated, strict=True):
            listed = ", ".join(levels[k] for k in members)
            if len(members) > 1:
                names.append(f"[{variable} {'not in' if negated else 'in'} {{{listed}}}]")
            else:
                names.append(f"[{variable}{'!=' if negated else '='}{listed}]")
        return names


class StandardizedLevels(Levels):
    """The indicator of each level, with mean 0 and variance 1: its orthonormal polynomial."""

    name = "standardized levels"
    reads = "level"

    def on_and_off(self, share: Array) -> tuple[Array, Array]:
        deviation = np.sqrt(share * (1 - share))
        deviation[deviation == 0] = np.inf
        return (1 - share) / deviation, -share / deviation

    def names(self, variable: str) -> list[str]:
        return [f"P1({name})" for name, _ in self.powers(variable)]

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return [(name, 1) for name in super().names(variable)]
