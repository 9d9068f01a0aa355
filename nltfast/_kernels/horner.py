"""w·Φ(x) by Horner's rule over the tree of terms: one multiply-add a term, and no Φ."""

import numpy as np

from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.tables import (
    FIRST,
    JOIN,
    LEAF,
    Coordinates,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Program,
)
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, load_factors
from nltfast._kernels.vectors import Vector, fma, load, splat, store
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# Eight independent registers hide the latency of a multiply-add.
WIDTH = 8 * LANES


def evaluate(
    X: Array, coordinates: Coordinates, program: Program, weights: Array, out: Array | None = None
) -> Array:
    """The (m, n) values of m polynomials, one to a row of `weights`, on the n rows of X."""
    out = np.empty((len(weights), len(X))) if out is None else out
    padded = np.zeros((len(weights), weights.shape[1] + 1))
    padded[:, :-1] = weights
    factors, stack = scratch(factor_count(coordinates) * WIDTH), scratch(program.depth * WIDTH)
    rows = row_numbers(len(X))
    for part in stretches(len(X), 2 * padded.size):
        _evaluate(X, rows[part], coordinates, program, padded, factors, stack, out)
    return out


@inlined
def horner(steps: Array, w: Array, factors: Array, stack: Array) -> Vector:
    value = splat(0.0, WIDTH)
    top = 0
    for n in range(len(steps)):
        step, line, weight = steps[n, 0], steps[n, 1] * WIDTH, w[np.uint32(steps[n, 2])]
        if step == LEAF:
            value = fma(load(factors, line, WIDTH), splat(weight, WIDTH), value)
        elif step == FIRST:
            value = fma(load(factors, line, WIDTH), value, splat(weight, WIDTH))
        elif step == JOIN:
            top -= WIDTH
            value = fma(load(factors, line, WIDTH), value, load(stack, top, WIDTH))
        else:
            store(stack, top, value)
            top += WIDTH
            value = splat(weight, WIDTH)
    return value


@kernel
def _evaluate(
    X: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    program: Program,
    weights: Matrix,
    factors: OutFloats,
    stack: OutFloats,
    out: OutMatrix,
) -> None:
    for first in range(0, len(rows), WIDTH):
        load_factors(X, rows, first, coordinates, factors, WIDTH)
        for m in range(len(weights)):
            value = horner(program.steps, weights[m], factors, stack)
            if first + WIDTH <= len(rows):
                store(out, m * out.shape[1] + rows[first], value)
            else:
                store(stack, 0, value)
                for cell in range(len(rows) - first):
                    out[m, rows[first] + cell] = stack[cell]
