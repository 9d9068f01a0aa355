"""The scatter of y among rows with equal inputs, which no model can explain."""

from typing import NamedTuple

import numpy as np

from nltfast._passes.runner import Runner
from nltfast._support.arrays import Array


class PureError(NamedTuple):
    squares: Array
    """Σ weight·(y - the mean of its equal rows)², for each target."""
    distinct_rows: Array


def pure_error(runner: Runner) -> PureError | None:
    """None if no two rows are equal. Experiments are small; more rows would cost a pass."""
    if (block := runner.only_block()) is None:
        return None
    if len(set(block.X[:, 0].tolist())) == len(block.X):
        return None
    X, y, weight = block.X, block.y, block.weight_or_ones()
    keys = np.ascontiguousarray(X + 0.0).view(f"V{X[0].nbytes}")[:, 0]  # Adding 0 turns -0 into 0.
    _, heads, group = np.unique(keys, return_index=True, return_inverse=True)
    if len(heads) == len(X):
        return None
    # About a member of each group, so that an offset in y takes no digits.
    y, totals = y - y[heads[group]], np.zeros((len(heads), y.shape[1]))
    np.add.at(totals, group, y * weight[:, None])
    means = totals / np.bincount(group, weight)[:, None]
    return PureError(weight @ np.square(y - means[group]), np.asarray(len(heads)))
