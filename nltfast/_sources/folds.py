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


def sorted_into(numbers: Array, count: int) -> list[Array]:
    """For each of `count` folds, the places at which `numbers` has it."""
    edges = np.cumsum(np.bincount(numbers, minlength=count))[:-1]
    return np.split(np.argsort(numbers, kind="stable").astype(np.int32), edges)


@dataclass(frozen=True, eq=False)
class Folds(ABC):
    count: int

    @abstractmethod
    def of(self, start: int, stop: int) -> Array:
        """The folds of these rows."""

    def rows_of_each(self, start: int, stop: int) -> list[Array]:
        """For each fold, its rows among these in order, counted from `start`."""
        return sorted_into(self.of(start, stop), self.count)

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
        deals = (np.add.outer(np.arange(k), np.arange(k)) % k).astype(self.dtype)
        return deals.take(self._firsts(start, stop), axis=0).reshape(-1)[start % k :][
            : stop - start
        ]

    def rows_of_each(self, start: int, stop: int) -> list[Array]:
        """Each run gives one row to each fold, so no sort is needed."""
        k = self.count
        place_in_run = (np.subtract.outer(np.arange(k), np.arange(k)) % k).astype(np.int32)
        rows = place_in_run.take(self._firsts(start, stop), axis=1)
        rows += np.arange(-(start % k), stop - start, k, dtype=np.int32)
        # The first run and the last may reach beyond these rows.
        return [each[int(each[0] < 0) : len(each) - (each[-1] >= stop - start)] for each in rows]

    def _firsts(self, start: int, stop: int) -> Array:
        """The fold of the first row of each run that these rows are part of."""
        k = self.count
        hashes = scramble(np.arange(start // k, -(-stop // k)), self.seed)
        return (hashes * np.uint64(k) >> np.uint64(32)).view(np.int64)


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
