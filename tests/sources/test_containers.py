"""What other libraries hold is read by its meaning, or refused in our words."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._sources.source import open_reader

h5py = pytest.importorskip("h5py")
pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
zarr = pytest.importorskip("zarr")

K = np.arange(50)
FRAME = pd.DataFrame({"a": np.sin(K), "b": K % 7})
Y = 2 * FRAME["a"] - FRAME["b"]

NAMED = {
    "Arrow table": lambda frame: pa.Table.from_pandas(frame.set_axis(K[::-1] ** 2)),
    "record batch": pa.RecordBatch.from_pandas,
    "structured array": lambda frame: frame.to_records(index=False),
    "dict of lists": lambda frame: frame.to_dict("list"),
    "dict of series": dict,
    "list of dicts": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("held", NAMED.values(), ids=NAMED)
def test_columns_are_matched_by_name(held):
    swapped = FRAME.assign(note="text", y=Y)[["b", "note", "y", "a"]]
    assert_allclose(nlt.fit_linreg(FRAME, Y).predict(held(swapped)), Y, atol=1e-12)
    model = nlt.fit_linreg(held(FRAME), Y)
    assert model.features == ("a", "b")
    assert_allclose(model.predict(swapped), Y, atol=1e-12)
    assert model.error(nlt.scan(held(swapped), target="y")) < 1e-24
    assert nlt.fit_pocket(held(FRAME), Y > -3.1).features == ("a", "b")


def test_names_of_two_levels(tmp_path):
    frame = pd.concat({"in": FRAME, "out": Y.to_frame("y")}, axis=1)
    model = nlt.fit_linreg(nlt.scan(frame, target=("out", "y")))
    frame.iloc[:, ::-1].to_parquet(tmp_path / "rows.parquet")
    for swapped in (frame.iloc[:, [1, 0]], nlt.scan(tmp_path)):
        assert_allclose(model.predict(swapped), Y, atol=1e-12)


def test_one_row_by_name():
    model = nlt.fit_linreg(FRAME, Y)
    assert_allclose(model.predict({"b": 1, "a": 0.25, "id": "x7"}), [-0.5])
    assert_allclose(model.predict({"b": [1, 2], "a": 0.25}), [-0.5, -1.5])
    assert_allclose(model.predict(FRAME[["b", "a"]].to_records()[3]), Y[3:4])
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict({"a": 0.25})
    with pytest.raises(ValueError, match=r"'a' of X has shape \(1,\), not \(2,\)"):
        model.predict({"b": [1, 2], "a": [0.25]})


def test_one_index_in_two_orders():
    turned, weight = Y[::-1], pd.Series(1.0 + K)
    with pytest.warns(nlt.AccuracyWarning, match="X and y have the same index"):
        model = nlt.fit_linreg(FRAME, turned)
    assert model.w.tolist() == nlt.fit_linreg(FRAME, turned.set_axis(K + 9)).w.tolist()
    with pytest.warns(nlt.AccuracyWarning, match="y and sample_weight"):
        model.error(FRAME.to_numpy(), Y, sample_weight=weight[::-1])
    with pytest.warns(nlt.AccuracyWarning, match=r"X\['a'\] and X\['b'\]"):
        model.predict({"a": FRAME["a"], "b": FRAME["b"][::-1]})


@pytest.mark.parametrize("unit", ["datetime64[D]", "datetime64[ns]", "timedelta64[s]"])
def test_a_missing_time_is_never_taken_for_a_number(unit):
    times = K.astype(unit)
    times[7] = "NaT"
    objects = np.array(list(times), object)
    for X in (objects, list(zip(times, K + 0.5, strict=True)), {"t": times, "k": K}):
        with pytest.raises(ValueError, match=r"missing value\) in row 7"):
            nlt.fit_linreg(X, K)
    masked = np.ma.masked_array(times, K == 3)
    for X in (masked, {"t": masked}):
        with pytest.raises(ValueError, match=r"missing value\) in row 3"):
            nlt.fit_linreg(X, K)
    with pytest.raises(ValueError, match=r"missing value\) in row 1"):
        nlt.fit_linreg([1, 2, 3], np.array([1.0, times[7], 2.0], object))


@pytest.mark.parametrize(
    "held",
    [
        lambda labels: pd.array(labels, "string"),
        lambda labels: pd.array(labels, "string").to_numpy(),
        lambda labels: np.array(list(pd.array(labels)), np.dtypes.StringDType(na_object=pd.NA)),
        lambda labels: [label or np.nan for label in labels],
        lambda labels: pa.chunked_array([labels]).dictionary_encode(),
    ],
)
def test_a_missing_label_is_placed(held):
    with pytest.raises(ValueError, match=r"y has NaN \(a missing value\) in row 2"):
        nlt.fit_pocket([1, 2, 3, 4], held(["a", "a", None, "b"]))


def test_polars_wide_integers_and_lazy_frames():
    wide = pl.Series(K).cast(pl.Int128)
    assert_allclose(nlt.fit_linreg(wide, wide + wide).w, [0, 2], atol=1e-12)
    assert nlt.fit_pocket(K, wide // 25).classes.tolist() == [0, 1]
    for call in (nlt.transform, nlt.scan):
        with pytest.raises(ValueError, match=r"LazyFrame.*collect"):
            call(wide.to_frame().lazy())


def test_hdf5_by_a_relative_path_and_through_views(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("rows.h5", "w") as file:
        file["x"], file["table"] = K, FRAME.to_records(index=False)
    with h5py.File("rows.h5") as file:
        source = nlt.scan({"x": file["x"], "y": 2 * K}, target="y")
        monkeypatch.chdir(tmp_path.parent)
        for data in ((source,), (file["x"], 2 * K), (file["x"].astype("f8"), 2 * K)):
            assert_allclose(nlt.fit_linreg(*data).w, [0, 2], atol=1e-12)
        assert_allclose(nlt.fit_linreg(file["table"], Y).w, [0, 2, -1], atol=1e-12)


def test_zarr_chunks_that_were_rightly_never_written(tmp_path):
    X, y = FRAME.to_numpy().copy(), np.where(K < 20, Y, 0)
    X[10:20] = X[30:, 1] = 0
    stored = [
        zarr.create_array(tmp_path / name, data=values, chunks=(10, 1)[: values.ndim])
        for name, values in (("X", X), ("y", y))
    ]
    assert all(array.nchunks_initialized < array.nchunks for array in stored)
    with warnings.catch_warnings(action="error"):
        assert nlt.fit_linreg(*stored).w.tolist() == nlt.fit_linreg(X, y).w.tolist()
    unfinished = zarr.create_array(tmp_path / "cut", shape=X.shape, chunks=(10, 2), dtype=float)
    unfinished[:30] = X[:30] + 1
    with pytest.warns(nlt.AccuracyWarning, match="2 of the 5 chunks"):
        nlt.fit_linreg(unfinished, y)


@pytest.mark.parametrize("zone", ["Europe/Paris", "+05:30", None])
def test_the_zone_of_a_column(zone):
    times = pd.to_datetime([None, "2024-01-01", "2024-07-01"]).tz_localize(zone)
    frame = pd.DataFrame({"x": [1, 2, 3], "t": times})
    held = [frame, pa.table(frame), frame.to_numpy()]
    if zone != "+05:30":  # Polars has no such zone.
        held.append(pl.from_pandas(frame))
    assert {open_reader(X).zones() for X in held} == {(None, zone)}
