"""Sums over the rows of many small groups, with a group in each lane of a vector.

So a sum never crosses lanes, and groups of like size waste little. Results have the groups last.
"""

from typing import Any, NamedTuple

import numpy as np

from nltfast._kernels.arguments import (
    Indices,
    Longs,
    Matrix,
    OutFloats,
    OutLongs,
    OutMatrix,
    Tree,
)
from nltfast._kernels.double_double import accumulate, add, exact, get_dd, multiply, put_dd, two_sum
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
    where_greater,
)
from nltfast._support.arrays import Array, frozen

STEPS = 8
"""The rows of each group in a tile. None waits for another, so their arithmetic overlaps."""


class Grouping(NamedTuple):
    """Group g has rows[first[g]:][:size[g]], and sizes rise. `weight` is a column, or empty."""

    rows: Indices
    first: Longs
    size: Longs
    weight: Matrix
    tile_rows: OutLongs
    """Room for the numbers of a tile's rows, step by step."""
    tile_weights: OutFloats


class Frames(NamedTuple):
    """By group: inputs become mix @ ((x - centre) * gain), as in a `Basis`."""

    centre: Matrix
    """Of the inputs, and then of the targets."""
    gain: Matrix
    mix: Matrix
    """Row by row, a lower triangular matrix whose diagonal is 1. Empty for none."""


class Tiles(NamedTuple):
    """Room for double-double tiles: of the inputs, the partial products, and one weighted row."""

    factors: OutFloats
    partials: OutFloats
    weighted: OutFloats

    @classmethod
    def of(cls, inputs: int, partials: int) -> "Tiles":
        return cls(*(scratch(2 * count * STEPS * LANES) for count in (inputs, partials, 1)))


class Rows(NamedTuple):
    """All that it takes to go through the rows of Z."""

    X: Matrix
    y: Matrix
    grouping: Grouping
    frames: Frames
    tree: Tree
    tiles: Tiles


def grouping_of(rows: Array, first: Array, size: Array, weight: Array) -> Grouping:
    """For one thread. The last group repeats to fill the lanes, here and in every result."""
    padded = np.minimum(np.arange(-(-len(first) // LANES) * LANES), len(first) - 1)
    tables = frozen(rows), frozen(first[padded], np.int64), frozen(size[padded], np.int64)
    room = np.empty(STEPS * LANES, np.int64), np.empty(STEPS * LANES)
    return Grouping(*tables, frozen(weight), *room)


@inlined
def get(vectors: Array, k: Any) -> Vector:
    return load(vectors, k * LANES, LANES)


@inlined
def put(vectors: Array, k: Any, vector: Vector) -> None:
    store(vectors, k * LANES, vector)


@inlined
def get_groups(by_group: Array, row: Any, g: int) -> Vector:
    return load(by_group, row * by_group.shape[1] + g, LANES)


@inlined
def put_groups(by_group: Array, row: Any, g: int, vector: Vector) -> None:
    store(by_group, row * by_group.shape[1] + g, vector)


@inlined
def _start_tile(grouping: Grouping, g: int, start: int) -> None:
    """Takes the rows from `start` on. Past a group's end its last row repeats, with weight 0."""
    for lane in range(LANES):
        first, last = grouping.first[g + lane], grouping.size[g + lane] - 1
        for step in range(STEPS):
            row = start + step
            place = np.uint64(first + (row if row < last else last))
            grouping.tile_rows[step * LANES + lane] = grouping.rows[place]
            grouping.tile_weights[step * LANES + lane] = row <= last
    for step in range(STEPS if len(grouping.weight) else 0):
        weight = get(grouping.tile_weights, step) * _cells(grouping.weight, grouping, step, 0)
        put(grouping.tile_weights, step, weight)


@inlined
def _cells(matrix: Array, grouping: Grouping, step: Any, column: Any) -> Vector:
    return gather(matrix, lane_rows(matrix, grouping.tile_rows, step * LANES), column, 1)[0]


@inlined
def _tile_starts(grouping: Grouping, g: int) -> range:
    return range(0, grouping.size[g + LANES - 1], STEPS)


def group_statistics(X: Array, grouping: Grouping) -> Array:
    """(6, columns, groups): Σ weight·(x - x₀)^k for k to 2; the first value x₀; low; and high."""
    out = np.empty((6 * X.shape[1], len(grouping.first)))
    _group_statistics(X, grouping, out)
    return out.reshape(6, X.shape[1], -1)


@kernel
def _group_statistics(X: Matrix, grouping: Grouping, out: OutMatrix) -> None:
    d = X.shape[1]
    for g in range(0, out.shape[1], LANES):
        for j in range(d):
            total = first = second = origin = low = high = splat(0.0, LANES)
            for start in _tile_starts(grouping, g):
                _start_tile(grouping, g, start)
                if start == 0:
                    origin = low = high = _cells(X, grouping, 0, j)
                for step in range(STEPS):
                    weight, x = get(grouping.tile_weights, step), _cells(X, grouping, step, j)
                    low, high = where_greater(low, x, x, low), where_greater(x, high, x, high)
                    weighted = weight * (x - origin)
                    total, first = total + weight, first + weighted
                    second = fma(weighted, x - origin, second)
            for k, result in enumerate((total, first, second, origin, low, high)):
                put_groups(out, k * d + j, g, result)


@inlined
def _fill_tile(rows: Rows, g: int, start: int) -> None:
    """With the partial products of the tree, in double-double."""
    X, _, grouping, frames, tree, tiles = rows
    _start_tile(grouping, g, start)
    d, zero = X.shape[1], splat(0.0, LANES)
    for j in range(d):
        shift, gain = zero - get_groups(frames.centre, j, g), get_groups(frames.gain, j, g)
        for step in range(STEPS):
            high, low = two_sum(_cells(X, grouping, step, j), shift)
            put_dd(tiles.factors, j * STEPS + step, (high * gain, low * gain))
    for j in range(d - 1 if len(frames.mix) else 0, 0, -1):
        for i in range(j):
            share = get_groups(frames.mix, j * d + i, g), zero
            for step in range(STEPS):
                own = get_dd(tiles.factors, j * STEPS + step)
                other = multiply(get_dd(tiles.factors, i * STEPS + step), share)
                put_dd(tiles.factors, j * STEPS + step, add(own, other))
    for step in range(STEPS):
        put_dd(tiles.partials, step, exact(1.0))
    for partial in range(1, len(tree.parent)):
        parent, factor = tree.parent[partial] * STEPS, tree.factor[partial] * STEPS
        for step in range(STEPS):
            a, b = get_dd(tiles.partials, parent + step), get_dd(tiles.factors, factor + step)
            put_dd(tiles.partials, partial * STEPS + step, multiply(a, b))


@inlined
def sum_gram(rows: Rows, g: int, out: Array) -> None:
    """The lower triangle of [Z y]ᵀ[Z y], row by row, for the groups from g on."""
    X, y, grouping, frames, tree, tiles = rows
    D, size = len(tree.terms), len(tree.terms) + y.shape[1]
    for entry in range(size * (size + 1) // 2):
        put(out, entry, splat(0.0, LANES))
    for start in _tile_starts(grouping, g):
        _fill_tile(rows, g, start)
        for t in range(y.shape[1]):
            centre, partial = get_groups(frames.centre, X.shape[1] + t, g), len(tree.parent) + t
            for step in range(STEPS):
                value = _cells(y, grouping, step, t) - centre
                put_dd(tiles.partials, partial * STEPS + step, (value, splat(0.0, LANES)))
        entry = 0
        for a in range(size):
            left = tree.terms[a] if a < D else len(tree.parent) + a - D
            for step in range(STEPS):
                value = get_dd(tiles.partials, left * STEPS + step)[0]
                put(tiles.weighted, step, value * get(grouping.tile_weights, step))
            for b in range(a + 1):
                right, total = tree.terms[b] if b < D else len(tree.parent) + b - D, get(out, entry)
                for step in range(STEPS):
                    value = get_dd(tiles.partials, right * STEPS + step)[0]
                    total = fma(get(tiles.weighted, step), value, total)
                put(out, entry, total)
                entry += 1


@inlined
def sum_residuals(rows: Rows, g: int, t: int, w: Array, gradient: Array) -> Vector:
    """Sets `gradient` to Zᵀr and returns rᵀr, for r = y[:, t] - Z·w, in double-double.

    A negative t stands for a target of zeros.
    """
    _, y, grouping, _, tree, tiles = rows
    D, partials, residuals = len(tree.terms), tiles.partials, tiles.weighted
    squares = zero = splat(0.0, LANES)
    for k in range(D):
        put_dd(gradient, k, exact(0.0))
    for start in _tile_starts(grouping, g):
        _fill_tile(rows, g, start)
        for step in range(STEPS):
            put_dd(residuals, step, (zero if t < 0 else _cells(y, grouping, step, t), zero))
        for k in range(D):
            partial, (high, low) = tree.terms[k] * STEPS, get_dd(w, k)
            for step in range(STEPS):
                share = multiply(get_dd(partials, partial + step), (zero - high, zero - low))
                put_dd(residuals, step, accumulate(get_dd(residuals, step), share))
        for step in range(STEPS):
            high, low = get_dd(residuals, step)
            residual = two_sum(high, low)
            weighted = multiply(residual, (get(grouping.tile_weights, step), zero))
            put_dd(residuals, step, weighted)
            squares = fma(weighted[0], residual[0], squares)
        for k in range(D):
            partial, total = tree.terms[k] * STEPS, get_dd(gradient, k)
            for step in range(STEPS):
                share = multiply(get_dd(partials, partial + step), get_dd(residuals, step))
                total = accumulate(total, share)
            put_dd(gradient, k, total)
    return squares
