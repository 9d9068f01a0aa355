"""Double-double (dd) arrays: axis 0 holds the rounded value and what rounding took from it."""

import numpy as np

from nltfast._support.arrays import Array


def as_dd(values: Array) -> Array:
    dd = np.zeros((2, *values.shape))
    dd[0] = values
    return dd


def add_dd(a: Array, b: Array) -> Array:
    total, error = _two_sum(a[0], b[0])
    return np.array(_two_sum(total, error + (a[1] + b[1])))


def multiply_dd(a: Array, b: Array) -> Array:
    """The product, cell by cell."""
    high, error = two_product(a[0], b[0])
    return np.array(_two_sum(high, error + (a[0] * b[1] + a[1] * b[0])))


def matmul_dd(a: Array, b: Array) -> Array:
    """The matrix product, of shape (2, n, m)."""
    product = np.zeros((2, a.shape[1], b.shape[2]))
    for m in range(b.shape[2]):
        high, error = two_product(a[0], b[0, :, m])
        parts = np.array([high, error + a[0] * b[1, :, m] + a[1] * b[0, :, m]])
        while parts.shape[2] > 1:
            half = parts.shape[2] // 2
            added = add_dd(parts[:, :, :half], parts[:, :, half : 2 * half])
            parts = np.concatenate([added, parts[:, :, 2 * half :]], axis=2)
        product[:, :, m] = _two_sum(parts[0, :, 0], parts[1, :, 0])
    return product


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's: halves of 26 bits multiply exactly."""
    a_high, b_high = (134217729.0 * x - (134217729.0 * x - x) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
