"""The lasso on a small dense problem, by an active set. See "The lasso" in docs/wide.md."""

import numpy as np

from nltfast._algebra.cholesky import cholesky_factor, substitute, substitute_transposed
from nltfast._support.arrays import EPS, Array

# Below this distance between equilibrated columns, a Gram matrix gives way to a QR.
_WELL_APART = 1e-4
# Makes a dependent set solvable: its step runs along the null direction until a weight is 0.
_SHIFT = 1e-14


def solve_lasso(A: Array, b: Array, l1: Array, w: Array) -> tuple[Array, bool]:
    """Minimise ‖Aw - b‖² + Σ l1·|w| from a start w. Also says whether the optimum was reached."""
    norms = np.linalg.norm(A, axis=0)
    norms[norms == 0] = 1.0
    A, l1, w = A / norms, l1 / norms / 2, w * norms
    signs, last = np.sign(w), np.inf
    for _ in range(20 + 4 * len(w)):
        w = _best_with_signs(A, b, l1, w, signs)
        residual = b - A @ w
        pull, value = residual @ A, _value(A, b, l1, w)
        noise = 16 * EPS * (np.linalg.norm(b) + np.abs(w).sum())
        excess = np.where(w == 0, np.abs(pull) - l1, 0.0)
        entering = np.argsort(-excess)[: max(8, np.count_nonzero(w))]
        entering = entering[excess[entering] > noise + 1e-12 * l1[entering]]
        if not len(entering) or value >= last:
            # Rounding may swallow the last gain, which is at least the square of the excess.
            return w / norms, bool(excess.max(initial=0.0) ** 2 <= 1e-14 * value + noise**2)
        signs, last = np.sign(w), value
        signs[entering] = np.sign(pull[entering])
    return w / norms, False


def _value(A: Array, b: Array, l1: Array, w: Array) -> float:
    return float(np.sum((A @ w - b) ** 2) / 2 + l1 @ np.abs(w))


def _best_with_signs(A: Array, b: Array, l1: Array, w: Array, signs: Array) -> Array:
    """With the signs fixed the penalty is linear. Weights that would change sign leave the set."""
    w, active = w.copy(), np.flatnonzero((signs != 0) | (l1 == 0))
    while len(active):
        columns, now, own, sign = A[:, active], w[active], l1[active], signs[active]
        R = _triangle(columns)
        step = np.zeros(len(active))
        for _ in range(2):  # The second round refines the first.
            descent = (b - columns @ (now + step)) @ columns - own * sign
            step += substitute(R, substitute_transposed(R, descent))
        crossing = ((now + step) * sign < 0) & (own > 0)
        if not crossing.any():
            w[active] = now + step
            break
        lengths = np.where(crossing, -now / np.where(crossing, step, 1.0), np.inf)
        to_first = np.where(lengths <= lengths.min(), 0.0, now + lengths.min() * step)
        projected = np.where(crossing, 0.0, now + step)
        if _value(columns, b, own, projected) < _value(columns, b, own, to_first):
            w[active], active = projected, active[~crossing]
        else:
            w[active], active = to_first, active[lengths > lengths.min()]
    return w


def _triangle(columns: Array) -> Array:
    R = cholesky_factor(columns.T @ columns, _WELL_APART**2)
    if R is not None:
        return R
    return np.asarray(np.linalg.qr(np.vstack([columns, _SHIFT * np.eye(columns.shape[1])]), "r"))
