"""The covariances that take passes of their own. docs/inference.md derives each."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.quartiles import interquartile_range, step_of_ties
from nltfast._losses import Loss, Pearson
from nltfast._model.covariance import Covariance
from nltfast._model.minimum import Minimum, precision_of
from nltfast._model.term_freedom import own_freedom
from nltfast._support.arrays import Array

# A level with no residual near 0 gets a vast error from this, and leaves the others theirs.
_KERNEL_FLOOR = 1e-5
# Counts have a dispersion other than their loss's if chance would give theirs less often than this.
_CLEAR = 1e-3
# Ties are allowed for if they add this share to the variance.
_TIES_MATTER = 0.25


class Errors(NamedTuple):
    covariance: Covariance | None
    """None where too few rows are left to show the curvature."""
    findings: dict[str, Any]
    """Fields of `FitStatistics`."""


def errors_at(minimum: Minimum, loss: Loss, wald: Covariance | None = None) -> Errors:
    """For any loss with standard errors but squares. `wald` is for a dispersion of 1, if known."""
    if loss.weighs_trials and not loss.classifies:
        return _proportions(minimum, loss, wald or _likelihood(minimum, loss, None).covariance)
    if loss.smoothing is None:
        return _likelihood(minimum, loss, wald)
    if loss.smoothing.width:
        return _huber(minimum, loss.smoothing.width)
    return _quantile(minimum, loss.smoothing.quantile)


def _information(
    y: Array, score: Array, precision: Array, loss: Loss, level: float = 1.0, slope: float = 0.0
) -> Array:
    """The curvature u that the loss expects, times a dispersion of level + slope·u."""
    u = precision * Pearson(loss).derivatives(y, score)[2]
    return u * (level + slope * u)


def _is_canonical(loss: Loss) -> bool:
    """Whether its curvature is the same for any y, and so is the one that it expects."""
    curvature = loss.derivatives(np.array([0.25, 0.5]), np.zeros(2))[2]
    return bool(curvature[0] == curvature[1])


def _pearson_moments(
    y: Array, score: Array, precision: Array, loss: Loss, y_mean: float
) -> list[Array]:
    squares, _, curvature = Pearson(loss).derivatives(y, score)
    squares, u = precision * squares, precision * curvature
    counted = 1.0 - loss.saturated(y, score, y_mean)
    deviance = precision * loss.deviance(y, score)
    return [counted, u, u * u, squares, squares * u, np.square(precision - 1), deviance]


class _Dispersion(NamedTuple):
    """Sums of Pearson's squared residuals and of the information u, over unsaturated rows."""

    rows: float
    u: float
    u_squared: float
    squares: float
    squares_by_u: float
    unequal_weights: float
    deviance: float

    @classmethod
    def at(cls, minimum: Minimum, loss: Loss) -> "_Dispersion":
        y_mean = float(minimum.design.statistics.y_mean[0])
        return cls(*minimum.sums(_pearson_moments, loss, y_mean))

    def findings(self, minimum: Minimum, used: float) -> dict[str, Any]:
        """For the weights as they were given."""
        unit, freedom = minimum.weighing.unit, self.rows - used
        dispersion = self.squares * unit / freedom if freedom > 0 else None
        return {"deviance": self.deviance * unit, "pearson_dispersion": dispersion}

    def is_clear(self, used: float) -> bool:
        """Dean and Lawless's test, with the skew of a χ²."""
        from scipy.special import chdtr

        if not self.rows > used:
            return False
        ratio = self.squares_by_u / self.u * self.rows / (self.rows - used)
        freedom = self.u**2 / (self.u_squared + 1) * (1 - used / self.rows)
        below = chdtr(freedom, freedom * ratio)
        # Relative weights leave the scale open, so with those it may be too large as well.
        return bool(1 - below < _CLEAR or (below < _CLEAR and self.unequal_weights > 1e-9))

    def line(self) -> tuple[float, float]:
        """The level and slope of the dispersion along u, as shares of its mean."""
        mean, u_mean = self.squares / self.rows, self.u / self.rows
        spread = self.u_squared - self.u * u_mean
        if mean <= 1 or spread <= 1e-9 * self.u_squared:
            return 1.0, 0.0
        slope = min(max((self.squares_by_u - self.u * mean) / spread, 0.0), (mean - 1) / u_mean)
        return 1 - slope * u_mean / mean, slope / mean


def misfit(minimum: Minimum, loss: Loss) -> dict[str, Any]:
    """The deviance and the dispersion, of a fit whose errors do not give them."""
    return _Dispersion.at(minimum, loss).findings(minimum, minimum.rank)


def _likelihood(minimum: Minimum, loss: Loss, wald: Covariance | None) -> Errors:
    minimum = minimum._replace(whole_rows=loss.tests_dispersion)
    sums = _Dispersion.at(minimum, loss)
    if minimum.repeats:
        sums = sums._replace(unequal_weights=0.0)
    is_known = loss.knows_dispersion
    if loss.tests_dispersion:
        is_known = not sums.is_clear(minimum.rank if minimum.P is None else 0)
        if is_known and wald:
            return Errors(wald, sums.findings(minimum, minimum.rank))
    if _is_canonical(loss):
        bread = meat = minimum.known_products(sums.u, _information, loss)
    else:
        bread = meat = minimum.products(_information, loss)
    level, slope = sums.line() if loss.knows_dispersion and not is_known else (1.0, 0.0)
    if slope:
        meat = minimum.products(_information, loss, level, slope)
    cholesky = minimum.factor(bread)
    if not np.array_equal(cholesky.kept, minimum.kept):
        return Errors(None, sums.findings(minimum, minimum.rank))
    root, used = minimum.sandwich(cholesky, bread, meat)
    variance = np.full(1, meat.mean / bread.mean / bread.mean)
    findings = sums.findings(minimum, used)
    if is_known:
        return Errors(Covariance(root, variance, np.asarray(np.inf)), findings)
    if not sums.rows > used:
        return Errors(Covariance(root, variance * np.nan, np.asarray(0.0)), findings)
    dispersion = sums.squares / (sums.rows - used)
    findings |= own_freedom(minimum, bread, cholesky, measured=False)
    if loss.knows_dispersion:
        findings["dispersion"] = dispersion
    return Errors(Covariance(root, variance * dispersion, np.asarray(np.inf)), findings)


def _is_fraction(y: Array, score: Array, precision: Array) -> list[Array]:
    return [(y > 0) * (y < 1) * 1.0]


def _proportions(minimum: Minimum, loss: Loss, wald: Covariance | None) -> Errors:
    """Wald's, scaled as by R's quasibinomial if the rows clearly vary more than trials would."""
    by_row = minimum._replace(repeats=False)
    # Rows of just 0 and 1 may count each outcome apart, and so say nothing of the dispersion.
    if wald is None or not by_row.sums(_is_fraction)[0]:
        return Errors(wald, {})
    sums, trials = _Dispersion.at(by_row, loss), by_row.weighing.unit
    powers = {"u": 1, "u_squared": 2, "squares": 1, "squares_by_u": 2}
    scaled = {name: getattr(sums, name) * trials**power for name, power in powers.items()}
    sums = sums._replace(**scaled, unequal_weights=0.0)
    if not sums.is_clear(minimum.rank):
        return Errors(wald, {})
    dispersion = max(sums.squares / (sums.rows - minimum.rank), sums.squares_by_u / sums.u)
    return Errors(wald._replace(variance=wald.variance * dispersion), {"dispersion": dispersion})


def _huber_moments(y: Array, score: Array, precision: Array, threshold: float) -> list[Array]:
    size = np.abs(y - score)
    return [precision * (size <= threshold), np.square(precision * np.minimum(size, threshold))]


def _huber(minimum: Minimum, threshold: float) -> Errors:
    rows, (rows_within, pull) = minimum.observations, minimum.sums(_huber_moments, threshold)
    if not rows_within:
        return Errors(None, {})
    within, bread = rows_within / rows, minimum.products(precision_of)
    has_precisions = minimum.design.runner.weighted and not minimum.repeats
    meat = minimum.products(precision_of, 2) if has_precisions else bread
    cholesky = minimum.factor(bread, 2 * within)
    root, used = minimum.sandwich(cholesky, bread, meat)
    # However small the threshold, the fit brings a row for each term within it.
    has_spare_rows = rows > used and rows_within - used >= min(used, (rows - used) / 4)
    if not (has_spare_rows and np.array_equal(cholesky.kept, minimum.kept)):
        return Errors(None, {})
    correction = 1 + used / rows * (1 - within) / within
    variance = pull / (rows - used) * (correction / within) ** 2
    findings = own_freedom(minimum, bread, cholesky, measured=False)
    errors = Errors(Covariance(root, np.full(1, variance), np.asarray(np.inf)), findings)
    # The fit moves smoothly within the threshold of a tied value, and jumps the rest of the gap.
    jump = max(step_of_ties(minimum.design, minimum.w) - 2 * threshold, 0.0)
    return _allowing_for_ties(errors, jump, rows)


def _kernel(y: Array, score: Array, precision: Array, width: float) -> Array:
    """Epanechnikov's, of residual / width."""
    share = np.minimum(np.abs(y - score), width) / width
    return precision * np.maximum(0.75 * (1 - share**2), _KERNEL_FLOOR)


def _quantile(minimum: Minimum, quantile: float) -> Errors:
    design, rows = minimum.design, minimum.observations
    deviation = interquartile_range(design, minimum.w) / 1.34
    step = step_of_ties(design, minimum.w)
    # A narrower kernel would see the ties of one value, and not the density among values.
    width = max(deviation * _bandwidth(quantile, rows), step, 1e-150)
    bread, meat = minimum.products(_kernel, width), minimum.products(precision_of, 2)
    cholesky = minimum.factor(bread, 1 / width)
    root, used = minimum.sandwich(cholesky, bread, meat)
    # The fit meets a row for each term, and those must not set the quartiles.
    if not (used < rows / 2 and np.array_equal(cholesky.kept, minimum.kept)):
        return Errors(None, {})
    variance = quantile * (1 - quantile) * (width / bread.mean) ** 2 * meat.mean
    rows_beyond = round(rows * min(quantile, 1 - quantile), 6)
    findings = own_freedom(minimum, bread, cholesky, measured=True, most=rows_beyond)
    errors = Errors(Covariance(root, np.full(1, variance), np.asarray(rows - used)), findings)
    return _allowing_for_ties(errors, step, rows)


def _allowing_for_ties(errors: Errors, step: float, rows: float) -> Errors:
    """The fit snaps to the values of y, by an error that more rows do not shrink."""
    covariance, rounding = errors.covariance, rows * step**2 / 12
    if covariance is None or rounding <= _TIES_MATTER * covariance.variance[0]:
        return errors
    covariance = covariance._replace(variance=covariance.variance + rounding)
    return Errors(covariance, {**errors.findings, "y_step": step})


def _bandwidth(quantile: float, rows: float) -> float:
    """Hall and Sheather's (1988), in deviations of normal noise."""
    normal = NormalDist()
    z = normal.inv_cdf(quantile)
    share = (1.5 * (normal.inv_cdf(0.975) * normal.pdf(z)) ** 2 / (2 * z**2 + 1) / rows) ** (1 / 3)
    tail = min(quantile, 1 - quantile)
    share = min(share, 0.9 * tail)
    return normal.inv_cdf(tail + share) - normal.inv_cdf(tail - share)
