"""Sums over rows of products of two rows of a tile: moments, Gram matrices and gradients."""

import numpy as np

from nltfast._kernels.arguments import (
    LEFT,
    RIGHT,
    Coordinates,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    TileLayout,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import factor_count, load_columns, load_factors
from nltfast._kernels.vectors import add_totals, fma, load, prefetch, splat, square_root, store
from nltfast._support.arrays import Array, frozen
from nltfast._support.work import stretches

_STEP = 4 * LANES
_UNWEIGHTED = np.empty((0, 1))
# A long tile spreads the cost of adding up lanes, and a short one stays nearer in the caches.
_WIDTH = 128
_ZERO = frozen([0.0])


def sum_products(
    X: Array,
    y: Array,
    y_centre: Array,
    weight: Array | None,
    coordinates: Coordinates,
    layout: TileLayout,
    rows: Array | None = None,
) -> Array:
    """Each block's LEFT × RIGHT weighted sums. Targets are y - y_centre."""
    rows = row_numbers(len(X)) if rows is None else rows
    tile_rows = factor_count(coordinates) + y.shape[1] + 1 + len(layout.parent)
    tile, sums = scratch(tile_rows * _WIDTH, len(rows)), np.zeros(len(layout.blocks) * LEFT * RIGHT)
    column = _UNWEIGHTED if weight is None else weight.reshape(-1, 1)
    data = X, y, y_centre, np.ones(len(y_centre)), column
    for part in stretches(len(rows), len(sums)):
        _sum_products(*data, rows[part], coordinates, layout, tile, sums)
    return sums


@inlined
def _build_partials(layout: TileLayout, tile: Array, root: int, width: int, used: int) -> None:
    """Cells past the last row become 0 first, and so do their products."""
    if used < width:
        for j in range(root + 1):
            for cell in range(used, width):
                tile[j * width + cell] = 0.0
    for n in range(len(layout.parent)):
        parent, factor = layout.parent[n] * width, layout.factor[n] * width
        for cell in range(0, width, _STEP):
            product = load(tile, parent + cell, _STEP) * load(tile, factor + cell, _STEP)
            store(tile, (root + 1 + n) * width + cell, product)


@inlined
def _multiply_blocks(
    blocks: Array, partials: Array, width: int, sums: Array, X: Array, y: Array, row: int
) -> None:
    """Meanwhile the tile of X and y from `row` on is fetched, a part with each block."""
    cells = _WIDTH * X.shape[1]
    share = cells // (8 * len(blocks)) * 8 + 8
    for n in range(len(blocks)):
        for ahead in range(n * share, min((n + 1) * share, cells), 8):
            prefetch(X, row * X.shape[1] + ahead)
        prefetch(y, row * y.shape[1] + min(8 * n, _WIDTH * y.shape[1]))
        a0, a1, a2 = blocks[n, 0] * width, blocks[n, 1] * width, blocks[n, 2] * width
        b0, b1 = blocks[n, 3] * width, blocks[n, 4] * width
        b2, b3 = blocks[n, 5] * width, blocks[n, 6] * width
        s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = splat(0.0, LANES)
        cell = 0
        while cell < width:
            x0, x1 = load(partials, a0 + cell, LANES), load(partials, a1 + cell, LANES)
            x2 = load(partials, a2 + cell, LANES)
            z = load(partials, b0 + cell, LANES)
            s00, s10, s20 = fma(x0, z, s00), fma(x1, z, s10), fma(x2, z, s20)
            z = load(partials, b1 + cell, LANES)
            s01, s11, s21 = fma(x0, z, s01), fma(x1, z, s11), fma(x2, z, s21)
            z = load(partials, b2 + cell, LANES)
            s02, s12, s22 = fma(x0, z, s02), fma(x1, z, s12), fma(x2, z, s22)
            z = load(partials, b3 + cell, LANES)
            s03, s13, s23 = fma(x0, z, s03), fma(x1, z, s13), fma(x2, z, s23)
            cell += LANES
        add_totals(sums, 12 * n, s00, s01, s02, s03)
        add_totals(sums, 12 * n + 4, s10, s11, s12, s13)
        add_totals(sums, 12 * n + 8, s20, s21, s22, s23)


@kernel
def _sum_products(
    X: Matrix,
    y: Matrix,
    y_centre: Floats,
    y_gain: Floats,
    weight: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    layout: TileLayout,
    tile: OutFloats,
    sums: OutFloats,
) -> None:
    first_target = len(coordinates.centre) + len(coordinates.node)
    root = first_target + len(y_centre)
    for first in range(0, len(rows), _WIDTH):
        width = min(_WIDTH, (len(rows) - first + _STEP - 1) // _STEP * _STEP)
        load_factors(X, rows, first, coordinates, tile, width)
        load_columns(y, rows, first, y_centre, y_gain, tile[first_target * width :], width)
        # The root is √weight, which each product then holds twice.
        roots = tile[root * width :]
        if len(weight):
            load_columns(weight, rows, first, _ZERO, y_gain, roots, width)
        for cell in range(0, width, LANES):
            value = square_root(load(roots, cell, LANES)) if len(weight) else splat(1.0, LANES)
            store(roots, cell, value)
        _build_partials(layout, tile, root, width, len(rows) - first)
        _multiply_blocks(layout.blocks, tile, width, sums, X, y, rows[first] + width)
