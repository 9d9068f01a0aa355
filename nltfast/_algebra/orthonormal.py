"""Each input's own polynomials: those that are orthonormal on its values, or its plain powers."""

from typing import NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._support.arrays import EPS, Array, frozen
from nltfast._support.work import stretches

# Enough to follow two periods of a sine to eight digits.
SMOOTH_DEGREE = 20
# Evenly spaced levels, as the 24 hours or a month's 31 days, may take every degree up to this.
HIGHEST_DEGREE = 31
# Levels are evenly spaced if no gap is more than this times another.
EVEN_GAPS = 1.5
# A polynomial has a root mean square of 1 on the values. If it has more than this halfway between
# them, it swings where new rows will fall, as high degrees do in the tail of a skewed input.
WIDEST_SWING = 3.0
# A norm below this, on values scaled to [-1, 1], is rounding: the distinct values are used up.
LEAST_NORM = 1e-7
# A range of this many ulps is a constant that was rounded in several ways.
CONSTANT_ULPS = 4
# Inputs are taken in groups of about this many cells, which stay in the cache.
_GROUP_CELLS = 1 << 15


class Polynomials(NamedTuple):
    """With u = (x - centre[j])·gain[j] and (A, B, C) = recurrence[j, k], input j has

        p₀ = 1,    pₖ₊₁ = (A·u + B)·pₖ - C·pₖ₋₁    for k < degree[j].

    A factor is a pair (input, degree), of degree 1 or more.
    """

    centre: Array
    gain: Array
    recurrence: Array
    degree: Array

    @classmethod
    def orthonormal(
        cls, U: Array, weight: Array | None = None, highest: int | None = None
    ) -> "Polynomials":
        """Orthonormal in the weighted mean over the rows of U, as far as those support."""
        n, d = U.shape
        share = np.full(n, 1 / n) if weight is None else weight / weight.sum()
        low, high = U.min(axis=0), U.max(axis=0)
        centre, half = low / 2 + high / 2, high / 2 - low / 2
        gain = 1 / np.where(half > CONSTANT_ULPS * EPS * np.abs(centre), half, np.inf)
        top = HIGHEST_DEGREE if highest is None else min(highest, HIGHEST_DEGREE)
        recurrence, step = np.zeros((d, top, 3)), max(1, _GROUP_CELLS // n)
        for group in stretches(d, 0, step):
            u = np.ascontiguousarray(((U[:, group] - centre[group]) * gain[group]).T)
            recurrence[group] = _stieltjes(u, share, top)
        degree = np.count_nonzero(recurrence[:, :, 0], axis=1)
        return cls(*map(frozen, (centre, gain, recurrence[:, : degree.max()], degree)))

    @classmethod
    def powers(cls, gain: Array, degree: Array) -> "Polynomials":
        """The powers of x·gain."""
        recurrence = np.zeros((len(gain), degree.max(), 3))
        recurrence[:, :, 0] = np.arange(degree.max()) < degree[:, None]
        return cls(*map(frozen, (np.zeros(len(gain)), gain, recurrence, degree)))

    def values(self, U: Array, factors: Array) -> Array:
        """The (rows, factors) matrix of values. No row's result depends on the other rows."""
        return self._factors(U, factors, slopes=False)

    def derivatives(self, U: Array, factors: Array) -> Array:
        """Likewise each factor's derivative by its own input."""
        return self._factors(U, factors, slopes=True)

    def layout(self, inputs: Array, degrees: Array) -> tuple[Array, Array, Array]:
        """The kernel's arguments for products, each a row of factors that ends at a degree of 0."""
        top = np.zeros(len(self.degree), np.intp)
        np.maximum.at(top, inputs.ravel(), degrees.ravel().astype(np.intp))
        before = np.cumsum(top) - top
        owner = np.repeat(np.arange(len(top)), top)
        coefficients = self.recurrence[owner, np.arange(len(owner)) - before[owner]]
        steps = np.column_stack([self.centre[owner], self.gain[owner], coefficients])
        products = np.where(degrees > 0, before[inputs] + degrees, 0)
        return frozen(owner, np.int32), frozen(steps), frozen(products, np.int32)

    def _factors(self, U: Array, factors: Array, slopes: bool) -> Array:
        pairs = np.asarray(factors, np.intp).reshape(-1, 2)
        layout, rows = self.layout(pairs[:, :1], pairs[:, 1:]), np.arange(len(U), dtype=np.int32)
        return _kernels.polynomial_products(frozen(U, np.float64), rows, *layout, slopes)


def _stieltjes(u: Array, share: Array, top: int) -> Array:
    """The recurrence for each row of u, by Stieltjes's procedure; zeros past its last degree."""
    n, recurrence = u.shape[1], np.zeros((len(u), top, 3))
    halfway, even = _gaps(u)
    u = np.hstack([u, halfway])
    p, q, last_norm = np.ones_like(u), np.zeros_like(u), np.zeros(len(u))
    alive = np.ones(len(u), bool)
    for k in range(top):
        following = u * p
        mean = (following[:, :n] * p[:, :n]) @ share
        following -= mean[:, None] * p + last_norm[:, None] * q
        squares = following**2
        norm, swing = np.sqrt(squares[:, :n] @ share), np.sqrt(squares[:, n:].sum(axis=1) / n)
        calm = (k < SMOOTH_DEGREE) & (swing <= WIDEST_SWING * norm)
        alive &= (norm > LEAST_NORM) & (calm | even | (k == 0))
        if not alive.any():
            break
        A = 1 / np.where(alive, norm, np.inf)
        recurrence[:, k] = np.column_stack([A, -mean * A, last_norm * A])
        p, q, last_norm = following * A[:, None], p, norm
    return recurrence


def _gaps(u: Array) -> tuple[Array, Array]:
    """The points halfway between neighbouring rows, and whether the values are even levels."""
    u = np.sort(u, axis=1)
    gaps = np.diff(u, axis=1)
    real = gaps > LEAST_NORM
    levels = 1 + real.sum(axis=1)
    narrowest = gaps.min(axis=1, where=real, initial=np.inf)
    even = gaps.max(axis=1, initial=0) <= EVEN_GAPS * narrowest
    repeated = 2 * levels <= u.shape[1]
    return u[:, 1:] - gaps / 2, even & repeated & (levels <= HIGHEST_DEGREE + 1)
