"""The covariance of a model's weights, as a root. See "Standard errors" in docs/numerics.md."""

from typing import Any, NamedTuple

import numpy as np

from nltfast._losses import Loss
from nltfast._support.arrays import Array


class Covariance(NamedTuple):
    """The weights of target t have the covariance variance[t] · root @ root.T."""

    root: Array
    """For softmax, one for each class. Then root[j] @ root[k].T is that between two classes."""
    variance: Array
    freedom: Array
    """The residual degrees of freedom, a scalar."""

    @classmethod
    def of(cls, loss: Loss, root: Array, freedom: float, squares: Any) -> "Covariance":
        """For a loss with a distribution. The squares of gamma are Pearson's."""
        divisor = freedom if freedom > 0 else np.nan
        if loss.distribution == "normal":
            return cls(root, squares / divisor, np.asarray(freedom))
        # The loss is the negative log-likelihood, and the root is that of half its Hessian.
        if loss.distribution == "gamma":
            return cls(root, squares / divisor / 2, np.asarray(np.inf if freedom > 0 else freedom))
        return cls(root, np.full(1, 0.5), np.asarray(np.inf))


class ErrorRoot(NamedTuple):
    """The weights of each of these targets have the covariance variance · root @ root.T."""

    root: Array
    targets: slice
    variance: Array
