"""What a model keeps of its fit for standard errors and tests. See docs/inference.md."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nltfast._algebra.exact_bounds import HeldForm
from nltfast._algebra.penalty import Penalty
from nltfast._passes.listing import row_hashes
from nltfast._passes.sample import Rows
from nltfast._sources.reader import Reader
from nltfast._support.arrays import Array

COVARIANCES = ("classical", "HC1", "HC3")


class Covariance(NamedTuple):
    """The weights of target t have the covariance variance[t] · root @ root.T."""

    root: Array
    """For softmax, one for each class. Then root[j] @ root[k].T is that between two classes."""
    variance: Array
    """For least squares, that of the noise on a row of average weight."""
    freedom: float = math.inf
    """That of the residuals."""
    effective_terms: float | None = None
    """Their number, which a penalty lowers, where a sandwich has found it."""
    cov: str = "classical"
    robust_roots: Array | None = None
    """Unless that is classical: the covariance of target t is roots[t] @ roots[t].T."""
    dispersion: float | None = None
    """That of counts, where it is clearly not their loss's, and so is allowed for."""
    y_step: float | None = None
    """The gap between tied values of y, where it is allowed for."""
    term_freedom: Array | float = math.inf
    """Each term's own degrees of freedom: 0 for no test, and infinite where the usual one holds."""
    term_inflation: Array | float = 1.0
    """The factor by which each standard error is expected to be too small."""
    allows_F: bool = True
    """Whether it is known well enough as a whole for Wald's F."""
    unbounded: bool = False
    """Whether the terms without a test are those whose weights grow without bound."""

    @classmethod
    def of(cls, root: Array, freedom: float, squares: Array | None, unit: float) -> "Covariance":
        """From a root for half the Hessian, where an observation has on average the weight `unit`.

        With the squared residuals it is for least squares, and else for a known dispersion.
        """
        root = root if unit == 1 else root * math.sqrt(unit)
        if squares is None:
            return cls(root, np.full(1, 0.5))
        return cls(root, squares / unit / (freedom if freedom > 0 else np.nan), freedom)

    def parts(self) -> Iterator[tuple[slice, Array, Array]]:
        """Some targets, their root and their variances. All share one root, or each has its own."""
        roots, variance = self.root, self.variance
        if self.robust_roots is not None:
            roots, variance = self.robust_roots, np.ones(1)
        if roots.ndim == 2:
            yield slice(None), roots, variance
        else:
            yield from ((slice(t, t + 1), root, variance) for t, root in enumerate(roots))


class Deferred(NamedTuple):
    """What a wide fit needs to compute its covariance once that is asked for."""

    alpha: float
    penalty: Penalty
    rows: Rows | None
    """All training rows, where they are few. They are never stored."""
    reader: Reader | None = None
    """Otherwise the training data, which only the process that fitted has."""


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
    rows: Rows | None = None
    """The data, until `pure_error` has been taken from it. It never leaves the process."""
    repeats: bool = True
    """Whether sample weights count observations, as they did for every model that lacks this."""
    mean_weight: float = 1.0
    """That of a row, or 1 if weights count copies of rows."""
    deviance: float | None = None
    """Σ weight·deviance, of a likelihood of numbers other than squares."""
    pearson_dispersion: float | None = None
    """Of the same: Σ weight·(y - μ)² / variance(μ), over the residuals' degrees of freedom."""
    has_offsets: bool = False
    bounds: Array | None = None
    """The (2, D) limits of the raw weights. Both ends of a weight that is held are its value."""
    held_form: HeldForm | None = None

    def with_pure_error(self) -> "FitStatistics":
        if self.rows is None:
            return self
        X, y, weight = self.rows.X, self.rows.y, self.rows.weight
        _, firsts, groups = np.unique(row_hashes(X), return_index=True, return_inverse=True)
        if len(firsts) == len(X):
            return self._replace(rows=None)
        # About a member of each group, so that an offset in y takes no digits.
        y = y - y[firsts][groups]
        sums = np.zeros((len(firsts), y.shape[1]))
        np.add.at(sums, groups, y * weight[:, None])
        means = sums / np.bincount(groups, weight)[:, None]
        error = weight @ np.square(y - means[groups]) / weight.sum()
        return self._replace(rows=None, pure_error=error, distinct_rows=len(firsts))
