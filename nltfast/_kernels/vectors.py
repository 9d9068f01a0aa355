"""Explicit SIMD vectors of float64 or float32, with + - * / and the operations below.

Each operation is a NumPy function, which defines it and runs when the JIT is off, followed by its
LLVM form. Arrays are C-ordered and indexed flat, without bounds checks. A vector wider than the
CPU's registers is spread over several.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from nltfast._kernels.instructions import INDEX, LANE, Instructions
from nltfast._kernels.target import LANES
from nltfast._support.arrays import Array
from nltfast._support.double_double import two_product

Vector = Any


class VectorType(types.Type):
    def __init__(self, width: int, single: bool = False) -> None:
        self.width, self.single = width, single
        super().__init__(name=f"float{32 if single else 64}x{width}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = ir.FloatType() if vector.single else ir.DoubleType()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


class Emitter(Instructions):
    """LLVM instructions for one call of an operation."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        super().__init__(builder)
        self.result = context.get_value_type(signature.return_type)
        self.arguments = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.intp)
            if isinstance(kind, types.Integer)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def address(self, array: Any, index: Any, vector_type: Any) -> Any:
        return self.pointer(array.data, index, vector_type)

    def pack(self, members: list[Any]) -> Any:
        packed = self.result(ir.Undefined)
        for place, member in enumerate(members):
            packed = self.builder.insert_value(packed, member, place)
        return packed


def lowers(operation: Callable[..., Any], result: Callable[..., Any]) -> Callable[..., Any]:
    """Register the LLVM form of `operation`; `result` maps its argument types to its type."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typer(*kinds: Any) -> Any:
            return result(*kinds)

        parameters = list(inspect.signature(emit).parameters.values())[1:]
        typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        type_callable(operation)(lambda context: typer)
        shared = operation in (operator.add, operator.sub, operator.mul, operator.truediv)

        @lower_builtin(operation, *[VectorType if shared else types.Any] * len(parameters))
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitter = Emitter(context, builder, signature, values)
            value = emit(emitter, *emitter.arguments)
            return context.get_dummy_value() if value is None else value

        return emit

    return register


def _like_first(first: Any, *others: Any) -> Any:
    return first if isinstance(first, VectorType) else None


def _of_width(*kinds: Any) -> Any:
    """In the precision of the first argument, an array or a number."""
    single = getattr(kinds[0], "dtype", kinds[0]) == types.float32
    is_known = isinstance(kinds[-1], types.Literal)
    return VectorType(kinds[-1].literal_value, single) if is_known else None


def _nothing(*kinds: Any) -> Any:
    return types.none


lowers(operator.add, _like_first)(lambda code, a, b: code.builder.fadd(a, b))
lowers(operator.sub, _like_first)(lambda code, a, b: code.builder.fsub(a, b))
lowers(operator.mul, _like_first)(lambda code, a, b: code.builder.fmul(a, b))
lowers(operator.truediv, _like_first)(lambda code, a, b: code.builder.fdiv(a, b))


def load(array: Array, index: int, width: int) -> Vector:
    return array.reshape(-1)[index : index + width].copy()


@lowers(load, _of_width)
def _load(code: Emitter, array: Any, index: Any, width: Any) -> Any:
    return code.builder.load(code.address(array, index, code.result), align=4)


def store(array: Array, index: int, vector: Vector) -> None:
    """An array of float32 gets the rounded values."""
    array.reshape(-1)[index : index + len(vector)] = vector


@lowers(store, _nothing)
def _store(code: Emitter, array: Any, index: Any, vector: Any) -> None:
    if array.data.type.pointee != vector.type.element:
        vector = code.builder.fptrunc(vector, ir.VectorType(ir.FloatType(), vector.type.count))
    code.builder.store(vector, code.address(array, index, vector.type), align=4)


def prefetch(array: Array, index: int) -> None:
    """Ask for a cell that will be read soon. It may lie outside the array."""


lowers(prefetch, _nothing)(lambda code, array, index: code.prefetch(array.data, index, 2))


def splat(value: float | np.float32, width: int) -> Vector:
    return np.full(width, value)


@lowers(splat, _of_width)
def _splat(code: Emitter, value: Any, width: Any) -> Any:
    first = code.builder.insert_element(code.result(ir.Undefined), value, LANE(0))
    return code.shuffle(first, first, [0] * code.result.count)


def lane_rows(matrix: Array, rows: Array, first: int) -> Any:
    """Where the LANES rows from rows[first] on begin. Past the end, the last row repeats."""
    return rows[np.minimum(np.arange(first, first + LANES), len(rows) - 1)] * matrix.shape[1]


@lowers(lane_rows, lambda *_: types.UniTuple(types.intp, LANES))
def _lane_rows(code: Emitter, matrix: Any, rows: Any, first: Any) -> Any:
    builder, starts = code.builder, []
    last, columns = builder.sub(rows.nitems, INDEX(1)), builder.extract_value(matrix.shape, 1)
    for lane in range(LANES):
        place = builder.add(first, INDEX(lane))
        place = builder.select(builder.icmp_signed("<", place, last), place, last)
        row = builder.load(builder.gep(rows.data, [place]))
        starts.append(builder.mul(builder.sext(row, INDEX), columns))
    return code.pack(starts)


def gather(matrix: Array, starts: Any, column: int, count: int) -> tuple[Vector, ...]:
    """`count` neighbouring columns of those rows, each as a vector. `count` is a constant."""
    return tuple(matrix.reshape(-1)[starts + column + k] for k in range(count))


def _of_count(matrix: Any, starts: Any, column: Any, count: Any) -> Any:
    known = isinstance(count, types.Literal)
    return types.UniTuple(VectorType(LANES), count.literal_value) if known else None


@lowers(gather, _of_count)
def _gather(code: Emitter, matrix: Any, starts: Any, column: Any, count: Any) -> Any:
    builder = code.builder
    places = (builder.add(builder.extract_value(starts, lane), column) for lane in range(LANES))
    rows = [code.floats(matrix.data, place, code.result.count) for place in places]
    return code.pack(code.columns(rows))


def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """a * b + c, fused where the CPU can."""
    return a * b + c


lowers(fma, _like_first)(lambda code, a, b, c: code.call("fmuladd", a, b, c))


def product_error(a: Vector, b: Vector, product: Vector) -> Vector:
    """Exactly what rounding took from product = a * b."""
    return two_product(a, b)[1]


lowers(product_error, _like_first)(
    lambda code, a, b, product: code.call("fma", a, b, code.builder.fneg(product))
)


def square_root(vector: Vector) -> Vector:
    return np.sqrt(vector)


lowers(square_root, _like_first)(lambda code, vector: code.call("sqrt", vector))


def absolute(vector: Vector) -> Vector:
    return np.abs(vector)


lowers(absolute, _like_first)(lambda code, vector: code.call("fabs", vector))


def where_greater(a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    return np.where(a > b, then, otherwise)


@lowers(where_greater, _like_first)
def _where_greater(code: Emitter, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return code.builder.select(code.builder.fcmp_ordered(">", a, b), then, otherwise)


def total(vector: Vector) -> float:
    """The sum of the lanes of float64."""
    return float(vector.sum())


@lowers(total, lambda vector: types.float64)
def _total(code: Emitter, vector: Any) -> Any:
    return code.builder.extract_element(code.folded(vector, 1), LANE(0))


def add_totals(array: Array, index: int, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    """Add the sum of each vector's lanes to one of four consecutive cells."""
    array.reshape(-1)[index : index + 4] += [a.sum(), b.sum(), c.sum(), d.sum()]


@lowers(add_totals, _nothing)
def _add_totals(code: Emitter, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> None:
    builder = code.builder
    ab, cd = builder.fadd(*code.swap(a, b, 1)), builder.fadd(*code.swap(c, d, 1))
    totals = code.folded(builder.fadd(*code.swap(ab, cd, 2)), 4)
    address = code.address(array, index, totals.type)
    builder.store(builder.fadd(builder.load(address, align=8), totals), address, align=8)


def store_across(array: Array, index: int, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    """Store four vectors as neighbouring columns of a matrix, from the flat `index` down."""
    row, column = divmod(index, array.shape[1])
    array[row : row + len(a), column : column + 4] = np.transpose([a, b, c, d])


@lowers(store_across, _nothing)
def _store_across(code: Emitter, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> None:
    width = a.type.count
    ab, cd = code.shuffle(a, b, range(2 * width)), code.shuffle(c, d, range(2 * width))
    for lane in range(width):
        _store(code, array, index, code.shuffle(ab, cd, range(lane, 4 * width, width)))
        index = code.builder.add(index, code.builder.extract_value(array.shape, 1))
