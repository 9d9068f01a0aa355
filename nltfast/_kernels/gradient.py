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
    factors, partials = factor_count(coordinates), len(tree.parent)
    by_partial = np.zeros(partials)
    by_partial[tree.terms] = w
    by_factor, rows = np.zeros((factors, n + _WIDTH)), row_numbers(n)
    tiles = scratch(factors * _WIDTH), scratch(partials * _WIDTH), scratch(partials * _WIDTH)
    for part in stretches(n, 10 * partials):
        _differentiate(X, rows[part], coordinates, tree, by_partial, *tiles, by_factor)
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
    partials: OutFloats,
    cofactors: OutFloats,
    out: OutMatrix,
) -> None:
    store(partials, 0, splat(1.0, _WIDTH))
    for first in range(0, len(rows), _WIDTH):
        load_factors(X, rows, first, coordinates, factors, _WIDTH)
        grow(tree, factors, partials, _WIDTH, _WIDTH)
        for partial in range(len(w)):
            store(cofactors, partial * _WIDTH, splat(w[partial], _WIDTH))
        for partial in range(len(w) - 1, 0, -1):
            parent, factor = tree.parent[partial] * _WIDTH, tree.factor[partial]
            cofactor = load(cofactors, partial * _WIDTH, _WIDTH)
            handed_down = cofactor * load(factors, factor * _WIDTH, _WIDTH)
            store(cofactors, parent, load(cofactors, parent, _WIDTH) + handed_down)
            place = factor * out.shape[1] + rows[first]
            store(
                out, place, fma(cofactor, load(partials, parent, _WIDTH), load(out, place, _WIDTH))
            )
