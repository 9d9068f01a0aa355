"""A tile holds `width` rows of X along the vector lanes, for each factor or partial product.

A partial product is a term, or a product of some of its factors on the way to it.
"""

import numpy as np

from nltfast._kernels.arguments import Coordinates, Tree
from nltfast._kernels.jit import inlined
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import Vector, fma, gather, load, row_starts, splat, store
from nltfast._support.arrays import Array


def factor_count(coordinates: Coordinates) -> int:
    return len(coordinates.centre) + len(coordinates.node)


@inlined
def _frame(centre: Array, gain: Array, j: int) -> tuple[Vector, Vector]:
    return splat(centre[np.uintp(j)], LANES), splat(gain[np.uintp(j)], LANES)


@inlined
def load_columns(
    X: Array, rows: Array, first: int, centre: Array, gain: Array, tile: Array, width: int
) -> None:
    """(x - centre) * gain from the ascending rows[first:]. The last row repeats."""
    d, j = len(centre), 0
    whole = min(width, len(rows) - first) // LANES * LANES
    while j + 4 <= d:
        a, b = _frame(centre, gain, j), _frame(centre, gain, j + 1)
        c, e = _frame(centre, gain, j + 2), _frame(centre, gain, j + 3)
        for cell in range(0, whole, LANES):
            four = gather(X, row_starts(X, rows, first + cell), j, 4)
            store(tile, j * width + cell, (four[0] - a[0]) * a[1])
            store(tile, (j + 1) * width + cell, (four[1] - b[0]) * b[1])
            store(tile, (j + 2) * width + cell, (four[2] - c[0]) * c[1])
            store(tile, (j + 3) * width + cell, (four[3] - e[0]) * e[1])
        j += 4
    if j + 2 <= d:
        a, b = _frame(centre, gain, j), _frame(centre, gain, j + 1)
        for cell in range(0, whole, LANES):
            two = gather(X, row_starts(X, rows, first + cell), j, 2)
            store(tile, j * width + cell, (two[0] - a[0]) * a[1])
            store(tile, (j + 1) * width + cell, (two[1] - b[0]) * b[1])
        j += 2
    if j < d:
        a, start = _frame(centre, gain, j), rows[first]
        adjacent = d == 1 and rows[first + max(whole, 1) - 1] - start < whole
        for cell in range(0, whole, LANES):
            if adjacent:
                x = load(X, start + cell, LANES)
            else:
                x = gather(X, row_starts(X, rows, first + cell), j, 1)[0]
            store(tile, j * width + cell, (x - a[0]) * a[1])
    for cell in range(whole, width):
        row = rows[min(first + cell, len(rows) - 1)]
        for j in range(d):
            tile[j * width + cell] = (X[row, j] - centre[j]) * gain[j]


@inlined
def load_factors(
    X: Array, rows: Array, first: int, coordinates: Coordinates, factors: Array, width: int
) -> None:
    centre, gain, mix, node_input, node = coordinates
    d = len(centre)
    load_columns(X, rows, first, centre, gain, factors, width)
    # The last input first, since each is mixed from those above it.
    for j in range(len(mix) - 1, -1, -1):
        for cell in range(0, width, LANES):
            mixed = splat(0.0, LANES)
            for i in range(j + 1):
                value = load(factors, i * width + cell, LANES)
                mixed = fma(value, splat(mix[j, i], LANES), mixed)
            store(factors, j * width + cell, mixed)
    for i in range(len(node)):
        for cell in range(0, width, LANES):
            value = load(factors, node_input[i] * width + cell, LANES)
            store(factors, (d + i) * width + cell, value - splat(node[i], LANES))


@inlined
def grow(tree: Tree, factors: Array, partials: Array, width: int, step: int) -> None:
    """Fill the partial products from its root, in vectors of `step` cells (a constant)."""
    for partial in range(1, len(tree.parent)):
        parent, factor = tree.parent[partial] * width, tree.factor[partial] * width
        for cell in range(0, width, step):
            product = load(partials, parent + cell, step) * load(factors, factor + cell, step)
            store(partials, partial * width + cell, product)
