"""The numbers behind the panels of `effects`."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._model.background import Background
from nltfast._model.columns import changes_basis, fitted_range
from nltfast._model.distributions import value_of
from nltfast._model.effect import added_score, factors_at, position_of
from nltfast._model.grids import default_grid, row_shares
from nltfast._model.intervals import intervals
from nltfast._passes.sample import thinned
from nltfast._support.arrays import Array

_MOST_LEVELS, _MOST_CELLS = 16, 24
WEEK = 3600.0 * np.arange(-84, 84)


class Curves:
    """Mean scores, over the columns that are neither asked about nor `held`."""

    def __init__(self, background: Background, held: Mapping[Any, Any], level: float) -> None:
        self.background, self.fitted, self.maps = background, background.fitted, background.maps
        form, self._inputs = background.form, np.array([self.fitted.domain.mean])
        # An older file knows only the inputs' means, so the other columns are held there.
        is_old = background.means is None
        self._means = np.array(form.sums(self._inputs, np.ones(1)) if is_old else background.means)
        for name, value in held.items():
            j = position_of(background, "at", name)
            x = np.array([value_of(value, self.maps.by_column[j], f"at[{name!r}]")], float)
            self._means[form.factors_of(j)] = factors_at(background, j, x)[0]
            self._inputs = self.inputs_at(j, x)
        self._base = form.w @ form.term_means(self._means)
        self.base = self._linked(self._base[None])[0]
        self._band: Any = None
        with contextlib.suppress(ValueError):  # It says that the model has no band.
            self._band = intervals(self.fitted, level, "mean")
        self.coarse_grid = functools.cache(self._coarse_grid)

    def scores(self, column: int, x: Array) -> Array:
        """Of shape (points, targets)."""
        return self._base + self._added({column: x})

    def predictions(self, column: int, x: Array) -> Array:
        """Along a last axis each prediction, and then the ends of its band if there is one."""
        scores = self.scores(column, x)
        ends = [self._band.ends(self._mean_terms(column, x), scores)] if self._band else []
        return np.dstack([self._linked(scores), *ends])

    def by_week(self, column: int, x: Array) -> Array:
        """Hours and weekdays are too fine to draw. Their mean over a week, and their range."""
        weeks = np.array([self.scores(column, each + WEEK) for each in x])
        return np.dstack([self._linked(of(weeks, axis=1)) for of in (np.mean, np.min, np.max)])

    def sizes(self, *columns: int) -> Array:
        """For each target, the mean size of the effect of a column or a pair."""
        _, shares, factors = zip(*map(self.coarse_grid, columns), strict=True)
        sizes = np.abs(added_score(self.background, self._means, columns, factors))
        for each in shares:
            sizes = np.tensordot(each, sizes, 1)
        return sizes

    def pair(self, *columns: int) -> tuple[dict[int, Array], Array]:
        """Some values of each column, and what the pair adds there."""
        grids = {j: self.coarse_grid(j)[0] for j in columns}
        for axis, j in enumerate(columns):
            if self.maps.by_column[j].further:
                # Dates that are far apart would hide what the pair does by the hour or weekday.
                low, high = fitted_range(self.fitted, self.maps, j)
                last_week = high + WEEK - WEEK[-1]
                hourly = grids | {j: last_week[last_week >= low]}
                by_hour, by_date = (np.ptp(self._added(at), axis).mean() for at in (hourly, grids))
                grids = hourly if by_hour > by_date / 2 else grids
        return grids, self._added(grids)

    def inputs_at(self, column: int, x: Array) -> Array:
        inputs, own = self._inputs.repeat(len(x), axis=0), self.maps.inputs_by_column[column]
        self.maps.by_column[column].write(x, inputs[:, own.start : own.stop])
        return inputs

    def _coarse_grid(self, column: int) -> tuple[Array, Array, Array]:
        """The commonest levels, or some numbers where the rows are; their shares and factors."""
        x = default_grid(self.background, column)
        shares = row_shares(self.background, column, x)
        if self.maps.by_column[column].levels is not None:
            x = x[np.sort(np.argsort(-shares)[:_MOST_LEVELS])]
        elif len(x) <= _MOST_CELLS or np.isnan(shares).any():
            x = thinned(x, _MOST_CELLS)
        else:
            mixed = (3 * shares + 1 / len(x)).cumsum()
            x = np.unique(x[np.searchsorted(mixed, np.linspace(0, mixed[-1], _MOST_CELLS))])
        shares = np.nan_to_num(row_shares(self.background, column, x), nan=1 / len(x))
        return x, shares, factors_at(self.background, column, x)

    def _added(self, grids: dict[int, Array]) -> Array:
        factors = [factors_at(self.background, j, x) for j, x in grids.items()]
        return added_score(self.background, self._means, list(grids), factors)

    def _linked(self, scores: Array) -> Array:
        return self.fitted.loss.inverse_link(scores.T).T

    def _mean_terms(self, column: int, x: Array) -> Array:
        """The rows of Z that give `scores`. In a mixed basis, with others at their means."""
        fitted, form = self.fitted, self.background.form
        if changes_basis(fitted) or not fitted.w[0].any():
            return fitted.basis.expand(self.inputs_at(column, x))
        own = np.column_stack([factors_at(self.background, column, x), np.ones(len(x))])
        Z = np.zeros((len(x), fitted.basis.terms.D))
        others = form.term_means(self._means, [column])
        Z[:, fitted.w[0].any(axis=0)] = own[:, form.factor_in_terms(column)] * others
        return Z
