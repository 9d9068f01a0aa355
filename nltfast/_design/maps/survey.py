"""The passes from which maps are learned."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.maps import SAME_ULPS
from nltfast._design.maps.inputs import InputMaps, Unseen
from nltfast._passes.job import Job
from nltfast._passes.sample import Rows, SampleRows
from nltfast._sources.blocks import Block
from nltfast._sources.column_types import ColumnType
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array

LevelCounts = Counter[tuple[int, str]]
"""The rows of each column and level."""

MOST_LEVELS = 1000
FEWER_LEVELS = "Leave it out of X or with features=, or group its rare levels first."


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
    total: Array
    low: Array
    high: Array
    level_column: Array
    level_name: Array
    level_rows: Array

    def level_counts(self) -> LevelCounts:
        levels = zip(self.level_column.tolist(), self.level_name.tolist(), strict=True)
        return Counter(dict(zip(levels, self.level_rows.tolist(), strict=True)))

    def levels(self, j: int) -> dict[str, int]:
        """Those of one column, with the rows of each."""
        return {name: rows for (own, name), rows in self.level_counts().items() if own == j}


@dataclass(frozen=True, eq=False)
class SurveyColumns(Job[Survey]):
    columns: tuple[str, ...]

    result, label, cost = Survey, "maps", 1

    def step(self, block: Block) -> Survey:
        X, weight, width = np.asarray(block.X, float), block.weight_or_ones(), len(self.columns)
        sums, levels = np.empty((5, width)), LevelCounts()
        for j in range(width):
            x, its_weight = X[rows := present_cells(X, width, j), j], weight[rows]
            ends = x.min(initial=np.inf), x.max(initial=-np.inf)
            sums[:, j] = len(x), its_weight.sum(), its_weight @ x, *ends
            if block.levels and (names := block.levels[j]):
                counts = np.bincount(x.astype(np.intp))
                levels.update({(j, names[k]): int(counts[k]) for k in np.flatnonzero(counts)})
        return Survey(np.asarray(len(X)), *sums, *self._as_arrays(levels))  # type: ignore[call-arg]

    def merge(self, a: Survey, b: Survey) -> Survey:
        return Survey(
            a.rows + b.rows,
            a.present + b.present,
            a.weight + b.weight,
            a.total + b.total,
            np.minimum(a.low, b.low),
            np.maximum(a.high, b.high),
            *self._as_arrays(a.level_counts() + b.level_counts()),
        )

    def _as_arrays(self, levels: LevelCounts) -> tuple[Array, Array, Array]:
        columns = np.array([j for j, _ in levels], int)
        for j in np.flatnonzero(np.bincount(columns) > MOST_LEVELS)[:1]:
            raise ValueError(
                f"Column {self.columns[j]!r} has more than {MOST_LEVELS:,} levels, the limit for a "
                f"category. {FEWER_LEVELS}"
            )
        return (
            columns,
            np.array([name for _, name in levels], str),
            np.array([*levels.values()], int),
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

    def step(self, block: Block) -> Array:
        X, weights = np.asarray(block.X, float), []
        for j, knots in zip(self.columns, self.knots, strict=True):
            x = X[rows := present_cells(X, self.width, j), j]
            slack = SAME_ULPS * np.spacing(np.abs(knots))
            places = np.searchsorted(knots - slack, x, "right") + np.searchsorted(knots + slack, x)
            weights.append(np.bincount(places, block.weight_or_ones()[rows], 2 * len(knots) + 1))
        return np.concatenate(weights)
