"""Products of polynomials of single inputs, each given by a three-term recurrence."""

import numpy as np

from nltfast._kernels.arguments import IndexTable, Indices, Matrix, OutFloats, OutMatrix
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import (
    Vector,
    fma,
    gather,
    lane_rows,
    load,
    splat,
    store,
    store_across,
)
from nltfast._support.arrays import Array

_WIDTH = 4 * LANES


def polynomial_products(
    X: Array, rows: Array, inputs: Array, steps: Array, products: Array, slopes: bool = False
) -> Array:
    """A (rows, products) matrix, for those rows of X.

    Line 0 is the constant 1, and line i + 1 comes from steps[i] = (centre, gain, A, B, C):
    with u = (x - centre)·gain of inputs[i], it is (A·u + B)·p - C·q, where p and q are the two
    lines before it. They are 1 and 0 where the input changes. A row of `products` names the lines
    to multiply, and ends at a 0. With `slopes`, every line but 0 holds its derivative by x.
    """
    out = np.empty((len(rows), len(products)))
    lines, four = scratch((1 + len(inputs)) * _WIDTH), scratch(4 * _WIDTH)
    _polynomial_products(X, rows, inputs, steps, products, slopes, lines, four, out)
    return out


@inlined
def _fill_lines(
    X: Array, rows: Array, first: int, inputs: Array, steps: Array, slopes: bool, lines: Array
) -> None:
    u = p = q = dp = dq = zero = splat(0.0, _WIDTH)
    for i in range(len(inputs)):
        line, gain = (i + 1) * _WIDTH, splat(steps[i, 1], _WIDTH)
        if i == 0 or inputs[i] != inputs[i - 1]:
            for cell in range(0, _WIDTH, LANES):
                starts = lane_rows(X, rows, first + cell)
                store(lines, line + cell, gather(X, starts, inputs[i], 1)[0])
            u = (load(lines, line, _WIDTH) - splat(steps[i, 0], _WIDTH)) * gain
            p, q, dp, dq = splat(1.0, _WIDTH), zero, zero, zero
        A, C = splat(steps[i, 2], _WIDTH), splat(steps[i, 4], _WIDTH)
        linear = fma(A, u, splat(steps[i, 3], _WIDTH))
        if slopes:
            dp, dq = fma(A * gain, p, linear * dp - C * dq), dp
        p, q = linear * p - C * q, p
        store(lines, line, dp if slopes else p)


@inlined
def _product(products: Array, k: int, lines: Array) -> Vector:
    product = load(lines, products[k, 0] * _WIDTH, _WIDTH)
    for place in range(1, products.shape[1]):
        if products[k, place] == 0:
            break
        product = product * load(lines, products[k, place] * _WIDTH, _WIDTH)
    return product


@kernel
def _polynomial_products(
    X: Matrix,
    rows: Indices,
    inputs: Indices,
    steps: Matrix,
    products: IndexTable,
    slopes: bool,
    lines: OutFloats,
    four: OutFloats,
    out: OutMatrix,
) -> None:
    D = len(products)
    store(lines, 0, splat(1.0, _WIDTH))
    for first in range(0, len(rows), _WIDTH):
        _fill_lines(X, rows, first, inputs, steps, slopes, lines)
        height = min(_WIDTH, len(rows) - first)
        for group in range(0, D, 4):
            count = min(4, D - group)
            for k in range(count):
                store(four, k * _WIDTH, _product(products, group + k, lines))
            whole = height // 4 * 4 if count == 4 else 0
            for cell in range(0, whole, 4):
                a, b = load(four, cell, 4), load(four, _WIDTH + cell, 4)
                c, d = load(four, 2 * _WIDTH + cell, 4), load(four, 3 * _WIDTH + cell, 4)
                store_across(out, (first + cell) * D + group, a, b, c, d)
            for cell in range(whole, height):
                for k in range(count):
                    out[first + cell, group + k] = four[k * _WIDTH + cell]
