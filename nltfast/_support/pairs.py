"""Double-double arrays: axis 0 holds the rounded value and what rounding took from it."""

import numpy as np

from nltfast._support.arrays import Array


def as_pair(values: Array) -> Array:
    pair = np.zeros((2, *values.shape))
    pair[0] = values
    return pair


def add_pairs(a: Array, b: Array) -> Array:
    total, error = _two_sum(a[0], b[0])
    return np.array(_two_sum(total, error + (a[1] + b[1])))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
