"""Forward selection and backward elimination on a Gram matrix, and its Cholesky factor.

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
# Shares of the diagonal, from above the rounding of doubles to far above that of singles.
_SHIFTS = (1e-11, 1e-8, 1e-5, 1e-4, 1e-3, 1e-2)


def inverse_factor(gram: Array) -> Array:
    """L⁻¹, where L is the lower Cholesky factor.

    Rounded sums of dependent terms may have none. Their diagonal is then raised until they do.
    """
    shifted = gram
    for shift in _SHIFTS:
        try:
            return _invert_lower(np.linalg.cholesky(shifted))
        except np.linalg.LinAlgError:
            shifted = gram + np.diag(shift * gram.diagonal())
    return _invert_lower(np.linalg.cholesky(shifted))


def ridged_diagonal(squares: Array, ridge: Array, jitter: float) -> Array:
    """A term that is 0 on these rows still needs a pivot."""
    return squares + ridge + jitter * squares + 1e-300


def ridged_factor(gram: Array, ridge: Array, jitter: float) -> Array:
    """The `inverse_factor` of a Gram matrix that lacks its ridge."""
    ridged = gram.copy()
    np.fill_diagonal(ridged, ridged_diagonal(gram.diagonal(), ridge, jitter))
    return inverse_factor(ridged)


def newton_step(factor: Array, gradient: Array) -> Array:
    """The inverse Hessian times a gradient, from the `inverse_factor` of half the Hessian."""
    return (factor @ gradient) @ factor / 2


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
    correlations: Array,
    price: Array,
    count: int,
    floor: float,
    dtype: DTypeLike,
    bounds: Array | None = None,
) -> Selected:
    """Up to `count` terms to join the first k, whose `inverse_factor` is given.

    `gram` includes the ridge, and `correlations` is Zᵀr less the ridge times w. A term's merit is
    its gain over its price, and must exceed `floor`. Its weight must be free to leave 0 within
    its `bounds`. This is a Cholesky factorisation of the Schur complement, pivoted on the merit.
    """
    k = len(factor)
    border = gram[k:, :k].astype(dtype) @ factor.T.astype(dtype)
    schur = gram[k:, k:] - border @ border.T
    border = border.astype(float)
    inner = correlations[k:] - border @ (factor @ correlations[:k])
    pivot, least = schur.diagonal().copy(), _LEAST_PIVOT * gram.diagonal()[k:]
    L, taken, last = np.zeros((min(count, len(pivot)), len(pivot))), list[int](), 0.0
    for row in range(len(L)):
        feasible = inner if bounds is None else np.clip(inner, *bounds[:, k:])
        merit = feasible**2 / np.where(pivot > least, pivot * price[k:], np.inf)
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
