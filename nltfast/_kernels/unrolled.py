"""A `Program` as straight-line machine code, with its factors in registers.

It takes the very operations of the kernel in horner.py, and so gives the same bits.
"""

import contextlib
import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir

from nltfast._kernels.arguments import FIRST, JOIN, LEAF, POWER, START, Coordinates, Guard, Program
from nltfast._kernels.jit import scratch
from nltfast._kernels.numba_internals import machine_code
from nltfast._support.arrays import Array
from nltfast._support.forks import compiling
from nltfast._support.work import stretches

ROWS = 8
_FLOAT, _INT, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, ROWS)
_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 6, *[ctypes.c_int64] * 4)
# X is fetched this many numbers ahead.
_AHEAD = 512
# Longer code gains little, since it leaves the CPU's cache, and takes over half a second to make.
_MOST_STEPS = 1000
# A shape gets its code once the kernel has taken so many steps for it. An input counts as several.
_LEAST_WORK, _STEPS_PER_INPUT = 30_000_000, 8
# On fewer rows, the call costs more than the code saves.
_LEAST_ROWS = 1024


class _Shape(NamedTuple):
    """All that the code depends on. Tables are given as bytes."""

    d: int
    mixed: int
    node_input: bytes
    steps: bytes
    guard_steps: bytes
    watches: bool


class Unrolled:
    def __init__(self, shape: _Shape) -> None:
        self._shape, self._work = shape, 0
        self._code: tuple[Any, int] | None = None
        self._tried = False

    def is_ready_for(self, work: int) -> bool:
        self._work += work
        if self._work >= _LEAST_WORK and not self._tried:
            with compiling:
                if not self._tried:
                    self._code = machine_code(__name__, self._shape, lambda: _module(self._shape))
                self._tried = True
        return self._code is not None

    def __call__(
        self, X: Array, coordinates: Coordinates, w: Array, guard: Guard, out: Array
    ) -> tuple[Array, Array, float]:
        """If it watches: each column's minimum and maximum, and the largest size of the guard.

        Where a cell or a value is not finite, that size is infinity and the ranges mean nothing.
        """
        assert self._code is not None
        assert all(each.dtype == float and each.flags.c_contiguous for each in (X, w, out))
        function = _SIGNATURE(self._code[1])  # A call through ctypes releases the GIL.
        (centre, gain, mix, _, node), d = coordinates, self._shape.d
        numbers = np.concatenate([centre, gain, mix.ravel(), node])
        watched = scratch((2 * d + 2) * ROWS).reshape(-1, ROWS)
        watched[:d], watched[d : 2 * d], watched[2 * d :] = np.inf, -np.inf, 0.0
        for part in stretches(len(X), w.size):
            first = min(part.start, len(X) - ROWS)
            arrays = X[first:], numbers, w, guard.w, out[:, first:], watched
            sizes = part.stop - first, *w.shape, out.shape[1]
            function(*(each.ctypes.data for each in arrays), *sizes)
        largest = watched[d:].max(axis=1)
        peak = math.sqrt(largest[d]) if math.isfinite(sum(watched[-1].tolist())) else math.inf
        return watched[:d].min(axis=1), largest[:d], peak


_of_shape = functools.lru_cache(maxsize=64)(Unrolled)


def unrolled(
    X: Array, coordinates: Coordinates, program: Program, w: Array, guard: Guard, watches: bool
) -> Unrolled | None:
    """None until the work on this shape repays the code. Every input must be in some term."""
    (rows, d), steps = X.shape, len(program.steps) * len(w) + len(guard.steps)
    too_long = len(program.steps) + len(guard.steps) + coordinates.mix.size // 2 + d > _MOST_STEPS
    if rows < _LEAST_ROWS or too_long or numba.config.DISABLE_JIT:
        return None
    tables = coordinates.node_input, program.steps, guard.steps
    code = _of_shape(_Shape(d, len(coordinates.mix), *(each.tobytes() for each in tables), watches))
    return code if code.is_ready_for(rows * (steps + _STEPS_PER_INPUT * d)) else None


class _Builder(ir.IRBuilder):
    def cell(self, array: Any, index: Any, kind: Any = _VECTOR) -> Any:
        place = _INT(index) if isinstance(index, int) else index
        return self.bitcast(self.gep(array, [place]), kind.as_pointer())

    def pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.shuffle_vector(first, second, ir.VectorType(_LANE, len(lanes))(list(lanes)))

    def number(self, array: Any, index: int) -> Any:
        """In every lane."""
        one = self.load(self.cell(array, index, ir.VectorType(_FLOAT, 1)), align=8)
        return self.pick(one, one, [0] * ROWS)

    def intrinsic(self, name: str, result: Any, *values: Any, flags: Sequence[str] = ()) -> Any:
        kind = ir.FunctionType(result, [each.type for each in values])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.call(function, values, fastmath=flags)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.intrinsic(f"llvm.fmuladd.v{ROWS}f64", _VECTOR, a, b, c)

    def keep_extreme(self, which: str, value: Any, address: Any) -> None:
        """The result is of no use after a NaN, which makes it one instruction."""
        name, known = f"llvm.{which}num.v{ROWS}f64", self.load(address, align=8)
        self.store(self.intrinsic(name, _VECTOR, value, known, flags=["nnan"]), address, 8)

    @contextlib.contextmanager
    def counting(self, stop: Any, step: int) -> Iterator[Any]:
        """A loop from 0, which runs at least once."""
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.phi(_INT)
        index.add_incoming(_INT(0), before)
        yield index
        following, after = self.add(index, _INT(step)), self.append_basic_block()
        index.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, stop), body, after)
        self.position_at_end(after)


def _module(shape: _Shape) -> ir.Module:
    module = ir.Module()
    kind = ir.FunctionType(ir.VoidType(), [_FLOAT.as_pointer()] * 6 + [_INT] * 4)
    function = ir.Function(module, kind, "main")
    X, numbers, w, guard_w, out, watched, rows, count, w_width, out_width = function.args
    code, d = _Builder(function.append_basic_block()), shape.d
    peak, total = (code.cell(watched, (2 * d + k) * ROWS) for k in range(2))

    def check(value: Any) -> None:
        code.store(code.fadd(code.load(total, align=8), value), total, 8)

    last = code.sub(rows, _INT(ROWS))
    with code.counting(rows, ROWS) as row:
        # The last tile overlaps the one before it.
        first = code.select(code.icmp_signed("<", row, last), row, last)
        columns = _columns(code, code.gep(X, [code.mul(first, _INT(d))]), d)
        if shape.watches:  # All inputs are in the value, which shows any that is not finite.
            for j, x in enumerate(columns):
                code.keep_extreme("min", x, code.cell(watched, j * ROWS))
                code.keep_extreme("max", x, code.cell(watched, (d + j) * ROWS))
        factors = _factors(code, columns, numbers, shape)
        if shape.guard_steps:
            value = _horner(code, shape.guard_steps, factors, guard_w)
            code.keep_extreme("max", code.fmul(value, value), peak)
            check(value)
        with code.counting(count, 1) as m:
            value = _horner(code, shape.steps, factors, code.gep(w, [code.mul(m, w_width)]))
            code.store(value, code.cell(out, code.add(code.mul(m, out_width), first)), 8)
            check(value)
    code.ret_void()
    return module


def _columns(code: _Builder, tile: Any, d: int) -> list[Any]:
    """Those of ROWS rows, up to four at a time."""
    for cell in range(_AHEAD, _AHEAD + ROWS * d, 8):
        address = code.cell(tile, cell, ir.IntType(8))
        code.intrinsic("llvm.prefetch.p0", ir.VoidType(), address, _LANE(0), _LANE(3), _LANE(1))
    columns: list[Any] = []
    while len(columns) < d:
        count = next(each for each in (4, 2, 1) if len(columns) + each <= d)
        kind, starts = ir.VectorType(_FLOAT, count), range(len(columns), ROWS * d, d)
        parts = [code.load(code.cell(tile, start, kind), align=8) for start in starts]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [code.pick(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        columns += [code.pick(*parts, *parts, range(k, count * ROWS, count)) for k in range(count)]
    return columns


def _factors(code: _Builder, columns: list[Any], numbers: Any, shape: _Shape) -> list[Any]:
    """As `load_factors`."""
    d, mixed = shape.d, shape.mixed
    factors = [
        code.fmul(code.fsub(x, code.number(numbers, j)), code.number(numbers, d + j))
        for j, x in enumerate(columns)
    ]
    for j in reversed(range(mixed)):
        total = _VECTOR([0.0] * ROWS)
        for i in range(j + 1):
            total = code.multiply_add(factors[i], code.number(numbers, 2 * d + j * d + i), total)
        factors[j] = total
    inputs = enumerate(np.frombuffer(shape.node_input, np.int32).tolist(), 2 * d + mixed * d)
    return factors + [code.fsub(factors[j], code.number(numbers, node)) for node, j in inputs]


def _horner(code: _Builder, steps: bytes, given: list[Any], w: Any) -> Any:
    """As `horner`."""
    factors, value, stack = dict(enumerate(given)), code.number(w, 0), []
    for step, x, a, b in np.frombuffer(steps, np.int32).reshape(-1, 4).tolist():
        if step == POWER:
            factors[b] = code.fmul(factors[x], factors[a])
        elif step == START:
            stack.append(value)
            value = code.multiply_add(factors[x], code.number(w, b), code.number(w, a))
        elif step == LEAF:
            value = code.multiply_add(factors[x], code.number(w, a), value)
        elif step == FIRST:
            value = code.multiply_add(factors[x], value, code.number(w, a))
        elif step == JOIN:
            value = code.multiply_add(factors[x], value, stack.pop())
    return value
