"""What a model keeps of its columns' distributions, and how a sample of rows gives that."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.maps.columns import ColumnMaps
from nltfast._passes.subsample import Subsample
from nltfast._support.arrays import Array

# A column's values are listed if they are at most this many, and have three rows each on average.
FEW_VALUES, _FEW_WHOLE_NUMBERS, _FEWEST_ROWS = 32, 256, 3
# Other columns are cut into stretches. Two points do not give back six rows, even in pairs.
_MOST_STRETCHES, _ALL_STRETCHES, _ROWS_IN_A_STRETCH = 32, 1 << 13, 6
# Independent columns are taken for correlated ones in about this share of all tables.
_FALSE_ALARMS = 1e-4
# Of a category, the commonest levels are tested. Of many columns, the weightiest are, against all.
_TESTED_LEVELS, _TESTED_COLUMNS, _TESTED_ROWS = 16, 256, 4096


class Evidence(NamedTuple):
    """What a fit came by on its way. It is not stored, but becomes `Observed` on demand."""

    subsample: Subsample | None = None
    covariance: Array | None = None
    """That of the inputs, in any units, where a fit saw no rows."""
    term_means: tuple[Basis, Array] | None = None
    """Those of a basis of closed terms and no nodes."""


class Points(NamedTuple):
    """They stand for the `coordinate` of each column that is no category, apart from its gaps."""

    column: Array
    value: Array
    share: Array
    are_listed: Array
    """For each column, whether its points are its own values."""
    are_whole: Array
    """And whether it held whole numbers."""
    gaps: Array
    """The share of those in each column."""


class Correlations(NamedTuple):
    partner: Array
    """For each column, the one that it is most clearly correlated with."""
    correlation: Array
    """And their correlation, or 0 where chance explains it."""


class Observed(NamedTuple):
    means: Array | None = None
    """Those of the factors of the model's `ColumnForm`, over all fitted rows, where they are more
    than the inputs' means and deviations give."""
    importance: Array | None = None
    """The (columns, targets) mean size of the Shapley values."""
    points: Points | None = None
    correlations: Correlations | None = None


class Sample:
    """The coordinates of some rows, with each column sorted."""

    def __init__(self, rows: Subsample, maps: ColumnMaps) -> None:
        self._share = rows.weight / rows.weight.sum()
        self._is_category = np.array([column.levels is not None for column in maps.by_column])
        self._cells = np.empty((len(maps.by_column), len(rows.X)))
        for x, column, at in zip(self._cells, maps.by_column, maps.inputs_by_column, strict=True):
            x[:] = column.coordinate(rows.X[:, at.start : at.stop])
        self._order = self._cells.argsort(axis=1)
        self._sorted_share = self._share.take(self._order)
        self._order += len(rows.X) * np.arange(len(self._cells))[:, None]
        self._sorted = self._cells.take(self._order)
        self._is_new = np.ones(self._cells.shape, bool)
        self._is_new[:, 1:] = self._sorted[:, 1:] != self._sorted[:, :-1]

    def points(self) -> Points:
        x = self._sorted
        columns, rows = self._sorted.shape
        present = np.count_nonzero(x < np.inf, axis=1)
        are_whole = (x == np.rint(x)).all(axis=1)
        most = np.minimum(
            np.where(are_whole, _FEW_WHOLE_NUMBERS, FEW_VALUES), present / _FEWEST_ROWS
        )
        are_listed = np.count_nonzero(self._is_new, axis=1) - (present < rows) <= most

        # The stretches are short in the tails. A listed value is a stretch, and so are the gaps.
        count = min(max(_ALL_STRETCHES // columns, 2), _MOST_STRETCHES)
        places = (1 - np.cos(np.linspace(0, np.pi, count, endpoint=False))) / 2
        starts = _ROWS_IN_A_STRETCH * np.outer(present // _ROWS_IN_A_STRETCH, places).astype(int)
        begins = self._is_new & are_listed[:, None]
        begins[np.flatnonzero(~are_listed)[:, None], starts[~are_listed]] = True
        begins[present < rows, present[present < rows]] = True
        heads = np.flatnonzero(begins)
        with np.errstate(invalid="ignore"):
            value, share = _gauss_points(x.ravel(), self._sorted_share.ravel(), heads)
        column = (heads // rows).repeat(2)
        kept = np.isfinite(value) & (share > 0) & ~self._is_category[column]
        column, value, share = column[kept], value[kept], share[kept]
        share /= np.bincount(column, share)[column]
        gaps = np.isinf(self._cells) @ self._share if (present < rows).any() else np.zeros(columns)
        return Points(column, value, share, are_listed, are_whole, gaps)

    def correlations(self, importance: Array) -> Correlations:
        """Among the columns' ranks, the ranks' distances from the middle, and the levels."""
        some = slice(None, None, max(len(self._share) // _TESTED_ROWS, 1))
        numbers = np.flatnonzero(~self._is_category)
        ranks = self._ranks()[numbers, some]
        parts, owners = [ranks, np.abs(ranks)], [numbers, numbers]
        for j in np.flatnonzero(self._is_category).tolist():
            positions = self._cells[j, some].astype(np.intp)
            commonest = np.argsort(-np.bincount(positions))[:_TESTED_LEVELS]
            parts.append(positions == commonest[:, None])
            owners.append(np.full(len(commonest), j))
        scores, owner = np.vstack(parts), np.concatenate(owners)
        share = self._share[some] / self._share[some].sum()
        scores -= (scores @ share)[:, None]
        scores *= np.sqrt(share)
        squares = np.square(scores)
        sizes = squares.sum(axis=1)
        sizes[sizes < 1e-18] = np.inf
        tested = np.isin(owner, np.argsort(-importance)[:_TESTED_COLUMNS])
        rows = slice(None) if tested.all() else tested
        units = np.outer(sizes[rows], sizes)
        # Heavy tails and rare levels let a few rows decide a correlation, and only those count.
        variance = np.maximum(squares[rows] @ squares.T / units, share @ share)
        correlation = scores[rows] @ scores.T / np.sqrt(units)
        return _partners(correlation, 1 / variance, owner[rows], owner, len(self._cells))

    def _ranks(self) -> Array:
        """From -1/2 to 1/2, with ties counted half."""
        share, heads = self._sorted_share.ravel(), np.flatnonzero(self._is_new)
        mass = np.add.reduceat(share, heads)
        ranks = np.empty(self._cells.shape)
        in_order = (mass.cumsum() - mass / 2).repeat(np.diff(heads, append=len(share)))
        ranks.ravel()[self._order.ravel()] = in_order
        return ranks - np.arange(0.5, len(ranks))[:, None]


def _gauss_points(x: Array, share: Array, heads: Array) -> tuple[Array, Array]:
    """Two for each stretch of sorted values, with its mean, variance and skewness, and shares."""
    lengths = np.diff(heads, append=len(x))
    low, high = x[heads], x[heads + lengths - 1]
    width = np.where(high > low, high - low, 1.0)
    u = (x - low.repeat(lengths)) / width.repeat(lengths)
    sums, weighted = [np.add.reduceat(share, heads)], share
    for _ in range(3):
        weighted = weighted * u
        sums.append(np.add.reduceat(weighted, heads))
    mass = sums[0]
    mean, second, third = np.divide(sums[1:], sums[0])
    variance = np.maximum(second - mean**2, 0.0)
    shift = (third - 3 * mean * variance - mean**3) / np.where(variance > 0, 2 * variance, np.inf)
    radius = np.sqrt(variance + shift**2)
    upper = (radius - shift) / np.where(radius > 0, 2 * radius, 1.0)
    nodes = low + width * np.clip([mean + shift - radius, mean + shift + radius], 0, 1)
    return nodes.T.ravel(), (mass * np.array([1 - upper, upper])).T.ravel()


def correlations_in(covariance: Array, reach: Array, rows: int, owners: Array) -> Correlations:
    """Each input's `reach` is the number of deviations from its mean to its farthest row."""
    deviation = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    correlation = covariance / np.outer(deviation, deviation)
    # One row may be the farthest in both inputs by chance, so its part is left out.
    beyond_doubt = np.maximum(np.abs(correlation) - np.outer(reach, reach) / rows, 0.0)
    return _partners(np.sign(correlation) * beyond_doubt, rows, owners, owners, owners[-1] + 1)


def _partners(
    correlation: Array, rows: Array | int, tested: Array, owners: Array, columns: int
) -> Correlations:
    """By Fisher's test. `tested` and `owners` have the columns along the matrix's two axes."""
    partner, strongest = np.zeros(columns, int), np.zeros(columns)
    apart = tested[:, None] != owners
    if not apart.any():
        return Correlations(partner, strongest)
    sizes = np.minimum(np.abs(correlation), 1 - 1e-12)
    evidence = np.arctanh(sizes) * np.sqrt(np.maximum(rows - 3, 0))
    sizes *= apart & (evidence > -NormalDist().inv_cdf(_FALSE_ALARMS / apart.sum()))
    for k, other in enumerate(sizes.argmax(axis=1).tolist()):
        if sizes[k, other] > abs(strongest[tested[k]]):
            partner[tested[k]], strongest[tested[k]] = owners[other], correlation[k, other]
    return Correlations(partner, strongest)
