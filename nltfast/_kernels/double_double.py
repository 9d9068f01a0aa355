"""Arithmetic on vectors of double-double (dd) numbers."""

from typing import Any

from nltfast._kernels.jit import inlined
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import Vector, fma, load, product_error, splat, store
from nltfast._support.arrays import Array

DoubleDouble = tuple[Vector, Vector]


@inlined
def get_dd(array: Array, index: Any) -> DoubleDouble:
    return load(array, 2 * index * LANES, LANES), load(array, (2 * index + 1) * LANES, LANES)


@inlined
def put_dd(array: Array, index: Any, value: DoubleDouble) -> None:
    store(array, 2 * index * LANES, value[0])
    store(array, (2 * index + 1) * LANES, value[1])


@inlined
def exact(value: float) -> DoubleDouble:
    return splat(value, LANES), splat(0.0, LANES)


@inlined
def two_sum(a: Vector, b: Vector) -> DoubleDouble:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def add(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    total, error = two_sum(a[0], b[0])
    return two_sum(total, error + (a[1] + b[1]))


@inlined
def accumulate(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    """The sum, whose low part is left to grow. So a long sum waits for one addition a term."""
    total, error = two_sum(a[0], b[0])
    return total, a[1] + (error + b[1])


@inlined
def multiply(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    product = a[0] * b[0]
    return product, fma(a[0], b[1], fma(a[1], b[0], product_error(a[0], b[0], product)))
