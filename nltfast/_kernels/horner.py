"""Runs a `Program`: by a kernel that reads its steps, or by code of its own where that repays."""

import functools
from typing import Any

import numba
import numpy as np

from nltfast._kernels.arguments import (
    ADD,
    CHECK,
    CONSTANTS,
    END,
    JOIN,
    START,
    STORE,
    TIMES,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Program,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import load_columns
from nltfast._kernels.unrolled import ROWS, Shape, unrolled
from nltfast._kernels.vectors import fma, load, prefetch, splat, store, total, where_greater
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.forks import compiling
from nltfast._support.work import stretches

# Eight independent registers hide the latency of a multiply-add.
WIDTH = 8 * LANES
# Longer code gains little, since it leaves the CPU's cache, and takes over half a second to make.
_MOST_STEPS = 1500
# A shape gets its code once the kernel has taken so many steps for it. An input counts as several.
_LEAST_WORK, _STEPS_PER_INPUT = 30_000_000, 8
# Short code takes a hundredth of the kernel's time to compile, so the first shapes get it at once.
_FIRST_SHAPES, _FEW_STEPS = 4, 150


class _Code:
    def __init__(self, shape: Shape) -> None:
        self._shape, self.work = shape, 0

    @cached_property
    def function(self) -> Any:
        with compiling:
            return vars(self).get("function") or unrolled(self._shape)


_code_of = functools.lru_cache(maxsize=64)(_Code)


class Evaluator:
    """Of the polynomials in the rows of w. `unrolls` allows code that is made for the program."""

    def __init__(self, program: Program, unrolls: bool) -> None:
        operations = np.concatenate([program.setup[:, 0], program.steps[:, 0]])
        arithmetic = np.count_nonzero((operations != START) & (operations != STORE))
        self._size = int(arithmetic) + _STEPS_PER_INPUT * len(program.centre)
        self._program, self._code = program, None
        if unrolls and self._size <= _MOST_STEPS and not numba.config.DISABLE_JIT:
            self._code = _code_of(Shape.of(program))
            if self._size <= _FEW_STEPS and _code_of.cache_info().misses <= _FIRST_SHAPES:
                self._code.work += _LEAST_WORK
            numbers = program.centre, program.gain, program.numbers
            self._numbers = np.concatenate(numbers).tobytes()

    def __call__(self, w: Array, X: Array) -> Array:
        out = np.empty((len(w) * len(self._program.results), len(X)))
        self.fill(w, X, out)
        return out

    def fill(self, w: Array, X: Array, out: Array) -> bool:
        """Write a row of `out` for each result. False if a check of the program finds a fault."""
        code, numbers, cost = self._code, with_constants(w), self._size * len(w)
        if code:
            code.work += len(X) * cost
            if code.work >= _LEAST_WORK and code.function and out.size:
                return self._fill_unrolled(code.function, numbers, X, out)
        slots, faults = scratch(self._program.slots * WIDTH, len(X)), 0
        for part in stretches(len(X), 2 * cost, 1 << 18):
            rows = row_numbers(part.stop - part.start)
            faults += _evaluate(X[part], rows, self._program, numbers, slots, out, part.start)
        return not faults

    def _fill_unrolled(self, function: Any, w: Array, X: Array, out: Array) -> bool:
        if len(X) < ROWS:
            padded, whole = X.take(row_numbers(ROWS), 0, mode="clip"), np.empty((len(out), ROWS))
            is_sound = self._fill_unrolled(function, w, padded, whole)
            out[:] = whole[:, : len(X)]
            return is_sound
        assert X.dtype == out.dtype == float and X.flags.c_contiguous and out.flags.c_contiguous
        faults = 0
        for part in stretches(len(X), self._size * len(w)):
            first = min(part.start, len(X) - ROWS)
            places = X.ctypes.data + first * X.shape[1] * 8, out.ctypes.data + first * 8
            sizes = part.stop - first, *w.shape, out.shape[1]
            faults += function(self._numbers, w.tobytes(), *places, *sizes)
        return not faults


def with_constants(w: Array) -> Array:
    """The numbers of a program's steps, for each row of weights."""
    numbers = np.empty((len(w), len(CONSTANTS) + w.shape[1]))
    numbers[:, : len(CONSTANTS)], numbers[:, len(CONSTANTS) :] = CONSTANTS, w
    return numbers


@inlined
def _slot(slots: Array, i: Any) -> Any:
    return load(slots, i * WIDTH, WIDTH)


@inlined
def run(steps: Array, numbers: Array, slots: Array, X: Array, row: int) -> bool:
    """On one tile. Returns whether it finds a fault.

    Meanwhile the tile of X from `row` on is fetched, a part at each step.
    """
    ahead, stride = row * X.shape[1], min(8, WIDTH * X.shape[1] // len(steps) + 1)
    n, one, value = np.uintp(0), np.uintp(1), splat(0.0, WIDTH)
    faults, fault = splat(0.0, LANES), splat(1.0, LANES)
    # Like steps come in runs, and loops over those are cheaper than a jump for each step.
    while steps[n, 0] != END:
        if steps[n, 0] == START:
            value = splat(numbers[np.uint32(steps[n, 1])], WIDTH)
            n += one
        while steps[n, 0] == ADD:
            prefetch(X, ahead + np.intp(n) * stride)
            weight = splat(numbers[np.uint32(steps[n, 2])], WIDTH)
            value = fma(_slot(slots, steps[n, 1]), weight, value)
            n += one
        while steps[n, 0] == TIMES:
            value = value * _slot(slots, steps[n, 1])
            n += one
        while steps[n, 0] == JOIN:
            value = fma(value, _slot(slots, steps[n, 1]), _slot(slots, steps[n, 2]))
            n += one
        if steps[n, 0] == STORE:
            store(slots, steps[n, 1] * WIDTH, value)
            n += one
        while steps[n, 0] == CHECK:
            low, high = splat(numbers[steps[n, 2]], LANES), splat(numbers[steps[n, 2] + 1], LANES)
            inside = splat(0.0, LANES)
            for cell in range(0, WIDTH, LANES):
                x = load(slots, steps[n, 1] * WIDTH + cell, LANES)
                inside = where_greater(low, x, fault, where_greater(high, x, inside, fault))
            faults = faults + inside
            n += one
    return total(faults) > 0


@kernel
def _evaluate(
    X: Matrix,
    rows: Indices,
    program: Program,
    numbers: Matrix,
    slots: OutFloats,
    out: OutMatrix,
    start: int,
) -> bool:
    results, has_fault = program.results, False
    for first in range(0, len(rows), WIDTH):
        load_columns(X, rows, first, program.centre, program.gain, slots, WIDTH)
        # One call serves the setup too, so that it is compiled once.
        for m in range(-1, len(numbers)):
            steps, own = (program.setup, program.numbers) if m < 0 else (program.steps, numbers[m])
            has_fault |= run(steps, own, slots, X, first + WIDTH)
            for k in range(0 if m < 0 else len(results)):
                cell = (m * len(results) + k) * out.shape[1] + start + first
                if first + WIDTH <= len(rows):
                    store(out, cell, _slot(slots, results[k]))
                    continue
                for row in range(len(rows) - first):
                    store(out, cell + row, load(slots, results[k] * WIDTH + row, 1))
    return has_fault
