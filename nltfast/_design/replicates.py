"""The scatter of y among rows with equal inputs, which no model can explain."""

import numpy as np

from nltfast._passes.distinct import row_hashes
from nltfast._passes.runner import Runner
from nltfast._passes.sample import Rows
from nltfast._support.arrays import Array

# Experiments are small. A model keeps no more numbers than this of its data.
_MOST_CELLS = 1 << 16


def small_table(runner: Runner) -> Rows | None:
    """A copy of all rows if they are few, which costs a fit less than a search among them."""
    block = runner.only_block()
    if block is None or block.X.size + block.y.size > _MOST_CELLS:
        return None
    return Rows(block.X.copy(), block.y.copy(), block.weight_or_ones().copy())


def pure_error(rows: Rows) -> tuple[Array, int]:
    """Each target's mean square about the means of equal rows, and the number of distinct rows."""
    hashes = row_hashes(rows.X)
    order = np.argsort(hashes)
    hashes, y, weight = hashes[order], rows.y[order], rows.weight[order]
    edges = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1], [True]]))
    heads, sizes = edges[:-1], edges[1:] - edges[:-1]
    # About a member of each group, so that an offset in y takes no digits.
    y -= y[heads].repeat(sizes, axis=0)
    means = np.add.reduceat(y * weight[:, None], heads) / np.add.reduceat(weight, heads)[:, None]
    return weight @ np.square(y - means.repeat(sizes, axis=0)) / weight.sum(), len(heads)
