"""Seeded data for examples: labels that a conic divides, and a surface in physical units."""

import numpy as np

from nltfast._support.arrays import Array
from nltfast._support.errors import non_negative, one_of, whole_number

__all__ = ["make_conic", "make_surface"]

# The weights of 1, u, v, u², uv and v² for each boundary, in its own axes.
_BOUNDARIES = {
    "circle": (0.5625, 0, 0, -1, 0, -1),
    "ellipse": (0.81, 0, 0, -1, 0, -3.24),
    "hyperbola": (-0.16, 0, 0, 1, 0, -1),
    "parabola": (0.5, 0, 1, -2, 0, 0),
    "line": (0, 0, 1, 0, 0, 0),
    "parallel lines": (0.2025, 0, 0, 0, 0, -1),
    "crossing lines": (0, 0, 0, 0, 1, 0),
}
_COS, _SIN = 0.8, 0.6
_WIDEST_MARGIN = 0.25


def make_conic(
    kind: str = "circle",
    N: int = 500,
    *,
    noise: float = 0.0,
    margin: float = 0.0,
    seed: int = 0,
) -> tuple[Array, Array]:
    """Uniform points in the square [-1, 1]², labelled by their side of a conic.

    The circle has radius 0.75, and the ellipse semi-axes 0.9 and 0.5; both are centred on the
    origin, with +1 inside. Every boundary is turned by about 37°, so its equation needs the
    mixed term.

    Parameters
    ----------
    kind : str
        "circle", "ellipse", "hyperbola", "parabola", "line", "parallel lines" or "crossing lines".
    N : int
        The number of points.
    noise : float
        The share of the labels that are flipped, from 0 to 1. The points do not depend on it.
    margin : float
        No point lies nearer to the boundary than this (to first order). At most 0.25.
    seed : int

    Returns
    -------
    X : ndarray of shape (N, 2)
    y : ndarray of shape (N,)
        The integers -1 and +1.

    Examples
    --------
    >>> from nltfast.datasets import make_conic
    >>> X, y = make_conic("circle", 200, margin=0.1)
    >>> nlt.fit_pocket(X, y, 2).E_in
    0.0
    """
    weights = _BOUNDARIES[one_of("kind", kind, list(_BOUNDARIES))]
    N = whole_number("N", N, 1)
    random = np.random.default_rng(whole_number("seed", seed))
    noise = non_negative("noise", noise)
    if noise > 1:
        raise ValueError(f"noise is the share of flipped labels, from 0 to 1; got {noise}.")
    margin = non_negative("margin", margin)
    if margin > _WIDEST_MARGIN:
        raise ValueError(
            f"margin={margin} leaves too little of the square; use {_WIDEST_MARGIN} or less."
        )
    X = np.empty((N, 2))
    y = np.empty(N, np.int64)
    filled = 0
    while filled < N:
        points = random.uniform(-1, 1, (min(N - filled, 1 << 16), 2))
        value, slope = _value_and_slope(weights, points)
        clear = np.abs(value) >= margin * slope
        rows = slice(filled, filled + int(clear.sum()))
        filled = rows.stop
        X[rows], y[rows] = points[clear], np.where(value[clear] > 0, 1, -1)
    y[random.choice(N, round(noise * N), replace=False)] *= -1
    return X, y


def _value_and_slope(weights: tuple[float, ...], points: Array) -> tuple[Array, Array]:
    constant, a, b, aa, ab, bb = weights
    u = _COS * points[:, 0] + _SIN * points[:, 1]
    v = _COS * points[:, 1] - _SIN * points[:, 0]
    value = constant + (a + aa * u + ab * v) * u + (b + bb * v) * v
    return value, np.hypot(a + 2 * aa * u + ab * v, b + ab * u + 2 * bb * v)


def make_surface(N: int = 1000, *, noise: float = 0.5, seed: int = 0) -> tuple[Array, Array]:
    """A reactor's yield over one day: a noisy polynomial of degree 3, in raw physical units.

    The three columns are uniform and independent:

    ======  ===========  ==================  ===========================
    column  quantity     unit                coded, from -1 to 1
    ======  ===========  ==================  ===========================
    0       pressure     Pa                  p = (x0 - 100,000) / 5,000
    1       temperature  K                   T = (x1 - 300) / 20
    2       timestamp    seconds since 1970  t = (x2 - 1.7e9) / 43,200
    ======  ===========  ==================  ===========================

    The yield, in percent, is 80 + 3p + 5T - 2t - 4p² + 3pT - 6T² + 2Tt - 3T³ + 2t³.

    Parameters
    ----------
    N : int
        The number of rows.
    noise : float
        The standard deviation of the normal noise in y. X does not depend on it.
    seed : int

    Returns
    -------
    X : ndarray of shape (N, 3)
    y : ndarray of shape (N,)

    Examples
    --------
    >>> from nltfast.datasets import make_surface
    >>> nlt.sweep_Q(*make_surface(), 5).best_Q
    3
    """
    N, noise = whole_number("N", N, 1), non_negative("noise", noise)
    random = np.random.default_rng(whole_number("seed", seed))
    centre, radius = np.array([1e5, 300, 1.7e9]), np.array([5e3, 20, 43_200])
    X = random.uniform(centre - radius, centre + radius, (N, 3))
    # Coded from the rounded X, so that without noise y is exactly a polynomial in it.
    p, T, t = ((X - centre) / radius).T
    y = 80 + p * (3 - 4 * p + 3 * T) + T * (5 + 2 * t - T * (6 + 3 * T)) + t * (2 * t * t - 2)
    return X, y + noise * random.standard_normal(N)
