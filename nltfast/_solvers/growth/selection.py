"""Forward selection and backward elimination on a Gram matrix, which includes the ridge.

NumPy's own linear algebra serves, because SciPy's holds the interpreter lock.
"""

import numpy as np

from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# A term of whose square the others leave less than this share depends on them, but for rounding.
LEAST_PIVOT = 1e-9
# Halving a triangle pays down to about this size.
_SMALL = 48


def inverse_factor(gram: Array) -> Array:
    """L⁻¹, where L is the lower Cholesky factor."""
    return _invert_lower(np.linalg.cholesky(gram))


def _invert_lower(L: Array) -> Array:
    """By halves, so that matrix products do the work."""
    if len(L) <= _SMALL:
        return np.linalg.inv(L)
    half, inverse = len(L) // 2, np.zeros_like(L)
    inverse[:half, :half] = first = _invert_lower(L[:half, :half])
    inverse[half:, half:] = second = _invert_lower(L[half:, half:])
    inverse[half:, :half] = -second @ (L[half:, :half] @ first)
    return inverse


def forward(
    gram: Array, moment: Array, k: int, price: Array, count: int, floor: float = 0.0
) -> tuple[Array, float]:
    """Up to `count` terms to join the first k, and the last one's gain over its price.

    That must exceed `floor`. This is a Cholesky factorisation of the Schur complement that pivots
    on the gain.
    """
    inverse = inverse_factor(gram[:k, :k])
    L = np.empty((k + count, len(gram) - k))
    L[:k] = inverse @ gram[:k, k:]
    own = gram.diagonal()[k:]
    pivot = own - np.einsum("ij,ij->j", L[:k], L[:k])
    inner = moment[k:] - (inverse @ moment[:k]) @ L[:k]
    taken, last, least = [], 0.0, LEAST_PIVOT * own
    for row in range(k, k + min(count, len(own))):
        merit = inner**2 / np.where(pivot > least, pivot * price[k:], np.inf)
        # In single precision, so that the first of equal terms wins, whatever the rounding.
        best = (merit / (merit.max() or 1)).astype(np.float32).argmax()
        if not merit[best] > floor:
            break
        root = np.sqrt(pivot[best])
        L[row] = (gram[k + best, k:] - L[:row, best] @ L[:row]) / root
        inner -= L[row] * (inner[best] / root)
        pivot -= L[row] ** 2
        pivot[best], last = 0, merit[best]
        taken.append(k + best)
    return np.array(taken, np.intp), last


def eliminated(gram: Array, ridge: Array, w: Array, floor: float, most: int) -> tuple[Array, Array]:
    """`backward` with the same price for all terms. The ridge is added to `gram` in place."""
    gram[np.diag_indices_from(gram)] += ridge
    factor = inverse_factor(gram)
    return backward(factor.T @ factor, w, np.ones(len(w)), floor, 1, most)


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
