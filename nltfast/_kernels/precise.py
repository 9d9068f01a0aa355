"""Values, residuals and their gradient in double-double: each number is (high, low)."""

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
from nltfast._kernels.double_double import (
    DoubleDouble,
    accumulate,
    add,
    exact,
    get_dd,
    multiply,
    put_dd,
    two_sum,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count
from nltfast._kernels.vectors import Vector, gather, lane_rows, load, splat, store
from nltfast._support.arrays import Array
from nltfast._support.work import stretches


def precise_values(X: Array, coordinates: Coordinates, tree: Tree, w: Array) -> Array:
    """The (m, n) values, each rounded once, of the polynomials in w, of shape (2, m, D)."""
    return _run(X, np.zeros((w.shape[1], len(X) + LANES)), np.empty(0), coordinates, tree, -w)[0]


def precise_residuals(
    X: Array, y: Array, weight: Array, coordinates: Coordinates, tree: Tree, w: Array
) -> tuple[Array, Array]:
    """The residuals y - w·Φ(x), and Σ weight·residual·Φ(x). That and w are of shape (2, D)."""
    padded = padded_targets(y, weight)
    residuals, gradient = _run(X, padded[:1], padded[1], coordinates, tree, w[:, None])
    return residuals[0], gradient


def padded_targets(y: Array, weight: Array | float) -> Array:
    """Both in one matrix, with no weight on the lanes past the last row."""
    padded = np.zeros((2, len(y) + LANES))
    padded[0, : len(y)], padded[1, : len(y)] = y, weight
    return padded


def _run(
    X: Array, y: Array, weight: Array, coordinates: Coordinates, tree: Tree, w: Array
) -> tuple[Array, Array]:
    n, D = len(X), len(tree.terms)
    factors = scratch(2 * factor_count(coordinates) * LANES, n)
    partials, rows = scratch(2 * len(tree.parent) * LANES, n), row_numbers(n)
    lanes, gradient, (high, low) = np.zeros(2 * D * LANES), np.empty((2, D)), np.array(w, order="C")
    for part in stretches(n, 25 * w.size):
        given = X, weight, rows[part], coordinates, tree, high, low
        _precise(*given, factors, partials, lanes, y, gradient)
    return y[:, :n], gradient


@kernel
def _precise(
    X: Matrix,
    weight: Floats,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    high: Matrix,
    low: Matrix,
    factors: OutFloats,
    partials: OutFloats,
    lanes: OutFloats,
    y: OutMatrix,
    gradient: OutMatrix,
) -> None:
    """Takes each polynomial off its row of y. With no `weight`, no gradient is wanted."""
    for first in range(0, len(rows), LANES):
        load_terms(X, rows, first, coordinates, tree, factors, partials)
        for m in range(len(y)):
            cell = m * y.shape[1] + rows[first]
            r = residual(load(y, cell, LANES), high[m], low[m], tree, partials)
            store(y, cell, r[0])
            if len(weight):
                add_gradient(r, load(weight, rows[first], LANES), tree, partials, lanes)
    add_lanes(lanes, gradient)


@inlined
def load_terms(
    X: Array,
    rows: Array,
    first: int,
    coordinates: Coordinates,
    tree: Tree,
    factors: Array,
    partials: Array,
) -> None:
    """Φ of one vector of rows, among the `partials`."""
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
    put_dd(partials, np.intp(0), exact(1.0))
    for partial in range(1, len(tree.parent)):
        parent = get_dd(partials, np.intp(tree.parent[partial]))
        put_dd(partials, partial, multiply(parent, get_dd(factors, np.intp(tree.factor[partial]))))


@inlined
def residual(y: Vector, high: Array, low: Array, tree: Tree, partials: Array) -> DoubleDouble:
    rest = y, splat(0.0, LANES)
    for k in range(len(tree.terms)):
        if high[k]:
            negated = splat(-high[k], LANES), splat(-low[k], LANES)
            rest = accumulate(rest, multiply(get_dd(partials, np.intp(tree.terms[k])), negated))
    return two_sum(rest[0], rest[1])


@inlined
def add_gradient(
    r: DoubleDouble, weight: Vector, tree: Tree, partials: Array, lanes: Array
) -> None:
    weighted = multiply(r, (weight, splat(0.0, LANES)))
    for k in range(len(tree.terms)):
        share = multiply(get_dd(partials, np.intp(tree.terms[k])), weighted)
        put_dd(lanes, k, add(get_dd(lanes, k), share))


@inlined
def add_lanes(lanes: Array, total: Array) -> None:
    for k in range(total.shape[1]):
        high = low = 0.0
        for cell in range(2 * k * LANES, (2 * k + 1) * LANES):
            high, low = add((high, low), (lanes[cell], lanes[cell + LANES]))
        total[0, k], total[1, k] = high, low
