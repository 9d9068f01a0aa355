"""Samples of rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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


def thinned(rows: Array, size: int) -> Array:
    """At most `size`, evenly spaced."""
    return rows if len(rows) <= size else rows[np.linspace(0, len(rows) - 1, size).astype(int)]


def spread_rows(block: Block, size: int) -> Array:
    """Evenly spaced rows of X, and the lightest ones, which sums are likeliest to lose."""
    if block.weight is None or len(block.X) <= size:
        return thinned(block.X, size)
    lightest = np.argpartition(block.weight, size // 4)[: size // 4]
    return np.vstack([thinned(block.X, size - size // 4), block.X[lightest]])
