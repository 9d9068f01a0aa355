"""Samples of rows."""

import numpy as np

from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


def thinned(rows: Array, size: int) -> Array:
    """At most `size`, evenly spaced."""
    return rows if len(rows) <= size else rows[np.linspace(0, len(rows) - 1, size).astype(int)]


def spread_rows(block: Block, size: int) -> Array:
    """Evenly spaced rows of X, and the lightest ones, which sums are likeliest to lose."""
    if block.weight is None or len(block.X) <= size:
        return thinned(block.X, size)
    lightest = np.argpartition(block.weight, size // 4)[: size // 4]
    return np.vstack([thinned(block.X, size - size // 4), block.X[lightest]])
