"""Prediction intervals from the sizes of held-out residuals."""

from typing import NamedTuple

import numpy as np

from nltfast._support.arrays import Array

# Kept in equal ratios from the largest down, so that every tail has the same relative precision.
_KEPT = 500


class ResidualQuantiles(NamedTuple):
    """For each target, a new |residual| is at most sizes[i] with probability levels[i]."""

    sizes: Array
    levels: Array

    @classmethod
    def of(cls, residuals: Array, weight: Array) -> "ResidualQuantiles":
        """From the (targets, n) residuals. The new row is as likely to take any of n + 1 ranks."""
        order, n = np.argsort(np.abs(residuals), axis=1), len(weight)
        levels = weight[order].cumsum(axis=1) / (weight.sum() + weight.mean())
        kept = n - np.unique(np.geomspace(1, n, _KEPT).round().astype(int))[::-1]
        return cls(np.take_along_axis(np.abs(residuals), order, axis=1)[:, kept], levels[:, kept])

    def half_widths(self, level: float) -> Array:
        """Where the rows are too few for the level, the largest grows as Student's tail does."""
        from scipy.special import stdtrit

        place = np.minimum((self.levels < level).sum(axis=1), self.levels.shape[1] - 1)
        sizes, reached = (each[np.arange(len(place)), place] for each in self)
        rows = reached / (1 - reached)
        tail = stdtrit(rows, (1 - level) / 2) / stdtrit(rows, (1 - reached) / 2)
        return sizes * np.maximum(tail, 1.0)
