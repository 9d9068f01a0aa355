"""The covariance for Huber's loss and for a quantile. docs/inference.md derives both."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nltfast._algebra.cholesky import factorize
from nltfast._algebra.rank import Rounding, zeroing_of_dropped
from nltfast._algebra.systems import System
from nltfast._design.design import Design
from nltfast._design.quartiles import interquartile_range
from nltfast._losses import Huber, Loss, Quantile
from nltfast._model.covariance import Covariance
from nltfast._support.arrays import Array

# A level with no residual near 0 gets a vast error from this, and leaves the others theirs.
_KERNEL_FLOOR = 1e-5


@dataclass(frozen=True)
class _Pull(Loss):
    """The square of the residual, held to the threshold. Its Newton system is ZᵀZ."""

    threshold: float

    def value(self, y: Array, score: Array) -> Array:
        return np.square(np.minimum(np.abs(y - score), self.threshold))

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        return self.value(y, score), np.zeros(score.shape), np.full(score.shape, 2.0)


@dataclass(frozen=True)
class _Within(Loss):
    """1 for a residual within the threshold."""

    threshold: float

    def value(self, y: Array, score: Array) -> Array:
        return (np.abs(y - score) <= self.threshold).astype(float)


@dataclass(frozen=True)
class _Kernel(Loss):
    """Epanechnikov's, of residual / width. It is the curvature too."""

    width: float

    def value(self, y: Array, score: Array) -> Array:
        share = np.minimum(np.abs(y - score), self.width) / self.width
        return np.maximum(0.75 * (1 - share**2), _KERNEL_FLOOR)

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        return (kernel := self.value(y, score)), np.zeros(score.shape), kernel.copy()


def has_sandwich(loss: Loss) -> bool:
    return isinstance(loss, Huber | Quantile)


class Sandwich(NamedTuple):
    """A minimum w of Σ weight·loss + ‖Pw‖² over the kept terms, in the design's basis."""

    design: Design
    w: Array
    P: Array | None
    kept: Array
    by_qr: bool

    def covariance(self, loss: Loss) -> Covariance | None:
        """None where too few rows are left to show the curvature."""
        if isinstance(loss, Huber):
            return self._huber(loss.unit)
        assert isinstance(loss, Quantile)
        return self._quantile(loss.quantile)

    def _huber(self, threshold: float) -> Covariance | None:
        rows, (gram, squares) = self.design.marginals.weight, self._system(_Pull(threshold))
        within = float(self.design.totals(_Within(threshold), self.w[None])[0]) / rows
        if not (within and (found := self._root(gram, 1 / within, gram))):
            return None
        root, used = found
        # However small the threshold, the fit brings a row for each term within it.
        if not (rows > used and within * rows - used >= min(used, (rows - used) / 4)):
            return None
        correction = 1 + used / rows * (1 - within) / within
        variance = squares / (rows - used) * (correction / within) ** 2
        return Covariance(root, np.full(1, variance), np.asarray(np.inf))

    def _quantile(self, quantile: float) -> Covariance | None:
        rows = self.design.marginals.weight
        deviation = interquartile_range(self.design, self.w) / 1.34
        width = max(deviation * _bandwidth(quantile, rows), 1e-300)
        bread, gram = (self._system(each)[0] for each in (_Kernel(width), _Pull(0.0)))
        if not (found := self._root(bread, width, gram)):
            return None
        root, used = found
        # The fit meets a row for each term, and those must not set the quartiles.
        if not used < rows / 2:
            return None
        variance = quantile * (1 - quantile) * (width / 2) ** 2
        return Covariance(root, np.full(1, variance), np.asarray(rows - used))

    def _system(self, loss: Loss) -> tuple[System, float]:
        """Σ weight·zzᵀ·curvature / 2, and Σ weight·value."""
        systems, sums = self.design.newton_system(loss, self.w, self.by_qr)
        return systems.training(), float(sums.loss)

    def _root(self, bread: System, scale: float, meat: System) -> tuple[Array, float] | None:
        """Of H⁻¹·meat·H⁻¹, where H = bread + scale·PᵀP; and the effective number of terms."""
        basis, D = self.design.basis, len(self.w)
        P = None if self.P is None else self.P * math.sqrt(scale)
        rounding = Rounding.of(basis, self.design.marginals)
        cholesky = bread.factorize(P, np.zeros((D, 1)), rounding, ~self.kept).cholesky
        if not np.array_equal(cholesky.kept, self.kept):
            return None
        inverse = cholesky.orthonormal(D)
        used = self.kept.sum() if P is None else np.trace(bread.transformed_gram(inverse))
        root = inverse @ factorize(meat.transformed_gram(inverse)).root()
        return root + zeroing_of_dropped(basis, cholesky, root), float(used)


def _bandwidth(quantile: float, rows: float) -> float:
    """Hall and Sheather's (1988), in deviations of normal noise."""
    normal = NormalDist()
    z = normal.inv_cdf(quantile)
    share = (1.5 * (normal.inv_cdf(0.975) * normal.pdf(z)) ** 2 / (2 * z**2 + 1) / rows) ** (1 / 3)
    tail = min(quantile, 1 - quantile)
    share = min(share, 0.9 * tail)
    return normal.inv_cdf(tail + share) - normal.inv_cdf(tail - share)
