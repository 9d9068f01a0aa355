"""The sum, minimum and maximum of each column, in one read."""

import numpy as np

from nltfast._kernels.jit import kernel, scratch
from nltfast._kernels.tables import Matrix, OutFloats, OutMatrix
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import load, store, where_greater
from nltfast._support.arrays import Array

_WIDTH = 2 * LANES


def column_ranges(X: Array) -> Array:
    """Rows of sums, minima and maxima. A NaN or an infinity leaves its column's sum not finite."""
    ranges = np.empty((3, X.shape[1]))
    _column_ranges(X, scratch(3 * _WIDTH * X.shape[1]), ranges)
    return ranges


@kernel
def _column_ranges(X: Matrix, lanes: OutFloats, ranges: OutMatrix) -> None:
    n, d = X.shape
    # Read flat, _WIDTH rows are d vectors, and each lane keeps to one column.
    period, whole = _WIDTH * d, n // _WIDTH * _WIDTH
    for cell in range(period):
        lanes[cell], lanes[period + cell], lanes[2 * period + cell] = 0.0, np.inf, -np.inf
    reach = period * max(2, 1024 // period)
    for first in range(0, whole * d, reach):
        for cell in range(0, period, _WIDTH):
            total = load(lanes, cell, _WIDTH)
            low, high = load(lanes, period + cell, _WIDTH), load(lanes, 2 * period + cell, _WIDTH)
            place, end = first + cell, min(first + reach, whole * d)
            while place < end:
                x = load(X, place, _WIDTH)
                total = total + x
                low, high = where_greater(low, x, x, low), where_greater(x, high, x, high)
                place += period
            store(lanes, cell, total)
            store(lanes, period + cell, low)
            store(lanes, 2 * period + cell, high)
    for j in range(d):
        column_sum, least, most = 0.0, np.inf, -np.inf
        for cell in range(j, period, d):
            column_sum += lanes[cell]
            least, most = min(least, lanes[period + cell]), max(most, lanes[2 * period + cell])
        for i in range(whole, n):
            column_sum += X[i, j]
            least, most = min(least, X[i, j]), max(most, X[i, j])
        ranges[0, j], ranges[1, j], ranges[2, j] = column_sum, least, most
