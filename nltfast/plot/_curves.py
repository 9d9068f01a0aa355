"""The numbers behind the panels of `effects`."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._model.background import Background, changes_basis
from nltfast._model.columns import FittedColumn
from nltfast._model.intervals import intervals
from nltfast._passes.sample import thinned
from nltfast._support.arrays import Array

_MOST_LEVELS, _MOST_CELLS = 16, 24
WEEK = 3600.0 * np.arange(-84, 84)


class Curves:
    """Mean scores, over the columns that are neither asked about nor `held`."""

    def __init__(self, background: Background, held: Mapping[Any, Any], level: float) -> None:
        self.background, self.fitted, self.maps = background, background.fitted, background.maps
        self.columns = [FittedColumn(background, j) for j in range(len(self.maps.by_column))]
        form, self._inputs = background.form, np.array([self.fitted.domain.mean])
        # An older file knows only the inputs' means, so the other columns are held there.
        is_old = background.means is None
        self._means = np.array(form.sums(self._inputs, np.ones(1)) if is_old else background.means)
        for name, value in held.items():
            column = self.column("at", name)
            x = np.array([column.value_of(value, f"at[{name!r}]")], float)
            self._means[form.factors_of(column.number)] = column.factors_at(x)[0]
            self._inputs = self.inputs_at(column, x)
        self._base = form.w @ form.term_means(self._means)
        self.base = self._linked(self._base[None])[0]
        self._band: Any = None
        with contextlib.suppress(ValueError):  # It says that the model has no band.
            self._band = intervals(self.fitted, level, "mean")
        self.coarse_grid = functools.cache(self._coarse_grid)

    def column(self, option: str, name: Any) -> FittedColumn:
        return self.columns[FittedColumn.named(self.background, option, name).number]

    def scores(self, column: FittedColumn, x: Array) -> Array:
        """Of shape (points, targets)."""
        return self._base + self._added({column: x})

    def predictions(self, column: FittedColumn, x: Array) -> Array:
        """Along a last axis each prediction, and then the ends of its band if there is one."""
        scores = self.scores(column, x)
        ends = [self._band.ends(self._mean_terms(column, x), scores)] if self._band else []
        return np.dstack([self._linked(scores), *ends])

    def by_week(self, column: FittedColumn, x: Array) -> Array:
        """Hours and weekdays are too fine to draw. Their mean over a week, and their range."""
        weeks = np.array([self.scores(column, each + WEEK) for each in x])
        return np.dstack([self._linked(of(weeks, axis=1)) for of in (np.mean, np.min, np.max)])

    def sizes(self, *columns: FittedColumn) -> Array:
        """For each target, the mean size of the effect of a column or a pair."""
        _, shares, factors = zip(*map(self.coarse_grid, columns), strict=True)
        numbers = [column.number for column in columns]
        sizes = np.abs(self.background.added_score(self._means, numbers, factors))
        for each in shares:
            sizes = np.tensordot(each, sizes, 1)
        return sizes

    def pair(self, *columns: FittedColumn) -> tuple[dict[FittedColumn, Array], Array]:
        """Some values of each column, and what the pair adds there."""
        grids = {column: self.coarse_grid(column)[0] for column in columns}
        for axis, column in enumerate(columns):
            if column.own.further:
                # Dates that are far apart would hide what the pair does by the hour or weekday.
                low, high = column.range
                last_week = high + WEEK - WEEK[-1]
                hourly = grids | {column: last_week[last_week >= low]}
                by_hour, by_date = (np.ptp(self._added(at), axis).mean() for at in (hourly, grids))
                grids = hourly if by_hour > by_date / 2 else grids
        return grids, self._added(grids)

    def inputs_at(self, column: FittedColumn, x: Array) -> Array:
        inputs, own = self._inputs.repeat(len(x), axis=0), column.inputs
        inputs[:, own.start : own.stop] = 0.0
        column.own.write(x, inputs[:, own.start : own.stop])
        return inputs

    def _coarse_grid(self, column: FittedColumn) -> tuple[Array, Array, Array]:
        """The commonest levels, or some numbers where the rows are; their shares and factors."""
        x = column.default_grid()
        shares = column.row_shares(x)
        if column.levels is not None:
            x = x[np.sort(np.argsort(-shares)[:_MOST_LEVELS])]
        elif len(x) <= _MOST_CELLS or np.isnan(shares).any():
            x = thinned(x, _MOST_CELLS)
        else:
            mixed = (3 * shares + 1 / len(x)).cumsum()
            x = np.unique(x[np.searchsorted(mixed, np.linspace(0, mixed[-1], _MOST_CELLS))])
        shares = np.nan_to_num(column.row_shares(x), nan=1 / len(x))
        return x, shares, column.factors_at(x)

    def _added(self, grids: dict[FittedColumn, Array]) -> Array:
        factors = [column.factors_at(x) for column, x in grids.items()]
        return self.background.added_score(self._means, [each.number for each in grids], factors)

    def _linked(self, scores: Array) -> Array:
        return self.fitted.loss.inverse_link(scores.T).T

    def _mean_terms(self, column: FittedColumn, x: Array) -> Array:
        """The rows of Z that give `scores`. In a mixed basis, with others at their means."""
        fitted, form = self.fitted, self.background.form
        if changes_basis(fitted) or not fitted.w[0].any():
            return fitted.basis.expand(self.inputs_at(column, x))
        own = np.column_stack([column.factors_at(x), np.ones(len(x))])
        Z = np.zeros((len(x), fitted.basis.terms.D))
        others = form.term_means(self._means, [column.number])
        Z[:, fitted.w[0].any(axis=0)] = own[:, form.factor_in_terms(column.number)] * others
        return Z
