"""The loss of one row, as a function of its target y and its score w·Φ(x)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import positive, probability
from nltfast._support.options import flag, option, optional

# Each subclass with a name enters itself, so that a saved model can name its loss.
LOSSES: dict[str, type["Loss"]] = {}
# exp of less than minus this would make slow, subnormal products.
_LARGEST_EXPONENT = 600.0
# A row is saturated if its loss has less curvature than this, where 1 is typical.
SATURATED = 1e-6


@dataclass(frozen=True)
class Loss(ABC):
    """A frozen dataclass whose fields are its options. Methods work cell by cell on arrays."""

    name: ClassVar[str]
    distribution: ClassVar[str | None] = None
    """That of y, if this is its negative log-likelihood. Without one, `stderr` is None."""
    parabola: ClassVar[tuple[float, float] | None] = None
    """(a, b), if near a score of 0 the loss is a·(score - b·y)² and a constant."""
    y_domain: ClassVar[str | None] = None
    """In words, the y that `admits` lets through: all above some limit."""
    joint: ClassVar[bool] = False
    """Whether a row has one loss for all columns of y. Then w has a row for each of them."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls

    @property
    def classifies(self) -> bool:
        """Whether y holds two labels, which the methods then get as ±1."""
        return False

    @property
    def has_probabilities(self) -> bool:
        """Whether the inverse link gives those of the classes."""
        return self.distribution in ("bernoulli", "categorical")

    @property
    def error(self) -> "Loss":
        """The loss whose mean is E_in, E_val and `Model.error`."""
        return ZeroOne() if self.classifies else self

    @property
    def unit(self) -> float:
        """A change of the score over which the curvature may change altogether."""
        return 1.0

    def scale(self, mean_loss: float, y_mean: float) -> float:
        """What a gain in the mean loss is small or large against."""
        return abs(mean_loss)

    def admits(self, y: Array) -> Array:
        return np.ones(y.shape, bool)

    def saturated(self, y: Array, score: Array, y_mean: float) -> Array:
        """Marks the rows whose loss has all but reached a limit that no finite score reaches."""
        return np.zeros(score.shape, bool)

    @abstractmethod
    def value(self, y: Array, score: Array) -> Array: ...

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        """The value, the slope and the curvature along the score, each as a new array."""
        raise ValueError(f"The {self.name} loss has no derivatives, which this solver needs.")

    def slope(self, y: Array, score: Array) -> Array:
        """The slope alone, which may cost less, and need only be right beside the largest ones."""
        return self.derivatives(y, score)[1]

    def curvature_times(self, y: Array, score: Array, change: Array) -> Array:
        """How the slope changes with a small change of the score."""
        return self.derivatives(y, score)[2] * change

    def link(self, mean: Array) -> Array:
        """The score that predicts this mean of y."""
        return mean

    def inverse_link(self, score: Array) -> Array:
        return score


@dataclass(frozen=True)
class Squared(Loss):
    """(score - y)²."""

    classify: bool = flag(False)

    name, distribution, parabola = "squared", "normal", (1.0, 1.0)

    @property
    def classifies(self) -> bool:
        return self.classify

    def value(self, y: Array, score: Array) -> Array:
        return np.square(score - y)

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        return self.value(y, score), 2 * (score - y), np.full(score.shape, 2.0)


class Logistic(Loss):
    """ln(1 + exp(-y·score)). The inverse link gives the probability of y = +1."""

    name, distribution, parabola = "logistic", "bernoulli", (1 / 8, 2.0)
    classifies = True

    def value(self, y: Array, score: Array) -> Array:
        return np.maximum(-y * score, 0.0) + np.log1p(np.exp(-np.abs(score)))

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        # Working in place halves the time, since each new array is new memory to touch.
        margin, odds = y * score, np.abs(score)
        in_range = odds <= _LARGEST_EXPONENT
        np.minimum(odds, _LARGEST_EXPONENT, out=odds)
        np.exp(np.negative(odds, out=odds), out=odds)
        odds *= in_range
        likelier = 1 + odds
        np.reciprocal(likelier, out=likelier)
        # The maximum chooses between the odds and 1 with no branch, which signs would defeat.
        slope = np.maximum(odds, margin <= 0)
        slope *= likelier
        slope *= y
        value = np.log1p(odds)
        value -= np.minimum(margin, 0.0, out=margin)
        odds *= likelier
        odds *= likelier
        return value, np.negative(slope, out=slope), odds

    def slope(self, y: Array, score: Array) -> Array:
        odds = y * score
        np.exp(np.minimum(odds, _LARGEST_EXPONENT, out=odds), out=odds)
        return np.divide(y, np.subtract(-1.0, odds, out=odds), out=odds)

    def saturated(self, y: Array, score: Array, y_mean: float) -> Array:
        return self.derivatives(y, score)[2] < SATURATED

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def inverse_link(self, score: Array) -> Array:
        return 1 / (1 + np.exp(-score))


class Softmax(Loss):
    """-ln of the probability of the row's own class, which is exp(score) as a share of the sum.

    The last two axes of y and of the scores are classes and rows. A row has one value, so there the
    axis of classes has length 1.
    """

    name, distribution = "softmax", "categorical"
    classifies = joint = True

    def value(self, y: Array, score: Array) -> Array:
        return self.derivatives(y, score)[0]

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        """The curvature is only the diagonal of the row's Hessian."""
        below, own = score - score.max(axis=-2, keepdims=True), y > 0
        odds, top = np.exp(np.maximum(below, -_LARGEST_EXPONENT)), below == 0
        # The likeliest class is kept out of the sum, so that numbers near 0 have all their digits.
        rest = np.sum(odds - top, axis=-2, keepdims=True) + (top.sum(axis=-2, keepdims=True) - 1)
        share = 1 / (1 + rest)
        probability, complement = odds * share, (rest + (1 - odds)) * share
        value = np.log1p(rest) - np.sum(below * own, axis=-2, keepdims=True)
        return value, probability * ~own - complement * own, probability * complement

    def slope(self, y: Array, score: Array) -> Array:
        return self.inverse_link(score) - (y > 0)

    def curvature_times(self, y: Array, score: Array, change: Array) -> Array:
        probability = self.inverse_link(score)
        return probability * (change - np.sum(probability * change, axis=-2, keepdims=True))

    def saturated(self, y: Array, score: Array, y_mean: float) -> Array:
        return self.inverse_link(score).min(axis=-2) < SATURATED

    def link(self, mean: Array) -> Array:
        """From the mean of each column of ±1."""
        logs = np.log(np.maximum((mean + 1) / 2, EPS))
        return logs - logs.mean()

    def inverse_link(self, score: Array) -> Array:
        odds = score - score.max(axis=-2, keepdims=True)
        np.exp(np.maximum(odds, -_LARGEST_EXPONENT, out=odds), out=odds)
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds


class LogLink(Loss):
    """The prediction is μ = exp(score)."""

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def inverse_link(self, score: Array) -> Array:
        return np.exp(score)


class Poisson(LogLink):
    """μ - y·ln μ, for counts."""

    name, distribution, y_domain = "poisson", "poisson", "0 or more"

    def admits(self, y: Array) -> Array:
        return y >= 0

    def scale(self, mean_loss: float, y_mean: float) -> float:
        """The two parts of the loss cancel where μ is near e."""
        return abs(mean_loss) + (y_mean or 1.0)

    def saturated(self, y: Array, score: Array, y_mean: float) -> Array:
        return (y == 0) & (np.exp(score) < SATURATED * (y_mean or 1.0))

    def value(self, y: Array, score: Array) -> Array:
        return np.exp(score) - y * score

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(np.maximum(score, -_LARGEST_EXPONENT))
        return mean - y * score, mean - y, mean

    def slope(self, y: Array, score: Array) -> Array:
        return np.exp(score) - y


class Gamma(LogLink):
    """y/μ + ln μ, for amounts whose spread grows in step with their mean."""

    name, distribution, y_domain = "gamma", "gamma", "above 0"

    def admits(self, y: Array) -> Array:
        return y > 0

    def scale(self, mean_loss: float, y_mean: float) -> float:
        return abs(mean_loss) + 1.0

    def value(self, y: Array, score: Array) -> Array:
        return y * np.exp(-score) + score

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        ratio = y * np.exp(-score)
        return ratio + score, 1 - ratio, ratio


class GammaSpread(Loss):
    """What the gamma loss needs for its standard errors, in the place of derivatives.

    The value is Pearson's (y/μ - 1)², and the curvature that of the gamma loss at y = μ.
    """

    def value(self, y: Array, score: Array) -> Array:
        return np.square(y * np.exp(-score) - 1)

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        return self.value(y, score), np.zeros(score.shape), np.ones(score.shape)


@dataclass(frozen=True)
class Huber(Loss):
    """r² up to the threshold t, and then 2t·|r| - t², where r = y - score."""

    threshold: float | None = option(None, optional(positive))
    """None until a solver has found one. The methods need it."""

    name = "huber"

    @property
    def unit(self) -> float:
        assert self.threshold is not None
        return self.threshold

    def scale(self, mean_loss: float, y_mean: float) -> float:
        """One wild y can make the mean as large as it likes."""
        return min(mean_loss, self.unit**2)

    def value(self, y: Array, score: Array) -> Array:
        return self.derivatives(y, score)[0]

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        excess = score - y
        held = np.clip(excess, -self.unit, self.unit)
        return held * (2 * excess - held), 2 * held, 2.0 * (held == excess)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss: quantile·r above the prediction, and (quantile - 1)·r below it."""

    quantile: float = option(0.5, probability)

    name = "quantile"

    def value(self, y: Array, score: Array) -> Array:
        residual = y - score
        return np.maximum(self.quantile * residual, (self.quantile - 1) * residual)


@dataclass(frozen=True)
class SmoothedQuantile(Quantile):
    """The pinball loss with √(r² + width²) for |r|, which adds to it and smooths it."""

    width: float = 1.0

    @property
    def unit(self) -> float:
        return self.width

    def scale(self, mean_loss: float, y_mean: float) -> float:
        return min(mean_loss, self.width)

    def value(self, y: Array, score: Array) -> Array:
        return self.derivatives(y, score)[0]

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        excess, tilt = (score - y) / self.width, 0.5 - self.quantile
        size = np.sqrt(excess * excess + 1)
        half = 0.5 / size
        value = self.width * (0.5 * size + tilt * excess)
        return value, excess * half + tilt, half * half * half * (4 / self.width)


class ZeroOne(Loss):
    """1 for a mistake. A score of 0 stands for the negative class.

    Three or more classes lie along the last axis but one, and the highest score names the class.
    """

    name = "zero-one"
    classifies = True

    def value(self, y: Array, score: Array) -> Array:
        if y.ndim == 2 and len(y) > 2:
            wrong = score.argmax(axis=-2, keepdims=True) != y.argmax(axis=0)
            return np.where(np.isnan(score).any(axis=-2, keepdims=True), np.nan, wrong)
        return np.where(np.isnan(score), np.nan, (score > 0) != (y > 0))
