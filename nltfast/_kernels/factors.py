"""Terms that are products of ramps, levels and orthonormal polynomials of single inputs."""

import numpy as np
from numpy.typing import DTypeLike

from nltfast._kernels.arguments import (
    LEVEL,
    LINEAR,
    LOOKUP,
    RAMP,
    Factors,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutMatrix,
    OutSingles,
)
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import (
    Vector,
    absolute,
    fma,
    gather,
    lane_rows,
    load,
    splat,
    store,
    where_greater,
)
from nltfast._support.arrays import Array

TILE = 4 * LANES


def term_values(X: Array, rows: Array, factors: Factors, scale: Array, dtype: DTypeLike) -> Array:
    """The (terms, rows) matrix Zᵀ, with each row of X times its `scale`."""
    scale = padded(scale)
    out = np.empty((len(factors.products), len(scale)), dtype)
    write = _write_singles if out.dtype == np.float32 else _write_doubles
    write(X, rows, factors, scale, tile_for(factors), out)
    return out[:, : len(rows)]


def term_scores(X: Array, rows: Array, factors: Factors, w: Array) -> Array:
    """Z·w for each row of w. A term of weight 0 costs nothing."""
    out = np.empty((len(w), len(rows) + -len(rows) % TILE))
    _score(X, rows, factors, np.ascontiguousarray(w), tile_for(factors), out)
    return out[:, : len(rows)]


def term_sums(X: Array, rows: Array, factors: Factors, r: Array) -> Array:
    """Zᵀr."""
    by_lane = np.zeros((len(factors.products), TILE))
    _sum(X, rows, factors, padded(r), tile_for(factors), by_lane)
    return by_lane.sum(axis=1)


def padded(values: Array, multiple: int = TILE) -> Array:
    return np.concatenate([values, np.zeros(-len(values) % multiple)])


def tile_for(factors: Factors) -> Array:
    """Room for the constant, each factor, and four columns of X."""
    return scratch((len(factors.inputs) + 5) * TILE)


@inlined
def _read_columns(X: Array, rows: Array, first: int, column: int, tile: Array, place: int) -> None:
    """Four neighbours cost about as much as one. Where X has fewer, only that one is read."""
    for cell in range(0, TILE, LANES):
        starts = lane_rows(X, rows, first + cell)
        if X.shape[1] < 4:
            store(tile, place + cell, gather(X, starts, column, 1)[0])
            continue
        a, b, c, d = gather(X, starts, column, 4)
        store(tile, place + cell, a)
        store(tile, place + cell + TILE, b)
        store(tile, place + cell + 2 * TILE, c)
        store(tile, place + cell + 3 * TILE, d)


@inlined
def fill_tile(X: Array, rows: Array, first: int, factors: Factors, tile: Array) -> None:
    inputs, kinds, numbers, table, _ = factors
    zero, half, one = splat(0.0, TILE), splat(0.5, TILE), splat(1.0, TILE)
    u = p = q = zero
    x_place, count = (len(inputs) + 1) * TILE, 1 if X.shape[1] < 4 else 4
    column = -count
    store(tile, 0, one)
    for i in range(np.uint64(len(inputs))):
        if not column <= inputs[i] < column + count:
            column = min(inputs[i], X.shape[1] - count)
            _read_columns(X, rows, first, column, tile, x_place)
        x = load(tile, x_place + (inputs[i] - column) * TILE, TILE)
        place, kind = (int(i) + 1) * TILE, kinds[i]
        a, b = splat(numbers[i, 0], TILE), splat(numbers[i, 1], TILE)
        if kind == RAMP:
            value = (x - a) * b
            value = where_greater(value, zero, value, zero)
            store(tile, place, where_greater(one, value, value, one))
        elif kind == LEVEL:
            value = where_greater(half, absolute(x - a), b, splat(numbers[i, 2], TILE))
            store(tile, place, where_greater(zero, x, splat(numbers[i, 3], TILE), value))
        elif kind == LOOKUP:
            # A gap, which is NaN, must not read beside the table, and stays NaN.
            entry = where_greater(x + a, zero, x + a, zero)
            store(tile, place, where_greater(splat(float(len(table)), TILE), entry, entry, zero))
            for cell in range(np.uint64(place), np.uint64(place + TILE)):
                tile[cell] = table[np.uint64(int(tile[cell]))]
            store(tile, place, load(tile, place, TILE) + (x - x))
        else:
            if kind == LINEAR:
                u, p, q = (x - a) * b, one, zero
            linear = fma(splat(numbers[i, 2], TILE), u, splat(numbers[i, 3], TILE))
            p, q = linear * p - splat(numbers[i, 4], TILE) * q, p
            store(tile, place, p)


@inlined
def tile_product(products: Array, k: int, tile: Array) -> Vector:
    own = products[np.uint64(k)]
    product = load(tile, own[0] * TILE, TILE)
    for place in range(1, len(own)):
        if own[place] == 0:
            break
        product = product * load(tile, own[place] * TILE, TILE)
    return product


@inlined
def write_terms(
    X: Array, rows: Array, factors: Factors, scale: Array, tile: Array, out: Array
) -> None:
    """As Zᵀ, or as strips if `out` is only that wide. `scale` is padded to whole ones."""
    D, height = len(factors.products), out.shape[1]
    for first in range(0, len(scale), TILE):
        fill_tile(X, rows, first, factors, tile)
        own, start = load(scale, first, TILE), first // height * D * height + first % height
        for k in range(D):
            store(out, start + k * height, tile_product(factors.products, k, tile) * own)


@kernel
def _write_singles(
    X: Matrix, rows: Indices, factors: Factors, scale: Floats, tile: OutFloats, out: OutSingles
) -> None:
    write_terms(X, rows, factors, scale, tile, out)


@kernel
def _write_doubles(
    X: Matrix, rows: Indices, factors: Factors, scale: Floats, tile: OutFloats, out: OutMatrix
) -> None:
    write_terms(X, rows, factors, scale, tile, out)


@kernel
def _score(
    X: Matrix, rows: Indices, factors: Factors, w: Matrix, tile: OutFloats, out: OutMatrix
) -> None:
    for first in range(0, len(rows), TILE):
        fill_tile(X, rows, first, factors, tile)
        # Two scores at a time share their products.
        for t in range(0, len(w), 2):
            other = min(t + 1, len(w) - 1)
            score = other_score = splat(0.0, TILE)
            for k in range(w.shape[1]):
                if w[t, k] != 0 or w[other, k] != 0:
                    product = tile_product(factors.products, k, tile)
                    score = fma(product, splat(w[t, k], TILE), score)
                    other_score = fma(product, splat(w[other, k], TILE), other_score)
            store(out, t * out.shape[1] + first, score)
            store(out, other * out.shape[1] + first, other_score)


@kernel
def _sum(
    X: Matrix, rows: Indices, factors: Factors, r: Floats, tile: OutFloats, sums: OutMatrix
) -> None:
    for first in range(0, len(rows), TILE):
        fill_tile(X, rows, first, factors, tile)
        own = load(r, first, TILE)
        for k in range(len(sums)):
            product = tile_product(factors.products, k, tile)
            store(sums, k * TILE, fma(product, own, load(sums, k * TILE, TILE)))
