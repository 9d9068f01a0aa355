"""The sum, minimum and maximum of each column, in one read.

Read flat, _WIDTH rows are d vectors in which each lane keeps to one column. `lanes` holds the
running sums, minima and maxima in that layout.
"""

import numpy as np

from nltfast._kernels.arguments import Matrix, OutFloats, OutMatrix
from nltfast._kernels.jit import kernel, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import load, prefetch, splat, store, where_greater
from nltfast._support.arrays import Array, may_overflow

_WIDTH = 2 * LANES
# NumPy is about as quick on so few cells, and a first small fit then has less to compile.
_FEW_CELLS, _FEW_COLUMNS = 4096, 32


def column_ranges(X: Array) -> Array:
    """Rows of sums, minima and maxima. A NaN or an infinity leaves its column's sum not finite."""
    if X.size <= _FEW_CELLS and X.shape[1] <= _FEW_COLUMNS:
        return _of_few(np.asfortranarray(X))
    ranges = np.empty((3, X.shape[1]))
    _column_ranges(X, scratch(3 * _WIDTH * X.shape[1], len(X)), ranges)
    return ranges


@may_overflow
def _of_few(X: Array) -> Array:
    low, high = np.fmin.reduce(X, initial=np.inf), np.fmax.reduce(X, initial=-np.inf)
    return np.array([np.add.reduce(X), low, high])


@kernel
def _column_ranges(X: Matrix, lanes: OutFloats, ranges: OutMatrix) -> None:
    n, d = X.shape
    period, whole = _WIDTH * d, n // _WIDTH * _WIDTH
    for cell in range(0, period, _WIDTH):
        store(lanes, cell, splat(0.0, _WIDTH))
        store(lanes, period + cell, splat(np.inf, _WIDTH))
        store(lanes, 2 * period + cell, splat(-np.inf, _WIDTH))
    reach = period * max(2, 1024 // period)
    for first in range(0, whole * d, reach):
        for cell in range(0, period, _WIDTH):
            total, place = load(lanes, cell, _WIDTH), first + cell
            low, high = load(lanes, period + cell, _WIDTH), load(lanes, 2 * period + cell, _WIDTH)
            while place < first + reach and place < whole * d:
                prefetch(X, place + reach)
                prefetch(X, place + reach + LANES)
                x = load(X, place, _WIDTH)
                total = total + x
                low, high = where_greater(low, x, x, low), where_greater(x, high, x, high)
                place += period
            store(lanes, cell, total)
            store(lanes, period + cell, low)
            store(lanes, 2 * period + cell, high)
    # Join the lanes, and the last rows, which fill no vector.
    for j in range(d):
        column_sum, least, most = 0.0, np.inf, -np.inf
        for cell in range(j, period, d):
            column_sum += lanes[cell]
            least, most = min(least, lanes[period + cell]), max(most, lanes[2 * period + cell])
        for i in range(whole, n):
            column_sum += X[i, j]
            least, most = min(least, X[i, j]), max(most, X[i, j])
        ranges[0, j], ranges[1, j], ranges[2, j] = column_sum, least, most
