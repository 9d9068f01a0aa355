"""Forward selection and backward elimination on a Gram matrix."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nltfast import _kernels
from nltfast._algebra.growing_cholesky import Factor
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# A term of whose square the others leave less than this share depends on them, but for rounding.
_LEAST_PIVOT = 1e-9
_JITTER = {np.float32: 3e-6, np.float64: 1e-12}


def padded_ridge(squares: Array, ridge: Array, dtype: Any) -> Array:
    """Clear of the rounding of sums in that type. A term that is all 0 needs a pivot too."""
    return ridge + _JITTER[dtype] * squares + 1e-300


def extended(gram: Array, rows: Array, chosen: Array) -> Array:
    """The Gram matrix of the `chosen`: all its own terms, and some that have the further rows."""
    k = len(gram)
    whole = np.empty((len(chosen), len(chosen)))
    whole[:k, :k], whole[k:] = gram, rows[chosen[k:] - k].take(chosen, axis=1)
    whole[:k, k:] = whole[k:, :k].T
    return whole


class Selected(NamedTuple):
    terms: Array
    """The first k, and then those that were taken."""
    factor: Factor
    last_merit: float


def forward(
    rows: Array,
    ridge: Array,
    factor: Factor,
    correlations: Array,
    price: Array,
    count: int,
    floor: float,
    bounds: Array | None,
    dtype: DTypeLike,
) -> Selected:
    """Up to `count` terms to join the first k, whose factor is given.

    `rows` and `ridge` are the candidates' in the Gram matrix, and `correlations` is Zᵀr less
    the ridge times w. A term's merit is its gain over its price, and must exceed `floor`. Its
    weight must be free to leave 0 within its `bounds`.
    """
    m, k = len(rows), rows.shape[1] - len(rows)
    border = factor.whitened(rows[:, :k].T, dtype)
    schur = rows[:, k:] - border.T @ border
    schur.flat[:: m + 1] += ridge
    inner = correlations[k:] - factor.whitened(correlations[:k]) @ border
    bounds = np.full((2, m), [[-np.inf], [np.inf]]) if bounds is None else bounds[:, k:].copy()
    R = np.empty((min(count, m), m))
    taken = np.empty(m, np.int64)
    merits = np.empty(m)
    least = _LEAST_PIVOT * (rows.diagonal(k) + ridge)
    pivot = schur.diagonal().copy()
    count = _kernels.take_pivots(
        schur, least, price[k:], bounds, floor, inner, pivot, R, taken, merits
    )
    if not count:
        return Selected(np.arange(k), factor, 0.0)
    taken = taken[:count]
    factor = factor.bordered(border.take(taken, axis=1), np.triu(R[:count, taken]))
    return Selected(np.append(np.arange(k), k + taken), factor, merits[count - 1])


def backward(
    inverse: Array, w: Array, price: Array, floor: float, fewest: int, most: int
) -> tuple[Array, Array]:
    """The terms that stay, with the first, and their weights. `inverse` is of the Gram matrix.

    A term goes if its loss over its price is below `floor`, or while more than `most` stay.
    """
    w = w.copy()
    diagonal = inverse.diagonal().copy()
    stays = np.ones(len(w), bool)
    removed = np.empty((max(len(w) - fewest, 0), len(w)))
    for part in stretches(len(removed), inverse.size):
        for row in range(part.start, part.stop):
            merit = w**2 / (diagonal * price)
            merit[~stays] = np.inf
            merit[0] = np.inf
            worst = merit.argmin()
            if merit[worst] >= floor and len(w) - row <= most:
                return np.flatnonzero(stays), w[stays]
            root = np.sqrt(diagonal[worst])
            removed[row] = (inverse[worst] - removed[:row, worst] @ removed[:row]) / root
            w -= removed[row] * (w[worst] / root)
            diagonal -= removed[row] ** 2
            stays[worst], diagonal[worst] = False, np.inf
    return np.flatnonzero(stays), w[stays]
