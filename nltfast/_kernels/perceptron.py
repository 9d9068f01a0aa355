"""The perceptron's steps, and the mistakes of a batch of its iterates."""

import numpy as np

from nltfast._kernels.horner import WIDTH, horner
from nltfast._kernels.jit import kernel, row_numbers, scratch
from nltfast._kernels.tables import (
    Coordinates,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Program,
    Tree,
)
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, grow, load_factors
from nltfast._kernels.vectors import add_totals, fma, load, splat, store, where_greater
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# Three vectors of rows against four iterates make twelve sums in registers.
_SCORED = 3 * LANES


def perceptron_steps(
    X: Array, y: Array, coordinates: Coordinates, tree: Tree, program: Program, w: Array, most: int
) -> tuple[Array, int]:
    """Go through the rows in order and update on each mistake, `most` times at most.

    Returns the iterates after w, and the number of rows used up.
    """
    path = np.zeros((most + 1, len(w) + 1))
    path[0, :-1] = w
    factors, stack = scratch(factor_count(coordinates) * WIDTH), scratch(program.depth * WIDTH)
    z, rows = np.ones(len(tree.parent)), row_numbers(len(X))
    updates = used = 0
    for part in stretches(len(X), 2 * len(w)):
        made, visited = _perceptron_steps(
            X, y, rows[part], coordinates, tree, program, factors, stack, z, path[updates:]
        )
        updates, used = updates + made, used + visited
        if updates == most:
            break
    return path[1 : updates + 1, :-1], used


@kernel
def _perceptron_steps(
    X: Matrix,
    y: Floats,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    program: Program,
    factors: OutFloats,
    stack: OutFloats,
    z: OutFloats,
    path: OutMatrix,
) -> tuple[int, int]:
    updates = first = 0
    while first < len(rows) and updates + 1 < len(path):
        load_factors(X, rows, first, coordinates, factors, WIDTH)
        store(stack, 0, horner(program.steps, path[updates], factors, stack, X, rows[first]))
        cell, count = 0, min(WIDTH, len(rows) - first)
        while cell < count and (stack[cell] > 0) == (y[rows[first + cell]] > 0):
            cell += 1
        if cell < count:
            for line in range(1, len(z)):
                z[line] = z[tree.parent[line]] * factors[tree.factor[line] * WIDTH + cell]
            label = y[rows[first + cell]]
            for k in range(len(tree.terms)):
                path[updates + 1, k] = path[updates, k] + label * z[tree.terms[k]]
            updates += 1
            cell += 1
        first += cell
    return updates, first


def count_mistakes(
    X: Array, y: Array, coordinates: Coordinates, tree: Tree, weights: Array
) -> Array:
    """How many of the labels y (±1) each row of `weights` gets wrong."""
    count, lines = len(weights), len(tree.parent)
    padded = np.zeros((-(-count // 4) * 4, lines))
    padded[:count, tree.terms] = weights
    in_fours = np.ascontiguousarray(padded.reshape(-1, 4, lines).transpose(0, 2, 1))
    factors = scratch(factor_count(coordinates) * _SCORED)
    tile, labels = scratch(lines * _SCORED), scratch(_SCORED)
    mistakes, rows = np.zeros(len(padded)), row_numbers(len(X))
    for part in stretches(len(X), padded.size):
        fours = in_fours.reshape(-1, 4 * lines)
        _count_mistakes(X, y, rows[part], coordinates, tree, fours, factors, tile, labels, mistakes)
    return mistakes[:count]


@kernel
def _count_mistakes(
    X: Matrix,
    y: Floats,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    fours: Matrix,
    factors: OutFloats,
    lines: OutFloats,
    labels: OutFloats,
    mistakes: OutFloats,
) -> None:
    zero, one = splat(0.0, _SCORED), splat(1.0, _SCORED)
    store(lines, 0, one)
    for first in range(0, len(rows), _SCORED):
        load_factors(X, rows, first, coordinates, factors, _SCORED)
        grow(tree, factors, lines, _SCORED, _SCORED)
        for cell in range(_SCORED):
            labels[cell] = y[rows[first + cell]] if first + cell < len(rows) else 0.0
        for n in range(len(fours)):
            a = b = c = d = zero
            for line in range(len(tree.parent)):
                z = load(lines, line * _SCORED, _SCORED)
                a = fma(z, splat(fours[n, 4 * line], _SCORED), a)
                b = fma(z, splat(fours[n, 4 * line + 1], _SCORED), b)
                c = fma(z, splat(fours[n, 4 * line + 2], _SCORED), c)
                d = fma(z, splat(fours[n, 4 * line + 3], _SCORED), d)
            label = load(labels, 0, _SCORED)
            negative = where_greater(zero, label, one, zero)
            positive = where_greater(label, zero, one, zero)
            a = where_greater(a, zero, negative, positive)
            b = where_greater(b, zero, negative, positive)
            c = where_greater(c, zero, negative, positive)
            d = where_greater(d, zero, negative, positive)
            add_totals(mistakes, 4 * n, a, b, c, d)
