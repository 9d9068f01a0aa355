"""w·Φ(x) by Horner's rule over the tree of terms: one multiply-add a term, and no Φ."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nltfast._kernels.arguments import (
    END,
    FIRST,
    JOIN,
    LEAF,
    NO_GUARD,
    POWER,
    START,
    Coordinates,
    Guard,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Program,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.ranges import add_rows, clear_lanes, column_ranges, finish_ranges, new_lanes
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, load_factors
from nltfast._kernels.unrolled import ROWS, Call, unrolled
from nltfast._kernels.vectors import Vector, fma, load, prefetch, splat, store, where_greater
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# Twelve independent registers hide the latency of a multiply-add, and that of finding the next
# step. LLVM keeps only a power of two of them in one vector, so a tile row has two parts.
_HEAD, _TAIL = 8 * LANES, 4 * LANES
WIDTH = _HEAD + _TAIL
TileRow = tuple[Vector, Vector]
_NO_RANGES, _NO_LANES = np.empty((3, 0)), np.empty(0)


def evaluate(
    X: Array,
    coordinates: Coordinates,
    program: Program,
    w: Array,
    out: Array | None = None,
    ranges: Array = _NO_RANGES,
    guard: Guard = NO_GUARD,
    unrolls: bool = False,
) -> tuple[Array, float]:
    """The (m, n) values of m polynomials, one to a row of `w`, on the n rows of X.

    `ranges` receives what `column_ranges` gives, though a finite sum may be given as 0. The second
    result is the largest size of the polynomial `guard`, or infinity if a value is not finite. Each
    saves a read. `unrolls` allows code that is made for the program.
    """
    out, padded = np.empty((len(w), len(X))) if out is None else out, _padded(w)
    code = unrolls and unrolled(coordinates, program, padded, guard, len(X), ranges.size > 0)
    if code and len(X):
        return out, _run_unrolled(code, X, out, ranges, w.size)
    polynomials, rows = (coordinates, program, padded, guard), row_numbers(len(X))
    lanes, peaks = new_lanes(X) if ranges.size else _NO_LANES, np.zeros(2 * LANES)
    memory = horner_scratch(coordinates, program, len(X))
    for part in stretches(len(X), 2 * w.size):
        _evaluate(X, rows[part], *polynomials, *memory, lanes, ranges, peaks, out)
    return out, _peak(peaks)


def _run_unrolled(code: Call, X: Array, out: Array, ranges: Array, cost: int) -> float:
    """Every input is in the values, so they show a cell that is not finite."""
    d = ranges.shape[1]
    watched = scratch((2 + 2 * d) * ROWS, len(X))
    peaks, extremes = watched[: 2 * ROWS], watched[2 * ROWS :].reshape(2, d, ROWS)
    peaks[:], extremes[0], extremes[1] = 0.0, np.inf, -np.inf
    for part in stretches(len(X), cost):
        first = max(min(part.start, len(X) - ROWS), 0)
        code(X[first : part.stop], out, first, watched)
    peak = _peak(peaks)
    if d and peak < math.inf:
        ranges[0], ranges[1], ranges[2] = 0.0, extremes[0].min(axis=1), extremes[1].max(axis=1)
    elif d:
        ranges[:] = column_ranges(X)
    return peak


def evaluator(
    coordinates: Coordinates, program: Program, w: Array, guard: Guard, unrolls: bool
) -> Callable[[Array], tuple[Array, float]]:
    """`evaluate` with all that can be prepared, for many calls on a few rows each."""
    padded, count = _padded(w), len(w)
    factors, stack = map(len, horner_scratch(coordinates, program, 0))
    code = unrolls and unrolled(coordinates, program, padded, guard, 1, False)

    def call(X: Array) -> tuple[Array, float]:
        out, peaks = np.empty((count, len(X))), np.zeros(2 * ROWS)
        if code:
            code(X, out, 0, peaks)
        else:
            memory = np.empty(factors), np.empty(stack), _NO_LANES, _NO_RANGES
            polynomials = coordinates, program, padded, guard
            _evaluate(X, row_numbers(len(X)), *polynomials, *memory, peaks, out)
        return out, _peak(peaks)

    return call


def _padded(w: Array) -> Array:
    padded = np.zeros((len(w), w.shape[1] + 1))
    padded[:, :-1] = w
    return padded


def _peak(peaks: Array) -> float:
    """From each lane's largest square, and then its NaN for a value that is not finite."""
    found = peaks.tolist()
    return math.inf if math.isnan(sum(found)) else math.sqrt(max(found))


def horner_scratch(coordinates: Coordinates, program: Program, rows: int) -> tuple[Array, Array]:
    """Room for the factors and their powers, and for the stack."""
    stack = program.depth * WIDTH
    memory = scratch(factor_count(coordinates) * WIDTH + 2 * stack, rows)
    return memory[stack:], memory[:stack]


@inlined
def _load(array: Array, cell: int) -> TileRow:
    return load(array, cell, _HEAD), load(array, cell + _HEAD, _TAIL)


@inlined
def _store(array: Array, cell: int, row: TileRow) -> None:
    store(array, cell, row[0])
    store(array, cell + _HEAD, row[1])


@inlined
def _weight(w: Array, term: Any) -> TileRow:
    weight = w[np.uint32(term)]
    return splat(weight, _HEAD), splat(weight, _TAIL)


@inlined
def _fma(a: TileRow, b: TileRow, c: TileRow) -> TileRow:
    return fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])


@inlined
def horner(steps: Array, w: Array, factors: Array, stack: Array, X: Array, row: int) -> None:
    """Leave the values in the first row of the stack.

    Meanwhile the tile of X from `row` on is fetched, a part at each step.
    """
    ahead, stride = row * X.shape[1], min(8, WIDTH * X.shape[1] // len(steps) + 1)
    n, one, top = np.uintp(0), np.uintp(1), 0
    while steps[n, 0] == POWER:
        x, power = _load(factors, steps[n, 1] * WIDTH), _load(factors, steps[n, 2] * WIDTH)
        _store(factors, steps[n, 3] * WIDTH, (x[0] * power[0], x[1] * power[1]))
        n += one
    value = _weight(w, np.int32(0))
    # Like steps come in runs, and loops over those are cheaper than a jump for each step.
    while steps[n, 0] != END:
        if steps[n, 0] == START:
            _store(stack, top, value)
            x = _load(factors, steps[n, 1] * WIDTH)
            value = _fma(x, _weight(w, steps[n, 3]), _weight(w, steps[n, 2]))
            n, top = n + one, top + WIDTH
        while steps[n, 0] == LEAF:
            prefetch(X, ahead + np.intp(n) * stride)
            value = _fma(_load(factors, steps[n, 1] * WIDTH), _weight(w, steps[n, 2]), value)
            n += one
        while steps[n, 0] == FIRST:
            value = _fma(_load(factors, steps[n, 1] * WIDTH), value, _weight(w, steps[n, 2]))
            n += one
        while steps[n, 0] == JOIN:
            prefetch(X, ahead + np.intp(n) * stride)
            n, top = n + one, top - WIDTH
            value = _fma(_load(factors, steps[n - one, 1] * WIDTH), value, _load(stack, top))
    _store(stack, 0, value)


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
    if rows[0] == 0:
        clear_lanes(lanes)
    for first in range(0, len(rows), WIDTH):
        load_factors(X, rows, first, coordinates, factors, WIDTH)
        if len(lanes):
            row: Any = np.intp(rows[first])
            add_rows(X, row, row + min(WIDTH, len(rows) - first), lanes)
        for m in range(len(w) + (len(guard.w) > 0)):
            steps, its_w = (program.steps, w[m]) if m < len(w) else (guard.steps, guard.w)
            horner(steps, its_w, factors, stack, X, rows[first] + WIDTH)
            peak, spoilt = load(peaks, 0, LANES), load(peaks, LANES, LANES)
            for cell in range(0, WIDTH, LANES):
                value = load(stack, cell, LANES)
                spoilt = spoilt + (value - value)  # NaN, unless the value is finite.
                if m == len(w):
                    peak = where_greater(value * value, peak, value * value, peak)
            store(peaks, 0, peak)
            store(peaks, LANES, spoilt)
            if m == len(w):
                continue
            if first + WIDTH <= len(rows):
                _store(out, m * out.shape[1] + rows[first], _load(stack, 0))
            else:
                for cell in range(len(rows) - first):
                    out[m, rows[first] + cell] = stack[cell]
    if len(lanes) and rows[-1] + 1 == len(X):
        finish_ranges(X, lanes, ranges)
