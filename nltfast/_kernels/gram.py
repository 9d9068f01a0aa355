"""ZᵀZ in single precision, for terms that are 0 on most rows.

The terms stand in blocks, from the densest to the sparsest. Of two blocks, each nonzero cell of the
sparser multiplies one row of the other, which is a few whole vectors.
"""

from typing import NamedTuple

import numpy as np

from nltfast._kernels.arguments import (
    Factors,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutLongs,
    OutMatrix,
    OutSingles,
    Singles,
)
from nltfast._kernels.factors import padded, term_values, tile_for, write_terms
from nltfast._kernels.jit import inlined, kernel
from nltfast._kernels.strips import STRIP, lowest_bit, nonzero_bits, singles, transpose
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import fma, load, splat, store
from nltfast._support.arrays import Array, frozen
from nltfast._support.work import stretches

# Four registers of singles. A block's rows then fill half of a small second-level cache.
_BLOCK, _STRIPS = 8 * LANES, 8
_ROWS = _STRIPS * STRIP
# So many rows show each term's density.
_COUNTED_ROWS = 128


class _Blocks(NamedTuple):
    """An order of the terms, and where each block starts and stops in it, from the sparsest on."""

    order: Indices
    starts: Indices
    stops: Indices
    known: int
    """The first so many have their products already."""


class _Work(NamedTuple):
    tile: OutFloats
    Z: OutSingles
    nonzero: OutLongs
    panel: OutSingles


def gram_rows(
    X: Array, rows: Array, factors: Factors, scale: Array, r: Array, known: int
) -> tuple[Array, Array]:
    """The rows of ZᵀZ from `known` on, and Zᵀr, where each row of Z is times its scale."""
    D = len(factors.products)
    some = slice(None, None, -(-len(rows) // _COUNTED_ROWS))
    Z = term_values(X, frozen(rows[some]), factors, scale[some], np.float32)
    blocks = _blocks(np.count_nonzero(Z, axis=1), known)
    work = _Work(
        tile_for(factors),
        singles(_STRIPS * D, STRIP),
        np.empty(_STRIPS * D, np.int64),
        singles(_ROWS, _BLOCK),
    )
    sums = singles(len(blocks.starts) * D, _BLOCK)
    totals = singles(D, STRIP)
    scale = padded(scale, STRIP)
    r = padded(r, STRIP).astype(np.float32).reshape(-1, STRIP)
    for part in stretches(len(scale), D * (D - known) // 8 + 16 * D):
        own = r[part.start // STRIP :]
        _sum_products(X, rows[part], factors, scale[part], own, blocks, work, sums, totals)
    gram = np.empty((D - known, D))
    _unsort(sums, blocks, gram)
    return gram, totals.sum(axis=1, dtype=float)


def _blocks(counts: Array, known: int) -> _Blocks:
    D = len(counts)
    order = np.lexsort((-counts, np.arange(D) >= known))
    starts = np.append(np.arange(0, known, _BLOCK), np.arange(known, D, _BLOCK))
    by_density = np.argsort(np.add.reduceat(counts[order], starts), kind="stable")
    starts, stops = starts[by_density], np.append(starts[1:], D)[by_density]
    return _Blocks(
        frozen(order, np.int32), frozen(starts, np.int32), frozen(stops, np.int32), known
    )


@kernel
def _sum_products(
    X: Matrix,
    rows: Indices,
    factors: Factors,
    scale: Floats,
    r: Singles,
    blocks: _Blocks,
    work: _Work,
    sums: OutSingles,
    totals: OutSingles,
) -> None:
    """`sums` has a row for each block and each term."""
    D = len(totals)
    tile, Z, nonzero, _ = work
    for first in range(0, len(scale), _ROWS):
        own_scale = scale[first : first + _ROWS]
        write_terms(X, rows[first : first + _ROWS], factors, own_scale, tile, Z)
        for strip in range(len(own_scale) // STRIP):
            own = load(r, first + strip * STRIP, STRIP)
            for k in range(D):
                cells = load(Z, (strip * D + k) * STRIP, STRIP)
                nonzero[k * _STRIPS + strip] = nonzero_bits(cells)
                store(totals, k * STRIP, fma(cells, own, load(totals, k * STRIP, STRIP)))
        _add_products(len(own_scale) // STRIP, blocks, work, sums)


@inlined
def _add_products(strips: int, blocks: _Blocks, work: _Work, sums: Array) -> None:
    order, starts, stops, known = blocks
    D = len(order)
    _, Z, nonzero, panel = work
    for b in range(len(starts)):
        transpose(Z, strips, D, order[starts[b] : stops[b]], panel)
        for a in range(b + 1):
            if starts[a] < known and starts[b] < known:
                continue
            for term in range(starts[a], stops[a]):
                k, total = order[term], splat(np.float32(0), _BLOCK)
                for strip in range(strips):
                    bits, cells = np.uint64(nonzero[k * _STRIPS + strip]), Z[strip * D + k]
                    while bits:
                        i = lowest_bit(bits)
                        row = load(panel, (strip * STRIP + i) * _BLOCK, _BLOCK)
                        total = fma(splat(cells[np.uint64(i)], _BLOCK), row, total)
                        bits &= bits - np.uint64(1)
                place = (b * D + term) * _BLOCK
                store(sums, place, load(sums, place, _BLOCK) + total)


@kernel
def _unsort(sums: OutSingles, blocks: _Blocks, gram: OutMatrix) -> None:
    """Each product stands in the row of its sparser term."""
    D = len(blocks.order)
    order, starts, stops, known = blocks
    for a in range(len(starts)):
        for i in range(max(starts[a], known), stops[a]):
            row = gram[order[i] - known]
            for b in range(len(starts)):
                terms = order[starts[b] : stops[b]]
                first, step = (b * D + i) * _BLOCK, 1
                if a > b:
                    first, step = (a * D + starts[b]) * _BLOCK + i - starts[a], _BLOCK
                for j in range(len(terms)):
                    row[np.uint64(terms[j])] = sums.flat[np.uint64(first + j * step)]
