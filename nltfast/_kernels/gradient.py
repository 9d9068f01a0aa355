"""The gradient of w·Φ(x), by one walk up the tree of terms and one back down."""

import numpy as np

from nltfast._kernels.arguments import (
    Coordinates,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    Tree,
)
from nltfast._kernels.jit import kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, grow, load_factors
from nltfast._kernels.vectors import fma, load, splat, store
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

_WIDTH = 2 * LANES


def differentiate(X: Array, coordinates: Coordinates, tree: Tree, w: Array) -> Array:
    """The (n, d) derivatives with respect to the raw inputs."""
    n, d = X.shape
    factors, lines = factor_count(coordinates), len(tree.parent)
    by_line = np.zeros(lines)
    by_line[tree.terms] = w
    by_factor, rows = np.zeros((factors, n + _WIDTH)), row_numbers(n)
    tiles = scratch(factors * _WIDTH), scratch(lines * _WIDTH), scratch(lines * _WIDTH)
    for part in stretches(n, 10 * lines):
        _differentiate(X, rows[part], coordinates, tree, by_line, *tiles, by_factor)
    np.add.at(by_factor, coordinates.node_input, by_factor[d:])
    slopes = by_factor[:d, :n].T
    return (slopes @ coordinates.mix if len(coordinates.mix) else slopes) * coordinates.gain


@kernel
def _differentiate(
    X: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    w: Floats,
    factors: OutFloats,
    lines: OutFloats,
    cofactors: OutFloats,
    out: OutMatrix,
) -> None:
    store(lines, 0, splat(1.0, _WIDTH))
    for first in range(0, len(rows), _WIDTH):
        load_factors(X, rows, first, coordinates, factors, _WIDTH)
        grow(tree, factors, lines, _WIDTH, _WIDTH)
        for line in range(len(w)):
            store(cofactors, line * _WIDTH, splat(w[line], _WIDTH))
        for line in range(len(w) - 1, 0, -1):
            parent, factor = tree.parent[line] * _WIDTH, tree.factor[line]
            cofactor = load(cofactors, line * _WIDTH, _WIDTH)
            handed_down = cofactor * load(factors, factor * _WIDTH, _WIDTH)
            store(cofactors, parent, load(cofactors, parent, _WIDTH) + handed_down)
            place = factor * out.shape[1] + rows[first]
            store(out, place, fma(cofactor, load(lines, parent, _WIDTH), load(out, place, _WIDTH)))
