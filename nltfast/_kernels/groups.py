"""Sums over the rows of many small groups, with a group in each lane of a vector.

So a sum never crosses lanes, and groups of like size waste little. Results have the groups last.
"""

from typing import Any, NamedTuple

import numpy as np

from nltfast._kernels.arguments import (
    Floats,
    Indices,
    Longs,
    Matrix,
    OutFloats,
    OutLongs,
    OutMatrix,
    Tree,
)
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.pairs import accumulate, get_pair, grow_lines, multiply, put_pair, two_sum
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import (
    Vector,
    fma,
    gather,
    load,
    row_starts,
    splat,
    store,
    where_greater,
)
from nltfast._support.arrays import Array, frozen


class Grouping(NamedTuple):
    """Group g has rows[first[g]:][:size[g]], and sizes rise. `weight` is a column, or empty."""

    rows: Indices
    first: Longs
    size: Floats
    weight: Matrix
    in_lanes: OutLongs
    """Room for the present row of each lane."""


def grouping_of(rows: Array, first: Array, size: Array, weight: Array) -> Grouping:
    """For one thread. The last group repeats to fill the lanes, here and in every result."""
    padded = np.minimum(np.arange(-(-len(first) // LANES) * LANES), len(first) - 1)
    tables = frozen(rows), frozen(first[padded], np.int64), frozen(size[padded], float)
    return Grouping(*tables, frozen(weight), np.empty(LANES, np.int64))


@inlined
def _step(grouping: Grouping, g: int, step: int) -> Vector:
    """Puts the lanes on that row of their groups, and gives their weights: 0 past the last row."""
    for lane in range(LANES):
        last = int(grouping.size[g + lane]) - 1
        place = np.uint64(grouping.first[g + lane] + min(step, last))
        grouping.in_lanes[lane] = grouping.rows[place]
    weight = _cells(grouping.weight, grouping, 0) if len(grouping.weight) else splat(1.0, LANES)
    size, zero = load(grouping.size, g, LANES), splat(0.0, LANES)
    return where_greater(size, splat(float(step), LANES), weight, zero)


@inlined
def _cells(matrix: Array, grouping: Grouping, column: Any) -> Vector:
    return gather(matrix, row_starts(matrix, grouping.in_lanes, 0), column, 1)[0]


@inlined
def _of_lanes(by_group: Array, line: Any, g: int) -> Vector:
    return load(by_group, line * by_group.shape[1] + g, LANES)


def group_statistics(X: Array, grouping: Grouping, most: int) -> Array:
    """(7, columns, groups): Σ weight·(x - x₀)^k for k to 2, where x₀ is the first value; then x₀,
    the lowest, the highest, and the number of distinct values up to `most`.
    """
    out = np.empty((7 * X.shape[1], len(grouping.first)))
    _group_statistics(X, grouping, np.empty(most), out)
    return out.reshape(7, X.shape[1], -1)


@kernel
def _group_statistics(X: Matrix, grouping: Grouping, seen: OutFloats, out: OutMatrix) -> None:
    d, groups = X.shape[1], out.shape[1]
    for g in range(0, groups, LANES):
        for j in range(d):
            _step(grouping, g, 0)
            origin = low = high = _cells(X, grouping, j)
            total = first = second = splat(0.0, LANES)
            for step in range(int(grouping.size[g + LANES - 1])):
                weight, x = _step(grouping, g, step), _cells(X, grouping, j)
                low, high = where_greater(low, x, x, low), where_greater(x, high, x, high)
                weighted = weight * (x - origin)
                total, first = total + weight, first + weighted
                second = fma(weighted, x - origin, second)
            for k, result in enumerate((total, first, second, origin, low, high)):
                store(out, (k * d + j) * groups + g, result)
            for own in range(g, g + LANES):
                out[6 * d + j, own] = _count_distinct(X, grouping, own, j, seen)


@inlined
def _count_distinct(X: Array, grouping: Grouping, g: int, j: int, seen: Array) -> int:
    count = 0
    for place in range(grouping.first[g], grouping.first[g] + int(grouping.size[g])):
        k, seen[count] = 0, X[grouping.rows[place], j]
        while seen[k] != seen[count]:
            k += 1
        count += k == count
        if count == len(seen):
            break
    return count


def group_products(
    X: Array, y: Array, grouping: Grouping, centre: Array, gain: Array, tree: Tree
) -> Array:
    """The lower triangle of [Z y]ᵀ[Z y], row by row. `centre` covers X's columns and then y's."""
    size = len(tree.terms) + y.shape[1]
    out = np.empty((size * (size + 1) // 2, len(grouping.first)))
    factors, lines, z, sums = (
        scratch(n * LANES) for n in (X.shape[1], len(tree.parent), size, len(out))
    )
    _group_products(X, y, grouping, centre, gain, tree, factors, lines, z, sums, out)
    return out


@kernel
def _group_products(
    X: Matrix,
    y: Matrix,
    grouping: Grouping,
    centre: Matrix,
    gain: Matrix,
    tree: Tree,
    factors: OutFloats,
    lines: OutFloats,
    z: OutFloats,
    sums: OutFloats,
    out: OutMatrix,
) -> None:
    d, D = X.shape[1], len(tree.terms)
    store(lines, 0, splat(1.0, LANES))
    for g in range(0, out.shape[1], LANES):
        for entry in range(len(out)):
            store(sums, entry * LANES, splat(0.0, LANES))
        for step in range(int(grouping.size[g + LANES - 1])):
            weight = _step(grouping, g, step)
            for j in range(d):
                centred = _cells(X, grouping, j) - _of_lanes(centre, j, g)
                store(factors, j * LANES, centred * _of_lanes(gain, j, g))
            for line in range(1, len(tree.parent)):
                parent = load(lines, tree.parent[line] * LANES, LANES)
                store(lines, line * LANES, parent * load(factors, tree.factor[line] * LANES, LANES))
            for k in range(D):
                store(z, k * LANES, load(lines, tree.terms[k] * LANES, LANES))
            for t in range(y.shape[1]):
                store(z, (D + t) * LANES, _cells(y, grouping, t) - _of_lanes(centre, d + t, g))
            at = 0
            for a in range(0, len(z), LANES):
                weighted = load(z, a, LANES) * weight
                for b in range(0, a + LANES, LANES):
                    store(sums, at, fma(weighted, load(z, b, LANES), load(sums, at, LANES)))
                    at += LANES
        for entry in range(len(out)):
            store(out, entry * out.shape[1] + g, load(sums, entry * LANES, LANES))


def group_residuals(
    X: Array, y: Array, t: int, grouping: Grouping, centre: Array, gain: Array, tree: Tree, w: Array
) -> tuple[Array, Array]:
    """Zᵀr and rᵀr in double-double, for r = y[:, t] - Z·w and a (2, D, groups) pair w.

    Each gain must be a power of two.
    """
    D = len(tree.terms)
    out = np.empty((D + 1, len(grouping.first)))
    factors, lines, sums = (scratch(2 * n * LANES) for n in (X.shape[1], len(tree.parent), D))
    _group_residuals(X, y, t, grouping, centre, gain, tree, -w[0], -w[1], factors, lines, sums, out)
    return out[:D], out[D]


@kernel
def _group_residuals(
    X: Matrix,
    y: Matrix,
    t: int,
    grouping: Grouping,
    centre: Matrix,
    gain: Matrix,
    tree: Tree,
    negated_high: Matrix,
    negated_low: Matrix,
    factors: OutFloats,
    lines: OutFloats,
    gradient: OutFloats,
    out: OutMatrix,
) -> None:
    D, groups, zero = len(tree.terms), out.shape[1], splat(0.0, LANES)
    for g in range(0, groups, LANES):
        squares = zero
        for k in range(D):
            put_pair(gradient, k, (zero, zero))
        for step in range(int(grouping.size[g + LANES - 1])):
            weight = _step(grouping, g, step)
            for j in range(X.shape[1]):
                centred = two_sum(_cells(X, grouping, j), zero - _of_lanes(centre, j, g))
                scale = _of_lanes(gain, j, g)
                put_pair(factors, j, (centred[0] * scale, centred[1] * scale))
            grow_lines(tree, factors, lines)
            residual = (_cells(y, grouping, t), zero)
            for k in range(D):
                w = (_of_lanes(negated_high, k, g), _of_lanes(negated_low, k, g))
                residual = accumulate(
                    residual, multiply(get_pair(lines, np.intp(tree.terms[k])), w)
                )
            residual = two_sum(residual[0], residual[1])
            weighted = multiply(residual, (weight, zero))
            squares = fma(weighted[0], residual[0], squares)
            for k in range(D):
                share = multiply(get_pair(lines, np.intp(tree.terms[k])), weighted)
                put_pair(gradient, k, accumulate(get_pair(gradient, k), share))
        for k in range(D):
            store(out, k * groups + g, get_pair(gradient, k)[0] + get_pair(gradient, k)[1])
        store(out, D * groups + g, squares)
