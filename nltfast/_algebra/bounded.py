"""The minimum of a small dense quadratic within bounds. See "Bounds" in docs/numerics.md."""

import numpy as np

from nltfast._algebra.cholesky import cholesky_factor, substitute, substitute_transposed
from nltfast._support.arrays import EPS, Array

# Added to a unit diagonal, the first of these that gives a factor makes dependent terms solvable.
_SHIFTS = 10.0 ** np.arange(-15, 1)


def solve_bounded(H: Array, gradient: Array, start: Array, low: Array, high: Array) -> Array:
    """Minimise gradient·(w - start) + (w - start)·H(w - start) / 2, for low <= w <= high.

    H is symmetric and positive semidefinite. A weight that ends at a bound equals it exactly.
    The start may be out of bounds. One that is near the minimum costs one or two factors.
    """
    norms = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1.0))
    box = _Box(
        H / norms / norms[:, None], gradient / norms, *((np.array([low, high]) - start) * norms)
    )
    step = box.minimum()
    w = np.clip(start + step / norms, low, high)
    return np.where(step <= box.low, low, np.where(step >= box.high, high, w))


class _Box:
    """The same for a step from 0, with a unit diagonal. Many bounds are taken or left at once."""

    def __init__(self, H: Array, gradient: Array, low: Array, high: Array) -> None:
        self.H, self.gradient, self.low, self.high = H, gradient, low, high

    def minimum(self) -> Array:
        x = np.clip(0.0, self.low, self.high)
        free = self.inside(x) | self.pulled_inward(x)
        # The value falls in every round, so no set of bounds comes twice.
        while True:
            best = self.settled(x, free, hold_all=True)
            if not self.gain(x, best) > 0:
                best = self.settled(x, free, hold_all=False)
            if not self.gain(x, best) > 0:
                return x
            x, leaving = best, self.pulled_inward(best)
            if not leaving.any():
                return x
            free = self.inside(x) | leaving

    def inside(self, x: Array) -> Array:
        return (self.low < x) & (x < self.high)

    def pulled_inward(self, x: Array) -> Array:
        """Marks the weights at a bound that would gain more than rounding by leaving it."""
        slope = self.gradient + self.H @ x
        noise = 8 * EPS * (np.abs(self.gradient) + np.abs(x).sum())
        pulled = ((slope < -noise) & (x < self.high)) | ((slope > noise) & (x > self.low))
        return pulled & ~self.inside(x)

    def gain(self, x: Array, other: Array) -> float:
        return float((x - other) @ (self.gradient + self.H @ (x + other) / 2))

    def settled(self, x: Array, free: Array, hold_all: bool) -> Array:
        """The minimum over the free weights, of which those that cross a bound are held there.

        To hold all of them at once is quick. To hold only the first is sure to gain.
        """
        x, moving = x.copy(), np.flatnonzero(free)
        while len(moving):
            now, step = x[moving], self.newton_step(x, moving)
            x[moving] = clipped = np.clip(now + step, self.low[moving], self.high[moving])
            held = clipped != now + step
            if not held.any():
                break
            if not hold_all:
                lengths = np.where(held, (clipped - now) / np.where(held, step, 1.0), np.inf)
                held = lengths <= lengths.min()
                x[moving] = np.where(held, clipped, now + lengths.min() * step)
            moving = moving[~held]
        return x

    def newton_step(self, x: Array, moving: Array) -> Array:
        block = self.H[moving][:, moving]
        factors = (cholesky_factor(block + shift * np.eye(len(block))) for shift in _SHIFTS)
        R = next(each for each in factors if each is not None)
        slope = (self.gradient + self.H @ x)[moving]
        return -substitute(R, substitute_transposed(R, slope))
