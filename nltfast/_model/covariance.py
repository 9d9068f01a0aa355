"""The covariance of a model's weights, as a root. See "Standard errors" in docs/numerics.md."""

import math
from typing import NamedTuple

import numpy as np

from nltfast._support.arrays import Array


class Covariance(NamedTuple):
    """The weights of target t have the covariance variance[t] · root @ root.T."""

    root: Array
    """For softmax, one for each class. Then root[j] @ root[k].T is that between two classes."""
    variance: Array
    """For least squares, that of the noise on a row of average weight."""
    freedom: Array
    """The residual degrees of freedom, a scalar."""

    @classmethod
    def of(cls, root: Array, freedom: float, squares: Array | None, unit: float) -> "Covariance":
        """From a root for half the Hessian, where an observation has on average the weight `unit`.

        With the squared residuals it is for least squares, and else for a known dispersion.
        """
        root = root * math.sqrt(unit)
        if squares is None:
            return cls(root, np.full(1, 0.5), np.asarray(np.inf))
        return cls(root, squares / unit / (freedom if freedom > 0 else np.nan), np.asarray(freedom))


class ErrorRoot(NamedTuple):
    """The weights of each of these targets have the covariance variance · root @ root.T."""

    root: Array
    targets: slice
    variance: Array
