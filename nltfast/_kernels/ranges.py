"""The sum, minimum and maximum of each column, in one read.

Read flat, _WIDTH rows are d vectors in which each lane keeps to one column. `lanes` holds the
running sums, minima and maxima in that layout.
"""

import numpy as np

from nltfast._kernels.arguments import Matrix, OutFloats, OutMatrix
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import load, splat, store, where_greater
from nltfast._support.arrays import Array

_WIDTH = 2 * LANES


def column_ranges(X: Array) -> Array:
    """Rows of sums, minima and maxima. A NaN or an infinity leaves its column's sum not finite."""
    ranges = np.empty((3, X.shape[1]))
    _column_ranges(X, new_lanes(X), ranges)
    return ranges


def new_lanes(X: Array) -> Array:
    return scratch(3 * _WIDTH * X.shape[1], len(X))


@inlined
def clear_lanes(lanes: Array) -> None:
    period = len(lanes) // 3
    for cell in range(0, period, _WIDTH):
        store(lanes, cell, splat(0.0, _WIDTH))
        store(lanes, period + cell, splat(np.inf, _WIDTH))
        store(lanes, 2 * period + cell, splat(-np.inf, _WIDTH))


@inlined
def add_rows(X: Array, first: int, stop: int, lanes: Array) -> None:
    """From a multiple of _WIDTH on, and up to the last one within `stop`."""
    d, stop = X.shape[1], stop // _WIDTH * _WIDTH
    period = _WIDTH * d
    for cell in range(0, period, _WIDTH):
        total = load(lanes, cell, _WIDTH)
        low, high = load(lanes, period + cell, _WIDTH), load(lanes, 2 * period + cell, _WIDTH)
        place = first * d + cell
        while place < stop * d:
            x = load(X, place, _WIDTH)
            total = total + x
            low, high = where_greater(low, x, x, low), where_greater(x, high, x, high)
            place += period
        store(lanes, cell, total)
        store(lanes, period + cell, low)
        store(lanes, 2 * period + cell, high)


@inlined
def finish_ranges(X: Array, lanes: Array, ranges: Array) -> None:
    """Join the lanes, and the last rows, which fill no vector."""
    n, d = X.shape
    period = _WIDTH * d
    for j in range(d):
        column_sum, least, most = 0.0, np.inf, -np.inf
        for cell in range(j, period, d):
            column_sum += lanes[cell]
            least, most = min(least, lanes[period + cell]), max(most, lanes[2 * period + cell])
        for i in range(n // _WIDTH * _WIDTH, n):
            column_sum += X[i, j]
            least, most = min(least, X[i, j]), max(most, X[i, j])
        ranges[0, j], ranges[1, j], ranges[2, j] = column_sum, least, most


@kernel
def _column_ranges(X: Matrix, lanes: OutFloats, ranges: OutMatrix) -> None:
    n, d = X.shape
    reach = _WIDTH * max(2, 1024 // (_WIDTH * d))
    clear_lanes(lanes)
    for first in range(0, n, reach):
        add_rows(X, first, min(first + reach, n), lanes)
    finish_ranges(X, lanes, ranges)
