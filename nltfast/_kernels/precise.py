"""Values, residuals and their gradient in double-double: each number is a pair (high, low)."""

import numpy as np

from nltfast._kernels.arguments import (
    Coordinates,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Tree,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.pairs import (
    accumulate,
    add,
    exact,
    get_pair,
    grow_lines,
    load_factor_pairs,
    multiply,
    put_pair,
    two_sum,
)
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count
from nltfast._kernels.vectors import Vector, load, splat, store
from nltfast._support.arrays import Array
from nltfast._support.work import stretches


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
    padded, total = padded_targets(y, weight), np.empty((2, D))
    residuals, lanes = np.empty(n + LANES), np.zeros(2 * D * LANES)
    factors = scratch(2 * factor_count(coordinates) * LANES, n)
    lines, rows = scratch(2 * len(tree.parent) * LANES, n), row_numbers(n)
    for part in stretches(n, 50 * D):
        results = residuals, lanes, total
        _precise(X, padded, rows[part], coordinates, tree, w, factors, lines, *results)
    return residuals[:n], total


def padded_targets(y: Array, weight: Array | float) -> Array:
    """Both in one matrix, with no weight on the lanes past the last row."""
    padded = np.zeros((2, len(y) + LANES))
    padded[0, : len(y)], padded[1, : len(y)] = y, weight
    return padded


@inlined
def add_lanes(pairs: Array, total: Array) -> None:
    for k in range(total.shape[1]):
        high = low = 0.0
        for cell in range(2 * k * LANES, (2 * k + 1) * LANES):
            high, low = add((high, low), (pairs[cell], pairs[cell + LANES]))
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
        load_factor_pairs(X, rows, first, coordinates, factors)
        grow_lines(tree, factors, lines)
        for m in range(len(high)):
            value = exact(0.0)
            for k in range(len(tree.terms)):
                if high[m, k]:
                    w = (splat(high[m, k], LANES), splat(low[m, k], LANES))
                    value = accumulate(value, multiply(get_pair(lines, np.intp(tree.terms[k])), w))
            store(out, m * out.shape[1] + rows[first], value[0] + value[1])


@inlined
def add_gradient(
    X: Array,
    y_and_weight: Array,
    rows: Array,
    first: int,
    coordinates: Coordinates,
    tree: Tree,
    w: Array,
    factors: Array,
    lines: Array,
    gradient: Array,
) -> Vector:
    """Of one vector of rows. Returns their residuals, and leaves their Φ in the `lines`."""
    load_factor_pairs(X, rows, first, coordinates, factors)
    grow_lines(tree, factors, lines)
    zero = splat(0.0, LANES)
    residual = (load(y_and_weight, rows[first], LANES), zero)
    for k in range(len(tree.terms)):
        negated = (splat(-w[0, k], LANES), splat(-w[1, k], LANES))
        line = get_pair(lines, np.intp(tree.terms[k]))
        residual = accumulate(residual, multiply(line, negated))
    residual = two_sum(residual[0], residual[1])
    weight = load(y_and_weight, y_and_weight.shape[1] + rows[first], LANES)
    weighted = multiply(residual, (weight, zero))
    for k in range(len(tree.terms)):
        share = multiply(get_pair(lines, np.intp(tree.terms[k])), weighted)
        put_pair(gradient, k, add(get_pair(gradient, k), share))
    return residual[0]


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
    lanes: OutFloats,
    gradient: OutMatrix,
) -> None:
    for first in range(0, len(rows), LANES):
        r = add_gradient(X, y_and_weight, rows, first, coordinates, tree, w, factors, lines, lanes)
        store(residuals, rows[first], r)
    add_lanes(lanes, gradient)
