"""What growth must know of a loss beyond its derivatives: where to start, and what is noise.

y and the scores have one value for each row, or with three or more classes a line for each class.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nltfast._losses import Huber, Logistic, Loss, Quantile, Softmax, Squared
from nltfast._solvers.robust import HUBER_THRESHOLD, MEDIAN_SIZE
from nltfast._support.arrays import Array

# Keeps the target of a row with a slope and no curvature within this distance of its score.
LONGEST_STEP = 1e8
# A classifier's prior allows for this many times the variance of its present scores, which the
# prior itself holds back. Its terms share that, so it is half for a model of this many: otherwise
# scores and prior drive each other up in a large one.
HEADROOM, SHARING_TERMS = 12.0, 10
# A raw classifier pays up to this for the mean square of its scores, which moves no fit that has a
# minimum by a noticeable amount. On n separable rows it pays (MARGIN_ROWS / n)², so that the loss
# stays too small for a further term to gain anything by lowering it.
MOST_RESTRAINT, MARGIN_ROWS = 1e-3, 10
# The width, in robust deviations, over which the median's loss is rounded. That moves the median
# of skewed noise by under a hundredth of a deviation.
MEDIAN_THRESHOLD = 0.15
# A residual of more robust deviations than this is an outlier, which no further term will fit.
OUTLIER = 3.0
# A robust fit is the same if y is held to this many times its usual size, and sums keep digits.
WILDEST = 1e10
# No threshold is smaller than this, for y of size 1: the rest is rounding.
LEAST_THRESHOLD = 1e-14


@dataclass(frozen=True)
class Restrained(Logistic):
    """With penalty·score² added, which gives separable data a minimum in any units of X."""

    penalty: float

    def value(self, y: Array, score: Array) -> Array:
        return super().value(y, score) + self.penalty * score**2

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        value, slope, curvature = super().derivatives(y, score)
        pull = self.penalty * score
        return value + pull * score, slope + 2 * pull, curvature + 2 * self.penalty


@dataclass(frozen=True)
class Family:
    """A smooth loss with a link, such as Poisson's. y stays as it is."""

    loss: Loss
    raw: bool
    """Whether the terms are monomials, which have no ridge and need not include the constant."""
    is_squared: ClassVar[bool] = False
    power: ClassVar[int] = 2
    """A row's error grows with this power of its residual."""
    least_gain: ClassVar[float] = 0.0
    """A round that takes less than this off the sum of the held-out errors makes no progress."""

    def standardised(self, y: Array, weight: Array | None) -> tuple[Array, float, float]:
        """y as growth sees it, and the centre and the scale that take scores back to y's units."""
        return y, 0.0, 1.0

    def start(self, y: Array, weight: Array) -> Array:
        """The score of the constant model, or one near it. The extra row keeps it finite."""
        return self.loss.link((y @ weight + (y.max() or 1) / len(y)) / (weight.sum() + 1 / len(y)))

    def smooth(self, y: Array, scores: Array, weight: Array, terms: int) -> Loss:
        """The loss to descend from these scores, which so many terms give."""
        return self.loss

    def noise(self, slope: Array, curvature: Array, weight: Array, terms: int) -> float:
        """What a useless term takes off the summed loss by chance: for squares, the variance."""
        rows = len(weight)
        return (slope**2 @ weight) / (2 * curvature @ weight) * rows / max(rows - terms, 1)

    def prior_scale(self, variance: float, residual_variance: float, terms: int) -> float:
        """What stands in for the variance of y in the prior, from that of the present scores."""
        return variance + residual_variance

    def errors(self, y: Array, scores: Array) -> Array:
        """Each held-out row's loss, less that of a perfect prediction."""
        with np.errstate(over="ignore"):
            return np.clip(self.loss.value(y, scores) - self._least(y), 0, 1e100)

    def hopeless(self, errors: Array) -> float:
        """The part of the mean of these errors that no model removes, and that hides progress."""
        return 0.0

    def mean_loss(self, errors: Array, y: Array, weight: Array | None, scale: float) -> Array:
        """From means of `errors` on these rows, in the units of y."""
        return errors + np.average(self._least(y), weights=weight)

    def _least(self, y: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            perfect = self.loss.link(y)
            return np.where(np.isfinite(perfect), self.loss.value(y, perfect), 0.0)


class Squares(Family):
    is_squared = True

    def standardised(self, y: Array, weight: Array | None) -> tuple[Array, float, float]:
        # The mean of a constant can miss it by rounding. A raw constant is a term like any other.
        centre = 0.0 if self.raw else np.clip(np.average(y, 0, weight), y.min(), y.max())
        scale = root_mean_square(y - centre, weight)
        return (y - centre) / scale, centre, scale

    def start(self, y: Array, weight: Array) -> Array:
        return np.zeros(())  # y is centred.

    def errors(self, y: Array, scores: Array) -> Array:
        return self.loss.value(y, scores)

    def mean_loss(self, errors: Array, y: Array, weight: Array | None, scale: float) -> Array:
        return errors * scale**2


class Classes(Family):
    """y is ±1. Each class's own loss, given the scores of the others, is the logistic one."""

    # On separable data the loss falls for ever, by ever less.
    least_gain = 0.25

    def start(self, y: Array, weight: Array) -> Array:
        share = ((y > 0) @ weight + 0.5) / (weight.sum() + 1)
        return np.log(share) if y.ndim == 2 else self.loss.link(share)

    def smooth(self, y: Array, scores: Array, weight: Array, terms: int) -> Loss:
        if not self.raw:
            return Logistic()
        return Restrained(min(MOST_RESTRAINT, (MARGIN_ROWS / len(y)) ** 2) / weight.sum())

    def noise(self, slope: Array, curvature: Array, weight: Array, terms: int) -> float:
        """Half the mean of χ² with one degree of freedom, since the loss is a log-likelihood."""
        return 0.5

    def prior_scale(self, variance: float, residual_variance: float, terms: int) -> float:
        return HEADROOM * (variance + 1) / (1 + terms / SHARING_TERMS)

    def errors(self, y: Array, scores: Array) -> Array:
        return self.loss.value(y, scores)[..., 0, :] if y.ndim == 2 else self.loss.value(y, scores)

    def mean_loss(self, errors: Array, y: Array, weight: Array | None, scale: float) -> Array:
        return errors


class Robust(Family):
    """Huber's loss and the median's. Both descend Huber's, whose threshold follows the residuals.

    Since that falls from round to round, held-out rows are judged by their absolute error.
    """

    power = 1

    def standardised(self, y: Array, weight: Array | None) -> tuple[Array, float, float]:
        centre = 0.0 if self.raw else _median(y, weight)
        scale = _deviation(y - centre, weight) or 1.0
        return np.clip(y - centre, -WILDEST * scale, WILDEST * scale) / scale, centre, scale

    def start(self, y: Array, weight: Array) -> Array:
        return np.asarray(_median(y, weight))

    def smooth(self, y: Array, scores: Array, weight: Array, terms: int) -> Loss:
        multiple = HUBER_THRESHOLD if isinstance(self.loss, Huber) else MEDIAN_THRESHOLD
        deviation = _deviation(y - scores, weight) * math.sqrt(len(y) / max(len(y) - terms, 1))
        return Huber(max(multiple * deviation, LEAST_THRESHOLD))

    def errors(self, y: Array, scores: Array) -> Array:
        return np.abs(y - scores)

    def hopeless(self, errors: Array) -> float:
        return float(np.maximum(errors - OUTLIER * _deviation(errors, None), 0).mean())

    def mean_loss(self, errors: Array, y: Array, weight: Array | None, scale: float) -> Array:
        return errors * scale * (1 if isinstance(self.loss, Huber) else 0.5)


def family_of(loss: Loss, raw: bool) -> Family:
    if isinstance(loss, Logistic | Softmax):
        return Classes(loss, raw)
    if isinstance(loss, Huber | Quantile):
        return Robust(loss, raw)
    return Squares(loss, raw) if isinstance(loss, Squared) else Family(loss, raw)


def derivatives(loss: Loss, y: Array, scores: Array) -> tuple[Array, Array, Array]:
    """The value, the slope, and the curvature of the parabola that stands in for each row."""
    value, slope, curvature = loss.derivatives(y, scores)
    if isinstance(loss, Huber) and loss.threshold:
        # Its straight parts have no curvature. This parabola lies above them, so its steps gain.
        return value, slope, 2 / np.maximum(np.abs(y - scores) / loss.threshold, 1)
    return value, slope, np.maximum(curvature, np.abs(slope) / LONGEST_STEP) + 1e-200


def offset_of(scores: Array, line: int) -> Array | float:
    """What the other classes take from the score of this one, to give its log odds."""
    if len(scores) == 1:
        return 0.0
    others = np.delete(scores, line, axis=0)
    highest = others.max(axis=0)
    return highest + np.log(np.exp(others - highest).sum(axis=0))


def root_mean_square(values: Array, weight: Array | None = None) -> float:
    """Or 1 for zeros. The squares themselves might overflow."""
    largest = np.abs(values).max()
    return largest * math.sqrt(np.average((values / largest) ** 2, 0, weight)) if largest else 1.0


def _median(values: Array, weight: Array | None) -> float:
    if weight is None or not np.ptp(weight):
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))


def _deviation(residual: Array, weight: Array | None) -> float:
    """A robust one. Where most rows are met exactly, as the zeros of a y can be, of the others."""
    size = np.abs(residual)
    if not (middle := _median(size, weight)) and size.any():
        middle = _median(size[size > 0], None if weight is None else weight[size > 0])
    return middle / MEDIAN_SIZE
