"""Values, residuals and their gradient in double-double: each number is a pair (high, low)."""

from typing import Any

import numpy as np

from nltfast._kernels.arguments import (
    Coordinates,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Tree,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count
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
from nltfast._support.work import stretches

Pair = tuple[Vector, Vector]


def precise_values(X: Array, coordinates: Coordinates, tree: Tree, w: Array) -> Array:
    """The (m, n) values, each rounded once, of the polynomials in the pair w of shape (2, m, D)."""
    out, rows = np.empty((w.shape[1], len(X) + LANES)), row_numbers(len(X))
    factors = scratch(2 * factor_count(coordinates) * LANES)
    lines, (high, low) = scratch(2 * len(tree.parent) * LANES), np.ascontiguousarray(w)
    for part in stretches(len(X), 25 * w.size):
        _precise_values(X, rows[part], coordinates, tree, high, low, factors, lines, out)
    return out[:, : len(X)]


def precise_residuals(
    X: Array, y: Array, weight: Array, coordinates: Coordinates, tree: Tree, w: Array
) -> tuple[Array, Array]:
    """The residuals y - w·Φ(x), and Σ weight·residual·Φ(x). That and w are (2, D) pairs."""
    n, D = len(X), len(tree.terms)
    padded = np.zeros((2, n + LANES))
    padded[0, :n], padded[1, :n] = y, weight
    residuals, gradient = np.empty(n + LANES), np.zeros(2 * D * LANES)
    factors = scratch(2 * factor_count(coordinates) * LANES)
    lines, rows = scratch(2 * len(tree.parent) * LANES), row_numbers(n)
    for part in stretches(n, 50 * D):
        _precise(X, padded, rows[part], coordinates, tree, w, factors, lines, residuals, gradient)
    total = np.empty((2, D))
    _add_lanes(gradient, total)
    return residuals[:n], total


@inlined
def _get(array: Array, line: Any) -> Pair:
    return load(array, 2 * line * LANES, LANES), load(array, (2 * line + 1) * LANES, LANES)


@inlined
def _put(array: Array, line: Any, pair: Pair) -> None:
    store(array, 2 * line * LANES, pair[0])
    store(array, (2 * line + 1) * LANES, pair[1])


@inlined
def _exact(value: float) -> Pair:
    return splat(value, LANES), splat(0.0, LANES)


@inlined
def _two_sum(a: Vector, b: Vector) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def _add(a: Pair, b: Pair) -> Pair:
    total, error = _two_sum(a[0], b[0])
    return _two_sum(total, error + (a[1] + b[1]))


@inlined
def _accumulate(a: Pair, b: Pair) -> Pair:
    """The sum, whose low part is left to grow. So a long sum waits for one addition a term."""
    total, error = _two_sum(a[0], b[0])
    return total, a[1] + (error + b[1])


@inlined
def _multiply(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    return product, fma(a[0], b[1], fma(a[1], b[0], product_error(a[0], b[0], product)))


@inlined
def _load_factors(
    X: Array, rows: Array, first: int, coordinates: Coordinates, factors: Array
) -> None:
    centre, gain, mix, node_input, node = coordinates
    lanes = lane_rows(X, rows, first)
    for j in range(len(centre)):
        centred = _two_sum(gather(X, lanes, j, 1)[0], splat(-centre[j], LANES))
        _put(factors, j, _multiply(centred, _exact(gain[j])))
    for j in range(len(mix) - 1, -1, -1):
        mixed = _exact(0.0)
        for i in range(j + 1):
            mixed = _add(mixed, _multiply(_get(factors, i), _exact(mix[j, i])))
        _put(factors, j, mixed)
    for i in range(len(node)):
        _put(
            factors, len(centre) + i, _add(_get(factors, np.intp(node_input[i])), _exact(-node[i]))
        )


@inlined
def _grow(tree: Tree, factors: Array, lines: Array) -> None:
    _put(lines, np.intp(0), _exact(1.0))
    for line in range(1, len(tree.parent)):
        parent = _get(lines, np.intp(tree.parent[line]))
        _put(lines, line, _multiply(parent, _get(factors, np.intp(tree.factor[line]))))


@kernel
def _add_lanes(pairs: Floats, total: OutMatrix) -> None:
    for k in range(total.shape[1]):
        high = low = 0.0
        for cell in range(2 * k * LANES, (2 * k + 1) * LANES):
            high, low = _add((high, low), (pairs[cell], pairs[cell + LANES]))
        total[0, k], total[1, k] = high, low


@kernel
def _precise_values(
    X: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    high: Matrix,
    low: Matrix,
    factors: OutFloats,
    lines: OutFloats,
    out: OutMatrix,
) -> None:
    for first in range(0, len(rows), LANES):
        _load_factors(X, rows, first, coordinates, factors)
        _grow(tree, factors, lines)
        for m in range(len(high)):
            value = _exact(0.0)
            for k in range(len(tree.terms)):
                if high[m, k]:
                    w = (splat(high[m, k], LANES), splat(low[m, k], LANES))
                    value = _accumulate(value, _multiply(_get(lines, np.intp(tree.terms[k])), w))
            store(out, m * out.shape[1] + rows[first], value[0] + value[1])


@kernel
def _precise(
    X: Matrix,
    y_and_weight: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    w: Matrix,
    factors: OutFloats,
    lines: OutFloats,
    residuals: OutFloats,
    gradient: OutFloats,
) -> None:
    zero = splat(0.0, LANES)
    for first in range(0, len(rows), LANES):
        _load_factors(X, rows, first, coordinates, factors)
        _grow(tree, factors, lines)
        residual = (load(y_and_weight, rows[first], LANES), zero)
        for k in range(len(tree.terms)):
            negated = (splat(-w[0, k], LANES), splat(-w[1, k], LANES))
            line = _get(lines, np.intp(tree.terms[k]))
            residual = _accumulate(residual, _multiply(line, negated))
        residual = _two_sum(residual[0], residual[1])
        store(residuals, rows[first], residual[0])
        weight = load(y_and_weight, y_and_weight.shape[1] + rows[first], LANES)
        residual = _multiply(residual, (weight, zero))
        for k in range(len(tree.terms)):
            share = _multiply(_get(lines, np.intp(tree.terms[k])), residual)
            _put(gradient, k, _add(_get(gradient, k), share))
