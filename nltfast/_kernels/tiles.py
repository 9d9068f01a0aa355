"""A tile holds `width` rows of X along the vector lanes, for each factor or partial product.

A partial product is a term, or a product of some of its factors on the way to it.
"""

from typing import Any

import numpy as np

from nltfast._kernels.arguments import Coordinates, Tree
from nltfast._kernels.jit import inlined
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import Vector, fma, gather, lane_rows, load, splat, store
from nltfast._support.arrays import Array


def factor_count(coordinates: Coordinates) -> int:
    return len(coordinates.centre) + len(coordinates.node)


@inlined
def _put(x: Vector, j: Any, centre: Array, gain: Array, tile: Array, cell: int) -> None:
    centred = x - splat(centre[np.uintp(j)], LANES)
    store(tile, cell, centred * splat(gain[np.uintp(j)], LANES))


@inlined
def load_columns(
    X: Array, rows: Array, first: int, centre: Array, gain: Array, tile: Array, width: int
) -> None:
    """(x - centre) * gain from the ascending rows[first:]. The last row repeats."""
    d = len(centre)
    if d == 1 and first + width <= len(rows) and rows[first + width - 1] - rows[first] < width:
        for cell in range(0, width, LANES):
            _put(load(X, rows[first] + cell, LANES), np.intp(0), centre, gain, tile, cell)
        return
    for cell in range(0, width, LANES):
        starts, j = lane_rows(X, rows, first + cell), 0
        while j + 4 <= d:
            four = gather(X, starts, j, 4)
            _put(four[0], j, centre, gain, tile, j * width + cell)
            _put(four[1], j + 1, centre, gain, tile, (j + 1) * width + cell)
            _put(four[2], j + 2, centre, gain, tile, (j + 2) * width + cell)
            _put(four[3], j + 3, centre, gain, tile, (j + 3) * width + cell)
            j += 4
        if j + 2 <= d:
            two = gather(X, starts, j, 2)
            _put(two[0], j, centre, gain, tile, j * width + cell)
            _put(two[1], j + 1, centre, gain, tile, (j + 1) * width + cell)
            j += 2
        if j < d:
            _put(gather(X, starts, j, 1)[0], j, centre, gain, tile, j * width + cell)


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
