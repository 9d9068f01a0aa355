"""Small dense least squares with bounds or a lasso penalty, by one active set.

A weight is *held* at a bound, or at 0 by its penalty. Between such values the objective is
quadratic. See "Bounds" in docs/numerics.md, and "The lasso" in docs/wide.md.
"""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.cholesky import cholesky_factor, factorize, substitute, substitute_transposed
from nltfast._algebra.systems import triangle_of
from nltfast._support.arrays import EPS, Array

# Below this distance between equilibrated columns, a Gram matrix gives way to a QR.
_WELL_APART = 1e-4
# Makes a dependent set solvable: its step runs along the null direction until a weight is held.
_SHIFT = 1e-14


def solve_rows(
    A: Array,
    b: Array,
    start: Array,
    l1: float = 0.0,
    low: Array | float = -np.inf,
    high: Array | float = np.inf,
) -> tuple[Array, bool]:
    """Minimise ‖Aw - b‖² + l1·‖w‖₁ for low <= w <= high, and say whether that was reached.

    The start may be out of bounds. One that is near the minimum costs one or two factors.
    """
    # With powers of two as the scales, a weight that is held comes back exactly.
    norms = np.ldexp(1.0, np.frexp(np.linalg.norm(A, axis=0))[1])
    A, low, high = A / norms, low * norms, high * norms
    problem = _Problem(A, b, A.T @ A, l1 / 2 / norms, low, high)
    w, reached = problem.minimum(np.clip(start * norms, low, high))
    return w / norms, reached


def solve_bounded(H: Array, gradient: Array, start: Array, low: Array, high: Array) -> Array:
    """The same for gradient·(w - start) + (w - start)·H(w - start) / 2."""
    A, b = factorize(H.copy()).least_squares_form(-gradient[:, None])
    return solve_rows(A, A @ start + b[:, 0], start, 0.0, low, high)[0]


class _Problem(NamedTuple):
    """‖Aw - b‖² / 2 + l1·|w|, where the columns of A have lengths near 1."""

    A: Array
    b: Array
    gram: Array
    l1: Array
    low: Array
    high: Array

    def value(self, w: Array) -> float:
        return float(np.sum((self.A @ w - self.b) ** 2) / 2 + self.l1 @ np.abs(w))

    def held(self, w: Array) -> Array:
        return (w == self.low) | (w == self.high) | ((w == 0) & (self.l1 > 0))

    def minimum(self, w: Array) -> tuple[Array, bool]:
        """The value falls in every round, so no set of held weights comes twice."""
        leaving, last = np.zeros(len(w)), np.inf
        for _ in range(20 + 4 * len(w)):
            w = self.settled(w, leaving)
            held, pull = self.held(w), (self.b - self.A @ w) @ self.A
            # What a held weight gains for each unit that it rises, or falls.
            rising = (w < self.high) * (pull - np.where(w < 0, -self.l1, self.l1))
            falling = (w > self.low) * (-pull - np.where(w > 0, -self.l1, self.l1))
            gains = held * np.maximum(rising, falling)
            noise = 16 * EPS * (np.linalg.norm(self.b) + np.abs(w).sum())
            best = np.argsort(-gains)[: max(8, np.count_nonzero(~held))]
            # A zero of the lasso must stay exact. A bound may hold much back by a tiny slope.
            least = np.where(self.l1 > 0, noise + 1e-12 * self.l1, 0.0)
            best = best[gains[best] > least[best]]
            value = self.value(w)
            if not len(best) or value >= last:
                # Rounding may swallow what is left, which is at least the square of the gain.
                return w, bool(gains.max(initial=0.0) ** 2 <= 1e-14 * value + noise**2)
            leaving, last = np.zeros(len(w)), value
            leaving[best] = np.sign(rising - falling)[best]
        return w, False

    def settled(self, w: Array, leaving: Array) -> Array:
        """The minimum over the free weights, and those that are `leaving` up (1) or down (-1).

        Any that would pass a value which holds them stay there.
        """
        signs = np.where(w == 0, leaving, np.sign(w)) * (self.l1 > 0)
        low = np.where(signs > 0, np.maximum(self.low, 0.0), self.low)
        high = np.where(signs < 0, np.minimum(self.high, 0.0), self.high)
        moving = ~self.held(w) | (leaving != 0)
        while moving.any():
            step = np.zeros(len(w))
            step[moving] = self.newton_step(w, signs, moving)
            clipped = np.clip(w + step, low, high)
            passing = clipped != w + step
            if not passing.any():
                return clipped
            # To hold all of them at once is quick. To hold only the first is sure to gain.
            lengths = np.divide(clipped - w, step, out=np.full(len(w), np.inf), where=passing)
            first = lengths <= lengths.min()
            to_first = np.where(first, clipped, np.clip(w + lengths.min() * step, low, high))
            if self.value(clipped) < self.value(to_first):
                w, moving = clipped, moving & ~passing
            else:
                w, moving = to_first, moving & ~first
        return w

    def newton_step(self, w: Array, signs: Array, moving: Array) -> Array:
        columns, slopes = self.A[:, moving], (self.l1 * signs)[moving]
        residual, step = self.b - self.A @ w, np.zeros(len(slopes))
        R = cholesky_factor(self.gram[np.ix_(moving, moving)], _WELL_APART**2)
        if R is None:
            shift = _SHIFT * np.eye(len(step), len(step) + 1)
            R = triangle_of(np.vstack([np.c_[columns, residual], shift]))
            return substitute(R, R[:-1, -1] - substitute_transposed(R, slopes))
        for _ in range(2):  # The second round refines the first.
            descent = (residual - columns @ step) @ columns - slopes
            step += substitute(R, substitute_transposed(R, descent))
        return step
