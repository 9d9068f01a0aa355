"""Which splits test a row, and which train on it. Blocks and threads have no say in that."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._sources.roles import POSITION
from nltfast._support.arrays import Array

MOST_FOLDS = 1000


class RowIds(NamedTuple):
    """The complete rows start..stop, or those of them that `kept` lists, and their extras."""

    start: int
    stop: int
    kept: Array | None = None
    extras: Mapping[str, Array] = {}

    def pick(self, values: Array) -> Array:
        """From a value for each of start..stop."""
        return values if self.kept is None else values[self.kept]

    def ordinals(self) -> Array:
        """The rows' numbers, not counting rows that were dropped for a gap."""
        return self.pick(np.arange(self.start, self.stop))

    def positions(self) -> Array:
        """The rows' numbers in the data as it was given."""
        return self.extras[POSITION] if POSITION in self.extras else self.ordinals()

    def among(self, values: Array) -> Array:
        """From a value for each row of the data as it was given."""
        if POSITION in self.extras:
            return values[self.extras[POSITION]]
        return self.pick(values[self.start : self.stop])


def scramble(numbers: Array, seed: int) -> Array:
    """A uniform 32-bit hash of each number."""
    keys = np.random.SeedSequence(seed).generate_state(3, np.uint64) | np.uint64(1)
    mixed = numbers.astype(np.uint64) + keys[0]
    for key in (0x9E3779B97F4A7C15, keys[1], keys[2]):
        mixed *= np.uint64(key)
        mixed ^= mixed >> np.uint64(32)
    return mixed >> np.uint64(32)


@dataclass(frozen=True, eq=False)
class Splits(ABC):
    """Each has rows to fit on, and rows to measure on."""

    count: int

    @abstractmethod
    def rows_of_each(self, rows: RowIds) -> list[Array]:
        """For each split, the places of its test rows among these, in order."""

    @abstractmethod
    def trains(self, rows: RowIds, split: int) -> Array:
        """Marks its training rows."""


class Subset(NamedTuple):
    """The training rows of one split."""

    splits: Splits
    split: int

    def mask(self, rows: RowIds) -> Array:
        return self.splits.trains(rows, self.split)


@dataclass(frozen=True, eq=False)
class GivenSplits(Splits):
    masks: list[tuple[Array, Array]]
    """Of each split's training rows and test rows, among the rows as they were given."""
    fewest_rows: int
    """That any of them has to fit on."""

    def rows_of_each(self, rows: RowIds) -> list[Array]:
        return [np.flatnonzero(rows.among(test)) for _, test in self.masks]

    def trains(self, rows: RowIds, split: int) -> Array:
        return rows.among(self.masks[split][0])

    def __str__(self) -> str:
        return f"{self.count} split(s) into training and test rows"


class Folds(Splits):
    """Splits that test each row once, and train on all others. So their sums can be shared."""

    @abstractmethod
    def of(self, rows: RowIds) -> Array:
        """The fold of each row."""

    def rows_of_each(self, rows: RowIds) -> list[Array]:
        numbers = self.of(rows)
        edges = np.cumsum(np.bincount(numbers, minlength=self.count))[:-1]
        return np.split(np.argsort(numbers, kind="stable").astype(np.int32), edges)

    def trains(self, rows: RowIds, split: int) -> Array:
        return self.of(rows) != split

    def __str__(self) -> str:
        return f"{self.count}-fold cross-validation"

    @property
    def dtype(self) -> Any:
        return np.min_scalar_type(self.count - 1)

    def _drawn(self, numbers: Array, seed: int) -> Array:
        """A fold for each number, at random."""
        return (scramble(numbers, seed) * np.uint64(self.count) >> np.uint64(32)).view(np.int64)


@dataclass(frozen=True, eq=False)
class SeededFolds(Folds):
    """Each run of `count` rows is dealt out to the folds, from a random one on.

    So sizes differ by one at most without knowing N, and sorted data is stratified.
    """

    seed: int

    def of(self, rows: RowIds) -> Array:
        k = self.count
        deals = (np.add.outer(np.arange(k), np.arange(k)) % k).astype(self.dtype)
        whole_runs = deals.take(self._firsts(rows), axis=0).reshape(-1)
        first = rows.start % k
        return rows.pick(whole_runs[first : first + rows.stop - rows.start])

    def rows_of_each(self, rows: RowIds) -> list[Array]:
        """Each run gives one row to each fold, so no sort is needed."""
        if rows.kept is not None:
            return super().rows_of_each(rows)
        k, length = self.count, rows.stop - rows.start
        place_in_run = (np.subtract.outer(np.arange(k), np.arange(k)) % k).astype(np.int32)
        places = place_in_run.take(self._firsts(rows), axis=1)
        places += np.arange(-(rows.start % k), length, k, dtype=np.int32)
        # The first run and the last may reach beyond these rows.
        return [each[int(each[0] < 0) : len(each) - (each[-1] >= length)] for each in places]

    def _firsts(self, rows: RowIds) -> Array:
        """The fold of the first row of each run that these rows are part of."""
        runs = np.arange(rows.start // self.count, -(-rows.stop // self.count))
        return self._drawn(runs, self.seed)


@dataclass(frozen=True, eq=False)
class ConsecutiveFolds(Folds):
    rows: int

    def of(self, rows: RowIds) -> Array:
        sizes = self.rows // self.count + (np.arange(self.count) < self.rows % self.count)
        within = np.diff(np.clip(np.cumsum(sizes), rows.start, rows.stop), prepend=rows.start)
        return rows.pick(np.repeat(np.arange(self.count, dtype=self.dtype), within))


@dataclass(frozen=True, eq=False)
class GivenFolds(Folds):
    numbers: Array
    """For each row as it was given."""

    def of(self, rows: RowIds) -> Array:
        return rows.among(self.numbers)


@dataclass(frozen=True, eq=False)
class GroupFolds(Folds):
    """Without a table, each group goes to a fold at random, which evens out only for many."""

    seed: int
    keys: Array | None = None
    """Those of all groups, in rising order."""
    numbers: Array | None = None

    @classmethod
    def balanced(cls, count: int, seed: int, keys: Array, sizes: Array) -> "GroupFolds":
        """From the largest group down, each goes to the fold that has the fewest rows so far."""
        numbers = np.empty(len(keys), np.min_scalar_type(count - 1))
        heap = [(0, fold) for fold in range(count)]
        for group in np.lexsort((scramble(keys, seed), -sizes)):
            size, fold = heap[0]
            numbers[group] = fold
            heapq.heapreplace(heap, (size + int(sizes[group]), fold))
        return cls(count, seed, keys, numbers)

    def of(self, rows: RowIds) -> Array:
        groups = rows.extras["group"]
        if self.keys is None or self.numbers is None:
            return self._drawn(groups, self.seed).astype(self.dtype)
        # A group whose rows all have weight 0 is not listed, and any fold will do for it.
        return self.numbers.take(np.searchsorted(self.keys, groups), mode="clip")
