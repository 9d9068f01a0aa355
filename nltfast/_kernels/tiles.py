"""A tile holds a few rows along the vector lanes: one line of `width` cells per factor or term."""

import numpy as np

from nltfast._kernels.arguments import Coordinates, Tree
from nltfast._kernels.jit import inlined
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import Vector, fma, gather, lane_rows, load, splat, store
from nltfast._support.arrays import Array


def factor_count(coordinates: Coordinates) -> int:
    return len(coordinates.centre) + len(coordinates.node)


@inlined
def _place(x: Vector, j: int, centre: Array, gain: Array, tile: Array, cell: int) -> None:
    line = np.uintp(j)
    store(tile, cell, (x - splat(centre[line], LANES)) * splat(gain[line], LANES))


@inlined
def load_columns(
    X: Array, rows: Array, first: int, centre: Array, gain: Array, tile: Array, width: int
) -> None:
    """Lines of (x - centre) * gain from the ascending rows[first:]. The last row repeats."""
    d = len(centre)
    if d == 1 and first + width <= len(rows) and rows[first + width - 1] - rows[first] < width:
        start, middle, factor = rows[first], splat(centre[0], LANES), splat(gain[0], LANES)
        for cell in range(0, width, LANES):
            store(tile, cell, (load(X, start + cell, LANES) - middle) * factor)
        return
    for cell in range(0, width, LANES):
        starts, j = lane_rows(X, rows, first + cell), 0
        while j + 4 <= d:
            four = gather(X, starts, j, 4)
            _place(four[0], j, centre, gain, tile, j * width + cell)
            _place(four[1], j + 1, centre, gain, tile, (j + 1) * width + cell)
            _place(four[2], j + 2, centre, gain, tile, (j + 2) * width + cell)
            _place(four[3], j + 3, centre, gain, tile, (j + 3) * width + cell)
            j += 4
        if j + 2 <= d:
            two = gather(X, starts, j, 2)
            _place(two[0], j, centre, gain, tile, j * width + cell)
            _place(two[1], j + 1, centre, gain, tile, (j + 1) * width + cell)
            j += 2
        if j < d:
            _place(gather(X, starts, j, 1)[0], j, centre, gain, tile, j * width + cell)


@inlined
def load_factors(
    X: Array, rows: Array, first: int, coordinates: Coordinates, factors: Array, width: int
) -> None:
    centre, gain, mix, node_input, node = coordinates
    d = len(centre)
    load_columns(X, rows, first, centre, gain, factors, width)
    # The last line first, since each is mixed from those above it.
    for j in range(len(mix) - 1, -1, -1):
        for cell in range(0, width, LANES):
            mixed = splat(0.0, LANES)
            for i in range(j + 1):
                line = load(factors, i * width + cell, LANES)
                mixed = fma(line, splat(mix[j, i], LANES), mixed)
            store(factors, j * width + cell, mixed)
    for i in range(len(node)):
        for cell in range(0, width, LANES):
            line = load(factors, node_input[i] * width + cell, LANES)
            store(factors, (d + i) * width + cell, line - splat(node[i], LANES))


@inlined
def grow(tree: Tree, factors: Array, lines: Array, width: int, step: int) -> None:
    """Fill the tree's lines from its root, in vectors of `step` cells (a constant)."""
    for line in range(1, len(tree.parent)):
        parent, factor = tree.parent[line] * width, tree.factor[line] * width
        for cell in range(0, width, step):
            product = load(lines, parent + cell, step) * load(factors, factor + cell, step)
            store(lines, line * width + cell, product)
