"""Z in single precision, as strips of 64 rows in which the terms follow each other."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nltfast._kernels.jit import inlined, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import Emitter, Vector, load, lowers, store_across
from nltfast._support.arrays import Array

STRIP = 64


def singles(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line."""
    zeros = scratch(rows * columns // 2).view(np.float32).reshape(rows, columns)
    zeros[:] = 0.0
    return zeros


@inlined
def transpose(Z: Array, strips: int, D: int, terms: Array, panel: Array) -> None:
    """Each row of the panel gets a row's cells of these terms. Lanes past the last mean nothing."""
    width, last = panel.shape[1], len(terms) - 1
    for strip in range(strips):
        first = strip * D * STRIP
        for lane in range(0, len(terms), 4):
            a, b = first + terms[lane] * STRIP, first + terms[min(lane + 1, last)] * STRIP
            c = first + terms[min(lane + 2, last)] * STRIP
            d = first + terms[min(lane + 3, last)] * STRIP
            for i in range(0, STRIP, LANES):
                store_across(
                    panel,
                    (strip * STRIP + i) * width + lane,
                    load(Z, a + i, LANES),
                    load(Z, b + i, LANES),
                    load(Z, c + i, LANES),
                    load(Z, d + i, LANES),
                )


def nonzero_bits(vector: Vector) -> int:
    """Bit i says that lane i, of 64, is not 0."""
    return int(np.packbits(vector != 0, bitorder="little").view("<i8")[0])


@lowers(nonzero_bits, lambda vector: types.int64)
def _nonzero_bits(code: Emitter, vector: Any) -> Any:
    return code.builder.bitcast(
        code.builder.fcmp_unordered("!=", vector, vector.type(None)), code.result
    )


def lowest_bit(bits: np.uint64) -> int:
    return (int(bits) & -int(bits)).bit_length() - 1


@lowers(lowest_bit, lambda bits: types.intp)
def _lowest_bit(code: Emitter, bits: Any) -> Any:
    return code.builder.cttz(bits, ir.IntType(1)(1))
