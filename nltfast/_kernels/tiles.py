"""A tile holds a few rows along the vector lanes: one line of `width` cells per factor or term."""

from nltfast._kernels.jit import inlined
from nltfast._kernels.tables import Coordinates, Tree
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import fma, gather, lane_rows, load, splat, store
from nltfast._support.arrays import Array


def factor_count(coordinates: Coordinates) -> int:
    return len(coordinates.centre) + len(coordinates.node)


@inlined
def load_factors(
    X: Array, rows: Array, first: int, coordinates: Coordinates, factors: Array, width: int
) -> None:
    """Fill a tile from rows[first:]. Past the end, the last row repeats."""
    centre, gain, mix, node_input, node = coordinates
    d = len(centre)
    for cell in range(0, width, LANES):
        lanes = lane_rows(rows, first + cell)
        for j in range(d):
            centred = gather(X, lanes, j) - splat(centre[j], LANES)
            store(factors, j * width + cell, centred * splat(gain[j], LANES))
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
