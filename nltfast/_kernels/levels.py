"""ZᵀZ for terms with levels, from only those terms that are not 0 on a row."""

from typing import NamedTuple

import numpy as np

from nltfast._kernels.arguments import (
    Coordinates,
    Floats,
    IndexTable,
    Indices,
    Matrix,
    OutFloats,
    OutLongs,
)
from nltfast._kernels.jit import inlined, kernel, row_numbers
from nltfast._support.arrays import Array
from nltfast._support.work import stretches


class _Room(NamedTuple):
    """For the number and the value of each input, and then each term, that is not 0."""

    inputs: OutLongs
    factors: OutFloats
    terms: OutLongs
    values: OutFloats


def sum_nonzero_products(
    X: Array,
    y: Array,
    weight: Array,
    coordinates: Coordinates,
    children: Array,
    D: int,
    cost: int,
    rows: Array | None = None,
) -> Array:
    """The lower triangle of ZᵀZ row by row, then Zᵀy for each target, then yᵀy for each."""
    rows, d = row_numbers(len(X)) if rows is None else rows, X.shape[1]
    sums = np.zeros(D * (D + 1) // 2 + y.shape[1] * (D + 1))
    room = _Room(np.empty(d, np.int64), np.empty(d), np.empty(D, np.int64), np.empty(D))
    for part in stretches(len(rows), cost):
        _sum_nonzero_products(X, y, weight, rows[part], coordinates, children, room, sums)
    return sums


@inlined
def _list_terms(x: Array, coordinates: Coordinates, children: Array, room: _Room) -> int:
    """Lists a row's nonzero terms in Φ order, one degree from the last, and counts them."""
    count = 0
    for j in range(len(x)):
        factor = (x[j] - coordinates.centre[j]) * coordinates.gain[j]
        room.inputs[count], room.factors[count] = j, factor
        count += factor != 0
    room.terms[0], room.values[0] = 0, 1.0
    below, end = 0, 1
    while below < end and room.terms[below] < len(children):
        parents, below = range(below, end), end
        for a in range(count):
            for p in parents:
                child = children[room.terms[p], room.inputs[a]]
                if child >= 0:
                    room.terms[end], room.values[end] = child, room.values[p] * room.factors[a]
                    end += 1
    return end


@kernel
def _sum_nonzero_products(
    X: Matrix,
    y: Matrix,
    weight: Floats,
    rows: Indices,
    coordinates: Coordinates,
    children: IndexTable,
    room: _Room,
    sums: OutFloats,
) -> None:
    terms, values, D, targets = room.terms, room.values, len(room.terms), y.shape[1]
    for row in rows:
        count = _list_terms(X[row], coordinates, children, room)
        for a in range(count):
            # Unsigned positions spare the loop Numba's handling of negative ones.
            start, weighted = np.uint64(terms[a] * (terms[a] + 1) // 2), weight[row] * values[a]
            for b in range(np.uint64(a + 1)):
                sums[start + np.uint64(terms[b])] += weighted * values[b]
            for t in range(targets):
                sums[D * (D + 1) // 2 + t * D + terms[a]] += weighted * y[row, t]
        for t in range(targets):
            sums[len(sums) - targets + t] += weight[row] * y[row, t] * y[row, t]
