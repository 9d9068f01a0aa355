"""A block in a reference cycle stays until a collection, and memory then grows with the rows."""

import gc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nltfast as nlt

ROWS = 5003


def in_cycles(call):
    """The arrays and batches of all rows that the call leaves to the garbage collector."""
    call()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        call()
        gc.collect()
        held = gc.get_referents(*gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    return [
        type(each)
        for each in held
        if isinstance(each, np.ndarray | pa.RecordBatch | pa.Table) and ROWS in each.shape
    ]


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("columns", [["x"], ["x", "kind"]], ids=["numbers", "levels"])
def test_no_block_waits_for_the_collector(form, columns, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, ROWS))
    frame = pd.DataFrame({"x": x, "kind": np.where(y > 0, "a", "b"), "y": y})[[*columns, "y"]]
    data = frame[columns], y
    if form != "frame":
        getattr(frame, f"to_{form}")(path := tmp_path / f"rows.{form}", index=False)
        data = (nlt.scan(path, target="y"),)
    assert in_cycles(lambda: nlt.fit_linreg(*data, Q=2).predict(data[0])) == []
