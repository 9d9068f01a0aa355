"""The first stage of least squares for one small block, with no return to Python between its steps.

See "Small fits" in docs/numerics.md.
"""

import math
from typing import NamedTuple

import numpy as np

from nltfast._kernels.arguments import (
    Coordinates,
    IndexTable,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Tree,
    plain_coordinates,
)
from nltfast._kernels.double_double import add, get_dd
from nltfast._kernels.jit import inlined, kernel, row_numbers
from nltfast._kernels.precise import add_gradient, add_lanes, load_terms, padded_targets, residual
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import fma, load, store
from nltfast._support.arrays import EPS, Array

_MOST_STEPS = 4


class SmallFit(NamedTuple):
    columns: Array
    """For the inputs and the target, rows of: means, their residues, deviations, lows, highs,
    centres and scales.
    """
    coordinates: Coordinates
    sums: Array
    """As a plan of moments gives them."""
    R: Array
    inverse: Array
    norms: Array
    projections: Array
    """R⁻ᵀZᵀy, as a column."""
    w: Array
    """Double-double, of shape (2, D)."""
    ridge: Array
    """The penalty on each squared weight."""
    loss: Array
    steps: int


def fit_small(
    X: Array,
    y: Array,
    weight: Array | None,
    tree: Tree,
    index: Array,
    limit: float,
    goal: float,
    alpha: float,
) -> SmallFit | None:
    """None unless ‖R⁻¹‖ is within the limit, and refinement brings the error to the goal.

    `index` has the place of each entry of ZᵀZ among the moments. A penalty `alpha` is on
    standardized inputs, and leaves the constant free. It is diagonal, since the centre is the mean.
    """
    (n, d), D = X.shape, len(index)
    columns, factor, vectors = np.empty((8, d + 1)), np.zeros((2 * D, D)), np.zeros((8, D))
    coordinates = plain_coordinates(columns[5, :d], columns[7, :d])
    sums, loss = np.empty(int(index[-1, -1]) + D + 2), np.empty(1)
    tiles = np.empty(2 * d * LANES), np.empty(2 * D * LANES), np.empty((D + 6) * D * LANES)
    data = X, padded_targets(y, 1.0 if weight is None else weight), row_numbers(n)
    results = columns, sums, factor, vectors, loss
    steps = _fit_small(*data, coordinates, tree, index, limit, goal, alpha, *tiles, *results)
    parts = factor[:D], factor[D:], vectors[2], vectors[5, :, None], vectors[:2], vectors[7]
    return SmallFit(columns[:7], coordinates, sums, *parts, loss, steps) if steps else None


@inlined
def _frame(X: Array, y_and_weight: Array, columns: Array, rounds: bool) -> bool:
    """As `Extent.frame`, with the gains last. False for a column that hardly varies."""
    n, d = X.shape
    for j in range(d + 1):
        total, weight, low, high = 0.0, 0.0, math.inf, -math.inf
        for i in range(n):
            x = X[i, j] if j < d else y_and_weight[0, i]
            total, weight = total + x * y_and_weight[1, i], weight + y_and_weight[1, i]
            low, high = x if x < low else low, x if x > high else high
        mean = total / weight
        margin = mean - low if mean - low < high - mean else high - mean
        if not margin > 1e-100:
            return False
        grid = math.ldexp(1.0, math.frexp(margin)[1] - 5)
        centre = np.rint(mean / grid) * grid if rounds else mean
        radius = high - centre if high - centre > centre - low else centre - low
        scale = math.ldexp(1.0, math.frexp(radius * 0.75)[1])
        first = second = 0.0
        for i in range(n):
            u = ((X[i, j] if j < d else y_and_weight[0, i]) - mean) / scale
            first, second = first + u * y_and_weight[1, i], second + u * u * y_and_weight[1, i]
        shift, better = first / weight * scale, mean + first / weight * scale
        columns[0, j], columns[1, j] = better, shift - (better - mean)
        columns[2, j] = np.sqrt(second / weight - (first / weight) ** 2) * scale
        columns[3, j], columns[4, j] = low, high
        columns[5, j], columns[6, j], columns[7, j] = centre, scale, 1 / scale
    return True


@inlined
def _total(lanes: Array, cell: int) -> float:
    total = 0.0
    for lane in range(LANES):
        total += lanes[cell + lane]
    return total


@inlined
def _factorize(sums: Array, index: Array, ridge: Array, norms: Array, factor: Array) -> float:
    """The R of the equilibrated ZᵀZ, with R⁻¹ below it. Returns ‖R⁻¹‖, or NaN if there is no R."""
    D, growth = len(index), 0.0
    for b in range(D):
        norms[b] = np.sqrt(sums[index[b, b]] + ridge[b])
        for a in range(b + 1):
            rest = (sums[index[a, b]] + ridge[b] * (a == b)) / norms[a] / norms[b]
            for k in range(a):
                rest -= factor[k, a] * factor[k, b]
            if a == b and not rest > 0:
                return math.nan
            factor[a, b] = rest / factor[a, a] if a < b else np.sqrt(rest)
        for a in range(b + 1):
            rest = 1.0 if a == b else 0.0
            for k in range(a, b):
                rest -= factor[D + a, k] * factor[k, b]
            factor[D + a, b] = rest / factor[b, b]
            growth += factor[D + a, b] * factor[D + a, b]
    return np.sqrt(growth)


@inlined
def _step(inverse: Array, norms: Array, gradient: Array, projections: Array, w: Array) -> float:
    """Add the step that the gradient asks for to w. Returns what it takes off the loss."""
    D, gain = len(norms), 0.0
    for b in range(D):
        projection = 0.0
        for a in range(b + 1):
            projection += inverse[a, b] * gradient[a] / norms[a]
        projections[b], gain = projection, gain + projection * projection
    for a in range(D):
        change = 0.0
        for b in range(a, D):
            change += inverse[a, b] * projections[b]
        w[0, a], w[1, a] = add((w[0, a], w[1, a]), (change / norms[a], 0.0))
    return gain


@kernel
def _fit_small(
    X: Matrix,
    y_and_weight: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    index: IndexTable,
    limit: float,
    goal: float,
    alpha: float,
    factors: OutFloats,
    partials: OutFloats,
    lanes: OutFloats,
    columns: OutMatrix,
    sums: OutFloats,
    factor: OutMatrix,
    vectors: OutMatrix,
    loss: OutFloats,
) -> int:
    """`lanes` holds Zᵀr in double-double, then rᵀr, then ZᵀZ. At step 0, r is the centred y."""
    if not _frame(X, y_and_weight, columns, alpha == 0):
        return 0
    D, w, norms, gradient = len(index), vectors[:2], vectors[2], vectors[3:5]
    ridge = vectors[7]
    squares, gram, contraction = 2 * D * LANES, (2 * D + 1) * LANES, 0.0
    w[0, 0] = columns[5, X.shape[1]]
    for step in range(_MOST_STEPS + 1):
        for cell in range(len(lanes)):
            lanes[cell] = 0.0
        for first in range(0, len(rows), LANES):
            load_terms(X, rows, first, coordinates, tree, factors, partials)
            r = residual(load(y_and_weight, first, LANES), w[0], w[1], tree, partials)
            weight = load(y_and_weight, y_and_weight.shape[1] + first, LANES)
            add_gradient(r, weight, tree, partials, lanes)
            store(lanes, squares, fma(r[0] * weight, r[0], load(lanes, squares, LANES)))
            for b in range(0 if step else D):
                weighted = get_dd(partials, b)[0] * weight
                for a in range(b + 1):
                    cell = gram + (b * D + a) * LANES
                    store(
                        lanes, cell, fma(get_dd(partials, a)[0], weighted, load(lanes, cell, LANES))
                    )
        add_lanes(lanes, gradient)
        if step == 0:
            sums[-1] = _total(lanes, squares)
            for b in range(D):
                sums[len(sums) - 1 - D + b] = gradient[0, b]
                for a in range(b + 1):
                    sums[index[a, b]] = _total(lanes, gram + (b * D + a) * LANES)
            ridge[0] = alpha
            for b in range(1, D):
                linear = tree.factor[b] + 1
                ridge[b] = ridge[tree.parent[b]] * sums[index[linear, linear]] / sums[0]
            ridge[0] = 0.0
            condition = _factorize(sums, index, ridge, norms, factor)
            if not condition <= limit:
                return 0
            contraction = 8 * EPS * condition * (1 + condition)
        for b in range(D):
            gradient[0, b] -= ridge[b] * w[0, b]
        gain = _step(factor[D:], norms, gradient[0], vectors[6 if step else 5], w)
        if step and np.sqrt(gain / sums[-1]) * contraction <= goal:
            loss[0] = _total(lanes, squares) - gain
            return step
    return 0
