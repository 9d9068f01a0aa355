"""Prediction intervals from held-out residuals."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._support.arrays import Array

# Kept in equal ratios from the largest down, so that every tail has the same relative precision.
_KEPT = 300


class Tail(NamedTuple):
    """sizes[i] ends the central interval that holds the share levels[i] of new residuals."""

    sizes: Array
    levels: Array
    median: float = 0.0

    @classmethod
    def of(cls, residuals: Array, weight: Array) -> "Tail":
        """The upper one. A new row is as likely to take any of n + 1 ranks."""
        order, n = np.argsort(residuals), len(weight)
        shares = weight[order].cumsum() / (weight.sum() + weight.mean())
        first = min(int(np.searchsorted(shares, 0.5, "right")), n - 1)
        kept = n - np.unique(np.geomspace(1, n - first, _KEPT).round().astype(int))[::-1]
        levels = np.maximum(2 * shares[kept] - 1, 0.01)
        return cls(residuals[order[kept]], levels, float(residuals[order[max(first - 1, 0)]]))

    def end(self, level: float) -> float:
        """Where the rows are too few for the level, the largest grows as Student's tail does."""
        from scipy.special import stdtrit

        place = min(int(np.searchsorted(self.levels, level)), len(self.levels) - 1)
        reached = self.levels[place]
        rows = max(reached / (1 - reached), 0.5)
        growth = stdtrit(rows, (1 - level) / 2) / stdtrit(rows, (1 - reached) / 2)
        return self.median + (self.sizes[place] - self.median) * max(growth, 1.0)


class HeldOutErrors(NamedTuple):
    """Of one target: the two tails of (y - mean) / (the loss's deviation at that mean × scale).

    The scale is exp(w·Φ), for a basis whose inputs are the model's and then its score.
    """

    below: Tail
    above: Tail
    basis: Basis | None = None
    w: Array | None = None

    def scales(self, X: Array, scores: Array) -> Array:
        if self.basis is None or self.w is None:
            return np.ones(len(X))
        return np.exp(self.basis.evaluate(np.column_stack([X, scores]), self.w[None])[0])
