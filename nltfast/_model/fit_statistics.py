"""What a model keeps of its fit for `describe`, beside the weights and their covariance."""

from typing import Any, NamedTuple

from nltfast._design.replicates import pure_error
from nltfast._passes.sample import Rows
from nltfast._support.arrays import Array

COVARIANCES = ("classical", "HC1", "HC3")


class FitStatistics(NamedTuple):
    penalized: bool | None
    """None for a classifier of release 0.1, which did not keep that, nor `y_mean`: it is NaN."""
    observations: float
    """The number of rows, or their total weight if that counts repeats."""
    y_mean: Array
    y_variance: Array
    alias_vectors: Array | None = None
    """The (D, dropped) weights of each dropped term less the kept terms that give it."""
    pure_error: Array | None = None
    """For each target, the mean square of y about the mean of the rows with the same inputs."""
    distinct_rows: int | None = None
    known_weight: float | None = None
    """With known errors, the sum of 1/σ² over the rows."""
    sigma: float | None = None
    """The known error, if all rows share it."""
    cov: str = "classical"
    robust_roots: Array | None = None
    """Unless that is classical: the covariance of target t is roots[t] @ roots[t].T."""
    rows: Rows | None = None
    """The data, until `pure_error` has been taken from it. It never leaves the process."""
    repeats: bool = True
    """Whether sample weights count observations, as they did for every model that lacks this."""
    dispersion: float | None = None
    """Of counts that clearly have another than their loss's. The covariance allows for it."""
    y_step: float | None = None
    """The gap between tied values of y, where the covariance allows for it."""
    term_freedom: Array | None = None
    """Each term's own degrees of freedom: 0 for no test, and infinite where the usual one holds."""
    term_inflation: Array | None = None
    """The factor by which each standard error is expected to be too small."""
    allows_F: bool = True
    """Whether the whole covariance is known well enough for Wald's F."""
    unbounded: bool = False
    """Whether the terms without a test are those whose weights grow without bound."""
    mean_weight: float = 1.0
    """That of a row, or 1 if weights count copies of rows."""
    deviance: float | None = None
    """Σ weight·deviance, of a likelihood of numbers other than squares."""
    pearson_dispersion: float | None = None
    """Of the same: Σ weight·(y - μ)² / variance(μ), over the residuals' degrees of freedom."""
    has_offsets: bool = False
    bounds: Array | None = None
    """The (2, D) limits of the raw weights. Both ends of a weight that is held are its value."""

    def with_pure_error(self) -> "FitStatistics":
        if self.rows is None:
            return self
        error, distinct = pure_error(self.rows)
        if distinct == len(self.rows.X):
            return self._replace(rows=None)
        return self._replace(rows=None, pure_error=error, distinct_rows=distinct)

    def __reduce__(self) -> tuple[Any, ...]:
        return FitStatistics, tuple(self.with_pure_error())
