"""The pass that counts distinct rows, up to a limit."""

from dataclasses import dataclass

import numpy as np

from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class FindDistinctRows(Job[Array]):
    """The hash of a row of X beside its fold, for up to `most` rows a fold."""

    folds: Folds
    most: int

    label, cost = "distinct rows", 1

    def step(self, block: Block) -> Array:
        pairs = []
        for fold, rows in enumerate(block.rows_by_fold(self.folds)):
            # Most data has enough in its first rows.
            hashes = _distinct_hashes(block.X[rows[: 2 * self.most]])
            if len(hashes) < self.most:
                hashes = _distinct_hashes(block.X[rows])
            pairs.append(np.c_[hashes, np.full(len(hashes), fold)][: self.most])
        return np.vstack(pairs)

    def merge(self, a: Array, b: Array) -> Array:
        pairs = np.unique(np.vstack([a, b])[:, ::-1], axis=0)[:, ::-1]
        place_in_fold = np.arange(len(pairs)) - np.searchsorted(pairs[:, 1], pairs[:, 1])
        return pairs[place_in_fold < self.most]


def distinct_counts(pairs: Array) -> tuple[int, int]:
    """The distinct rows in all, and the fewest outside one fold. Both are exact below `most`."""
    _, which, folds_each = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
    own = np.bincount(pairs[folds_each[which] == 1, 1], minlength=1)
    return len(folds_each), len(folds_each) - int(own.max())


def _distinct_hashes(X: Array) -> Array:
    return np.unique(row_hashes(X))


def row_hashes(X: Array) -> Array:
    bits = (X + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
    keys = np.random.SeedSequence(0).generate_state(X.shape[1], np.uint64) | np.uint64(1)
    mixed = (bits ^ (bits >> np.uint64(32))) * keys
    return (mixed ^ (mixed >> np.uint64(29))).sum(axis=1).view(np.int64)
