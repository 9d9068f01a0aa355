"""Φ itself, for the rows of one block."""

from nltfast._kernels.arguments import Coordinates, Indices, Matrix, OutFloats, OutMatrix, Tree
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, grow, load_factors
from nltfast._kernels.vectors import load, prefetch, splat, store, store_across
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# A narrow tile keeps some hundred partial products in the first-level cache.
_WIDTH = 2 * LANES
# A store waits for its cache line, so that is asked for this many rows before.
_AHEAD = 2 * _WIDTH


def expand(X: Array, coordinates: Coordinates, tree: Tree, out: Array, first: int = 0) -> None:
    """Write Φ(X) from row `first` of `out`, a float64 matrix in C or Fortran order."""
    factors = scratch(factor_count(coordinates) * _WIDTH)
    partials = scratch(len(tree.parent) * _WIDTH)
    by_row = out.flags.c_contiguous
    rows = row_numbers(len(X))
    for part in stretches(len(X), 50 * len(tree.parent)):
        target, start = out if by_row else out.T, first + part.start
        _expand(X, rows[part], coordinates, tree, factors, partials, target, start, by_row)


@inlined
def _store_rows(terms: Array, partials: Array, out: Array, start: int) -> None:
    D = len(terms)
    for cell in range(0, _WIDTH, 4):
        for group in range(0, D, 4):
            ahead = (start + cell + _AHEAD) * D + 4 * group
            prefetch(out, ahead)
            prefetch(out, ahead + 8)
            k = min(group, D - 4)  # The last four overlap those before them.
            a = load(partials, terms[k] * _WIDTH + cell, 4)
            b = load(partials, terms[k + 1] * _WIDTH + cell, 4)
            c = load(partials, terms[k + 2] * _WIDTH + cell, 4)
            d = load(partials, terms[k + 3] * _WIDTH + cell, 4)
            store_across(out, (start + cell) * D + k, a, b, c, d)


@kernel
def _expand(
    X: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    tree: Tree,
    factors: OutFloats,
    partials: OutFloats,
    out: OutMatrix,
    start: int,
    by_row: bool,
) -> None:
    terms = tree.terms
    store(partials, 0, splat(1.0, _WIDTH))
    for first in range(0, len(rows), _WIDTH):
        load_factors(X, rows, first, coordinates, factors, _WIDTH)
        grow(tree, factors, partials, _WIDTH, _WIDTH)
        count, row = min(_WIDTH, len(rows) - first), start + first
        if count == _WIDTH and not by_row:
            for k in range(len(terms)):
                prefetch(out, k * out.shape[1] + row + _AHEAD)
                store(out, k * out.shape[1] + row, load(partials, terms[k] * _WIDTH, _WIDTH))
        elif count == _WIDTH and len(terms) >= 4:
            _store_rows(terms, partials, out, row)
        else:
            for cell in range(count):
                for k in range(len(terms)):
                    place = (row + cell, k) if by_row else (k, row + cell)
                    out[place] = partials[terms[k] * _WIDTH + cell]
