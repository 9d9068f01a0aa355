"""The passes that list rows and count groups, from which splits are made."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._passes.classes import MOST_CLASSES, class_numbers
from nltfast._passes.distinct import row_hashes
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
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
