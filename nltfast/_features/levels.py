"""The functions of a coded category that `fit_sparse` chooses among."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from nltfast._expr.nodes import Expr, lookup
from nltfast._features.category import Category
from nltfast._features.feature import Feature, KernelForm
from nltfast._kernels.arguments import LEVEL, LOOKUP
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property


@dataclass(frozen=True)
class _ByLevel(Feature):
    """x is a level's position. At a new level, each function takes its mean."""

    category: Category

    @abstractmethod
    def _at_levels(self, chosen: Array) -> Array:
        """Of shape (levels, chosen)."""

    @cached_property
    def _shares(self) -> Array:
        return np.array(self.category.shares)

    def _table(self, chosen: Array) -> Array:
        """With the means in the first row, where the position of a new level leads."""
        table = self._at_levels(chosen)
        return np.vstack([self._shares @ table, table])

    def values(self, x: Array) -> Array:
        return self.chosen_values(x, np.arange(self.width))

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        return self._table(chosen)[np.nan_to_num(x).astype(np.intp) + 1]

    def slopes(self, x: Array) -> Array:
        return np.zeros((len(x), self.width))

    def exprs(self, x: Expr) -> list[Expr]:
        columns = self._table(np.arange(self.width)).T.tolist()
        return [lookup(x, values, mean) for mean, *values in columns]


@dataclass(frozen=True)
class LevelSets(_ByLevel):
    """Function k is 1 at the positions in members[k], or if it is negated at all others."""

    members: tuple[tuple[int, ...], ...]
    negated: tuple[bool, ...]

    name = "levels"

    @property
    def width(self) -> int:
        return len(self.members)

    def _at_levels(self, chosen: Array) -> Array:
        table = np.zeros((len(chosen), self.category.width))
        for values, k in zip(table, chosen.tolist(), strict=True):
            values[:] = self.negated[k]
            values[list(self.members[k])] = not self.negated[k]
        return table.T

    def kernel_form(self) -> KernelForm:
        """A single level needs no table."""
        first, off = np.array([each[0] for each in self.members]), np.array(self.negated, float)
        form = KernelForm.of(LEVEL, first, 1 - off, off, np.abs(off - self._shares[first]))
        sets = np.flatnonzero([len(each) > 1 for each in self.members])
        form.kinds[sets] = LOOKUP
        form.numbers[sets, 0] = 1 + np.arange(len(sets)) * (self.category.width + 1)
        return form._replace(table=self._table(sets).T.ravel())

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        members = tuple(self.members[k] for k in chosen)
        negated = tuple(self.negated[k] for k in chosen)
        return replace(self, members=members, negated=negated), np.arange(len(chosen))

    def names(self, variable: str) -> list[str]:
        levels, names = [*self.category.levels, "(missing)"], []
        for members, negated in zip(self.members, self.negated, strict=True):
            listed = ", ".join(levels[k] for k in members)
            if len(members) > 1:
                names.append(f"[{variable} {'not in' if negated else 'in'} {{{listed}}}]")
            else:
                names.append(f"[{variable}{'!=' if negated else '='}{listed}]")
        return names


@dataclass(frozen=True)
class StandardizedLevels(_ByLevel):
    """The indicator of each level, with mean 0 and variance 1: its orthonormal polynomial."""

    name = "standardized levels"
    reads = "level"

    @property
    def width(self) -> int:
        return self.category.width

    @cached_property
    def _on_and_off(self) -> Array:
        deviation = np.sqrt(self._shares * (1 - self._shares))
        return np.array([1 - self._shares, -self._shares]) / np.where(deviation, deviation, np.inf)

    def _at_levels(self, chosen: Array) -> Array:
        on, off = self._on_and_off[:, chosen]
        return np.where(np.arange(self.width)[:, None] == chosen, on, off)

    def kernel_form(self) -> KernelForm:
        return KernelForm.of(LEVEL, np.arange(self.width), *self._on_and_off)

    def names(self, variable: str) -> list[str]:
        return [f"P1({name})" for name in self.category.names(variable)]

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return self.category.powers(variable)
