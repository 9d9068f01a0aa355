"""A few rows of X from all over the data, which the first pass keeps on its way."""

import functools
from typing import NamedTuple

import numpy as np

from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array, may_overflow

# About this many rows are kept. Wide data gives fewer, and the widest none.
_MOST_ROWS, _FEWEST_ROWS, _CELLS, _WIDEST = 4096, 256, 1 << 18, 20_000
# A prime, so that blocks of any size begin at different lots.
_LOTS = 8191


class Subsample(NamedTuple):
    """Each row has the weight of all that it stands for. No saved model holds them."""

    X: Array
    weight: Array

    @classmethod
    @may_overflow  # Weights whose sum overflows are refused after the pass.
    def of(cls, block: Block, all_rows: int | None) -> "Subsample | None":
        """The block's part: one row at random from each of some equal stretches."""
        if not isinstance(block.X, np.ndarray) or block.X.shape[1] > _WIDEST:
            return None
        rows = len(block.X)
        count = -(-rows * _wanted(block.X) // (all_rows or block.stop))
        if count >= rows:
            return cls(block.X.copy(), block.weight_or_ones().copy())
        edges = np.arange(count + 1) * rows // count
        lengths = edges[1:] - edges[:-1]
        steps = _lots(block.start, count) * lengths
        chosen = edges[:-1] + steps.astype(int)
        weight = 1.0 if block.weight is None else block.weight.take(chosen)
        return cls(block.X.take(chosen, axis=0), weight * lengths)


def _lots(seed: int, count: int) -> Array:
    """Uniform numbers. A generator for each block would take longer than all else here."""
    return _drawn().take(seed % _LOTS + np.arange(count), mode="wrap")


@functools.cache
def _drawn() -> Array:
    return np.random.default_rng(0).random(_LOTS)


def _wanted(X: Array) -> int:
    return min(max(_CELLS // max(X.shape[1], 1), _FEWEST_ROWS), _MOST_ROWS)


@may_overflow
def joined(a: Subsample | None, b: Subsample | None) -> Subsample | None:
    """Too many are drawn again, by their weights."""
    if a is None or b is None:
        return a or b
    X, weight = map(np.concatenate, zip(a, b, strict=True))
    count = _wanted(X)
    if len(X) <= 2 * count:
        return Subsample(X, weight)
    step = weight.sum() / count
    marks = step * (np.arange(count) + _lots(len(X), count))
    chosen, times = np.unique(np.searchsorted(weight.cumsum()[:-1], marks), return_counts=True)
    return Subsample(X[chosen], step * times)
