"""A `Program` as straight-line machine code, with its slots in registers.

It takes the very operations of the kernel in horner.py, and so gives the same bits.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from nltfast._kernels.arguments import ADD, CHECK, CONSTANTS, JOIN, START, STORE, TIMES, Program
from nltfast._kernels.instructions import FLOAT, INDEX, Instructions
from nltfast._kernels.numba_internals import machine_code

ROWS = 8
"""Those of a tile, and the fewest that X may have."""
_VECTOR, _BITS = ir.VectorType(FLOAT, ROWS), ir.VectorType(INDEX, ROWS)
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 4)
# X is fetched this many numbers ahead.
_AHEAD = 1024


class Shape(NamedTuple):
    """All of a program that its code depends on. Tables are given as bytes."""

    d: int
    setup: bytes
    steps: bytes
    results: bytes

    @classmethod
    def of(cls, program: Program) -> "Shape":
        tables = program.setup, program.steps, program.results
        return cls(len(program.centre), *(table.tobytes() for table in tables))


def unrolled(shape: Shape) -> Any:
    """A function that runs without the GIL, or None if Numba does not tell its target.

    It takes the addresses of the joined centre, gain and numbers, and of w, X and out; then the
    rows of X, the shape of w, and the width of out. It returns 0 unless it finds a fault.
    """
    compiled = machine_code(__name__, shape, lambda: _module(shape))
    if compiled is None:
        return None
    function: Any = _SIGNATURE(compiled[1])
    function.owner = compiled[0]
    return function


def _module(shape: Shape) -> ir.Module:
    kind = ir.FunctionType(INDEX, [FLOAT.as_pointer()] * 4 + [INDEX] * 4)
    function = ir.Function(ir.Module(), kind, "main")
    numbers, w, X, out, rows, count, w_width, out_width = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    tile, results = _Tile(builder), np.frombuffer(shape.results, np.int32).tolist()
    last = builder.sub(rows, INDEX(ROWS))
    with tile.counting(rows, ROWS) as row:
        # The last tile overlaps the one before it.
        first = builder.select(builder.icmp_signed("<", row, last), row, last)
        cells = builder.gep(X, [builder.mul(first, INDEX(shape.d))])
        tile.load_inputs(cells, shape.d, numbers)
        tile.run(shape.setup, builder.gep(numbers, [INDEX(2 * shape.d)]))
        with tile.counting(count, 1) as m:
            tile.run(shape.steps, builder.gep(w, [builder.mul(m, w_width)]))
            for k, slot in enumerate(results):
                out_row = builder.add(builder.mul(m, INDEX(len(results))), INDEX(k))
                cell = builder.add(builder.mul(out_row, out_width), first)
                builder.store(tile.slots[slot], tile.pointer(out, cell, _VECTOR), align=8)
    has_fault = builder.icmp_signed(">=", builder.load(tile.sound), _BITS([0] * ROWS))
    builder.ret(builder.zext(builder.bitcast(has_fault, ir.IntType(ROWS)), INDEX))
    return function.module


class _Tile(Instructions):
    """Has a row in each lane."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        super().__init__(builder)
        self.slots: dict[int, Any] = {}
        self.sound = builder.alloca(_BITS)
        """A lane is negative until it meets a fault."""
        builder.store(_BITS([-1] * ROWS), self.sound)

    def _splat(self, numbers: Any, index: int) -> Any:
        one = self.floats(numbers, index, 1)
        return self.shuffle(one, one, [0] * ROWS)

    def load_inputs(self, X: Any, d: int, numbers: Any) -> None:
        for cell in range(_AHEAD, _AHEAD + ROWS * d, 8):
            self.prefetch(X, cell, 1)
        columns: list[Any] = []
        while len(columns) < d:
            count = next(each for each in (4, 2, 1) if len(columns) + each <= d)
            starts = range(len(columns), ROWS * d, d)
            columns += self.columns([self.floats(X, start, count) for start in starts])
        for j, x in enumerate(columns):
            centred = self.builder.fsub(x, self._splat(numbers, j))
            self.slots[j] = self.builder.fmul(centred, self._splat(numbers, d + j))

    def run(self, steps: bytes, numbers: Any) -> None:
        def number(index: int) -> Any:
            is_known = index < len(CONSTANTS)
            return _VECTOR([CONSTANTS[index]] * ROWS) if is_known else self._splat(numbers, index)

        builder, slots, value = self.builder, self.slots, None
        sound = builder.load(self.sound)
        for operation, i, j in np.frombuffer(steps, np.int32).reshape(-1, 3).tolist():
            if operation == START:
                value = number(i)
            elif operation == ADD:
                value = self.call("fmuladd", slots[i], number(j), value)
            elif operation == TIMES:
                value = builder.fmul(value, slots[i])
            elif operation == JOIN:
                value = self.call("fmuladd", value, slots[i], slots[j])
            elif operation == STORE:
                slots[i] = value
            elif operation == CHECK:
                sound = builder.and_(sound, self._is_between(slots[i], number(j), number(j + 1)))
        builder.store(sound, self.sound)

    def _is_between(self, x: Any, low: Any, high: Any) -> Any:
        """Negative where the differences have unlike signs. A chain of comparisons is slower."""
        differences = (self.builder.fsub(x, end) for end in (low, high))
        return self.builder.xor(*(self.builder.bitcast(each, _BITS) for each in differences))
