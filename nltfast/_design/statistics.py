"""What the first pass of every fit finds: each column's range, mean and deviation."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import NO_FOLD, outside_each
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.moments import Extent, Moments, frame_basis, keeping_levels
from nltfast._algebra.plans import gram_index
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import EPS, Array, all_finite, may_overflow
from nltfast._support.csr import CsrRows
from nltfast._support.errors import Overflow
from nltfast._support.work import tiles


@may_overflow  # Whatever overflows in the first pass is refused by `Statistics`.
def extent_of(block: Block) -> Extent:
    y_ranges = _kernels.column_ranges(block.y) if block.y_ranges is None else block.y_ranges
    total, low, high = np.concatenate([block.column_ranges(), y_ranges], axis=1)
    weight = np.float64(len(block.X)) if block.weight is None else block.weight.sum()
    mean = total / weight
    if block.weight is not None or not np.isfinite(mean).all():
        shares = block.weight_or_ones() / weight
        mean = np.concatenate([shares @ block.X, shares @ block.y])
    return Extent(np.asarray(weight), mean, low, high)


class ColumnSums(NamedTuple):
    """As `Moments`, but `sums` is (folds, 3, d): Σ weight·u^k of each input, for k to 2."""

    extent: Extent
    centre: Array
    scale: Array
    sums: Array
    rows: Array
    y_squares: Array
    """Σ weight·(y - its mean)², over all folds."""

    def about(self, centre: Array, scale: Array) -> Array:
        d = self.sums.shape[2]
        unit = np.where(scale > 0, scale, 1.0)
        ratio, shift = (self.scale / unit)[:d], ((self.centre - centre) / unit)[:d]
        weight, first, second = self.sums.transpose(1, 0, 2)
        moved = ratio * first + shift * weight
        return np.stack([weight, moved, ratio**2 * second + shift * (ratio * first + moved)], 1)

    def marginals(self, sums: Array, rows: int) -> Marginals:
        """Of some folds, whose sums these are. The ranges are those of all rows."""
        weight, first, second = sums
        d = sums.shape[1]
        centre, scale, mean = self.centre[:d], self.scale[:d], first / weight
        variance = second / weight - mean**2
        # A column that is constant on these rows alone is left with rounding noise.
        deviation = np.sqrt(np.where(variance > 64 * EPS * mean**2, variance, 0.0)) * scale
        raw_mean = centre + mean * scale
        residue = mean * scale - (raw_mean - centre)
        ranges = self.extent.low[:d], self.extent.high[:d]
        return Marginals(float(weight[0]), rows, raw_mean, residue, deviation, *ranges)


@dataclass(frozen=True, eq=False)
class SumColumns(Job[ColumnSums]):
    d: int
    folds: Folds | None = None

    result, label, cost, version = ColumnSums, "columns", 1, 2

    @property
    def takes_csr(self) -> bool:
        return self.folds is None

    @may_overflow
    def step(self, block: Block) -> ColumnSums:
        extent, weight = extent_of(block), block.weight_or_ones()
        centre, scale = extent.frame()
        gain, by_fold = 1 / np.where(scale > 0, scale, 1.0), block.rows_by_fold(self.folds)
        y_squares = weight @ np.square(block.y - extent.mean[self.d :])
        if isinstance(block.X, CsrRows):
            sums = _sum_compressed(block.X, weight, centre[: self.d], gain[: self.d])[None]
            return ColumnSums(extent, centre, scale, sums, np.array([len(weight)]), y_squares)
        sums = np.zeros((len(by_fold), 3, self.d))
        for total, in_fold in zip(sums, by_fold, strict=True):
            for rows in map(in_fold.__getitem__, tiles(len(in_fold), self.d, self.d)):
                u = (block.X.take(rows, axis=0) - centre[: self.d]) * gain[: self.d]
                total[0] += weight[rows].sum()
                total[1:] += weight[rows] @ u, weight[rows] @ (u * u)
        return ColumnSums(extent, centre, scale, sums, np.array(list(map(len, by_fold))), y_squares)

    @may_overflow
    def merge(self, a: ColumnSums, b: ColumnSums) -> ColumnSums:
        extent = a.extent.union(b.extent)
        frame = extent.frame()
        apart = (a.extent.mean - b.extent.mean)[self.d :]
        between = a.extent.weight / extent.weight * b.extent.weight * apart**2
        sums, y_squares = a.about(*frame) + b.about(*frame), a.y_squares + b.y_squares + between
        return ColumnSums(extent, *frame, sums, a.rows + b.rows, y_squares)


def _sum_compressed(X: CsrRows, weight: Array, centre: Array, gain: Array) -> Array:
    """All zeros of a column have the same u, and the weight that its nonzeros leave."""
    u, of_cells = (X.values - centre[X.columns]) * gain[X.columns], weight.repeat(X.counts)
    at_zero = np.where(X.full_columns(), 0.0, -centre * gain)
    of_zeros = weight.sum() - X.column_sums(of_cells)
    return np.array([X.column_sums(of_cells * u**k) + of_zeros * at_zero**k for k in range(3)])


class Statistics(NamedTuple):
    """`centre` and `scale` cover the inputs and then the targets."""

    marginals: Marginals
    centre: Array
    scale: Array
    y_mean: Array
    y_low: Array
    y_high: Array
    y_variance: Array
    outside: Sequence[Marginals] = ()
    """Of the rows outside each fold, and last those of all."""
    fold_rows: Array = np.empty(0)
    fold_weight: Array = np.empty(0)

    @classmethod
    @may_overflow
    def of(cls, columns: ColumnSums) -> "Statistics":
        extent, centre, scale, by_fold, rows, y_squares = columns
        sums, counts = outside_each(by_fold, operator.add), outside_each(rows, operator.add)
        require_finite_sums(sums[NO_FOLD])
        outside = list(map(columns.marginals, sums, map(int, counts)))
        y_mean, y_low, y_high = (each[by_fold.shape[2] :] for each in extent[1:])
        of_y = y_mean, y_low, y_high, y_squares / extent.weight
        statistics = cls(outside[NO_FOLD], centre, scale, *of_y, outside, rows, by_fold[:, 0, 0])
        statistics.require_moderate_targets(1e140)
        return statistics

    @classmethod
    @may_overflow
    def within(cls, moments: Moments, terms: Terms) -> "Statistics":
        """The sums of terms that begin with 1 and each input hold them."""
        d, places = terms.d, pure_powers(terms.d, isinstance(terms, AllTerms))
        require_finite_sums(moments.sums)
        extent, centre, scale, sums, rows = moments
        about_centre = sums[:, d - len(centre) :].sum(axis=0)
        y_squares = about_centre - extent.weight * np.square(extent.mean - centre)[d:]
        return cls.of(ColumnSums(extent, centre, scale, sums.take(places, 1), rows, y_squares))

    @property
    def ranges(self) -> tuple[Array, Array]:
        """Of the inputs and then the targets."""
        low, high = self.marginals.low, self.marginals.high
        return np.append(low, self.y_low), np.append(high, self.y_high)

    def basis(self, terms: Terms) -> Basis:
        """Inputs scaled to about [-1, 1], and centred unless that would change the span."""
        if terms.closed:
            return frame_basis(terms, *keeping_levels(terms, self.centre, self.scale))
        return Basis(terms, np.zeros(terms.d), np.ldexp(1.0, -np.frexp(self.marginals.largest)[1]))

    def y_centre(self, terms: Terms) -> Array:
        return self.centre[terms.d :] * terms.has_constant

    def require_moderate_targets(self, limit: float) -> None:
        """Their squares, and in a sweep the squares of those, must stay within float64."""
        for width in map(operator.sub, self.y_high.tolist(), self.y_low.tolist()):
            if width and not 1 / limit <= width <= limit:
                raise Overflow(
                    f"y spans {width:.3g}, so its squared errors would overflow or vanish in "
                    f"float64. Rescale it to a span between {1 / limit:.0e} and {limit:.0e}."
                )

    @np.errstate(over="ignore")
    def require_finite_powers(self, terms: Terms) -> None:
        largest = self.marginals.largest
        if largest.max() ** terms.Q == np.inf and not np.isfinite(terms.values_at(largest)).all():
            raise Overflow(
                f"Powers of X overflow float64 at degree {terms.Q}: column {largest.argmax()} "
                f"reaches {largest.max():.3g}. Rescale it, or lower Q."
            )


@functools.lru_cache(maxsize=8)
def pure_powers(d: int, moments: bool) -> Array:
    """The places of 1, x_j and x_j² among the entries of ZᵀZ."""
    index = gram_index(all_terms(d, 1), moments)
    return np.array([np.zeros(d, int), index[0, 1:], index.diagonal()[1:]])


def require_finite_sums(sums: Array) -> None:
    if not all_finite(sums):
        raise Overflow(
            "Sums of the squares of X, y or the weights overflow float64. Rescale the largest."
        )
