"""A named map for each column, and what becomes of its gaps."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.terms import LevelNames, Product
from nltfast._design.maps.inputs import InputMaps, Unseen, with_inputs
from nltfast._design.maps.named import Category, Log, Map
from nltfast._sources.column_types import ColumnType
from nltfast._sources.dates import time_text
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property


class Column(NamedTuple):
    """Its inputs are those of its map, and then the flag, if it has one."""

    map: Map = Map()
    dated: bool = False
    """Whether it holds dates or durations, which the map gets in seconds."""
    mean: float | None = None
    """What fills a gap in a number before the map, with missing="indicate"."""
    flagged: bool = False
    """Whether it had gaps in the fit, and so has an input that is 1 in a gap."""

    @property
    def width(self) -> int:
        return self.map.width + self.flagged

    @property
    def is_plain(self) -> bool:
        """Whether it has one input, which may take any power."""
        return self.width == 1 and not isinstance(self.map, Category)

    def products(self, degree: int) -> Iterator[Product]:
        """As those of a map. The flag is one more level: times the fill it would add nothing."""
        yield from self.map.products(degree)
        if self.flagged and degree == 1:
            yield (self.map.width,)

    def raw_texts(self, inputs: list[float]) -> list[str] | None:
        """Values of its input as the user knows them, if the map can be undone."""
        if type(self.map) not in (Map, Log):
            return None
        values = np.exp(inputs).tolist() if isinstance(self.map, Log) else inputs
        return [time_text(each) if self.dated else f"{each:.6g}" for each in values]

    def write(self, x: Array, fills: bool, out: Array) -> None:
        """The inputs of the values x, with NaN in the gaps unless it `fills` them."""
        if not (fills and (gaps := np.isnan(x)).any()):
            out[:, : self.map.width], out[:, self.map.width :] = self.map.values(x), 0.0
            return
        is_category = isinstance(self.map, Category)
        fill = Category.UNSEEN if is_category else self.mean
        out[:, : self.map.width] = self.map.values(np.where(gaps, fill, x))  # type: ignore[arg-type]
        if self.flagged:
            out[gaps & is_category] = 0.0
            out[:, -1] = gaps


@dataclass(frozen=True, eq=False)
class ColumnMaps(InputMaps):
    by_column: tuple[Column, ...]
    column_names: tuple[str, ...] | None
    missing: str = "error"

    @cached_property
    def inputs_by_column(self) -> list[range]:
        edges = [0, *itertools.accumulate(column.width for column in self.by_column)]
        return list(itertools.starmap(range, itertools.pairwise(edges)))

    @cached_property
    def types(self) -> tuple[ColumnType, ...]:
        def type_of(column: Column) -> ColumnType:
            if isinstance(column.map, Category):
                return ColumnType("category", False, self.missing == "indicate", column.map.levels)
            kind = "date" if column.dated else "number"
            return ColumnType(kind, isinstance(column.map, Log), self.missing == "indicate")  # type: ignore[arg-type]

        return tuple(map(type_of, self.by_column))

    @cached_property
    def indicators(self) -> tuple[int, ...]:
        """The inputs that are 0 or 1: levels and flags."""
        return tuple(
            j
            for column, inputs in zip(self.by_column, self.inputs_by_column, strict=True)
            for j in inputs[0 if isinstance(column.map, Category) else column.map.width :]
        )

    @cached_property
    def exclusive(self) -> tuple[tuple[int, ...], ...]:  # type: ignore[override]
        return tuple(
            tuple(inputs)
            for column, inputs in zip(self.by_column, self.inputs_by_column, strict=True)
            if isinstance(column.map, Category) or (column.flagged and column.width == 2)
        )

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        names = []
        for column, name in zip(self.by_column, self.columns, strict=True):
            names += column.map.input_names(name) + [f"missing({name})"] * column.flagged
        return LevelNames.of(names, self.indicators) if self.indicators else tuple(names)

    @cached_property
    def owners(self) -> Array:
        """The column of each input."""
        return np.repeat(np.arange(len(self.by_column)), [each.width for each in self.by_column])

    def column_of(self, input_number: int) -> int | None:
        column = self.by_column[owner := int(self.owners[input_number])]
        return owner if type(column.map) is Map and not column.dated else None

    def apply(self, piece: Piece, start: int, place: str, unseen: Unseen) -> Piece:
        if all(column == Column() for column in self.by_column):
            return piece
        return with_inputs(piece, self.inputs(self.values_in(piece, unseen)))

    def values_in(self, piece: Piece, unseen: Unseen) -> list[Array]:
        """Each column as its map takes it."""
        values = list(np.asarray(piece.X, float).T)
        for j, column in enumerate(self.by_column):
            if isinstance(column.map, Category):
                codes, values[j] = values[j], column.map.positions(values[j], piece.levels[j])
                new, rows = np.unique(codes[values[j] == Category.UNSEEN], return_counts=True)
                names = [(j, piece.levels[j][int(code)]) for code in new]
                unseen.update(dict(zip(names, rows.tolist(), strict=True)))
            unexpected = self.missing == "indicate" and not column.flagged
            if unexpected and (gaps := int(np.isnan(values[j]).sum())):
                unseen[j, None] += gaps
        return values

    def inputs(self, values: list[Array]) -> Array:
        """The (n, d) inputs, from the n values of each column."""
        out = np.empty((len(values[0]), len(self.owners)))
        for x, column, at in zip(values, self.by_column, self.inputs_by_column, strict=True):
            column.write(x, self.missing == "indicate", out[:, at.start : at.stop])
        return out

    def slopes(self, values: list[Array]) -> Array:
        """Each input's derivative by its own column. It is 0 for a level, and in a gap."""
        out = np.zeros((len(values[0]), len(self.owners)))
        for x, column, at in zip(values, self.by_column, self.inputs_by_column, strict=True):
            slopes = np.where(np.isnan(x)[:, None], 0.0, column.map.slopes(x))
            out[:, at.start : at.start + column.map.width] = slopes
        return out


class WithSlopes(ColumnMaps):
    """The inputs and then their slopes, side by side, for the chain rule."""

    @property
    def input_names(self) -> tuple[str, ...]:
        return 2 * tuple(ColumnMaps(self.by_column, self.column_names).input_names)

    def apply(self, piece: Piece, start: int, place: str, unseen: Unseen) -> Piece:
        values = self.values_in(piece, unseen)
        return with_inputs(piece, np.hstack([self.inputs(values), self.slopes(values)]))
