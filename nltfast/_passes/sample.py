"""Samples of rows."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._passes.distinct import row_hashes
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import scramble
from nltfast._support.arrays import Array


class Rows(NamedTuple):
    X: Array
    y: Array
    weight: Array

    @classmethod
    def of(cls, block: Block, which: Array) -> "Rows":
        return cls(block.X[which], block.y[which], block.weight_or_ones()[which])


@dataclass(frozen=True, eq=False)
class PickRows(Job[Rows]):
    share: float

    result, label, uses_positions, version = Rows, "sample", True, 2

    def merge(self, a: Rows, b: Rows) -> Rows:
        return Rows(*map(np.concatenate, zip(a, b, strict=True)))


@dataclass(frozen=True, eq=False)
class SampleRows(PickRows):
    """A uniform sample from the whole source, however it is sorted or cut into blocks."""

    seed: int

    cost = 1

    def step(self, block: Block) -> Rows:
        return Rows.of(block, scramble(block.positions(), self.seed) < self.share * 2.0**32)


def without_copies(rows: Rows) -> Rows:
    """Each copied row once, with all its weight, in an order that depends on the values alone.

    Equal rows are copies if two inputs never agree between unequal rows, as measured values do
    not. Otherwise they may be observations of their own, and all rows stay as they are.
    """
    hashes = row_hashes(rows.X) ^ (row_hashes(rows.y) >> 1)
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    weight = np.bincount(which, rows.weight)
    if len(first) == len(hashes) and weight.min() == weight.max():
        return rows
    untied = (j for j in range(rows.X.shape[1]) if len(np.unique(rows.X[first, j])) == len(first))
    if len(list(itertools.islice(untied, 2))) < 2:
        return rows
    return Rows(rows.X[first], rows.y[first], weight)


def thinned(rows: Array, size: int) -> Array:
    """At most `size`, evenly spaced."""
    return rows if len(rows) <= size else rows[np.linspace(0, len(rows) - 1, size).astype(int)]


def spread_rows(block: Block, size: int) -> Array:
    """Evenly spaced rows of X, and the lightest ones, which sums are likeliest to lose."""
    if block.weight is None or len(block.X) <= size:
        return thinned(block.X, size)
    lightest = np.argpartition(block.weight, size // 4)[: size // 4]
    return np.vstack([thinned(block.X, size - size // 4), block.X[lightest]])
