"""The mistakes along the perceptron's path, at d·Q multiply-adds for each update in place of D.

An update adds ±Φ(v) to w, and so ±Φ(v)·Φ(u) to the score of a row u. That is Φ's sum at the point
t = v∘u. Let H[q] be the sum of the terms up to degree q in the inputs so far. With no input it is
1, and one more input makes it H[q] + t·(the new H[q - 1]).
"""

import numpy as np

from nltfast._kernels.arguments import Coordinates, Floats, Indices, Matrix, OutFloats
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.tiles import load_columns
from nltfast._kernels.vectors import absolute, fma, load, splat, store, where_greater
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

_STEP = 4 * LANES
_WIDTH = 2 * _STEP


def mistakes_along(
    X: Array, y: Array, scores: Array, rows: Array, coordinates: Coordinates, updates: Array, Q: int
) -> tuple[Array, Array]:
    """On the listed rows, from their first `scores` and after each of the `updates` (±1, v).

    Returns the counts of negative margins y·score, and for each row its margin's least size.
    """
    n, d = len(rows), X.shape[1]
    # Inputs are taken two at a time, and the last iterate is counted before an update of zeros.
    padded = np.zeros((len(updates) + 1, 1 + d + d % 2))
    padded[:-1, : 1 + d] = updates
    labels, margins, least = np.zeros(n + _WIDTH), np.ones(n + _WIDTH), np.full(n + _WIDTH, np.inf)
    labels[:n] = y[rows]
    margins[:n] = labels[:n] * scores[rows]
    factors, sums = scratch((d + 1) * _WIDTH), scratch(Q * _WIDTH)
    factors[:] = 0.0
    counts = np.zeros(len(padded) * _STEP)
    for part in stretches(n, padded.size * Q):
        by_row = labels[part.start :], margins[part.start :], least[part.start :]
        _mistakes_along(X, rows[part], coordinates, padded, factors, sums, *by_row, counts)
    return counts.reshape(-1, _STEP).sum(axis=1), least[:n]


@inlined
def _inner_products(v: Array, factors: Array, sums: Array) -> None:
    """The last row of `sums` becomes Φ(v)·Φ(u). Two inputs at a time halve the stores."""
    one = splat(1.0, _STEP)
    for cell in range(0, len(sums), _STEP):
        store(sums, cell, one)
    for j in range(0, len(v), 2):
        for cell in range(0, _WIDTH, _STEP):
            t = load(factors, j * _WIDTH + cell, _STEP) * splat(v[np.uintp(j)], _STEP)
            s = load(factors, (j + 1) * _WIDTH + cell, _STEP) * splat(v[np.uintp(j + 1)], _STEP)
            with_t = t + load(sums, cell, _STEP)
            with_both, place = s + with_t, cell + _WIDTH
            store(sums, cell, with_both)
            while place < len(sums):
                with_t = fma(t, with_t, load(sums, place, _STEP))
                with_both = fma(s, with_both, with_t)
                store(sums, place, with_both)
                place += _WIDTH


@kernel
def _mistakes_along(
    X: Matrix,
    rows: Indices,
    coordinates: Coordinates,
    updates: Matrix,
    factors: OutFloats,
    sums: OutFloats,
    labels: Floats,
    margins: OutFloats,
    least: OutFloats,
    counts: OutFloats,
) -> None:
    zero, one = splat(0.0, _STEP), splat(1.0, _STEP)
    for first in range(0, len(rows), _WIDTH):
        load_columns(X, rows, first, coordinates.centre, coordinates.gain, factors, _WIDTH)
        for n in range(len(updates)):
            _inner_products(updates[n, 1:], factors, sums)
            for cell in range(0, _WIDTH, _STEP):
                margin, before = (
                    load(margins, first + cell, _STEP),
                    load(least, first + cell, _STEP),
                )
                wrong, size = where_greater(zero, margin, one, zero), absolute(margin)
                store(counts, n * _STEP, load(counts, n * _STEP, _STEP) + wrong)
                store(least, first + cell, where_greater(size, before, before, size))
                sign = load(labels, first + cell, _STEP) * splat(updates[n, 0], _STEP)
                change = load(sums, len(sums) - _WIDTH + cell, _STEP)
                store(margins, first + cell, fma(sign, change, margin))
