"""The losses that fit the mean of y."""

from dataclasses import dataclass

import numpy as np

from nltfast._losses.base import SATURATED, Loss
from nltfast._losses.links import LARGEST_EXPONENT, LOG
from nltfast._support.arrays import Array
from nltfast._support.options import flag


@dataclass(frozen=True)
class Squared(Loss):
    """(score - y)²."""

    classify: bool = flag(False)

    name, title, measure = "squared", "Least squares", "squared error"
    is_quadratic = is_likelihood = True
    parabola, deviance_per_loss = (1.0, 1.0), 1.0

    @property
    def classifies(self) -> bool:
        return self.classify

    def value(self, y: Array, score: Array) -> Array:
        return np.square(score - y)

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        return self.value(y, score), 2 * (score - y), np.full(score.shape, 2.0)


class LogLink(Loss):
    """The prediction is μ = exp(score)."""

    link, y_domain = LOG, "0 or more"

    def admits(self, y: Array) -> Array:
        return y >= 0

    def scale(self, mean_loss: float, y_mean: float) -> float:
        """The parts of the loss can cancel, as Poisson's do where μ is near e."""
        return abs(mean_loss) + (y_mean or 1.0)

    def saturated(self, y: Array, score: Array, y_mean: float) -> Array:
        return (y == 0) & (np.exp(score) < SATURATED * (y_mean or 1.0))


class Poisson(LogLink):
    """μ - y·ln μ, for counts."""

    name = "poisson"
    is_likelihood = knows_dispersion = True

    def variance(self, mean: Array) -> Array:
        return mean

    def value(self, y: Array, score: Array) -> Array:
        return np.exp(score) - y * score

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(np.maximum(score, -LARGEST_EXPONENT))
        return mean - y * score, mean - y, mean

    def slope(self, y: Array, score: Array) -> Array:
        return np.exp(score) - y


class Gamma(LogLink):
    """y/μ + ln μ, for amounts whose spread grows in step with their mean."""

    name, y_domain = "gamma", "above 0"
    is_likelihood = True

    def admits(self, y: Array) -> Array:
        return y > 0

    def scale(self, mean_loss: float, y_mean: float) -> float:
        return abs(mean_loss) + 1.0

    def variance(self, mean: Array) -> Array:
        return np.square(mean)

    def value(self, y: Array, score: Array) -> Array:
        return y * np.exp(-score) + score

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        ratio = y * np.exp(-score)
        return ratio + score, 1 - ratio, ratio
