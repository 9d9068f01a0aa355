"""A `Program` as straight-line machine code, with its factors in registers.

It takes the very operations of the kernel in horner.py, and so gives the same bits.
"""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir

from nltfast._kernels.arguments import FIRST, JOIN, LEAF, POWER, START, Coordinates, Guard, Program
from nltfast._kernels.numba_internals import machine_code
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.forks import compiling

ROWS = 8
_FLOAT, _INT, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 4)
# X is fetched this many numbers ahead.
_AHEAD = 512
# Longer code gains little, since it leaves the CPU's cache, and takes over half a second to make.
_MOST_STEPS = 1000
# A shape gets its code once the kernel has taken so many steps for it. An input counts as several.
_LEAST_WORK, _STEPS_PER_INPUT = 30_000_000, 8
# Short code takes a hundredth of the kernel's time to compile, so the first shapes get it at once.
_FIRST_SHAPES, _FEW_STEPS = 4, 150

Call = Callable[[Array, Array, int, Array], None]
"""Takes X, `out`, the column of `out` for the first row, and `watched`, all as C-ordered float64.

`watched` has ROWS cells for each of: the guard's largest square; NaN for a value that is not
finite; and if it finds ranges, the minimum of each column and then the maximum of each.
"""


class _Shape(NamedTuple):
    """All that the code depends on. Tables are given as bytes."""

    rows: int
    """Those of a tile, and the fewest that X may have."""
    finds_ranges: bool
    d: int
    mixed: int
    guard_terms: int
    node_input: bytes
    steps: bytes
    guard_steps: bytes


class _Code:
    def __init__(self, shape: _Shape) -> None:
        self._shape, self.work = shape, 0

    @cached_property
    def function(self) -> Any:
        """None if Numba does not tell its target. A call through ctypes releases the GIL."""
        compiled = machine_code(__name__, self._shape, lambda: _module(self._shape))
        if compiled is None:
            return None
        function: Any = _SIGNATURE(compiled[1])
        function.owner = compiled[0]
        return function


_code_of = functools.lru_cache(maxsize=64)(_Code)


def unrolled(
    coordinates: Coordinates, program: Program, w: Array, guard: Guard, rows: int, ranges: bool
) -> Call | None:
    """For that many rows or more. None until the work on this shape repays the code."""
    centre, gain, mix, node_input, node = coordinates
    size = len(program.steps) + len(guard.steps) + mix.size // 2 + _STEPS_PER_INPUT * len(centre)
    if size > _MOST_STEPS or numba.config.DISABLE_JIT:
        return None
    tables = (each.tobytes() for each in (node_input, program.steps, guard.steps))
    tile = ROWS if rows >= ROWS else 1
    code = _code_of(_Shape(tile, ranges, len(centre), len(mix), len(guard.w), *tables))
    code.work += rows * size * len(w)
    if size <= _FEW_STEPS and _code_of.cache_info().misses <= _FIRST_SHAPES:
        code.work += _LEAST_WORK
    if code.work < _LEAST_WORK:
        return None
    with compiling:
        function = code.function
    numbers = np.concatenate([centre, gain, mix.ravel(), node, guard.w, w.ravel()]).tobytes()

    def call(X: Array, out: Array, first: int, watched: Array) -> None:
        assert X.dtype == out.dtype == float and X.flags.c_contiguous and out.flags.c_contiguous
        places = X.ctypes.data, out.ctypes.data + first * out.itemsize, watched.ctypes.data
        function(numbers, *places, len(X), *w.shape, out.shape[1])

    return call if function else None


class _Builder(ir.IRBuilder):
    """Works on vectors, with a row in each lane."""

    def __init__(self, function: ir.Function, rows: int) -> None:
        super().__init__(function.append_basic_block())
        self.rows, self.vector = rows, ir.VectorType(_FLOAT, rows)

    def cell(self, array: Any, index: Any, kind: Any = None) -> Any:
        place = _INT(index) if isinstance(index, int) else index
        return self.bitcast(
            self.gep(array, [place]), (self.vector if kind is None else kind).as_pointer()
        )

    def pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.shuffle_vector(first, second, ir.VectorType(_LANE, len(lanes))(list(lanes)))

    def number(self, array: Any, index: int) -> Any:
        """In every lane."""
        one = self.load(self.cell(array, index, ir.VectorType(_FLOAT, 1)), align=8)
        return self.pick(one, one, [0] * self.rows)

    def intrinsic(self, name: str, result: Any, *values: Any, flags: Sequence[str] = ()) -> Any:
        kind = ir.FunctionType(result, [each.type for each in values])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.call(function, values, fastmath=flags)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.intrinsic(f"llvm.fmuladd.v{self.rows}f64", self.vector, a, b, c)

    def keep_extreme(self, which: str, value: Any, address: Any) -> None:
        """It need not be right after a NaN, which makes it one instruction."""
        name, known = f"llvm.{which}num.v{self.rows}f64", self.load(address, align=8)
        self.store(self.intrinsic(name, self.vector, value, known, flags=["nnan"]), address, 8)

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
    kind = ir.FunctionType(ir.VoidType(), [_FLOAT.as_pointer()] * 4 + [_INT] * 4)
    function = ir.Function(ir.Module(), kind, "main")
    numbers, X, out, watched, rows, count, w_width, out_width = function.args
    code, d = _Builder(function, shape.rows), shape.d
    guard_w = code.gep(numbers, [_INT(2 * d + shape.mixed**2 + len(shape.node_input) // 4)])
    w = code.gep(guard_w, [_INT(shape.guard_terms)])
    peak, spoilt = code.cell(watched, 0), code.cell(watched, ROWS)

    def check(value: Any) -> None:
        code.store(code.fadd(code.load(spoilt, align=8), code.fsub(value, value)), spoilt, 8)

    last = code.sub(rows, _INT(shape.rows))
    with code.counting(rows, shape.rows) as row:
        # The last tile overlaps the one before it.
        first = code.select(code.icmp_signed("<", row, last), row, last)
        columns = _columns(code, code.gep(X, [code.mul(first, _INT(d))]), d)
        for j, x in enumerate(columns if shape.finds_ranges else ()):
            code.keep_extreme("min", x, code.cell(watched, (2 + j) * ROWS))
            code.keep_extreme("max", x, code.cell(watched, (2 + d + j) * ROWS))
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
    return function.module


def _columns(code: _Builder, tile: Any, d: int) -> list[Any]:
    """Those of a tile, up to four at a time."""
    for cell in range(_AHEAD, _AHEAD + code.rows * d, 8):
        address = code.cell(tile, cell, ir.IntType(8))
        code.intrinsic("llvm.prefetch.p0", ir.VoidType(), address, _LANE(0), _LANE(3), _LANE(1))
    columns: list[Any] = []
    while len(columns) < d:
        count = next(each for each in (4, 2, 1) if len(columns) + each <= d)
        kind, starts = ir.VectorType(_FLOAT, count), range(len(columns), code.rows * d, d)
        parts = [code.load(code.cell(tile, start, kind), align=8) for start in starts]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [code.pick(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        for k in range(count):
            columns.append(code.pick(parts[0], parts[0], range(k, count * code.rows, count)))
    return columns


def _factors(code: _Builder, columns: list[Any], numbers: Any, shape: _Shape) -> list[Any]:
    """As `load_factors`."""
    d, mixed = shape.d, shape.mixed
    factors = [
        code.fmul(code.fsub(x, code.number(numbers, j)), code.number(numbers, d + j))
        for j, x in enumerate(columns)
    ]
    for j in reversed(range(mixed)):
        total = code.vector([0.0] * code.rows)
        for i in range(j + 1):
            total = code.multiply_add(
                factors[i], code.number(numbers, 2 * d + j * mixed + i), total
            )
        factors[j] = total
    inputs = enumerate(np.frombuffer(shape.node_input, np.int32).tolist(), 2 * d + mixed**2)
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
