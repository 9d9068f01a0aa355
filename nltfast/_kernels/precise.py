"""Values, residuals and their gradient in double-double: each number is (high, low)."""

import numpy as np

from nltfast._kernels.arguments import (
    Coordinates,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Tree,
)
from nltfast._kernels.double_double import (
    accumulate,
    add,
    exact,
    get_dd,
    grow_dd,
    load_factors_dd,
    multiply,
    put_dd,
    two_sum,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count
from nltfast._kernels.vectors import Vector, load, splat, store
from nltfast._support.arrays import Array
from nltfast._support.work import stretches


def precise_values(X: Array, coordinates: Coordinates, tree: Tree, w: Array) -> Array:
    """The (m, n) values, each rounded once, of the polynomials in w, of shape (2, m, D)."""
    out, rows = np.empty((w.shape[1], len(X) + LANES)), row_numbers(len(X))
    factors = scratch(2 * factor_count(coordinates) * LANES)
    partials, (high, low) = scratch(2 * len(tree.parent) * LANES), np.ascontiguousarray(w)
    for part in stretches(len(X), 25 * w.size):
        _precise_values(X, rows[part], coordinates, tree, high, low, factors, partials, out)
    return out[:, : len(X)]


def precise_residuals(
    X: Array, y: Array, weight: Array, coordinates: Coordinates, tree: Tree, w: Array
) -> tuple[Array, Array]:
    """The residuals y - w·Φ(x), and Σ weight·residual·Φ(x). That and w are of shape (2, D)."""
    n, D = len(X), len(tree.terms)
    padded, total = padded_targets(y, weight), np.empty((2, D))
    residuals, lanes = np.empty(n + LANES), np.zeros(2 * D * LANES)
    factors = scratch(2 * factor_count(coordinates) * LANES, n)
    partials, rows = scratch(2 * len(tree.parent) * LANES, n), row_numbers(n)
    for part in stretches(n, 50 * D):
        results = residuals, lanes, total
        _precise(X, padded, rows[part], coordinates, tree, w, factors, partials, *results)
    return residuals[:n], total


def padded_targets(y: Array, weight: Array | float) -> Array:
    """Both in one matrix, with no weight on the lanes past the last row."""
    padded = np.zeros((2, len(y) + LANES))
    padded[0, : len(y)], padded[1, : len(y)] = y, weight
    return padded


@inlined
def add_lanes(lanes: Array, total: Array) -> None:
    for k in range(total.shape[1]):
        high = low = 0.0
        for cell in range(2 * k * LANES, (2 * k + 1) * LANES):
            high, low = add((high, low), (lanes[cell], lanes[cell + LANES]))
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
    partials: OutFloats,
    out: OutMatrix,
) -> None:
    for first in range(0, len(rows), LANES):
        load_factors_dd(X, rows, first, coordinates, factors)
        grow_dd(tree, factors, partials)
        for m in range(len(high)):
            value = exact(0.0)
            for k in range(len(tree.terms)):
                if high[m, k]:
                    w = (splat(high[m, k], LANES), splat(low[m, k], LANES))
                    value = accumulate(value, multiply(get_dd(partials, np.intp(tree.terms[k])), w))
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
    partials: Array,
    gradient: Array,
) -> Vector:
    """Of one vector of rows. Returns their residuals, and leaves their Φ in the `partials`."""
    load_factors_dd(X, rows, first, coordinates, factors)
    grow_dd(tree, factors, partials)
    zero = splat(0.0, LANES)
    residual = (load(y_and_weight, rows[first], LANES), zero)
    for k in range(len(tree.terms)):
        negated = (splat(-w[0, k], LANES), splat(-w[1, k], LANES))
        term = get_dd(partials, np.intp(tree.terms[k]))
        residual = accumulate(residual, multiply(term, negated))
    residual = two_sum(residual[0], residual[1])
    weight = load(y_and_weight, y_and_weight.shape[1] + rows[first], LANES)
    weighted = multiply(residual, (weight, zero))
    for k in range(len(tree.terms)):
        share = multiply(get_dd(partials, np.intp(tree.terms[k])), weighted)
        put_dd(gradient, k, add(get_dd(gradient, k), share))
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
    partials: OutFloats,
    residuals: OutFloats,
    lanes: OutFloats,
    gradient: OutMatrix,
) -> None:
    for first in range(0, len(rows), LANES):
        r = add_gradient(
            X, y_and_weight, rows, first, coordinates, tree, w, factors, partials, lanes
        )
        store(residuals, rows[first], r)
    add_lanes(lanes, gradient)
