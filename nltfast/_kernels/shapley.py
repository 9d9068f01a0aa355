"""Shapley values of a sum of products, as integrals of its slopes from the means to the row."""

from nltfast._kernels.arguments import (
    Factors,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    TermRuns,
)
from nltfast._kernels.factors import TILE, fill_tile, tile_for, tile_product
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.vectors import Vector, fma, load, splat, store
from nltfast._support.arrays import Array


def shapley_values(X: Array, factors: Factors, means: Array, runs: TermRuns, out: Array) -> None:
    """`out` is (rows, outputs). The products of `factors` have these means.

    The terms in `runs` multiply them, with the means of `runs` in the place of those.
    """
    centred = scratch(len(means) * TILE)
    stack = scratch(2 * runs.terms.shape[1] * TILE)
    sums = scratch(out.shape[1] * TILE)
    rows, tile = row_numbers(len(X)), tile_for(factors)
    _explain(X, rows, factors, means, runs, tile, centred, stack, sums, out)


@inlined
def _credit(sums: Array, output: int, difference: Vector, slope: Vector) -> None:
    store(sums, output * TILE, fma(difference, slope, load(sums, output * TILE, TILE)))


@inlined
def _add_run(runs: TermRuns, run: int, centred: Array, stack: Array, sums: Array) -> None:
    """Horner's rule and its reverse in one walk, over terms that share their first factors.

    `before` is the product of the factors on the stack, and `after` the sum of all that they
    multiply. The slope by a factor is what stands before it times what comes after it.
    """
    means, outputs, terms, shared, w, spans, nodes = runs
    start, stop, last, target = spans[run, 0], spans[run, 1], spans[run, 2] - 1, spans[run, 3]
    t, before = splat(nodes[run, 0], TILE), splat(nodes[run, 1], TILE)
    after, depth = splat(0.0, TILE), 0
    for k in range(start, stop):
        while depth < last:
            i = terms[k, depth]
            store(stack, 2 * depth * TILE, before)
            store(stack, (2 * depth + 1) * TILE, after)
            before = before * fma(t, load(centred, i * TILE, TILE), splat(means[i], TILE))
            after, depth = splat(0.0, TILE), depth + 1
        i, weight = terms[k, last], splat(w[k], TILE)
        difference = load(centred, i * TILE, TILE)
        _credit(sums, outputs[i] + target, difference, before * weight)
        after = fma(fma(t, difference, splat(means[i], TILE)), weight, after)
        while depth > shared[k]:
            depth -= 1
            i, before = terms[k, depth], load(stack, 2 * depth * TILE, TILE)
            difference = load(centred, i * TILE, TILE)
            _credit(sums, outputs[i] + target, difference, before * after)
            factor = fma(t, difference, splat(means[i], TILE))
            after = fma(factor, after, load(stack, (2 * depth + 1) * TILE, TILE))


@kernel
def _explain(
    X: Matrix,
    rows: Indices,
    factors: Factors,
    means: Floats,
    runs: TermRuns,
    tile: OutFloats,
    centred: OutFloats,
    stack: OutFloats,
    sums: OutFloats,
    out: OutMatrix,
) -> None:
    for first in range(0, len(rows), TILE):
        fill_tile(X, rows, first, factors, tile)
        for i in range(len(means)):
            factor = tile_product(factors.products, i, tile)
            store(centred, i * TILE, factor - splat(means[i], TILE))
        for output in range(out.shape[1]):
            store(sums, output * TILE, splat(0.0, TILE))
        for run in range(len(runs.spans)):
            _add_run(runs, run, centred, stack, sums)
        for row in range(min(TILE, len(rows) - first)):
            for output in range(out.shape[1]):
                out[first + row, output] = sums[output * TILE + row]
