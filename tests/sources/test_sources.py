"""Every kind of source gives the answer of the same rows in memory."""

import naive
import numpy as np
import pytest

import nltfast as nlt
from nltfast._passes import job
from nltfast._solvers import perceptron
from nltfast._sources.files.text import TextFile

pd = pytest.importorskip("pandas")

TABLES = ["npy", "parquet", "csv", "pandas", "polars"]
STORES = ["memmap", "hdf5", "zarr"]
LEARNERS = {
    "linreg": lambda *data: nlt.fit_linreg(*data, Q=3),
    "logreg": lambda *data: nlt.fit_logreg(*data, Q=2),
    "pocket": lambda *data: nlt.fit_pocket(*data, Q=2, max_updates=150),
    "cyclic": lambda *data: nlt.fit_pocket(*data, Q=2, max_updates=150, order="cyclic"),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(job, "_BLOCK_BYTES", 1 << 14)


def circle(random, rows):
    X = random.normal(size=(rows, 2))
    y = np.sign((X**2).sum(axis=1) - 1.4 + random.logistic(0, 0.3, rows))
    return X * [2, 0.5] + [10, -3], y


@pytest.fixture
def rows(random):
    return circle(random, 1500)


def as_frame(X, y):
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})


@pytest.fixture
def stored(tmp_path):
    """Puts a frame in a kind of source: three files, or one object."""

    def store(kind, frame):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        if kind == "pandas":
            return frame
        if kind == "polars":
            return pytest.importorskip("polars").from_pandas(frame)
        if kind in STORES:
            return store_array(kind, frame.to_numpy(), folder / "array")
        for number, part in zip((1, 2, 10), np.array_split(frame.index, 3), strict=True):
            path = folder / f"part-{number}.{kind}"
            if kind == "npy":
                np.save(path, frame.loc[part].to_numpy())
            else:
                getattr(frame.loc[part], f"to_{kind}")(path, index=False)
        return folder

    return store


def store_array(kind, values, path):
    if kind == "memmap":
        np.save(path, values)
        return np.load(path.with_suffix(".npy"), mmap_mode="r")
    if kind == "zarr":
        chunks = (700, *values.shape[1:])
        return pytest.importorskip("zarr").create_array(path, data=values, chunks=chunks)
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w") as file:
        file["values"] = values
    return h5py.File(path)["values"]


@pytest.fixture(params=[*TABLES, *STORES, "scanned hdf5", "pandas X, y", "polars X, y"])
def arguments(request, rows, stored):
    """The rows as a learner takes them: (source,) or (X, y)."""
    frame, kind = as_frame(*rows), request.param
    if kind in STORES:
        return stored(kind, frame[["a", "b"]]), stored(kind, frame["y"])
    if kind.endswith("X, y"):
        frame = stored(kind.split()[0], frame)
        return frame[["a", "b"]], frame["y"]
    return (nlt.scan(stored(kind.removeprefix("scanned "), frame), target=-1),)


def test_every_learner_gives_the_bits_of_memory(arguments, rows):
    for name, fit in LEARNERS.items():
        model, expected = fit(*arguments), fit(*rows)
        assert model.w.tobytes() == expected.w.tobytes(), name
        assert (model.E_in, model.report.rows) == (expected.E_in, 1500), name


def test_sweeps_give_the_table_of_memory(arguments, rows):
    for options in ({}, {"cv": "loo"}, {"shuffle": False, "cv": 2, "learner": "logreg"}):
        swept = nlt.sweep_Q(*arguments, Qs=[1, 2], **options)
        assert swept.table.tobytes() == nlt.sweep_Q(*rows, Qs=[1, 2], **options).table.tobytes()
    held_out = nlt.sweep_Q(*rows, Qs=2, validation=arguments if arguments[1:] else arguments[0])
    np.testing.assert_allclose(held_out.table["E_val"], held_out.table["E_in"], rtol=1e-10)


def test_scoring_agrees_with_the_oracle(arguments, rows):
    X, y = rows
    model, expected = nlt.fit_linreg(*arguments, Q=3), naive.ridge(X, y, 3)(X)
    np.testing.assert_allclose(model.predict(arguments[0]), expected, atol=1e-10)
    assert model.error(*arguments) == pytest.approx(np.mean((expected - y) ** 2), rel=1e-11)
    np.testing.assert_allclose(nlt.transform(arguments[0], 3), naive.phi(X, 3), rtol=1e-14)
    summary = nlt.summarize(*arguments, Q=3)
    np.testing.assert_allclose(nlt.fit_linreg(summary, Q=3).predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("kind", TABLES + STORES)
def test_weights_and_several_targets(kind, rows, random, stored):
    X, y = rows
    frame = as_frame(X, y).assign(z=X[:, 0] * y, weight=random.integers(0, 3, len(y)) * 1.0)
    model = nlt.fit_linreg(nlt.scan(stored(kind, frame), target=[2, 3], weight=4), Q=2)
    expected = naive.ridge(X, frame[["y", "z"]].to_numpy(), 2, weight=frame["weight"].to_numpy())
    np.testing.assert_allclose(model.predict(X), expected(X), atol=1e-9)


@pytest.mark.parametrize("kind", TABLES[1:])
def test_a_column_of_groups_keeps_them_in_one_fold(kind, rows, stored):
    sites = np.char.add("site ", (np.arange(1500) % 11).astype(str))
    source = nlt.scan(stored(kind, as_frame(*rows).assign(site=sites)), target="y", groups="site")
    swept, expected = nlt.sweep_Q(source, Qs=2), nlt.sweep_Q(*rows, 2, groups=sites)
    np.testing.assert_allclose(swept.table["E_val"], expected.table["E_val"], rtol=1e-10)
    assert np.array_equal(swept.best.predict(source), swept.best.predict(rows[0]))
    assert nlt.fit_linreg(source).features == ("a", "b")


@pytest.mark.parametrize("kind", TABLES[1:])
def test_columns_are_matched_by_name_and_labels_stay_text(kind, rows, stored):
    X, y = rows
    frame = as_frame(X, np.where(y > 0, "out", "in"))
    model = nlt.fit_logreg(nlt.scan(stored(kind, frame), target="y"), Q=2)
    assert (model.features, model.classes.tolist()) == (("a", "b"), ["in", "out"])
    other = stored(
        kind, frame.assign(note="text")[["note", "y", "b", "a"]].rename(columns=str.upper)
    )
    assert model.predict(nlt.scan(other)).tolist() == model.predict(X).tolist()
    assert model.error(nlt.scan(other, target="y")) == model.E_in
    if kind in ("pandas", "polars"):
        assert model.predict(other).tolist() == model.predict(X).tolist()
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(nlt.scan(stored(kind, frame[["a", "y"]])))


@pytest.mark.parametrize("kind", TABLES + STORES)
def test_missing_rows_are_counted_and_stay_aligned(kind, rows, stored):
    frame = as_frame(*rows)
    frame.loc[[0, 511, 512, 1499], "a"] = frame.loc[[5, 511], "y"] = np.nan
    frame.loc[600:1100, "b"] = np.nan
    data, complete = stored(kind, frame), frame.dropna().to_numpy()
    with pytest.raises(ValueError, match="missing"):
        nlt.fit_linreg(nlt.scan(data, target=-1))
    source = nlt.scan(data, target=-1, missing="drop")
    gaps = frame[["a", "b"]].isna().any(axis=1).to_numpy()
    for name, fit in LEARNERS.items():
        model, expected = fit(source), fit(complete[:, :2], complete[:, 2])
        assert model.w.tobytes() == expected.w.tobytes(), name
        assert (model.report.rows, model.report.missing) == (994, 506)
        assert model.error(source) == pytest.approx(model.E_in)
        scores = model.predict(source)
        assert np.array_equal(np.isnan(scores), gaps)
        assert np.array_equal(scores[~gaps], model.predict(rows[0][~gaps]))
    assert np.array_equal(np.isnan(nlt.transform(source, 2)).any(axis=1), gaps)
    in_memory = nlt.sweep_Q(complete[:, :2], complete[:, 2], 2, shuffle=False)
    assert nlt.sweep_Q(source, Qs=2, shuffle=False).table.tobytes() == in_memory.table.tobytes()


@pytest.mark.parametrize("kind", TABLES[1:])
@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0, 1]])
def test_missing_labels_of_any_type(kind, labels, rows, stored):
    X, y = rows
    frame = as_frame(X, pd.array(np.take(labels, y > 0).tolist()))
    frame.loc[[3, 900], "y"] = None
    frame.loc[4, "a"] = np.nan
    source = nlt.scan(stored(kind, frame), target="y", missing="drop")
    model = nlt.fit_logreg(source, Q=2)
    assert (model.classes.tolist(), model.report.missing) == (labels, 3)
    assert np.flatnonzero(pd.isna(model.predict(source))).tolist() == [4]


@pytest.mark.parametrize("key", ["a", "y"])
def test_sorted_files_give_the_shuffled_fit(key, rows, stored):
    X, y = rows
    source = nlt.scan(stored("npy", as_frame(X, y).sort_values(key)), target=-1)
    for name in ("linreg", "logreg"):
        model, expected = LEARNERS[name](source), LEARNERS[name](X, y)
        np.testing.assert_allclose(
            model.decision_function(X), expected.decision_function(X), atol=1e-9
        )
    assert nlt.sweep_Q(source, Qs=3).best_Q == nlt.sweep_Q(X, y, 3).best_Q


@pytest.mark.parametrize("key", ["a", "y"])
@pytest.mark.parametrize("buffered_rows", [10**6, 1000])
@pytest.mark.parametrize("init", ["zeros", "linreg"])
def test_sorted_files_give_as_good_a_pocket(key, buffered_rows, init, random, stored, monkeypatch):
    monkeypatch.setattr(perceptron, "_BUFFER_BYTES", 24 * buffered_rows)
    X, y = circle(random, 20_000)
    source = nlt.scan(stored("npy", as_frame(X, y).sort_values(key)), target=-1)

    def mean_error(*data):
        fits = [nlt.fit_pocket(*data, Q=2, init=init, max_updates=500, seed=s) for s in range(3)]
        assert all(model.E_in == model.error(X, y) for model in fits)
        return np.mean([model.E_in for model in fits])

    assert mean_error(source) < mean_error(X, y) + 0.005


def test_a_pocket_with_a_small_buffer_separates_all_rows(random, stored, monkeypatch):
    monkeypatch.setattr(perceptron, "_BUFFER_BYTES", 24 * 200)
    X = random.uniform(-1, 1, (10_000, 2))
    X = X[np.abs(X[:, 0] - 0.9) > 0.02]
    frame = as_frame(X, np.sign(X[:, 0] - 0.9)).sort_values("y")
    source = nlt.scan(stored("npy", frame), target=-1)
    assert nlt.fit_pocket(source, init="zeros", max_updates=20_000).E_in == 0


def test_text_is_parsed_once_for_many_passes(rows, stored, monkeypatch):
    parsed, read = [], TextFile.read
    monkeypatch.setattr(TextFile, "read", lambda *a: parsed.append(a[0].path.name) or read(*a))
    source = nlt.scan(stored("csv", as_frame(*rows)), target="y")
    assert nlt.fit_logreg(source, Q=2).report.passes > 5
    nlt.sweep_Q(source, Qs=2, learner="pocket", max_updates=10, order="cyclic", cv=2)
    assert parsed == ["part-1.csv", "part-2.csv", "part-10.csv"]


def test_a_lost_zarr_chunk_is_an_error(rows, tmp_path):
    X = store_array("zarr", rows[0], tmp_path / "X")
    (tmp_path / "X" / "c" / "1" / "0").unlink()
    with pytest.raises(ValueError, match="1 of the 3 chunks of X"):
        nlt.fit_linreg(X, rows[1])


def test_a_cut_hdf5_file_is_an_error(rows, tmp_path):
    X = store_array("hdf5", rows[0], tmp_path / "X")
    with (tmp_path / "X").open("r+b") as file:
        file.truncate(10_000)
    with pytest.raises(ValueError, match="cut short"):
        nlt.fit_linreg(X, rows[1])


@pytest.mark.parametrize(("name", "missing"), [("Auto.csv", 0), ("Auto.data", 5)])
def test_auto_as_published(name, missing, shared):
    cars = nlt.scan(shared / "tables" / name, target="mpg", features=["horsepower"], missing="drop")
    swept = nlt.sweep_Q(cars, Qs=[1, 2, 7, 10], cv="loo")
    expected = [24.23151352, 19.24821312, 18.83304507, 19.49093230]
    np.testing.assert_allclose(swept.table["E_val"], expected, atol=1e-7)
    assert (swept.best.report.rows, swept.best.report.missing) == (392, missing)


def test_uci_tables_as_published(shared):
    airfoil = nlt.scan(shared / "tables" / "airfoil_self_noise.dat", target=-1)
    errors = [nlt.fit_linreg(airfoil, Q=Q).E_in for Q in (1, 2, 3, 4)]
    np.testing.assert_allclose(errors, [23.03274726, 16.88594668, 11.43612132, 6.85743464])
    notes = nlt.scan(shared / "tables" / "data_banknote_authentication.txt", target=-1)
    model = nlt.fit_logreg(notes)
    assert (round(model.report.loss, 8), round(model.E_in * 1372)) == (0.01818173, 11)


def test_course_files_as_published(shared):
    source = nlt.scan(shared / "course" / "hw1_15_train.dat", target=-1)
    model = nlt.fit_pocket(source, init="zeros", order="cyclic", standardize=False)
    np.testing.assert_allclose(model.w, [-3, 3.0841436, -1.583081, 2.391305, 4.5287635])
    chips = nlt.scan(shared / "course" / "ex2data2.txt", target=-1)
    model = nlt.fit_logreg(chips, Q=6, alpha=0.5, standardize=False)
    assert (round(model.report.loss, 8), round(model.E_in * 118)) == (0.52900273, 20)
    for path in (shared / "course").glob("*.dat"):
        assert np.array_equal(nlt.transform(nlt.scan(path))[:, 1:], np.loadtxt(path)), path.name


def test_nist_files_with_a_count_of_rows_to_skip(shared):
    for path in (shared / "nist").glob("*.dat"):
        table = np.loadtxt(path, skiprows=60)
        model = nlt.fit_linreg(nlt.scan(path, target=0, skip_rows=60))
        assert model.w.tobytes() == nlt.fit_linreg(table[:, 1:], table[:, 0]).w.tobytes(), path.name
