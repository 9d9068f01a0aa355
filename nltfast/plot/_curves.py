"""The numbers behind the panels of `effects`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nltfast._model.background import Background
from nltfast._model.columns import changes_basis, fitted_range
from nltfast._model.distributions import value_of
from nltfast._model.effect import added_score, factors_at, position_of
from nltfast._model.grids import as_shown, default_grid, is_whole, row_shares
from nltfast._model.intervals import Intervals
from nltfast._model.units import ScoreUnit
from nltfast._passes.sample import thinned
from nltfast._support.arrays import Array
from nltfast.plot._canvas import GRID

_MOST_LEVELS, _MOST_CELLS, _MOST_STEPS, _BINS = 16, 24, 60, 40
_WEEK = 3600.0 * np.arange(-84, 84)


class Curve(NamedTuple):
    name: str
    x: Array
    """Numbers, dates, or the names of levels."""
    heights: Array
    """The (points, targets) predictions."""
    ends: Array | None
    """Those of their band, along a last axis."""
    shares: Array
    """Of the fitted rows: at each level, or between the `edges`."""
    edges: Array | None = None
    has_steps: bool = False
    is_logarithmic: bool = False
    at_gap: Array | None = None
    gap_share: float = 0.0
    left_out: int = 0
    """The number of rare levels that it lacks."""


class Pair(NamedTuple):
    columns: tuple[int, int]
    grids: list[Array]
    score: Array
    sizes: Array
    """For each target, the mean size of the score."""


class Curves:
    def __init__(self, background: Background, held: Mapping[Any, Any]) -> None:
        self.background, self.unit = background, ScoreUnit.of(background.fitted)
        form, maps = background.form, background.maps
        self._inputs = np.array([background.fitted.domain.mean])
        # An older file knows only the inputs' means, so the other columns are held there.
        means = (
            form.sums(self._inputs, np.ones(1)) if background.means is None else background.means
        )
        self._means, self._coarse = means.copy(), dict[int, tuple[Array, Array, Array]]()
        for name, value in held.items():
            j = position_of(background, "at", name)
            x = np.array([value_of(value, maps.by_column[j], f"at[{name!r}]")], float)
            self._means[form.factors_of(j)] = factors_at(background, j, x)[0]
            self._inputs = self._inputs_at(j, x)
        self.base = form.w @ form.term_means(self._means)

    def most_important(self, most: int) -> list[int]:
        """Of the columns that the model uses. Few keep their order."""
        used = np.unique(self.background.form.owners).tolist()
        if len(used) <= most:
            return used or [0]
        if self.background.means is None:
            return sorted(used, key=self.size, reverse=True)[:most]
        return np.argsort(-self.background.importance().sum(axis=1), kind="stable")[:most].tolist()

    def size(self, *columns: int) -> float:
        """The mean size of the effect of a column or a pair."""
        return float(self._on_coarse_grid(columns)[1].sum())

    def pair(self, first: int, second: int) -> Pair:
        score, sizes = self._on_coarse_grid((first, second))
        columns = first, second
        grids = [self._coarse[j][0] for j in columns]
        for axis, j in enumerate(columns):
            if not self.background.maps.by_column[j].further:
                continue
            # Dates that are far apart would hide what the pair does by the hour or the weekday.
            hourly = grids.copy()
            hourly[axis] = self._last_week(j)
            factors = [factors_at(self.background, *at) for at in zip(columns, hourly, strict=True)]
            by_hour = added_score(self.background, self._means, columns, factors)
            if np.ptp(by_hour, axis).mean() > np.ptp(score, axis).mean() / 2:
                grids, score = hourly, by_hour
        return Pair(columns, grids, score, sizes)

    def _last_week(self, column: int) -> Array:
        low, high = fitted_range(self.background.fitted, self.background.maps, column)
        hours = high + _WEEK - _WEEK[-1]
        return hours[hours >= low]

    def _on_coarse_grid(self, columns: tuple[int, ...]) -> tuple[Array, Array]:
        background = self.background
        for j in set(columns) - self._coarse.keys():
            x = default_grid(background, j)
            is_number = background.maps.by_column[j].levels is None
            x = self._by_density(j, x) if is_number else self._commonest(j, x)
            shares = np.nan_to_num(row_shares(background, j, x), nan=1 / len(x))
            self._coarse[j] = x, shares, factors_at(background, j, x)
        _, all_shares, factors = zip(*(self._coarse[j] for j in columns), strict=True)
        score = added_score(background, self._means, columns, factors)
        sizes = np.abs(score)
        for each in all_shares:
            sizes = np.tensordot(each, sizes, 1)
        return score, sizes

    def _by_density(self, column: int, x: Array) -> Array:
        """Some of the values, more where the rows are."""
        shares = row_shares(self.background, column, x)
        if len(x) <= _MOST_CELLS or np.isnan(shares).any():
            return thinned(x, _MOST_CELLS)
        mixed = (3 * shares + 1 / len(x)).cumsum()
        return np.unique(x[np.searchsorted(mixed, np.linspace(0, mixed[-1], _MOST_CELLS))])

    def _commonest(self, column: int, x: Array) -> Array:
        return x[np.sort(np.argsort(-row_shares(self.background, column, x))[:_MOST_LEVELS])]

    def along(self, column: int, band: Intervals | None) -> Curve:
        background = self.background
        own, name = background.maps.by_column[column], background.maps.columns[column]
        grid = default_grid(background, column)
        if own.levels is not None:
            x = self._commonest(column, grid)
            if not all(level.lstrip("-")[:1].isdigit() for level in own.levels):
                x = x[np.argsort(-self._scores(column, x)[:, -1])]
            shares, left_out = row_shares(background, column, x), len(grid) - len(x)
            heights, ends = self._predictions(column, x, band)
            return Curve(name, as_shown(x, own), heights, ends, shares, left_out=left_out)
        grid = grid[~np.isnan(grid)]
        if own.map.degree == 0 or self._counts(column, grid):
            curve = self._steps(column, grid, band)
        else:
            curve = self._line(column, grid, band)
        if not own.has_flag:
            return curve
        at_gap = self._predictions(column, np.array([np.nan]), None)[0][0]
        return curve._replace(at_gap=at_gap, gap_share=background.gap_share(column))

    def _counts(self, column: int, grid: Array) -> bool:
        """Whether it holds a few whole numbers, mostly one after another."""
        is_listed = self.background.distribution(column)[1]
        is_few = is_listed and is_whole(self.background, column) and 1 < len(grid) <= _MOST_STEPS
        return is_few and bool(np.median(np.diff(grid)) == 1)

    def _steps(self, column: int, grid: Array, band: Intervals | None) -> Curve:
        """Along the column's first input, which for a part of a date is that part."""
        maps = self.background.maps
        j = maps.inputs_by_column[column].start
        x = self._inputs_at(column, grid)[:, j]
        edges = np.r_[x[0] - 0.5, x[:-1] / 2 + x[1:] / 2, x[-1] + 0.5]
        shares, (heights, ends) = (
            row_shares(self.background, column, grid),
            self._predictions(column, grid, band),
        )
        return Curve(maps.input_names[j], x, heights, ends, shares, edges, has_steps=True)

    def _line(self, column: int, grid: Array, band: Intervals | None) -> Curve:
        background = self.background
        own, name = background.maps.by_column[column], background.maps.columns[column]
        low, high = fitted_range(background.fitted, background.maps, column)
        # More than one period would only repeat it.
        high = min(high, low + own.map.period) if own.map.period else high
        is_logarithmic = own.map.reads == "positive" and not own.dated
        spaced = np.geomspace if is_logarithmic else np.linspace
        x, marks = np.union1d(spaced(low, high, GRID), grid), spaced(low, high, 2 * _BINS + 1)
        ends: Array | None
        if own.further and high - low > 4 * np.ptp(_WEEK):
            heights, ends = self._by_week(column, x)
        else:
            heights, ends = self._predictions(column, x, band)
        shares, edges = row_shares(background, column, marks[1::2]), marks[::2]
        shown, shown_edges = as_shown(x, own), as_shown(edges, own)
        if shown.dtype.kind == "M":
            from matplotlib.dates import date2num

            x, edges = shown, date2num(shown_edges)
        return Curve(name, x, heights, ends, shares, edges, is_logarithmic=is_logarithmic)

    def _by_week(self, column: int, x: Array) -> tuple[Array, Array]:
        """Hours and weekdays are too fine to draw. Their mean over a week, and their range."""
        weeks = np.array([self._scores(column, each + _WEEK) for each in x])
        ends = np.stack([self._linked(weeks.min(axis=1)), self._linked(weeks.max(axis=1))], axis=-1)
        return self._linked(weeks.mean(axis=1)), ends

    def _linked(self, scores: Array) -> Array:
        return self.background.fitted.loss.inverse_link(scores.T).T

    def _scores(self, column: int, x: Array) -> Array:
        factors = factors_at(self.background, column, x)
        return self.base + added_score(self.background, self._means, [column], [factors])

    def _predictions(
        self, column: int, x: Array, band: Intervals | None
    ) -> tuple[Array, Array | None]:
        scores = self._scores(column, x)
        ends = band.ends(self._mean_terms(column, x), scores) if band else None
        return self._linked(scores), ends

    def _mean_terms(self, column: int, x: Array) -> Array:
        """The rows of Z that give `_scores`. In a mixed basis, with others at their means."""
        fitted, form = self.background.fitted, self.background.form
        if changes_basis(fitted) or not fitted.w[0].any():
            return fitted.basis.expand(self._inputs_at(column, x))
        own = np.column_stack([factors_at(self.background, column, x), np.ones(len(x))])
        Z = np.zeros((len(x), fitted.basis.terms.D))
        others = form.term_means(self._means, [column])
        Z[:, fitted.w[0].any(axis=0)] = own[:, form.factor_in_terms(column)] * others
        return Z

    def _inputs_at(self, column: int, x: Array) -> Array:
        maps, inputs = self.background.maps, self._inputs.repeat(len(x), axis=0)
        own = maps.inputs_by_column[column]
        maps.by_column[column].write(x, inputs[:, own.start : own.stop])
        return inputs
