"""ZᵀZ in single precision, for terms that are 0 on most rows.

The terms stand in blocks, from the densest to the sparsest. Of two blocks, each nonzero cell of the
sparser multiplies one row of the other, which is a few whole vectors.
"""

import numpy as np

from nltfast._kernels.arguments import (
    Factors,
    Indices,
    OutLongs,
    OutMatrix,
    OutSingles,
    Singles,
)
from nltfast._kernels.factors import padded, term_strips
from nltfast._kernels.jit import kernel
from nltfast._kernels.strips import STRIP, lowest_bit, nonzero_bits, singles, transpose
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import fma, load, splat, store
from nltfast._support.arrays import Array, frozen
from nltfast._support.work import stretches

# Four registers of singles. A block's rows then fill half of a small second-level cache.
_BLOCK, _STRIPS = 8 * LANES, 8
_ROWS = _STRIPS * STRIP


def gram_rows(
    X: Array, rows: Array, factors: Factors, scale: Array, r: Array, known: int
) -> tuple[Array, Array]:
    """The rows of ZᵀZ from `known` on, and Zᵀr, where each row of Z is times its scale."""
    D = len(factors.products)
    nonzero, panel = np.empty(D * _STRIPS, np.int64), singles(_ROWS, _BLOCK)
    r, totals = padded(r, STRIP).astype(np.float32).reshape(-1, STRIP), singles(D, STRIP)
    for part in stretches(len(rows), 0, _ROWS):
        Z = term_strips(X, rows[part], factors, scale[part])
        if part.start == 0:
            blocks = _blocks(np.count_nonzero(Z.reshape(-1, D, STRIP)[..., ::4], (0, 2)), known)
            sums = singles(len(blocks[1]) * D, _BLOCK)
        _add_products(Z, r[part.start // STRIP :], *blocks, known, nonzero, panel, sums, totals)
        del Z  # The next then takes its place in the cache.
    gram = np.empty((D - known, D))
    _unsort(sums, *blocks, gram)
    return gram, totals.sum(axis=1, dtype=float)


def _blocks(counts: Array, known: int) -> tuple[Array, Array, Array]:
    """An order of the terms, and where each block starts and stops in it, from the sparsest on."""
    D = len(counts)
    order = np.lexsort((-counts, np.arange(D) >= known))
    starts = np.append(np.arange(0, known, _BLOCK), np.arange(known, D, _BLOCK))
    by_density = np.argsort(np.add.reduceat(counts[order], starts), kind="stable")
    starts, stops = starts[by_density], np.append(starts[1:], D)[by_density]
    return frozen(order, np.int32), frozen(starts, np.int32), frozen(stops, np.int32)


@kernel
def _add_products(
    Z: Singles,
    r: Singles,
    order: Indices,
    starts: Indices,
    stops: Indices,
    known: int,
    nonzero: OutLongs,
    panel: OutSingles,
    sums: OutSingles,
    totals: OutSingles,
) -> None:
    """`sums` has a row for each block and each term."""
    D, strips = len(order), len(Z) // len(order)
    for strip in range(strips):
        for k in range(D):
            cells, own = load(Z, (strip * D + k) * STRIP, STRIP), load(r, strip * STRIP, STRIP)
            nonzero[k * _STRIPS + strip] = nonzero_bits(cells)
            store(totals, k * STRIP, fma(cells, own, load(totals, k * STRIP, STRIP)))

    for b in range(len(starts)):
        transpose(Z, strips, order[starts[b] : stops[b]], panel)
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
def _unsort(
    sums: OutSingles, order: Indices, starts: Indices, stops: Indices, gram: OutMatrix
) -> None:
    """Each product stands in the row of its sparser term."""
    D, known = len(order), len(order) - len(gram)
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
