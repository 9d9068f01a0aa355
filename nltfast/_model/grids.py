"""The values of a column at which its effect is taken, and the share of the rows at each."""

import math
from typing import Any

import numpy as np

from nltfast._algebra.quadrature import Rule
from nltfast._design.maps.columns import Column
from nltfast._model.background import Background
from nltfast._model.columns import fitted_range
from nltfast._model.distributions import value_of
from nltfast._model.observed import coordinate
from nltfast._sources.blocks import is_missing
from nltfast._support.arrays import Array

_POINTS, _MOST_KNOTS, _YEAR = 21, 100, 366 * 86400


def default_grid(background: Background, column: int) -> Array:
    """As the column's map takes them, with NaN for its gap."""
    own = background.maps.by_column[column]
    if own.levels is None:
        values = _numbers(background, column)
    else:
        values = np.arange(len(own.levels), dtype=float)
    return np.append(values, np.nan) if own.flagged else values


def _numbers(background: Background, column: int) -> Array:
    own = background.maps.by_column[column]
    rule, is_listed = background.distribution(column)
    low, high = fitted_range(background.fitted, background.maps, column)
    period = own.map.period
    if period and rule and is_listed:
        return np.sort(low + (rule.nodes - low) % period)
    if period:
        return np.unique(np.linspace(low, min(high, low + period), 25))
    if own.map.inverse(np.empty(0)) is None:
        # A part of a date takes all its values within a year.
        x = np.r_[np.linspace(low, high, _POINTS), own.map.breaks(low, min(high, low + _YEAR))]
        x = np.unique(x.clip(low, high))
        return x[np.unique(_coordinates(own, x), return_index=True)[1]]
    if rule is None:
        return np.unique(np.linspace(low, high, _POINTS))
    x = own.map.inverse(
        rule.nodes if is_listed else rule.quantiles(np.linspace(0, 1, _POINTS)[1:-1])
    )
    assert x is not None
    if is_listed:
        # Undoing a map leaves rounding.
        return x if own.is_number or own.dated else np.array([float(f"{v:.13g}") for v in x])
    x = np.r_[low, _rounded(x, own, is_whole(background, column)), _knots(background, column), high]
    return np.unique(x.clip(low, high))


def is_whole(background: Background, column: int) -> bool:
    own, points = background.maps.by_column[column], background.points
    return own.is_number and points is not None and bool(points.are_whole[column])


def _rounded(x: Array, column: Column, to_whole: bool) -> Array:
    """To as few digits as keep these rising values well apart."""
    steps = np.diff(x)
    if not (steps > 0).any():
        return x
    step = np.quantile(steps[steps > 0], 0.25) / 3
    if column.dated and step >= 1:
        unit = max(seconds for seconds in (1, 60, 3600, 86400) if seconds <= step)
        return np.round(x / unit) * unit
    decimals = -math.floor(math.log10(step))
    return np.round(x, min(decimals, 0) if to_whole else decimals)


def _knots(background: Background, column: int) -> Array:
    """Where an effect that is straight in between bends, so that a table of it is exact."""
    maps, form = background.maps, background.form
    if maps.by_column[column].further or column not in form.owners:
        return np.empty(0)
    feature = form.feature(column, maps.sources)
    knots = feature.breaks(*fitted_range(background.fitted, maps, column))
    return knots if feature.degree == 1 and len(knots) <= _MOST_KNOTS else np.empty(0)


def given_grid(values: Any, column: Column, label: str) -> Array:
    """The user's values as the column's map takes them."""
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"{label} must be a list of one or more values; got {values!r:.80}.")
    cells = np.atleast_1d(values if hasattr(values, "dtype") else np.array(values, object))
    gaps = is_missing(cells)
    if gaps.any() and column.fill is None:
        raise ValueError(f'{label} has a gap, which takes a model fitted with missing="indicate".')
    listed = list(cells) if cells.dtype.kind in "mM" else cells.tolist()
    label = f"Each value of {label}"
    pairs = zip(listed, gaps.tolist(), strict=True)
    return np.array(
        [np.nan if gap else value_of(cell, column, label) for cell, gap in pairs], float
    )


def as_shown(x: Array, column: Column) -> Array:
    """Levels by their names, with None for a gap, and seconds as dates in UTC or as durations."""
    if column.levels is not None:
        names = np.array([*column.levels, None], object)
        return names[np.nan_to_num(x, nan=-1).astype(np.intp)]
    if not column.dated:
        return x
    # A model does not know durations from dates, but no table's dates all lie around 1970.
    kind = "m8[us]" if np.abs(np.nan_to_num(x)).max() < 3 * _YEAR else "M8[us]"
    times = np.round(np.nan_to_num(x) * 1e6).astype(np.int64).astype(kind)
    times[np.isnan(x)] = "NaT"
    return times


def row_shares(background: Background, column: int, x: Array) -> Array:
    """Of the fitted rows: those that have each value, or that lie nearest to it. NaN if unknown."""
    own, gaps = background.maps.by_column[column], np.isnan(x)
    if own.levels is not None:
        shares = np.append(background.level_shares(column), 0.0)
        return shares[np.where(gaps, len(own.levels), x).astype(np.intp)]
    rule, is_listed = background.distribution(column)
    shares = np.where(gaps, background.gap_share(column), np.nan)
    if rule is not None and not gaps.all():
        points, place, counts = np.unique(
            _coordinates(own, x[~gaps]), return_inverse=True, return_counts=True
        )
        nearest = _listed_shares(rule, points) if is_listed else _spread_shares(rule, points)
        shares[~gaps] = (nearest / counts)[place] * (1 - background.gap_share(column))
    return shares


def _coordinates(column: Column, x: Array) -> Array:
    inputs = np.empty((len(x), column.width))
    column.write(x, inputs)
    return coordinate(column, inputs)


def _listed_shares(rule: Rule, points: Array) -> Array:
    nearest = np.searchsorted(points[:-1] / 2 + points[1:] / 2, rule.nodes)
    is_met = np.abs(points[nearest] - rule.nodes) <= 1e-9 * np.ptp(rule.nodes)
    # Points that are all among the column's values have just their own rows.
    counted = is_met if is_met.sum() == len(points) else True
    return np.bincount(nearest, rule.probabilities * counted, len(points))


def _spread_shares(rule: Rule, points: Array) -> Array:
    below = np.interp(points[:-1] / 2 + points[1:] / 2, rule.nodes, rule.ranks, 0.0, 1.0)
    return np.diff(below, prepend=0.0, append=1.0)
