"""The passes from which maps are learned."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.maps.inputs import InputMaps, Unseen
from nltfast._features.rank import tie_margin
from nltfast._passes.job import Job
from nltfast._passes.sample import Rows, SampleRows
from nltfast._sources.blocks import Block
from nltfast._sources.column_types import ColumnType
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array, may_overflow

LevelSums = dict[tuple[int, str], tuple[int, float]]
"""The rows of each column and level, and their weight."""

MOST_LEVELS = 1000
FEWER_LEVELS = "Leave it out of X, or with exclude= or features=, or group its rare levels first."


@dataclass(frozen=True, eq=False)
class Unmapped(InputMaps):
    """The columns as they were read. A block holds no NaN, so gaps are marked in further ones."""

    types: tuple[ColumnType, ...] = ()
    column_names: tuple[str, ...] | None = None
    missing: str = "error"

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.columns * (2 if self.missing == "indicate" else 1)

    def apply(self, piece: Piece, start: int, place: str, unseen: Unseen) -> Piece:
        if self.missing != "indicate":
            return piece
        gaps = np.isnan(piece.X)
        return piece._replace(X=np.hstack([np.where(gaps, 0.0, piece.X), gaps]))


def present_cells(X: Array, width: int, j: int) -> Array | slice:
    """Picks the rows of an `Unmapped` block in which column j has a value."""
    return X[:, width + j] == 0 if X.shape[1] > width else slice(None)


class Survey(NamedTuple):
    """Of the cells that are present in each column, and of each level that occurs."""

    rows: Array
    present: Array
    weight: Array
    gap_weight: Array
    total: Array
    low: Array
    high: Array
    level_column: Array
    level_name: Array
    level_rows: Array
    level_weight: Array

    def level_sums(self) -> LevelSums:
        levels = zip(self.level_column.tolist(), self.level_name.tolist(), strict=True)
        sums = zip(self.level_rows.tolist(), self.level_weight.tolist(), strict=True)
        return dict(zip(levels, sums, strict=True))

    def levels(self, j: int, sums: Array) -> dict[str, Any]:
        """Those of one column, with their entries of `level_rows` or `level_weight`."""
        own = self.level_column == j
        return dict(zip(self.level_name[own].tolist(), sums[own].tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class SurveyColumns(Job[Survey]):
    columns: tuple[str, ...]

    result, label, cost, version = Survey, "maps", 1, 2

    @may_overflow
    def step(self, block: Block) -> Survey:
        X, weight, width = np.asarray(block.X, float), block.weight_or_ones(), len(self.columns)
        sums, levels = np.empty((6, width)), LevelSums()
        gap_weights = weight @ X[:, width:] if X.shape[1] > width else np.zeros(width)
        for j in range(width):
            rows = present_cells(X, width, j) if gap_weights[j] else slice(None)
            x, its_weight = X[rows, j], weight[rows]
            ends = x.min(initial=np.inf), x.max(initial=-np.inf)
            sums[:, j] = len(x), its_weight.sum(), gap_weights[j], its_weight @ x, *ends
            if block.levels and block.levels[j]:
                codes = x.astype(np.intp)
                counts, weights = np.bincount(codes), np.bincount(codes, its_weight)
                for k in np.flatnonzero(counts).tolist():
                    levels[j, block.levels[j][k]] = int(counts[k]), float(weights[k])
        return Survey(np.asarray(len(X)), *sums, *self._as_arrays(levels))  # type: ignore[call-arg]

    @may_overflow
    def merge(self, a: Survey, b: Survey) -> Survey:
        levels = a.level_sums()
        for level, (rows, weight) in b.level_sums().items():
            rows_before, weight_before = levels.get(level, (0, 0.0))
            levels[level] = rows_before + rows, weight_before + weight
        return Survey(
            a.rows + b.rows,
            a.present + b.present,
            a.weight + b.weight,
            a.gap_weight + b.gap_weight,
            a.total + b.total,
            np.minimum(a.low, b.low),
            np.maximum(a.high, b.high),
            *self._as_arrays(levels),
        )

    def _as_arrays(self, levels: LevelSums) -> tuple[Array, Array, Array, Array]:
        columns = np.array([j for j, _ in levels], int)
        for j in np.flatnonzero(np.bincount(columns) > MOST_LEVELS)[:1]:
            raise ValueError(
                f"Column {self.columns[j]!r} has more than {MOST_LEVELS:,} levels, the limit for a "
                f"category. {FEWER_LEVELS}"
            )
        return (
            columns,
            np.array([name for _, name in levels], str),
            np.array([rows for rows, _ in levels.values()], int),
            np.array([weight for _, weight in levels.values()], float),
        )


class SampleCells(SampleRows):
    """The same rows, without their y, which may be labels."""

    def step(self, block: Block) -> Rows:
        return super().step(
            block._replace(X=np.asarray(block.X, float), y=np.empty((len(block.X), 0)))
        )


@dataclass(frozen=True, eq=False)
class WeighAroundKnots(Job[Array]):
    """For each column's knots in turn, the weight below the first, on it, up to the second, …"""

    width: int
    columns: tuple[int, ...]
    knots: tuple[Array, ...]

    label, cost = "ranks", 1

    @may_overflow
    def step(self, block: Block) -> Array:
        X, weights = np.asarray(block.X, float), []
        for j, knots in zip(self.columns, self.knots, strict=True):
            rows = present_cells(X, self.width, j)
            x = X[rows, j]
            slack = tie_margin(knots)
            places = np.searchsorted(knots - slack, x, "right") + np.searchsorted(knots + slack, x)
            weights.append(np.bincount(places, block.weight_or_ones()[rows], 2 * len(knots) + 1))
        return np.concatenate(weights)
