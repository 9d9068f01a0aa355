"""The perceptron's steps, and the mistakes of a batch of its iterates."""

import numpy as np

from nltfast._kernels.arguments import (
    CONSTANTS,
    Coordinates,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Program,
    Tree,
)
from nltfast._kernels.horner import WIDTH, run, with_constants
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, grow, load_factors
from nltfast._kernels.vectors import Vector, add_totals, fma, load, splat, store, where_greater
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# Three vectors of rows against four iterates make twelve sums in registers.
_SCORED = 3 * LANES
_FIRST_WEIGHT = len(CONSTANTS)


def perceptron_steps(
    X: Array, y: Array, coordinates: Coordinates, tree: Tree, program: Program, w: Array, most: int
) -> tuple[Array, int]:
    """Go through the rows in order and update on each mistake, `most` times at most.

    Returns the iterates after w, and the number of rows used up.
    """
    path = with_constants(np.broadcast_to(w, (most + 1, len(w))))
    slots = scratch(program.slots * WIDTH, len(X))
    z, rows = np.ones(len(tree.parent)), row_numbers(len(X))
    updates = used = 0
    for part in stretches(len(X), 2 * len(w)):
        made, visited = _perceptron_steps(
            X, y, rows[part], coordinates, tree, program, slots, z, path[updates:]
        )
        updates, used = updates + made, used + visited
        if updates == most:
            break
    return path[1 : updates + 1, _FIRST_WEIGHT:], used


@kernel
def _perceptron_steps(
    X: Matrix,
    y: Floats,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    program: Program,
    slots: OutFloats,
    z: OutFloats,
    path: OutMatrix,
) -> tuple[int, int]:
    updates = first = 0
    while first < len(rows) and updates + 1 < len(path):
        load_factors(X, rows, first, coordinates, slots, WIDTH)
        run(program.steps, path[updates], slots, X, rows[first])
        scores = slots[program.results[0] * WIDTH :]
        cell, count = 0, min(WIDTH, len(rows) - first)
        while cell < count and (scores[cell] > 0) == (y[rows[first + cell]] > 0):
            cell += 1
        if cell < count:
            for partial in range(1, len(z)):
                z[partial] = z[tree.parent[partial]] * slots[tree.factor[partial] * WIDTH + cell]
            label = y[rows[first + cell]]
            for k in range(len(tree.terms)):
                place = _FIRST_WEIGHT + k
                path[updates + 1, place] = path[updates, place] + label * z[tree.terms[k]]
            updates += 1
            cell += 1
        first += cell
    return updates, first


def count_mistakes(
    X: Array, y: Array, rows: Array, coordinates: Coordinates, tree: Tree, w: Array
) -> Array:
    """How many labels y (±1) of the listed rows each row of `w` gets wrong."""
    count, partials = len(w), len(tree.parent)
    padded = np.zeros((-(-count // 4) * 4, partials))
    padded[:count, tree.terms] = w
    in_fours = np.ascontiguousarray(padded.reshape(-1, 4, partials).transpose(0, 2, 1))
    factors = scratch(factor_count(coordinates) * _SCORED)
    tile, labels = scratch(partials * _SCORED), scratch(2 * _SCORED)
    mistakes = np.zeros(len(padded))
    for part in stretches(len(rows), padded.size):
        fours = in_fours.reshape(-1, 4 * partials)
        _count_mistakes(X, y, rows[part], coordinates, tree, fours, factors, tile, labels, mistakes)
    return mistakes[:count]


@inlined
def _wrong(labels: Array, scores: tuple[Vector, Vector, Vector]) -> Vector:
    """`labels` marks the negative rows, and after them the positive ones."""
    wrong = zero = splat(0.0, LANES)
    for k in range(3):
        negative, positive = (
            load(labels, k * LANES, LANES),
            load(labels, _SCORED + k * LANES, LANES),
        )
        wrong = wrong + where_greater(scores[k], zero, negative, positive)
    return wrong


@inlined
def _score_four(four: Array, partials: Array, labels: Array, mistakes: Array) -> None:
    a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = splat(0.0, LANES)
    for partial in range(len(four) // 4):
        z0 = load(partials, partial * _SCORED, LANES)
        z1 = load(partials, partial * _SCORED + LANES, LANES)
        z2 = load(partials, partial * _SCORED + 2 * LANES, LANES)
        w = splat(four[4 * partial], LANES)
        a0, a1, a2 = fma(z0, w, a0), fma(z1, w, a1), fma(z2, w, a2)
        w = splat(four[4 * partial + 1], LANES)
        b0, b1, b2 = fma(z0, w, b0), fma(z1, w, b1), fma(z2, w, b2)
        w = splat(four[4 * partial + 2], LANES)
        c0, c1, c2 = fma(z0, w, c0), fma(z1, w, c1), fma(z2, w, c2)
        w = splat(four[4 * partial + 3], LANES)
        d0, d1, d2 = fma(z0, w, d0), fma(z1, w, d1), fma(z2, w, d2)
    a, b = _wrong(labels, (a0, a1, a2)), _wrong(labels, (b0, b1, b2))
    add_totals(mistakes, 0, a, b, _wrong(labels, (c0, c1, c2)), _wrong(labels, (d0, d1, d2)))


@kernel
def _count_mistakes(
    X: Matrix,
    y: Floats,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    fours: Matrix,
    factors: OutFloats,
    partials: OutFloats,
    labels: OutFloats,
    mistakes: OutFloats,
) -> None:
    store(partials, 0, splat(1.0, _SCORED))
    for first in range(0, len(rows), _SCORED):
        load_factors(X, rows, first, coordinates, factors, _SCORED)
        grow(tree, factors, partials, _SCORED, LANES)
        for cell in range(_SCORED):
            label = y[rows[first + cell]] if first + cell < len(rows) else 0.0
            labels[cell], labels[_SCORED + cell] = label < 0, label > 0
        for n in range(len(fours)):
            _score_four(fours[n], partials, labels, mistakes[4 * n :])
