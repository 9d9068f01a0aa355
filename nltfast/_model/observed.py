"""What the fitted rows show of the columns: their few values, and which of them move together."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.quadrature import Rule
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._passes.glimpse import Glimpse
from nltfast._support.arrays import Array

# A column has few values if they are at most this many, and have three rows each on average.
_FEW_VALUES = 32
_FEWEST_ON_A_GRID, _EVEN_SHARES = 5, 1.25
_MOST_WHOLE_NUMBERS = 1000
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
    """Each value of the columns that have few, and its share of their cells that have a value."""

    def few_values(self, column: int) -> Rule | None:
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
    few = [
        (j, *atom)
        for j, (column, at) in enumerate(zip(maps.by_column, maps.inputs_by_column, strict=True))
        for atom in _few_values(column, rows.X[:, at.start : at.stop], share)
    ]
    return Observed(*found, *map(np.array, zip(*few, strict=True)))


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


def _few_values(column: Column, inputs: Array, share: Array) -> list[tuple[float, float]]:
    """Each with its share, or none if there are many."""
    if column.levels is not None:
        return []
    if column.has_flag:
        inputs, share = inputs[inputs[:, -1] == 0], share[inputs[:, -1] == 0]
    if not 1 < len(np.unique(inputs[:, 0])) <= min(_FEW_VALUES, len(inputs) / 3):
        return []
    distinct, places = np.unique(inputs[:, : column.map.width], axis=0, return_inverse=True)
    values = column.map.inverse(distinct[:, 0])
    if values is None:
        values = _whole_numbers(column, distinct)
    shares = np.bincount(places.ravel(), share) / share.sum()
    if values is None or _is_grid(values, shares):
        return []
    return list(zip(values.tolist(), shares.tolist(), strict=True))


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
