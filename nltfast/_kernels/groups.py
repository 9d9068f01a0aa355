"""Sums over the rows of many small groups. Group g has rows[starts[g]:starts[g + 1]]."""

import numpy as np

from nltfast._kernels.arguments import (
    Coordinates,
    Floats,
    Indices,
    Longs,
    Matrix,
    OutFloats,
    OutMatrix,
    Tree,
)
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.pairs import (
    accumulate,
    add,
    get_pair,
    grow_lines,
    load_factor_pairs,
    multiply,
    put_pair,
    two_sum,
)
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import fma, gather, lane_rows, load, splat, store, where_greater
from nltfast._support.arrays import Array, frozen

_LANE_NUMBERS = frozen(np.arange(LANES, dtype=float))
_NO_MIX = frozen(np.empty((0, 0))), frozen([], np.int32), frozen([])


def group_statistics(X: Array, weight: Array, rows: Array, starts: Array, most: int) -> Array:
    """(groups, columns, 6): the weight, mean, deviation, low, high, and distinct values to `most`.

    `weight` is a column, or empty for none.
    """
    out = np.empty(((len(starts) - 1) * X.shape[1], 6))
    _group_statistics(X, weight, rows, starts, np.empty(most), out)
    return out.reshape(-1, X.shape[1], 6)


@kernel
def _group_statistics(
    X: Matrix, weight: Matrix, rows: Indices, starts: Longs, seen: OutFloats, out: OutMatrix
) -> None:
    for g in range(len(starts) - 1):
        own = rows[starts[g] : starts[g + 1]]
        for j in range(X.shape[1]):
            # Sums about one of the values keep their digits beside an offset.
            origin = low = high = X[own[0], j]
            total = first = second = 0.0
            for row in own:
                x, share = X[row, j], weight[row, 0] if len(weight) else 1.0
                low, high = min(low, x), max(high, x)
                total, first = total + share, first + share * (x - origin)
            mean = origin + first / total
            for row in own:
                second += (weight[row, 0] if len(weight) else 1.0) * (X[row, j] - mean) ** 2
            line = out[g * X.shape[1] + j]
            line[0], line[1], line[2] = total, mean, np.sqrt(second / total)
            line[3], line[4], line[5] = low, high, _count_distinct(X, own, j, seen)


@inlined
def _count_distinct(X: Array, rows: Array, j: int, seen: Array) -> int:
    count = 0
    for row in rows:
        k, seen[count] = 0, X[row, j]
        while seen[k] != X[row, j]:
            k += 1
        count += k == count
        if count == len(seen):
            break
    return count


def group_sums(
    X: Array,
    y: Array,
    weight: Array,
    rows: Array,
    starts: Array,
    frame: tuple[Array, Array],
    tree: Tree,
    w: Array,
    with_gram: bool,
) -> tuple[Array, Array, Array]:
    """For each group, Zᵀr, rᵀr, and if asked the lower triangle of ZᵀZ, all weighted.

    r = y - Z·w is taken in double-double, for the column y and the pair w of shape (2, groups, D).
    `frame` has each group's centre and gain.
    """
    D = len(tree.terms)
    out = np.empty((len(starts) - 1, D + 1 + with_gram * D * (D + 1) // 2))
    factors, lines = scratch(2 * X.shape[1] * LANES), scratch(2 * len(tree.parent) * LANES)
    high, low = np.ascontiguousarray(w)
    data = X, y, weight, rows, starts, *map(np.ascontiguousarray, frame)
    sums = scratch((D + out.shape[1]) * LANES)
    blank = Coordinates(frozen([]), frozen([]), *_NO_MIX)
    _group_sums(*data, blank, tree, high, low, _LANE_NUMBERS, factors, lines, sums, out)
    return out[:, :D], out[:, D], out[:, D + 1 :]


@inlined
def _add_gram(tree: Tree, lines: Array, weight: Array, sums: Array, at: int) -> None:
    for a in range(len(tree.terms)):
        weighted = get_pair(lines, np.intp(tree.terms[a]))[0] * weight
        for b in range(a + 1):
            other = get_pair(lines, np.intp(tree.terms[b]))[0]
            store(sums, at, fma(weighted, other, load(sums, at, LANES)))
            at += LANES


@inlined
def _add_lanes(sums: Array, D: int, out: Array) -> None:
    """The first D sums are pairs."""
    for k in range(D):
        high = low = 0.0
        for cell in range(2 * k * LANES, (2 * k + 1) * LANES):
            high, low = add((high, low), (sums[cell], sums[cell + LANES]))
        out[k] = high
    for k in range(D, len(out)):
        total = 0.0
        for lane in range(LANES):
            total += sums[(D + k) * LANES + lane]
        out[k] = total


@kernel
def _group_sums(
    X: Matrix,
    y: Matrix,
    weight: Matrix,
    rows: Indices,
    starts: Longs,
    centre: Matrix,
    gain: Matrix,
    blank: Coordinates,
    tree: Tree,
    high: Matrix,
    low: Matrix,
    lane_numbers: Floats,
    factors: OutFloats,
    lines: OutFloats,
    sums: OutFloats,
    out: OutMatrix,
) -> None:
    D, zero = len(tree.terms), splat(0.0, LANES)
    for g in range(len(starts) - 1):
        own = rows[starts[g] : starts[g + 1]]
        coordinates = Coordinates(centre[g], gain[g], blank.mix, blank.node_input, blank.node)
        for cell in range(len(sums)):
            sums[cell] = 0.0
        for first in range(0, len(own), LANES):
            load_factor_pairs(X, own, first, coordinates, factors)
            grow_lines(tree, factors, lines)
            places, share = lane_rows(y, own, first), splat(1.0, LANES)
            if len(weight):
                share = gather(weight, places, 0, 1)[0]
            left = splat(float(len(own) - first), LANES)
            share = where_greater(left, load(lane_numbers, 0, LANES), share, zero)
            residual = (gather(y, places, 0, 1)[0], zero)
            for k in range(D):
                if high[g, k]:
                    negated = (splat(-high[g, k], LANES), splat(-low[g, k], LANES))
                    line = get_pair(lines, np.intp(tree.terms[k]))
                    residual = accumulate(residual, multiply(line, negated))
            residual = two_sum(residual[0], residual[1])
            weighted = multiply(residual, (share, zero))
            for k in range(D):
                product = multiply(get_pair(lines, np.intp(tree.terms[k])), weighted)
                put_pair(sums, k, accumulate(get_pair(sums, k), product))
            at = 2 * D * LANES
            store(sums, at, fma(weighted[0], residual[0], load(sums, at, LANES)))
            if out.shape[1] > D + 1:
                _add_gram(tree, lines, share, sums, at + LANES)
        _add_lanes(sums, D, out[g])
