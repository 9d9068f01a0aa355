"""The passes that list rows, and count groups or distinct rows, to make and to judge splits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._passes.classes import MOST_CLASSES, class_numbers
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array

# From this many groups on, chance evens out the folds, and no table of the groups is kept.
MANY_GROUPS = 20_000


class Listed(NamedTuple):
    """The complete rows that have some weight."""

    positions: Array
    targets: Array
    """The number of the class, or the first target."""
    weights: Array
    groups: Array
    """Empty if the rows have none."""

    def spread(self, values: Array, rows: int) -> Array:
        """Over all rows as given. Each of the others takes the value of its next neighbour."""
        return values.take(np.searchsorted(self.positions, np.arange(rows)), mode="clip")


@dataclass(frozen=True, eq=False)
class ListRows(Job[Listed]):
    classifies: bool = False
    groups_by_x: bool = False

    result, label, cost, uses_positions, takes_csr = Listed, "targets", 1, True, True

    def step(self, block: Block) -> Listed:
        targets = class_numbers(block.y) if self.classifies else block.y[:, 0].copy()
        groups = row_hashes(block.X) if self.groups_by_x else block.extras.get("group")
        groups = np.empty(0, np.int64) if groups is None else groups
        return Listed(block.positions(), targets, block.weight_or_ones(), groups)

    def merge(self, a: Listed, b: Listed) -> Listed:
        return Listed(*map(np.concatenate, zip(a, b, strict=True)))


class GroupSizes(NamedTuple):
    keys: Array
    sizes: Array


@dataclass(frozen=True, eq=False)
class CountGroups(Job[GroupSizes]):
    """The rows of each group, up to `MANY_GROUPS` of them."""

    result, label, cost, takes_csr = GroupSizes, "groups", 1, True

    def keys(self, block: Block) -> Array:
        return block.extras["group"]

    def step(self, block: Block) -> GroupSizes:
        keys, sizes = np.unique(self.keys(block), return_counts=True)
        return GroupSizes(keys[:MANY_GROUPS], sizes[:MANY_GROUPS])

    def merge(self, a: GroupSizes, b: GroupSizes) -> GroupSizes:
        keys, which = np.unique(np.r_[a.keys, b.keys], return_inverse=True)
        sizes = np.bincount(which, np.r_[a.sizes, b.sizes]).astype(np.int64)
        return GroupSizes(keys[:MANY_GROUPS], sizes[:MANY_GROUPS])


class CountCells(CountGroups):
    """A cell is the rows of one class at one x. Its key is the hash of x, and then the class."""

    def keys(self, block: Block) -> Array:
        return row_hashes(block.X) // MOST_CLASSES * MOST_CLASSES + class_numbers(block.y)


@dataclass(frozen=True, eq=False)
class FindDistinctRows(Job[Array]):
    """The hash of a row of X beside its fold, for up to `most` rows a fold."""

    folds: Folds
    most: int

    label, cost = "distinct rows", 1

    def step(self, block: Block) -> Array:
        found = []
        for fold, rows in enumerate(block.rows_by_fold(self.folds)):
            # Most data has enough in its first rows.
            hashes = np.unique(row_hashes(block.X[rows[: 2 * self.most]]))
            if len(hashes) < self.most:
                hashes = np.unique(row_hashes(block.X[rows]))
            found.append(np.c_[hashes, np.full(len(hashes), fold)][: self.most])
        return np.vstack(found)

    def merge(self, a: Array, b: Array) -> Array:
        found = np.unique(np.vstack([a, b])[:, ::-1], axis=0)[:, ::-1]
        place_in_fold = np.arange(len(found)) - np.searchsorted(found[:, 1], found[:, 1])
        return found[place_in_fold < self.most]


def distinct_counts(found: Array) -> tuple[int, int]:
    """The distinct rows in all, and the fewest outside one fold. Both are exact below `most`."""
    _, which, folds_each = np.unique(found[:, 0], return_inverse=True, return_counts=True)
    own = np.bincount(found[folds_each[which] == 1, 1], minlength=1)
    return len(folds_each), len(folds_each) - int(own.max())


def row_hashes(X: Array) -> Array:
    bits = (X + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
    keys = np.random.SeedSequence(0).generate_state(X.shape[1], np.uint64) | np.uint64(1)
    mixed = (bits ^ (bits >> np.uint64(32))) * keys
    return (mixed ^ (mixed >> np.uint64(29))).sum(axis=1).view(np.int64)
