"""Forward selection and backward elimination on a Gram matrix, which includes the ridge.

NumPy's own linear algebra serves, because SciPy's holds the interpreter lock.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# A term of whose square the others leave less than this share depends on them, but for rounding.
_LEAST_PIVOT = 1e-9
# Halving a triangle pays down to about this size.
_SMALL = 48


def inverse_factor(gram: Array) -> Array:
    """L⁻¹, where L is the lower Cholesky factor."""
    return _invert_lower(np.linalg.cholesky(gram))


def _invert_lower(L: Array) -> Array:
    """By halves, so that matrix products do the work."""
    if len(L) <= _SMALL:
        return np.linalg.inv(L)
    half = len(L) // 2
    return _bordered(_invert_lower(L[:half, :half]), L[half:, :half], L[half:, half:])


def _bordered(inverse: Array, border: Array, corner: Array) -> Array:
    """The inverse of a lower triangle that has gained the rows (border, corner)."""
    k, whole = len(inverse), np.zeros((len(inverse) + len(corner),) * 2)
    whole[:k, :k] = inverse
    whole[k:, k:] = _invert_lower(corner)
    whole[k:, :k] = -whole[k:, k:] @ (border @ inverse)
    return whole


class Selected(NamedTuple):
    terms: Array
    """The first k, and then those that were taken."""
    factor: Array
    """Their `inverse_factor`."""
    last_merit: float


def forward(
    gram: Array,
    factor: Array,
    downhill: Array,
    price: Array,
    count: int,
    floor: float,
    dtype: DTypeLike,
    bounds: Array | None = None,
) -> Selected:
    """Up to `count` terms to join the first k, whose `inverse_factor` is given.

    A term's merit is its gain over its price, and must exceed `floor`. Its weight must be free
    to leave 0 within its `bounds`. This is a Cholesky factorisation of the Schur complement that
    pivots on the merit.
    """
    k = len(factor)
    border = gram[k:, :k].astype(dtype) @ factor.T.astype(dtype)
    schur = gram[k:, k:] - border @ border.T
    border = border.astype(float)
    inner = downhill[k:] - border @ (factor @ downhill[:k])
    pivot, least = schur.diagonal().copy(), _LEAST_PIVOT * gram.diagonal()[k:]
    L, taken, last = np.zeros((min(count, len(pivot)), len(pivot))), list[int](), 0.0
    for row in range(len(L)):
        pull = inner if bounds is None else np.clip(inner, *bounds[:, k:])
        merit = pull**2 / np.where(pivot > least, pivot * price[k:], np.inf)
        # In single precision, so that the first of equal terms wins, whatever the rounding.
        best = int((merit / (merit.max() or 1)).astype(np.float32).argmax())
        if not merit[best] > floor:
            break
        root = np.sqrt(pivot[best])
        L[row] = (schur[best] - L[:row, best] @ L[:row]) / root
        inner -= L[row] * (inner[best] / root)
        pivot -= L[row] ** 2
        pivot[best], last = 0, merit[best]
        taken.append(best)
    corner = np.tril(L[: len(taken), taken].T)
    terms = np.concatenate([np.arange(k), k + np.array(taken, np.intp)])
    return Selected(terms, _bordered(factor, border[taken], corner) if taken else factor, last)


def backward(
    inverse: Array, w: Array, price: Array, floor: float, fewest: int, most: int
) -> tuple[Array, Array]:
    """The terms that stay, with the first, and their weights. `inverse` is of the Gram matrix.

    A term goes if its loss over its price is below `floor`, or while more than `most` stay.
    """
    w, diagonal = w.copy(), inverse.diagonal().copy()
    stays, removed = np.ones(len(w), bool), np.empty((max(len(w) - fewest, 0), len(w)))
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
