"""ZᵀZ and Zᵀy for terms with levels, from only those cells in which a row lies."""

from typing import NamedTuple

import numpy as np

from nltfast._kernels.arguments import (
    LEVEL_RUN,
    Coordinates,
    Floats,
    Indices,
    LevelLayout,
    Matrix,
    OutFloats,
    OutLongs,
    OutMatrix,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers, scratch
from nltfast._kernels.vectors import fma, load, splat, store
from nltfast._support.arrays import Array
from nltfast._support.work import stretches


class _Room(NamedTuple):
    """For one row: its inputs, monomials and levels, and the number and value of each cell."""

    inputs: OutFloats
    monomials: OutFloats
    present: OutLongs
    cells: OutLongs
    values: OutFloats


def sum_by_cells(
    X: Array,
    y: Array,
    weight: Array,
    coordinates: Coordinates,
    layout: LevelLayout,
    cost: int,
    rows: Array | None = None,
) -> tuple[Array, Array]:
    """The runs of the pairs, and then a 0; and for each target those of the cells, and yᵀy."""
    rows, count = row_numbers(len(X)) if rows is None else rows, len(layout.lengths)
    pairs, singles = (
        np.zeros(layout.pair_starts[-1] + 1),
        np.zeros((y.shape[1], layout.starts[-1] + 1)),
    )
    monomials = scratch(len(layout.parent) + LEVEL_RUN)
    monomials[:] = 1.0
    present, cells = np.empty(X.shape[1], np.int64), np.empty(count, np.int64)
    room = _Room(np.empty(X.shape[1]), monomials, present, cells, np.empty(count))
    for part in stretches(len(rows), cost):
        _sum_by_cells(X, y, weight, rows[part], coordinates, layout, room, pairs, singles)
    return pairs, singles


@inlined
def _list_cells(layout: LevelLayout, room: _Room) -> int:
    """Each level that the row has multiplies the cells of its later levels."""
    count = 0
    for j in layout.levels[::-1]:  # A branch here would be mispredicted on most rows.
        room.present[count] = j
        count += room.inputs[np.uint32(j)] != 0
    room.cells[0], room.values[0], end = 0, 1.0, 1
    for j in room.present[:count]:
        for p in range(end):
            if room.cells[p] < len(layout.children) and layout.children[room.cells[p], j] >= 0:
                room.cells[end] = layout.children[room.cells[p], j]
                room.values[end] = room.values[p] * room.inputs[j]
                end += 1
    return end


@inlined
def _add_run(sums: Array, start: int, length: int, times: float, monomials: Array) -> None:
    if length == 1:
        sums.flat[start] += times
        return
    for k in range(0, length, LEVEL_RUN):
        so_far = load(sums, start + k, LEVEL_RUN)
        store(sums, start + k, fma(splat(times, LEVEL_RUN), load(monomials, k, LEVEL_RUN), so_far))


@kernel
def _sum_by_cells(
    X: Matrix,
    y: Matrix,
    weight: Floats,
    rows: Indices,
    coordinates: Coordinates,
    layout: LevelLayout,
    room: _Room,
    pairs: OutFloats,
    singles: OutMatrix,
) -> None:
    inputs, monomials, _, cells, values = room
    for row in rows:
        for j in range(len(inputs)):
            inputs[j] = (X[row, j] - coordinates.centre[j]) * coordinates.gain[j]
        for k in range(1, len(layout.parent)):
            # Unsigned positions spare the loop Numba's handling of negative ones.
            parent, factor = np.uint32(layout.parent[k]), np.uint32(layout.factor[k])
            monomials[k] = monomials[parent] * inputs[factor]
        count = _list_cells(layout, room)
        for t in range(y.shape[1]):
            pull, first = weight[row] * y[row, t], t * singles.shape[1]
            singles[t, -1] += pull * y[row, t]
            for a in range(count):
                start, length = first + layout.starts[cells[a]], layout.lengths[cells[a]]
                _add_run(singles, start, length, pull * values[a], monomials)
        for a in range(count if len(layout.pair_starts) > 1 else 0):
            for b in range(a + 1):
                high, low = max(cells[a], cells[b]), min(cells[a], cells[b])
                pair = np.uint64(high * (high + 1) // 2 + low)
                start, stop = layout.pair_starts[pair], layout.pair_starts[pair + np.uint64(1)]
                _add_run(pairs, start, stop - start, weight[row] * values[a] * values[b], monomials)
