"""The loss of one row, as a function of its target y and its score w·Φ(x)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nltfast._support.arrays import Array
from nltfast._support.options import flag

# Each subclass with a name enters itself, so that a saved model can name its loss.
LOSSES: dict[str, type["Loss"]] = {}


@dataclass(frozen=True)
class Loss(ABC):
    """A frozen dataclass whose fields are its options. Methods work cell by cell on arrays."""

    name: ClassVar[str]
    distribution: ClassVar[str | None] = None
    """That of y, if this is its negative log-likelihood. Without one, `stderr` is None."""
    parabola: ClassVar[tuple[float, float] | None] = None
    """(a, b), if near a score of 0 the loss is a·(score - b·y)² and a constant."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls

    @property
    def classifies(self) -> bool:
        """Whether y holds two labels, which the methods then get as ±1."""
        return False

    @property
    def error(self) -> "Loss":
        """The loss whose mean is E_in, E_val and `Model.error`."""
        return ZeroOne() if self.classifies else self

    @abstractmethod
    def value(self, y: Array, score: Array) -> Array: ...

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array, Array]:
        """The value, the slope and the curvature along the score, each as a new array."""
        raise ValueError(f"The {self.name} loss has no derivatives, which this solver needs.")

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
        margin, size = y * score, np.abs(score)
        odds = np.exp(-np.minimum(size, 600.0))
        odds[size > 600.0] = 0.0  # Smaller numbers would make slow, subnormal products.
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        slope = -y * np.where(margin > 0, rarer, likelier)
        return np.maximum(-margin, 0.0) + np.log1p(odds), slope, rarer * likelier

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def inverse_link(self, score: Array) -> Array:
        return 1 / (1 + np.exp(-score))


class ZeroOne(Loss):
    """1 for a mistake. A score of 0 stands for the negative class."""

    name = "zero-one"
    classifies = True

    def value(self, y: Array, score: Array) -> Array:
        return np.where(np.isnan(score), np.nan, (score > 0) != (y > 0))
