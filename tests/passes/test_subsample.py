"""The rows that a first pass keeps stand for all."""

import numpy as np
import pytest

from nltfast._passes.subsample import Subsample
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.reader import Piece


@pytest.mark.parametrize(("all_rows", "count"), [(400_000, 410), (None, 4096), (5120, 32_000)])
def test_one_row_from_each_stretch(all_rows, count):
    block = BlockSpec(None, False, "none").block(Piece(np.arange(40_000.0)[:, None]), 0)
    X, weight = Subsample.of(block, all_rows)
    ends = weight.cumsum()
    assert len(X) == count and ends[-1] == 40_000
    assert ((ends - weight <= X[:, 0]) & (X[:, 0] < ends)).all()
    assert len(np.unique(ends - X[:, 0])) > 1
