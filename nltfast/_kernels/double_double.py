"""Arithmetic on vectors of double-double (dd) numbers, and Φ of a few rows in it."""

from typing import Any

import numpy as np

from nltfast._kernels.arguments import Coordinates, Tree
from nltfast._kernels.jit import inlined
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import (
    Vector,
    fma,
    gather,
    lane_rows,
    load,
    product_error,
    splat,
    store,
)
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


@inlined
def load_factors_dd(
    X: Array, rows: Array, first: int, coordinates: Coordinates, factors: Array
) -> None:
    centre, gain, mix, node_input, node = coordinates
    lanes = lane_rows(X, rows, first)
    for j in range(len(centre)):
        centred = two_sum(gather(X, lanes, j, 1)[0], splat(-centre[j], LANES))
        put_dd(factors, j, multiply(centred, exact(gain[j])))
    for j in range(len(mix) - 1, -1, -1):
        mixed = exact(0.0)
        for i in range(j + 1):
            mixed = add(mixed, multiply(get_dd(factors, i), exact(mix[j, i])))
        put_dd(factors, j, mixed)
    for i in range(len(node)):
        shifted = add(get_dd(factors, np.intp(node_input[i])), exact(-node[i]))
        put_dd(factors, len(centre) + i, shifted)


@inlined
def grow_dd(tree: Tree, factors: Array, partials: Array) -> None:
    put_dd(partials, np.intp(0), exact(1.0))
    for partial in range(1, len(tree.parent)):
        parent = get_dd(partials, np.intp(tree.parent[partial]))
        put_dd(partials, partial, multiply(parent, get_dd(factors, np.intp(tree.factor[partial]))))
