"""w·Φ(x) by Horner's rule over the tree of terms: one multiply-add a term, and no Φ."""

import numpy as np

from nltfast._kernels.arguments import (
    FIRST,
    JOIN,
    LEAF,
    LEAVES,
    NO_GUARD,
    Coordinates,
    Guard,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Program,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.ranges import add_rows, finish_ranges, new_lanes
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, load_factors
from nltfast._kernels.vectors import Vector, fma, load, prefetch, splat, store, where_greater
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# Eight independent registers hide the latency of a multiply-add.
WIDTH = 8 * LANES
_NO_RANGES = np.empty((3, 0))


def evaluate(
    X: Array,
    coordinates: Coordinates,
    program: Program,
    w: Array,
    out: Array | None = None,
    ranges: Array = _NO_RANGES,
    guard: Guard = NO_GUARD,
) -> tuple[Array, float]:
    """The (m, n) values of m polynomials, one to a row of `w`, on the n rows of X.

    `ranges` receives what `column_ranges` gives, and the second result is the largest size of the
    polynomial `guard`. Each saves a read of X.
    """
    out = np.empty((len(w), len(X))) if out is None else out
    padded = np.zeros((len(w), w.shape[1] + 1))
    padded[:, :-1] = w
    factors, stack = scratch(factor_count(coordinates) * WIDTH), scratch(program.depth * WIDTH)
    rows, lanes, peaks = row_numbers(len(X)), new_lanes(ranges.shape[1]), np.zeros(WIDTH)
    polynomials, results = (coordinates, program, padded, guard), (lanes, ranges, peaks, out)
    for part in stretches(len(X), 2 * padded.size):
        _evaluate(X, rows[part], *polynomials, factors, stack, *results)
    return out, float(peaks.max()) ** 0.5 if len(guard.w) else 0.0


@inlined
def horner(steps: Array, w: Array, factors: Array, stack: Array, X: Array, row: int) -> Vector:
    """Meanwhile the next tile of X, from `row` on, is fetched a cache line at each step."""
    ahead, last = row * X.shape[1], (row + WIDTH) * X.shape[1]
    value = splat(w[0], WIDTH)
    top = 0
    for n in range(len(steps)):
        prefetch(X, ahead)
        ahead = min(ahead + 8, last)
        step, line, weight = steps[n, 0], steps[n, 1] * WIDTH, w[np.uint32(steps[n, 2])]
        if step == FIRST:
            value = fma(load(factors, line, WIDTH), value, splat(weight, WIDTH))
        elif step == LEAVES:
            value = fma(load(factors, line, WIDTH), splat(weight, WIDTH), value)
            other = splat(w[np.uint32(steps[n, 3])], WIDTH)
            value = fma(load(factors, line + WIDTH, WIDTH), other, value)
        elif step == LEAF:
            value = fma(load(factors, line, WIDTH), splat(weight, WIDTH), value)
        elif step == JOIN:
            top -= WIDTH
            value = fma(load(factors, line, WIDTH), value, load(stack, top, WIDTH))
        else:
            store(stack, top, value)
            top += WIDTH
            leaf = splat(w[np.uint32(steps[n, 3])], WIDTH)
            value = fma(load(factors, line, WIDTH), leaf, splat(weight, WIDTH))
    return value


@kernel
def _evaluate(
    X: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    program: Program,
    w: Matrix,
    guard: Guard,
    factors: OutFloats,
    stack: OutFloats,
    lanes: OutFloats,
    ranges: OutMatrix,
    peaks: OutFloats,
    out: OutMatrix,
) -> None:
    for first in range(0, len(rows), WIDTH):
        load_factors(X, rows, first, coordinates, factors, WIDTH)
        if len(lanes) and first + WIDTH <= len(rows):
            add_rows(X, rows[first], rows[first] + WIDTH, lanes)
        for m in range(len(w) + (len(guard.w) > 0)):
            steps, its_w = (program.steps, w[m]) if m < len(w) else (guard.steps, guard.w)
            value = horner(steps, its_w, factors, stack, X, rows[first] + WIDTH)
            if m == len(w):
                square, peak = value * value, load(peaks, 0, WIDTH)
                store(peaks, 0, where_greater(square, peak, square, peak))
            elif first + WIDTH <= len(rows):
                store(out, m * out.shape[1] + rows[first], value)
            else:
                store(stack, 0, value)
                for cell in range(len(rows) - first):
                    out[m, rows[first] + cell] = stack[cell]
    if len(lanes) and rows[-1] + 1 == len(X):
        finish_ranges(X, len(X) // WIDTH * WIDTH, lanes, ranges)
