"""ZᵀZ in single precision, for terms that are 0 on most rows.

The terms stand in blocks, from the densest to the sparsest. Of two blocks, the sparser lists its
nonzero cells, and each of those multiplies one row of the other, which is a few whole vectors.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from nltfast._kernels.arguments import IndexTable, Indices, OutIndexTable, OutSingles, Singles
from nltfast._kernels.factors import with_padding
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import Vector, fma, load, splat, store
from nltfast._support.arrays import Array, frozen

# Four registers of singles. A block's rows then fill half of a small second-level cache.
_BLOCK, _ROWS = 8 * LANES, 512


def gram_rows(tiles: Iterator[Array], known: int) -> Array:
    """The rows of ZᵀZ from `known` on, from (terms, rows) tiles as `term_values` gives them."""
    first = next(tiles)
    densities = np.count_nonzero(first[:, :: max(1, first.shape[1] // 128)], axis=1)
    old, new = _in_blocks(densities, 0, known), _in_blocks(densities, known, len(densities))
    order = np.concatenate([old, new])
    rank = np.argsort(np.argsort(np.append(densities, 0)[order].sum(axis=1), kind="stable"))
    is_new = np.arange(len(order)) >= len(old)
    lists = (rank[:, None] <= rank) & (is_new[:, None] | is_new)

    size = order.size
    sums = scratch(size * size // 2).view(np.float32).reshape(-1, _BLOCK)
    sums[:] = 0.0
    panel = scratch(_ROWS * _BLOCK // 2).view(np.float32).reshape(_ROWS, _BLOCK)
    places, cells = np.empty((size, _ROWS + 2), np.int32), np.empty((size, _ROWS + 2), np.float32)
    tables = frozen(order.ravel(), np.int32), frozen(lists, np.int32)
    for Z in itertools.chain([first], tiles):
        _add_products(with_padding(Z), Z.shape[1], *tables, places, cells, panel, sums)

    # Each product stands on one side of the diagonal, or within a block on both.
    by_block = sums.reshape(len(order), size, _BLOCK)
    for block in range(len(old), len(order)):
        by_block[block, block * _BLOCK : (block + 1) * _BLOCK] /= 2
    whole, start = by_block.transpose(1, 0, 2).reshape(size, size), old.size
    place = np.argsort(order.ravel())[size - len(densities) :]
    return (whole[start:] + whole[:, start:].T).take(place[known:] - start, 0).take(place, 1)


def _in_blocks(densities: Array, start: int, stop: int) -> Array:
    """The numbers of those terms, and -1 to fill the last block."""
    order = start + np.argsort(-densities[start:stop], kind="stable")
    return np.append(order, np.full(-len(order) % _BLOCK, -1)).reshape(-1, _BLOCK)


@inlined
def _with_cell(total: Vector, places: Array, cells: Array, i: np.uint64, panel: Array) -> Vector:
    return fma(splat(cells[i], _BLOCK), load(panel, places[i] * _BLOCK, _BLOCK), total)


@kernel
def _add_products(
    Z: Singles,
    rows: int,
    order: Indices,
    lists: IndexTable,
    places: OutIndexTable,
    cells: OutSingles,
    panel: OutSingles,
    sums: OutSingles,
) -> None:
    """`lists[a, b]` says that block a lists its cells for block b. A list ends with its length."""
    zero = splat(np.float32(0), _BLOCK)
    for first in range(0, rows, _ROWS):
        for k in range(len(order)):
            count = np.uint64(0)
            values, own_places, own_cells = Z[order[k], first:], places[k], cells[k]
            for i in range(np.uint64(min(_ROWS, rows - first) if order[k] >= 0 else 0)):
                own_places[count], own_cells[count] = i, values[i]
                count += np.uint64(values[i] != 0)
            # Cells are taken two at a time.
            own_places[count], own_cells[count], own_places[_ROWS + 1] = 0, 0, count

        for b in range(len(lists)):
            for i in range(_ROWS):
                store(panel, i * _BLOCK, zero)
            for lane in range(_BLOCK):
                k = b * _BLOCK + lane
                for i in range(np.uint64(places[k, _ROWS + 1])):
                    panel[np.uint64(places[k, i]), lane] = cells[k, i]
            for k in range(len(order)):
                if not lists[k // _BLOCK, b]:
                    continue
                even = odd = zero
                for i in range(0, places[k, _ROWS + 1], 2):
                    even = _with_cell(even, places[k], cells[k], np.uint64(i), panel)
                    odd = _with_cell(odd, places[k], cells[k], np.uint64(i + 1), panel)
                place = (b * len(order) + k) * _BLOCK
                store(sums, place, load(sums, place, _BLOCK) + (even + odd))
