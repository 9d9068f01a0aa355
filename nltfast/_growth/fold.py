"""The scores of one target on one split of the rows."""

from typing import NamedTuple

import numpy as np

from nltfast._growth.dictionary import Dictionary, Fit, Search
from nltfast._growth.score import Score
from nltfast._growth.working import Target, offset_of
from nltfast._losses import Logistic, Loss
from nltfast._losses.base import robust_deviation
from nltfast._support.arrays import Array

# Given terms have settled once a Newton step gains less than this share of the noise for each.
_SETTLED, _MOST_STEPS = 0.2, 20
# A robust fit is the same if y is held to this many times its usual size, and sums keep digits.
_LARGEST_Y = 1e10


class Response(NamedTuple):
    """One target, as (its y - centre) / scale. y has a row for each score: one, or one a class."""

    loss: Loss
    y: Array
    weight: Array
    offset: Array
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(
        cls, loss: Loss, y: Array, weight: Array, centred: bool = True, offset: Array | None = None
    ) -> "Response":
        """With weights of mean 1, and y of size 1 where the loss allows that."""
        y, weight = np.ascontiguousarray(y), weight / weight.mean()
        offset = np.zeros(len(weight)) if offset is None else offset
        if not loss.is_additive:
            return cls(loss, y, weight, offset)
        # The mean of a constant can miss it by rounding.
        centre = float(np.clip(loss.centre(y[0], weight), y.min(), y.max())) if centred else 0.0
        if loss.degree is None:
            return cls(loss, y - centre, weight, offset, centre)
        if loss.smoothing:
            scale = robust_deviation(y[0] - centre, weight) or 1.0
        else:
            scale = root_mean_square(y[0] - centre, weight)
        y = np.clip(y - centre, -_LARGEST_Y * scale, _LARGEST_Y * scale) / scale
        return cls(loss, y, weight, offset, centre, scale)

    def on(self, rows: Array) -> "Response":
        return self._replace(y=self.y[:, rows], weight=self.weight[rows], offset=self.offset[rows])

    @property
    def _as_loss_takes_it(self) -> Array:
        return self.y if self.loss.joint else self.y[0]

    def start(self) -> Array:
        """The constant of each score."""
        return Target(self.loss, self._as_loss_takes_it, self.weight, self.offset).start()

    def of_score(self, own: int, scores: Array) -> Target:
        """With the others' scores held, a class's softmax loss is the logistic one."""
        loss = Logistic() if self.loss.joint else self.loss
        return Target(loss, self.y[own], self.weight, self.offset + offset_of(scores, own))

    def errors(self, scores: Array) -> Array:
        """Each row's loss less that of a perfect prediction, times its weight."""
        loss, y = self.loss.held_out, self._as_loss_takes_it
        scores = np.broadcast_to(scores + self.offset, self.y.shape).reshape(y.shape)
        with np.errstate(over="ignore", invalid="ignore"):
            excess = loss.value(y, scores).reshape(-1) - loss.least(y)
        return np.fmin(np.maximum(excess, 0), 1e100) * self.weight

    @property
    def loss_unit(self) -> float:
        """The loss in the units of y, over that of the scaled y."""
        return self.scale ** (self.loss.degree or 0)

    def mean_losses(self, errors: Array) -> Array:
        """In the units of y, from sums of `errors` over these rows."""
        loss, means = self.loss.held_out, errors / self.weight.sum()
        if loss.degree:
            return means * self.scale**loss.degree
        return means + np.average(loss.least(self._as_loss_takes_it), weights=self.weight)


def root_mean_square(values: Array, weight: Array | None = None) -> float:
    """Or 1 for zeros. The squares themselves might overflow."""
    largest = float(np.abs(values).max())
    if not largest:
        return 1.0
    return largest * float(np.average((values / largest) ** 2, 0, weight)) ** 0.5


class Split(NamedTuple):
    """Rows of the sample."""

    train: Array
    test: Array


class Fold:
    def __init__(
        self, dictionary: Dictionary, response: Response, split: Split, scores: list[Score]
    ) -> None:
        self.dictionary, self.split, self.scores = dictionary, split, scores
        self.train, self.test = response.on(split.train), response.on(split.test)

    @classmethod
    def new(
        cls, dictionary: Dictionary, response: Response, split: Split, terms: Array, seed: int
    ) -> "Fold":
        """At the constant, with these terms yet to be weighed."""
        fold = cls(dictionary, response, split, [])
        constants = np.repeat(fold.train.start()[:, None], len(split.train), axis=1)
        for own, values in enumerate(constants):
            working = fold.train.of_score(own, constants).at(values, 1)
            w, ridge, squares = np.zeros((3, len(terms)))
            w[0] = values[0]
            fit = Fit(terms, w, ridge, squares, working.noise)
            search = dictionary.search(split.train, working, seed)
            fold.scores.append(Score(dictionary, search, split.train, fit, values))
        return fold

    @classmethod
    def on_all_rows(
        cls, dictionary: Dictionary, response: Response, fits: list[Fit], searches: list[Search]
    ) -> "Fold":
        rows = np.arange(response.y.shape[1], dtype=np.int32)
        scores = [
            Score(dictionary, search, rows, fit, dictionary.matrix(fit.terms, rows).times(fit.w))
            for fit, search in zip(fits, searches, strict=True)
        ]
        return cls(dictionary, response, Split(rows, rows[:0]), scores)

    @property
    def fits(self) -> list[Fit]:
        return [score.fit for score in self.scores]

    @property
    def size(self) -> int:
        """The terms of the score that has the most."""
        return max(len(fit.w) for fit in self.fits)

    def advance(self, strength: float, grows: bool, most: int) -> float:
        """The classes take turns. Returns the gain for each term, over the noise."""
        gains = []
        for own, score in enumerate(self.scores):
            target = self.train.of_score(own, np.array([each.values for each in self.scores]))
            gains.append(score.advance(target, strength, grows, most) / len(score.fit.w))
        return float(np.mean(gains))

    def settle(self, strength: float, most: int) -> None:
        """Weigh the present terms, of which each score keeps at most so many."""
        loss, is_bounded = self.train.loss, self.dictionary.bounds(self.fits[0].terms) is not None
        # One descent is all that a loss needs which neither a smoothing nor other classes change.
        for _ in range(_MOST_STEPS if loss.smoothing or loss.joint or is_bounded else 1):
            if self.advance(strength, False, most) < _SETTLED:
                return

    def held_out_scores(self) -> Array:
        """Of shape (1, scores, rows), or with 2 for their derivatives by the ridge's logarithm."""
        by_score = []
        for score in self.scores:
            w = score.fit.w[None]
            if self.dictionary.shares_ridge:
                w = np.vstack([w, score.w_derivative])
            by_score.append(self.dictionary.held_out_scores(score.fit, w, *self.split))
        return np.stack(by_score, axis=1)
