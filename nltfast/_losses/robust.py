"""The losses that grow only in step with a large residual."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from nltfast._losses.base import Loss, Smoothing
from nltfast._support.arrays import Array
from nltfast._support.errors import positive, probability
from nltfast._support.options import option, optional

# A threshold of this many deviations keeps 95% of the efficiency on normal noise.
HUBER_THRESHOLD = 1.345
# The width, in deviations, over which the median's loss is smoothed where one fit must do.
_MEDIAN_WIDTH = 0.1


@dataclass(frozen=True)
class Huber(Loss):
    """r² up to the threshold t, and then 2t·|r| - t², where r = y - score."""

    threshold: float | None = option(None, optional(positive))
    """None until a solver has found one. The methods need it."""

    name, degree = "huber", 2  # With a threshold that follows the scale of y.

    @property
    def smoothing(self) -> Smoothing:
        return Smoothing(Huber, self.threshold, HUBER_THRESHOLD)

    @property
    def held_out(self) -> Loss:
        return Absolute()

    @property
    def unit(self) -> float:
        assert self.threshold is not None
        return self.threshold

    def scale(self, mean_loss: float, y_mean: float) -> float:
        """One wild y can make the mean as large as it likes."""
        return min(mean_loss, self.unit**2)

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        excess = score - y
        held = np.clip(excess, -self.unit, self.unit)
        return held * (2 * excess - held), 2 * held, 2.0 * (held == excess)

    def working_derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        """The parabola with this curvature lies above the loss, so its steps gain."""
        value, slope, _ = self.derivatives(y, score)
        return value, slope, 2 / np.maximum(np.abs(y - score) / self.unit, 1)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss: quantile·r above the prediction, and (quantile - 1)·r below it."""

    quantile: float = option(0.5, probability)

    name, degree = "quantile", 1

    @property
    def smoothing(self) -> Smoothing:
        # At this factor, no quantile of equal values moves by more than the median's width.
        narrowing = 2 * math.sqrt(self.quantile * (1 - self.quantile))
        at = functools.partial(SmoothedQuantile, self.quantile)
        return Smoothing(at, 0.0, _MEDIAN_WIDTH * narrowing, self.quantile)

    def value(self, y: Array, score: Array) -> Array:
        residual = y - score
        return np.maximum(self.quantile * residual, (self.quantile - 1) * residual)


@dataclass(frozen=True)
class SmoothedQuantile(Loss):
    """The pinball loss with √(r² + width²) for |r|, which adds to it and smooths it."""

    quantile: float
    width: float

    @property
    def unit(self) -> float:
        return self.width

    def scale(self, mean_loss: float, y_mean: float) -> float:
        return min(mean_loss, self.width)

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        excess, tilt = (score - y) / self.width, 0.5 - self.quantile
        size = np.sqrt(excess * excess + 1)
        half = 0.5 / size
        value = self.width * (0.5 * size + tilt * excess)
        return value, excess * half + tilt, half * half * half * (4 / self.width)

    def working_derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        """The parabola with this curvature lies above the loss, so its steps gain."""
        value, slope, _ = self.derivatives(y, score)
        return value, slope, 0.5 / np.hypot(y - score, self.width)

    def duality_gap(self, y: Array, score: Array) -> Array:
        size = np.abs(y - score) / self.width
        smoothed = np.sqrt(size * size + 1)
        return self.width / 2 * size / (smoothed * (smoothed + size))


class Absolute(Loss):
    """|r|."""

    measure, degree = "absolute error", 1

    def value(self, y: Array, score: Array) -> Array:
        return np.abs(y - score)
