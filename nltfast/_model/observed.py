"""What the fitted rows show of the columns: which are far from uniform, and which move together."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.quadrature import Rule
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._passes.glimpse import Glimpse
from nltfast._support.arrays import Array

# A column has few values if they are at most this many, and have three rows each on average.
_FEW_VALUES, _FEWEST_ROWS = 32, 3
_FEWEST_ON_A_GRID, _EVEN_SHARES = 5, 1.25
_MOST_WHOLE_NUMBERS = 1000
# It has a long tail if three quarters of its rows lie in this share of its range at one end, or
# the middle half in that share anywhere. Neither holds for uniform or normal values.
_LOPSIDED, _NARROW, _ROWS_TO_JUDGE, _STRETCHES = 0.3, 0.1, 30, 32
# Independent columns are taken for correlated ones in about this share of all tables.
_FALSE_ALARMS = 1e-4
# Of a code, the commonest levels are tested. Of many inputs, the weightiest are, against all.
_TESTED_LEVELS, _TESTED_INPUTS = 16, 256


class Observed(NamedTuple):
    partner: Array
    """For each column, the one that it is most clearly correlated with."""
    correlation: Array
    """And their correlation, or 0 where chance explains it."""
    column: Array = np.empty(0, int)
    value: Array = np.empty(0)
    share: Array = np.empty(0)
    """The points that stand for the values of a column that has few, or a long tail."""

    def distribution(self, column: int) -> Rule | None:
        own = self.column == column
        return Rule(self.value[own], self.share[own]) if own.any() else None


def from_rows(rows: Glimpse, importance: Array, maps: ColumnMaps) -> Observed:
    """The rows are those of the inputs, each of which has an `importance` to the model."""
    share = rows.weight / rows.weight.sum()
    scores, inputs = [], []
    for j, x in enumerate(np.ascontiguousarray(rows.X.T)):
        own = _scores(x, share, maps.described[j].kind == "code")
        scores += own
        inputs += [j] * len(own)
    all_scores = np.reshape(scores, (len(inputs), len(share)))
    tested = np.isin(inputs, np.argsort(-importance)[:_TESTED_INPUTS])
    weighted = all_scores[tested] * share
    # Heavy tails and rare levels let a few rows decide a correlation, and then only those count.
    variance = np.maximum(weighted**2 @ all_scores.T**2, share @ share)
    owners = maps.owners[np.array(inputs, int)]
    found = _partners(weighted @ all_scores.T, 1 / variance, owners[tested], owners, maps)
    points = [
        (j, *point)
        for j, (column, at) in enumerate(zip(maps.by_column, maps.inputs_by_column, strict=True))
        for point in _points(column, rows.X[:, at.start : at.stop], share)
    ]
    return Observed(*found, *map(np.array, zip(*points, strict=True)))


def from_covariance(covariance: Array, reach: Array, rows: int, maps: ColumnMaps) -> Observed:
    """Each input's `reach` is the number of deviations from its mean to its farthest row."""
    deviation = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    correlation = covariance / np.outer(deviation, deviation)
    # One row may be the farthest in both inputs by chance, so its part is left out.
    beyond_doubt = np.maximum(np.abs(correlation) - np.outer(reach, reach) / rows, 0.0)
    owners = maps.owners
    return Observed(*_partners(np.sign(correlation) * beyond_doubt, rows, owners, owners, maps))


def _scores(x: Array, share: Array, is_code: bool) -> list[Array]:
    """Of mean 0 and variance 1: the levels; or the rank, and its distance from the middle."""
    _, places = np.unique(x, return_inverse=True)
    mass = np.bincount(places, share)
    if is_code:
        scores = [places == level for level in np.argsort(-mass)[:_TESTED_LEVELS]]
    else:
        ranks = (mass.cumsum() - mass / 2 - 0.5)[places]
        scores = [ranks, np.abs(ranks)] if len(mass) > 2 else [ranks]
    centred = [each - share @ each for each in scores]
    deviations = [np.sqrt(share @ each**2) for each in centred]
    return [each / size for each, size in zip(centred, deviations, strict=True) if size > 1e-9]


def _partners(
    correlation: Array, rows: Array | int, tested: Array, owners: Array, maps: ColumnMaps
) -> tuple[Array, Array]:
    """By Fisher's test. `tested` and `owners` have the columns along the matrix's two axes."""
    from scipy.special import ndtri

    partner, strongest = np.zeros(len(maps.by_column), int), np.zeros(len(maps.by_column))
    apart = tested[:, None] != owners
    if not apart.any():
        return partner, strongest
    sizes = np.minimum(np.abs(correlation), 1 - 1e-12)
    evidence = np.arctanh(sizes) * np.sqrt(np.maximum(rows - 3, 0))
    sizes *= apart & (evidence > -ndtri(_FALSE_ALARMS / apart.sum()))
    for k, other in enumerate(sizes.argmax(axis=1).tolist()):
        if sizes[k, other] > abs(strongest[tested[k]]):
            partner[tested[k]], strongest[tested[k]] = owners[other], correlation[k, other]
    return partner, strongest


def _points(column: Column, inputs: Array, share: Array) -> list[tuple[float, float]]:
    """Each with its share; or none, where the range of the column says enough."""
    if column.levels is not None:
        return []
    if column.has_flag:
        inputs, share = inputs[inputs[:, -1] == 0], share[inputs[:, -1] == 0]
    if 1 < len(np.unique(inputs[:, 0])) <= min(_FEW_VALUES, len(inputs) / _FEWEST_ROWS):
        rule = _few_values(column, inputs, share / share.sum())
    else:
        x = column.map.inverse(inputs[:, 0])
        if x is None or not _has_long_tail(x):
            return []
        rule = _by_stretches(x, share / share.sum())
    return list(zip(rule.nodes.tolist(), rule.probabilities.tolist(), strict=True)) if rule else []


def _few_values(column: Column, inputs: Array, share: Array) -> Rule | None:
    distinct, places = np.unique(inputs[:, : column.map.width], axis=0, return_inverse=True)
    values = column.map.inverse(distinct[:, 0])
    if values is None:
        values = _whole_numbers(column, distinct)
    shares = np.bincount(places.ravel(), share)
    return None if values is None or _is_grid(values, shares) else Rule(values, shares)


def _has_long_tail(x: Array) -> bool:
    if len(x) < _ROWS_TO_JUDGE:
        return False
    low, first, third, high = np.quantile(x, [0, 0.25, 0.75, 1])
    is_lopsided = min(third - low, high - first) < _LOPSIDED * (high - low)
    return bool(is_lopsided or third - first < _NARROW * (high - low))


def _by_stretches(x: Array, share: Array) -> Rule:
    """Gauss's two points for each stretch of the sorted rows. The stretches are short in the tails.

    They lie within their stretch, and have its mean, its variance and its skewness.
    """
    order = np.argsort(x)
    x, share = x[order], share[order]
    places = (1 - np.cos(np.linspace(0, np.pi, _STRETCHES, endpoint=False))) / 2
    starts = _FEWEST_ROWS * np.unique((places * (len(x) // _FEWEST_ROWS)).astype(int))
    mass = np.add.reduceat(share, starts)
    mean = np.add.reduceat(share * x, starts) / mass
    centred = x - mean.repeat(np.diff(starts, append=len(x)))
    second, third = (np.add.reduceat(share * centred**k, starts) / mass for k in (2, 3))
    shift = third / np.where(second > 0, 2 * second, 1.0)
    radius = np.sqrt(second + shift**2)
    upper = (1 - shift / np.where(radius > 0, radius, 1.0)) / 2
    nodes = np.r_[mean + shift - radius, mean + shift + radius].clip(x[0], x[-1])
    return Rule(nodes, np.r_[mass * (1 - upper), mass * upper])


def _is_grid(values: Array, shares: Array) -> bool:
    """Evenly filled points stand for the range that they span, unless they count one by one."""
    is_even = len(values) >= _FEWEST_ON_A_GRID and shares.max() < _EVEN_SHARES * shares.min()
    return is_even and not np.allclose(np.diff(np.sort(values)), 1)


def _whole_numbers(column: Column, inputs: Array) -> Array | None:
    """Those that give these inputs, as hours give the sines and the cosines of a cycle."""
    assert column.ends is not None
    low, high = column.ends
    numbers = low + np.arange(min(high - low, _MOST_WHOLE_NUMBERS) + 1)
    matches = (column.map.values(numbers) == inputs[:, None]).all(axis=2)
    return numbers[matches.argmax(axis=1)] if matches.any(axis=1).all() else None
