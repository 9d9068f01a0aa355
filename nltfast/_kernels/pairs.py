"""Arithmetic on vectors of double-double numbers, and Φ of a few rows in it."""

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

Pair = tuple[Vector, Vector]


@inlined
def get_pair(array: Array, line: Any) -> Pair:
    return load(array, 2 * line * LANES, LANES), load(array, (2 * line + 1) * LANES, LANES)


@inlined
def put_pair(array: Array, line: Any, pair: Pair) -> None:
    store(array, 2 * line * LANES, pair[0])
    store(array, (2 * line + 1) * LANES, pair[1])


@inlined
def exact(value: float) -> Pair:
    return splat(value, LANES), splat(0.0, LANES)


@inlined
def two_sum(a: Vector, b: Vector) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def add(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a[0], b[0])
    return two_sum(total, error + (a[1] + b[1]))


@inlined
def accumulate(a: Pair, b: Pair) -> Pair:
    """The sum, whose low part is left to grow. So a long sum waits for one addition a term."""
    total, error = two_sum(a[0], b[0])
    return total, a[1] + (error + b[1])


@inlined
def multiply(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    return product, fma(a[0], b[1], fma(a[1], b[0], product_error(a[0], b[0], product)))


@inlined
def load_factor_pairs(
    X: Array, rows: Array, first: int, coordinates: Coordinates, factors: Array
) -> None:
    centre, gain, mix, node_input, node = coordinates
    lanes = lane_rows(X, rows, first)
    for j in range(len(centre)):
        centred = two_sum(gather(X, lanes, j, 1)[0], splat(-centre[j], LANES))
        put_pair(factors, j, multiply(centred, exact(gain[j])))
    for j in range(len(mix) - 1, -1, -1):
        mixed = exact(0.0)
        for i in range(j + 1):
            mixed = add(mixed, multiply(get_pair(factors, i), exact(mix[j, i])))
        put_pair(factors, j, mixed)
    for i in range(len(node)):
        put_pair(
            factors,
            len(centre) + i,
            add(get_pair(factors, np.intp(node_input[i])), exact(-node[i])),
        )


@inlined
def grow_lines(tree: Tree, factors: Array, lines: Array) -> None:
    put_pair(lines, np.intp(0), exact(1.0))
    for line in range(1, len(tree.parent)):
        parent = get_pair(lines, np.intp(tree.parent[line]))
        put_pair(lines, line, multiply(parent, get_pair(factors, np.intp(tree.factor[line]))))
