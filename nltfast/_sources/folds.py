"""Which fold a row belongs to: a function of its position alone, never of blocks or threads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._support.arrays import Array

MOST_FOLDS = 1000


def scramble(numbers: Array, seed: int) -> Array:
    """A uniform 32-bit hash of each number."""
    keys = np.random.SeedSequence(seed).generate_state(3, np.uint64) | np.uint64(1)
    mixed = numbers.astype(np.uint64) + keys[0]
    for key in (0x9E3779B97F4A7C15, keys[1], keys[2]):
        mixed *= np.uint64(key)
        mixed ^= mixed >> np.uint64(32)
    return mixed >> np.uint64(32)


@dataclass(frozen=True, eq=False)
class Folds(ABC):
    count: int

    @abstractmethod
    def of(self, start: int, stop: int) -> Array:
        """The folds of these rows."""

    @property
    def dtype(self) -> Any:
        return np.min_scalar_type(self.count - 1)


@dataclass(frozen=True, eq=False)
class SeededFolds(Folds):
    """Each run of `count` rows is dealt out to the folds, from a random one on.

    So sizes differ by one at most without knowing N, and sorted data is stratified.
    """

    seed: int

    def of(self, start: int, stop: int) -> Array:
        k = self.count
        first = scramble(np.arange(start // k, -(-stop // k)), self.seed) * np.uint64(k) >> 32
        deals = (np.add.outer(np.arange(k), np.arange(k)) % k).astype(self.dtype)
        return deals.take(first.astype(np.intp), axis=0).reshape(-1)[start % k :][: stop - start]


@dataclass(frozen=True, eq=False)
class ConsecutiveFolds(Folds):
    rows: int

    def of(self, start: int, stop: int) -> Array:
        sizes = self.rows // self.count + (np.arange(self.count) < self.rows % self.count)
        within = np.diff(np.clip(np.cumsum(sizes), start, stop), prepend=start)
        return np.repeat(np.arange(self.count, dtype=self.dtype), within)


@dataclass(frozen=True, eq=False)
class GivenFolds(Folds):
    numbers: Array

    def of(self, start: int, stop: int) -> Array:
        return self.numbers[start:stop]


class Subset(NamedTuple):
    """The rows inside one fold, or all those outside it."""

    folds: Folds
    fold: int
    inside: bool

    def mask(self, start: int, stop: int) -> Array:
        return (self.folds.of(start, stop) == self.fold) == self.inside
