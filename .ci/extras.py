"""Use one extra, in an environment that has no other: python extras.py NAME."""

import importlib.util
import sys
from pathlib import Path

import numpy as np

import nltfast as nlt

X, y = np.arange(12.0)[:, None], 1 + 2 * np.arange(12.0)


def files():
    import pyarrow.csv
    import pyarrow.parquet

    from nltfast._cli import main

    assert importlib.util.find_spec("pandas") is None
    rows = [f"2024-01-{day:02},{'ab'[day % 2]},{day + day % 2}" for day in range(1, 13)]
    Path("t.csv").write_text("\n".join(["day,kind,y", *rows]))
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("t.csv"), "t.parquet")
    assert main(["fit", "t.csv", "--target", "y", "-o", "m.npz"]) == 0
    assert main(["predict", "m.npz", "t.parquet", "-o", "p.parquet"]) == 0
    assert np.allclose(pyarrow.parquet.read_table("p.parquet")[0].to_pylist()[:3], [2, 2, 4])


def delta():
    import deltalake
    import pyarrow

    for slope in (-1, 1):
        rows = pyarrow.table({"x": X[:, 0], "y": slope * y})
        deltalake.write_deltalake("table", rows, mode="overwrite")
    assert np.allclose(nlt.fit_linreg(nlt.scan("table", target="y")).w, [1, 2])


def dask():
    import dask.array
    import dask.dataframe

    frame = dask.dataframe.from_dask_array(dask.array.from_array(np.c_[X, y], 4), ["x", "y"])
    assert np.allclose(nlt.fit_linreg(nlt.scan(frame, target="y")).w, [1, 2])


def plot():
    from nltfast import plot

    plot.effects(nlt.fit_linreg(X, y))[0].figure.savefig("effects.png")
    assert Path("effects.png").stat().st_size


def sklearn():
    from nltfast.estimators import PolynomialRegressor

    assert np.allclose(PolynomialRegressor(1).fit(X, y).coef_, [2])


globals()[sys.argv[1]]()
print(f"The {sys.argv[1]} extra works alone.")
