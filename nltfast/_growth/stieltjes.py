"""The polynomials that are orthonormal on a number's values, as far as those support them."""

from typing import NamedTuple

import numpy as np

from nltfast._features.polynomials import Orthonormal
from nltfast._growth.degrees import HIGHEST_DEGREE
from nltfast._support.arrays import EPS, Array

# Enough to follow two periods of a sine to eight digits.
SMOOTH_DEGREE = 20
# A polynomial has a root mean square of 1 on the values. If it has more than this halfway between
# them, it swings where new rows will fall, as high degrees do in the tail of a skewed input.
_WIDEST_SWING = 3.0
# A gap is wide if it spans this share of the range. Halfway across one, a polynomial may leave the
# line between its two sides by this many times their size.
_WIDE_GAP, _WIDEST_BULGE = 0.1, 3.0
# A norm below this, on values scaled to [-1, 1], is rounding: the distinct values are used up.
_LEAST_NORM = 1e-7
# A range of this many ulps is a constant that was rounded in several ways.
_CONSTANT_ULPS = 4


class Polynomials(NamedTuple):
    feature: Orthonormal
    stable_degree: int
    """Those of higher degrees swing between the values, and hold only at them."""
    values: Array


def orthonormal(x: Array, weight: Array, highest: int) -> Polynomials:
    """By Stieltjes's procedure. Few values that repeat, such as hours, take every degree."""
    values, which = np.unique(x, return_inverse=True)
    share = np.bincount(which, weight) / weight.sum()
    n = len(values)
    centre, half = values[0] / 2 + values[-1] / 2, values[-1] / 2 - values[0] / 2
    gain = 1 / half if half > _CONSTANT_ULPS * EPS * abs(centre) else 0.0
    repeat = 2 * n <= len(x) and n <= HIGHEST_DEGREE + 1

    u = (values - centre) * gain
    wide = np.flatnonzero(np.diff(u) > 2 * _WIDE_GAP)
    u = np.append(u, u[1:] / 2 + u[:-1] / 2)
    p = np.ones_like(u)
    q = np.zeros_like(u)
    norm = 0.0
    recurrence, stable_degree = [], 0
    for k in range(min(highest, HIGHEST_DEGREE if repeat else SMOOTH_DEGREE)):
        following = u * p
        mean = float(following[:n] * p[:n] @ share)
        following -= mean * p + norm * q
        last_norm, norm = norm, float(np.sqrt(following[:n] ** 2 @ share))
        if not norm > _LEAST_NORM:
            break
        p, q = following / norm, p
        if k == stable_degree and (k == 0 or _is_stable(p[:n], p[n:], wide)):
            stable_degree += 1
        elif not repeat:
            break
        recurrence.append((1 / norm, -mean / norm, last_norm / norm))
    feature = Orthonormal(float(centre), float(gain), tuple(recurrence))
    return Polynomials(feature, stable_degree, values)


def _is_stable(at_values: Array, halfway: Array, wide: Array) -> bool:
    sides = at_values[[wide, wide + 1]]
    bulges = np.abs(halfway[wide] - sides.mean(axis=0)) / np.abs(sides).max(axis=0, initial=1.0)
    swing = np.sqrt(halfway @ halfway / len(at_values))
    return bool(swing <= _WIDEST_SWING and (bulges <= _WIDEST_BULGE).all())
