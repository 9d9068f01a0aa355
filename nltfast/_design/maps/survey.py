"""The passes from which maps are learned. They read the columns as a `Request` gives them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.maps.request import Request, present_cells
from nltfast._design.statistics import require_finite_sums
from nltfast._features.feature import ColumnSummary
from nltfast._features.rank import rank_knots, tie_margin
from nltfast._passes.job import Job
from nltfast._passes.runner import Runner
from nltfast._passes.sample import Rows, SampleRows
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array, may_overflow

MOST_LEVELS = 1000
FEWER_LEVELS = "Leave it out of X, or with exclude= or features=, or group its rare levels first."
# A rank map is exact at its knots, which are chosen on a sample until this near on all of that.
_RANK_SAMPLE, _RANK_TOLERANCE, _MOST_KNOTS = 20_000, 1 / 500, 256


def survey_columns(runner: Runner, request: Request) -> list[ColumnSummary]:
    survey = runner.run(SurveyColumns(request.columns))
    width = len(request.by_column)
    columns = survey.summaries()
    wanted = [each.kind.learns_from == "ranks" for each in request.by_column]
    ranked = np.flatnonzero(wanted & (survey.sums[0] > 0)).tolist()
    if not ranked:
        return columns
    require_finite_sums(survey.sums[0])
    # The sample, and so the knots, do not depend on the blocks.
    sample = runner.run(SampleCells(min(1.0, _RANK_SAMPLE / int(survey.rows)), 0))
    knots = {j: _knots(sample, j, columns) for j in ranked}
    for j, around in zip(ranked, runner.run(WeighAroundKnots(width, knots)), strict=True):
        ranks = (around.cumsum() - around / 2)[1 : 2 * len(knots[j]) : 2] / around.sum()
        columns[j] = columns[j]._replace(knots=knots[j], ranks=tuple(ranks.tolist()))
    return columns


def _knots(sample: Rows, j: int, columns: list[ColumnSummary]) -> tuple[float, ...]:
    x, weight = present_cells(sample.X, sample.weight, j, len(columns))
    inner = rank_knots(x, weight, _RANK_TOLERANCE, _MOST_KNOTS)[0] if len(x) else x
    knots = np.union1d([columns[j].low, columns[j].high], inner)
    return tuple(knots[np.diff(knots, prepend=-np.inf) > 2 * tie_margin(knots)].tolist())


class Survey(NamedTuple):
    rows: Array
    sums: Array
    """For each column: the weight of its values, their weighted sum, and the weight of its gaps."""
    low: Array
    high: Array
    levels: Mapping[str, Array]
    """The rows and the weight of each level, by its column's number and its name, as in "3:EU"."""

    def summaries(self) -> list[ColumnSummary]:
        rows, weights = defaultdict[int, Any](dict), defaultdict[int, Any](dict)
        for key, sums in self.levels.items():
            column, _, level = key.partition(":")
            rows[int(column)][level], weights[int(column)][level] = int(sums[0]), float(sums[1])
        columns = []
        table = np.vstack([self.sums, self.low, self.high]).T.tolist()
        for j, (weight, total, gap_weight, low, high) in enumerate(table):
            own = ColumnSummary(levels=weights[j], level_rows=rows[j], gap_weight=gap_weight)
            if weight:
                own = own._replace(low=low, high=high, mean=min(max(total / weight, low), high))
            columns.append(own)
        return columns


@dataclass(frozen=True, eq=False)
class SurveyColumns(Job[Survey]):
    columns: tuple[str, ...]

    result, label, cost, version = Survey, "maps", 1, 3

    @may_overflow
    def step(self, block: Block) -> Survey:
        X, weight, width = np.asarray(block.X, float), block.weight_or_ones(), len(self.columns)
        table, levels = np.zeros((5, width)), dict[str, Array]()
        table[2, : X.shape[1] - width] = weight @ X[:, width:]
        for j in range(width):
            x, own = present_cells(X, weight, j, width) if table[2, j] else (X[:, j], weight)
            table[:2, j] = own.sum(), own @ x
            table[3:, j] = x.min(initial=np.inf), x.max(initial=-np.inf)
            if block.levels and block.levels[j]:
                codes = x.astype(np.intp)
                sums = np.column_stack([np.bincount(codes), np.bincount(codes, own)])
                levels |= {f"{j}:{block.levels[j][k]}": sums[k] for k in np.flatnonzero(sums[:, 0])}
        return Survey(np.asarray(len(X)), table[:3], table[3], table[4], self._if_few(levels))

    @may_overflow
    def merge(self, a: Survey, b: Survey) -> Survey:
        low, high = np.minimum(a.low, b.low), np.maximum(a.high, b.high)
        added = {key: a.levels.get(key, 0) + sums for key, sums in b.levels.items()}
        levels = self._if_few({**a.levels, **added})
        return Survey(a.rows + b.rows, a.sums + b.sums, low, high, levels)

    def _if_few(self, levels: dict[str, Array]) -> dict[str, Array]:
        for j, count in Counter(key.partition(":")[0] for key in levels).items():
            if count > MOST_LEVELS:
                raise ValueError(
                    f"Column {self.columns[int(j)]!r} has more than {MOST_LEVELS:,} levels, the "
                    f"limit for a category. {FEWER_LEVELS}"
                )
        return levels


class SampleCells(SampleRows):
    """The same rows, without their y, which may be labels."""

    def step(self, block: Block) -> Rows:
        X = np.asarray(block.X, float)
        return super().step(block._replace(X=X, y=np.empty((len(X), 0))))


@dataclass(frozen=True, eq=False)
class WeighAroundKnots(Job[Array]):
    """A row for each of these columns: the weight below its first knot, on it, up to the next, …"""

    width: int
    knots: dict[int, tuple[float, ...]]

    label, cost = "ranks", 1

    @may_overflow
    def step(self, block: Block) -> Array:
        X, rows = np.asarray(block.X, float), []
        for j, knots in self.knots.items():
            x, weight = present_cells(X, block.weight_or_ones(), j, self.width)
            slack = tie_margin(np.array(knots))
            places = np.searchsorted(knots - slack, x, "right") + np.searchsorted(knots + slack, x)
            rows.append(np.bincount(places, weight, 2 * (_MOST_KNOTS + 2) + 1))
        return np.array(rows)
