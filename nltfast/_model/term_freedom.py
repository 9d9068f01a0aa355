"""Which terms rest on too few rows for the usual test. See "Few rows" in docs/inference.md."""

import math
from typing import Any

import numpy as np

from nltfast._algebra.cholesky import Cholesky
from nltfast._design.sandwich import SumShares
from nltfast._losses import Loss
from nltfast._model.minimum import Minimum, Products, precision_of
from nltfast._support.arrays import Array

# With this much freedom, a test that takes it for infinite rejects 8% of true nulls, and not 5%.
ENOUGH_FREEDOM = 10.0
# Where the noise is measured on all rows, a term needs only enough rows for a near-normal mean.
_ENOUGH_TO_AVERAGE = 5.0
# A term has no test if more than this share of its variance comes from rows that show no noise.
_MOST_UNSEEN = 0.1
# A smaller share of a direction is rounding.
_ROUNDING = 1e-9


def directions_of_terms(minimum: Minimum, cholesky: Cholesky) -> tuple[Array, Array]:
    """Orthonormal polynomials; and for each raw term, its weights in them as a unit vector."""
    basis, d = minimum.design.basis, minimum.design.terms.d
    orthonormal = cholesky.orthonormal(basis.terms.D)
    with np.errstate(all="ignore"):  # Raw weights may overflow, and a dropped term has none.
        raw = basis.to_monomials(minimum.in_use(orthonormal, cholesky), np.zeros(d), np.ones(d))
        directions = np.nan_to_num(raw / np.hypot.reduce(raw, axis=1, keepdims=True))
    return orthonormal, directions * minimum.kept[:, None]


def own_freedom(
    minimum: Minimum, bread: Products, cholesky: Cholesky, *, measured: bool, most: float = math.inf
) -> dict[str, Any]:
    """As `freedom_from`, in a pass of its own. `cholesky` is the factor of the bread."""
    if minimum.P is not None:  # There are no tests to correct.
        return {}
    job = SumShares(bread.rows, *directions_of_terms(minimum, cholesky))
    return freedom_from(minimum, minimum.design.runner.run(job), measured=measured, most=most)


def freedom_from(
    minimum: Minimum, shares: Array, *, measured: bool, shrunk: bool = False, most: float = math.inf
) -> dict[str, Any]:
    """Fields of `FitStatistics`.

    `measured` says that each term's error is measured on its own rows, and `shrunk` that it takes
    their residuals as they are, which leverage has made too small. `most` bounds any freedom.
    """
    squares, leverage, unseen = shares
    spare = max(minimum.observations - minimum.rank, 1.0)
    freedom = np.clip(1 / np.maximum(squares, 1e-300), 1.0, max(min(spare, most), 1.0))
    freedom[unseen > _MOST_UNSEEN] = 0.0
    few = minimum.kept & (freedom < (ENOUGH_FREEDOM if measured else _ENOUGH_TO_AVERAGE))
    # Wald's F inverts the whole covariance, whose many entries each add their error.
    tested = minimum.rank - minimum.design.terms.has_constant
    found: dict[str, Any] = {}
    if measured and tested**2 * squares[minimum.kept].mean() > 1.5:
        found["allows_F"] = False
    if few.any():
        found["term_freedom"] = np.where(few, freedom, np.inf)
    if few.any() and shrunk:
        expected = np.maximum(1 - leverage, 1e-300) * minimum.observations / spare
        found["term_inflation"] = np.where(few, np.maximum(expected**-0.5, 1.0), 1.0)
    return found


def _unsaturated(y: Array, score: Array, precision: Array, loss: Loss, y_mean: float) -> Array:
    return precision * ~loss.saturated(y, score, y_mean)


def unbounded_terms(minimum: Minimum, loss: Loss) -> Array:
    """Marks those that only saturated rows determine, whose weights therefore have no limit."""
    y_mean = float(minimum.design.statistics.y_mean[0])
    cholesky = minimum.factor(minimum.products(precision_of))
    orthonormal, directions = directions_of_terms(minimum, cholesky)
    others = minimum.products(_unsaturated, loss, y_mean).system
    held, axes = np.linalg.eigh(others.transformed_gram(orthonormal))
    return np.square(directions @ axes[:, held < _ROUNDING]).sum(axis=1) > _ROUNDING
