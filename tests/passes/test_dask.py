"""Passes on Dask give the answers of memory, here and on a cluster of processes."""

import json
import os
import pickle
import signal
import socket

import naive
import numpy as np
import pytest

import nltfast as nlt
from nltfast._cli import main

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")

CHUNKS = (0, 300, 1, 0, 499, 400, 0)
LEARNERS = {
    "linreg": lambda *data, **how: nlt.fit_linreg(*data, Q=3, **how),
    "logreg": lambda *data, **how: nlt.fit_logreg(*data, Q=2, **how),
    "pocket": lambda *data, **how: nlt.fit_pocket(*data, Q=2, max_updates=100, **how),
    "cyclic": lambda *data, **how: nlt.fit_pocket(
        *data, Q=2, max_updates=300, order="cyclic", **how
    ),
}


@pytest.fixture
def rows(random):
    X = random.normal(size=(sum(CHUNKS), 2))
    y = np.sign((X**2).sum(axis=1) - 1.4 + random.logistic(0, 0.3, len(X)))
    return X * [2, 0.5] + [10, -3], y


class Scheduler:
    """Runs graphs in this thread, and keeps what each one returned."""

    def __init__(self):
        self.results, self.limit = [], None

    def __call__(self, graph, keys, **options):
        if len(self.results) == self.limit:
            raise ConnectionError("The cluster is gone.")
        self.results.append(dask.get(graph, keys, **options))
        return self.results[-1]


@pytest.fixture
def scheduler():
    with dask.config.set(scheduler=(counting := Scheduler())):
        yield counting


def as_frame(X, y):
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})


def partitioned(frame):
    edges = np.cumsum([0, *CHUNKS])
    return dd.from_map(lambda i: frame[edges[i] : edges[i + 1]], range(len(CHUNKS)), meta=frame[:0])


def arrays(X, y):
    return da.from_array(X, (CHUNKS, 1)), da.from_array(y, (CHUNKS,))


def unknown_chunks(X, y):
    table = da.from_array(np.vstack([np.full((350, 3), np.inf), np.c_[X, y]]), (300, 3))
    table = table[da.isfinite(table[:, 0])]
    return table[:, :2], table[:, 2]


def frames(X, y):
    frame = partitioned(as_frame(X, y))
    return frame[["a", "b"]], frame["y"]


FORMS = {
    "arrays": arrays,
    "other chunks for y": lambda X, y: (arrays(X, y)[0], da.from_array(y, 500)),
    "y in memory": lambda X, y: (arrays(X, y)[0], y),
    "X in memory": lambda X, y: (X, arrays(X, y)[1]),
    "unknown chunks": unknown_chunks,
    "frames": frames,
    "frame and array": lambda X, y: (frames(X, y)[0], da.from_array(y, 500)),
    "scanned frame": lambda X, y: (nlt.scan(partitioned(as_frame(X, y)), target="y"),),
    "scanned array": lambda X, y: (nlt.scan(da.from_array(np.c_[X, y], 500), target=-1),),
}


def assert_same_fit(model, expected, X):
    values = expected.decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), values, atol=1e-9 * values.std())
    assert model.E_in == pytest.approx(expected.E_in, rel=1e-10)
    assert model.report.rows == expected.report.rows


def assert_same_table(swept, expected):
    np.testing.assert_allclose(swept.table.tolist(), expected.table.tolist(), rtol=1e-9)
    assert swept.best_Q == expected.best_Q


@pytest.mark.parametrize("form", FORMS)
def test_every_learner_gives_the_fit_of_memory(form, rows, scheduler):
    data = FORMS[form](*rows)
    for fit in LEARNERS.values():
        assert_same_fit(model := fit(*data), fit(*rows), rows[0])
    assert model.error(*data) == model.E_in
    assert_same_table(nlt.sweep_Q(*data, Qs=3), nlt.sweep_Q(*rows, Qs=3))
    assert_same_fit(nlt.fit_linreg(nlt.summarize(*data)), nlt.fit_linreg(*rows), rows[0])


@pytest.mark.parametrize("form", ["arrays", "unknown chunks"])
@pytest.mark.parametrize(
    "options",
    [
        {"cv": "loo"},
        {"shuffle": False, "alphas": (0, 3)},
        {"cv": np.arange(1200) // 7 % 3, "classify": True},
        {"cv": 2, "learner": "logreg"},
        {"cv": 2, "learner": "pocket", "max_updates": 20},
    ],
)
def test_sweeps_hold_out_the_same_rows(form, options, rows, scheduler):
    swept = nlt.sweep_Q(*FORMS[form](*rows), Qs=[2], **options)
    assert_same_table(swept, nlt.sweep_Q(*rows, Qs=[2], **options))


def test_frames_read_from_files_and_filtered(rows, tmp_path):
    frame = as_frame(*rows).assign(note="text")
    partitioned(frame).to_parquet(tmp_path)
    lazy, kept = dd.read_parquet(tmp_path), frame[frame.a > 9]
    lazy = lazy[lazy.a > 9]
    expected = nlt.fit_linreg(kept[["a", "b"]], kept.y, 2)
    assert_same_fit(nlt.fit_linreg(lazy[["a", "b"]], lazy.y, 2), expected, rows[0])
    source = nlt.scan(lazy, target="y", features=["a", "b"])
    assert_same_fit(nlt.fit_linreg(source, Q=2), expected, rows[0])


def test_only_the_columns_in_use_are_read(rows, scheduler):
    frame, asked = as_frame(*rows).assign(note="text", c=1.0), set()

    def read(number, columns=None):
        asked.update(columns or frame)
        return frame[number::3][columns or list(frame)]

    lazy = dd.from_map(read, range(3), meta=frame[:0])
    model = nlt.fit_linreg(lazy[["a", "b"]], 2 * lazy.y)
    nlt.fit_linreg(nlt.scan(lazy, target="y", features=["b", "a"]))
    model.predict(lazy).compute()
    assert asked == {"a", "b", "y"}


def test_weights_in_memory_beside_parquet(rows, random, tmp_path, scheduler):
    dd.from_pandas(as_frame(*rows).assign(c=0.0, d=0.0, e=0.0), 6).to_parquet(tmp_path)
    lazy, weight = dd.read_parquet(tmp_path), random.integers(1, 4, len(rows[1]))
    expected = nlt.fit_linreg(*rows, sample_weight=weight)
    for y in (lazy.y, lazy.y.repartition(npartitions=2)):
        assert_same_fit(
            nlt.fit_linreg(lazy[["a", "b"]], y, sample_weight=weight), expected, rows[0]
        )


def test_a_frame_in_memory_keeps_its_names_beside_a_lazy_y(rows, scheduler):
    frame, y = as_frame(*rows), arrays(*rows)[1]
    model = nlt.fit_linreg(frame[["a", "b"]], y)
    assert model.error(frame[["b", "a"]], y) == pytest.approx(model.E_in)
    assert model.features == ("a", "b")


def test_names_of_two_levels(rows, scheduler):
    frame = pd.concat({"in": as_frame(*rows)[["a", "b"]], "out": as_frame(*rows)[["y"]]}, axis=1)
    lazy = dd.from_pandas(frame, 2)
    model = nlt.fit_linreg(nlt.scan(lazy, target=-1))
    assert np.array_equal(model.predict(lazy.iloc[:, [1, 0]]).compute(), model.predict(rows[0]))
    assert nlt.fit_linreg(lazy["in"], lazy["out"]).E_in == pytest.approx(model.E_in)


def test_shuffled_rows_stay_paired_or_are_refused(random):
    x, ones = random.normal(size=300), np.ones(300)
    left = pd.DataFrame({"key": random.permutation(300), "x": x})
    halves = left, left.assign(y=2 * x)[["key", "y"]]
    merged = dd.merge(*(dd.from_pandas(half, 3) for half in halves), on="key")
    X, y = merged[["x"]], merged.y
    assert nlt.fit_linreg(X, y, sample_weight=ones).w[1] == pytest.approx(2)
    for apart in ((X, y.compute()), (X, y.values), (X.values, y.values)):
        with pytest.raises(ValueError, match=r"X comes from a Dask merge.* of y.*persist"):
            nlt.fit_linreg(*apart)
    with pytest.raises(ValueError, match="those of sample_weight"):
        nlt.fit_linreg(X, y, sample_weight=np.abs(x))
    for settled in (merged.shuffle("key").persist(), merged.set_index("key")):
        assert nlt.fit_linreg(settled[["x"]], settled.y.compute()).w[1] == pytest.approx(2)


def test_nothing_is_lined_up_with_shuffled_rows(rows):
    model = nlt.fit_logreg(nlt.scan(as_frame(*rows), target="y"), Q=2, missing="indicate")
    shuffled = dd.from_pandas(as_frame(*rows), 4).shuffle("a")
    X = shuffled[["a", "b"]]
    for call in (model.predict, model.predict_proba, model.gradient, nlt.transform):
        for lazy in (X, X.values, nlt.scan(shuffled, target="y")):
            with pytest.raises(ValueError, match=r"shuffle.*the results.*persist"):
                call(lazy)
    with pytest.raises(ValueError, match=r"shuffle.*the folds"):
        nlt.sweep_Q(X, shuffled.y, 1, cv=np.arange(1200) % 2)
    assert model.error(X, shuffled.y) == model.E_in
    settled = shuffled.persist()
    labels, frame = dask.compute(model.predict(settled), settled)
    assert np.array_equal(labels, model.predict(frame))


def test_shuffled_rows_fall_in_the_same_folds_in_every_pass(rows, scheduler):
    shuffled = dd.from_pandas(as_frame(*rows), 4).shuffle("a")

    def sweep(frame):
        return nlt.sweep_Q(frame[["a", "b"]], frame.y, [1], cv=2, learner="logreg")

    jumbled = shuffled.map_partitions(lambda part: part.sample(frac=1))
    assert sweep(jumbled).table.tobytes() == sweep(shuffled).table.tobytes()


def test_weights_targets_and_validation(rows, random, scheduler):
    X, y = rows
    Y, weight = np.c_[y, y * X[:, 0]], random.integers(0, 3, len(y))
    lazy = [da.from_array(values, 500) for values in (X, Y, weight)]
    model = nlt.fit_linreg(*lazy[:2], 2, sample_weight=lazy[2])
    np.testing.assert_allclose(model.predict(X), naive.ridge(X, Y, 2, weight=weight)(X), atol=1e-9)
    swept = nlt.sweep_Q(X[:500], y[:500], 2, validation=frames(X, y))
    assert_same_table(swept, nlt.sweep_Q(X[:500], y[:500], 2, validation=rows))


def test_missing_rows_and_text_labels(rows, scheduler):
    frame = as_frame(rows[0], np.where(rows[1] > 0, "out", "in"))
    frame.loc[[0, 300, 700], "a"] = np.nan
    frame.loc[5, "y"] = None
    lazy, eager = (nlt.scan(f, target="y", missing="drop") for f in (partitioned(frame), frame))
    for name in ("logreg", "pocket", "cyclic"):
        assert_same_fit(model := LEARNERS[name](lazy), LEARNERS[name](eager), rows[0])
        assert (model.report.missing, model.classes.tolist()) == (4, ["in", "out"])
    assert model.predict(lazy).compute().tolist() == model.predict(eager).tolist()
    assert_same_table(*(nlt.sweep_Q(data, Qs=2, classify=True) for data in (lazy, eager)))


@pytest.mark.parametrize("form", ["arrays", "unknown chunks", "frames", "scanned frame"])
def test_predict_and_transform_stay_lazy(form, rows, scheduler):
    X, data = rows[0], FORMS[form](*rows)[0]
    model = nlt.fit_logreg(*rows, 2)
    methods = (model.predict, model.predict_proba, model.gradient, lambda X: nlt.transform(X, 3))
    results = [method(data) for method in methods]
    assert not scheduler.results
    for method, lazy in zip(methods, results, strict=True):
        assert isinstance(lazy, da.Array)
        assert np.array_equal(lazy.compute(), method(X))
    assert len(scheduler.results) == len(methods)


def test_frames_are_matched_by_name(rows, scheduler):
    frame = as_frame(*rows)
    model = nlt.fit_linreg(*frames(*rows), 2)
    other = partitioned(frame.assign(note="text")[["note", "b", "y", "a"]])
    assert np.array_equal(model.predict(other).compute(), model.predict(rows[0]))


@pytest.mark.parametrize("function", [nlt.fit_linreg, nlt.sweep_Q])
def test_each_partition_is_read_once_a_pass_and_only_sums_return(function, random, scheduler):
    table, reads = random.normal(size=(80_000, 3)), []

    def read(number):
        reads.append(number)
        return table[number * 10_000 :][:10_000]

    parts = [da.from_delayed(dask.delayed(read)(n), (10_000, 3), float) for n in range(8)]
    lazy = da.concatenate(parts)
    result = function(lazy[:, :2], lazy[:, 2], 2)
    passes = getattr(result, "best", result).report.passes
    assert sorted(reads) == sorted([*range(8)] * passes)
    assert len(scheduler.results) == passes
    [first], *later = scheduler.results
    assert len(first.subsample.X) <= 8192
    assert all(len(pickle.dumps(each)) < 4000 for each in [first._replace(subsample=None), *later])


def test_bad_input_names_its_place(rows, scheduler):
    X, y = rows
    with pytest.raises(ValueError, match="1200 rows but y has 1199"):
        nlt.fit_linreg(arrays(X, y)[0], da.from_array(y[1:]))
    with pytest.raises(ValueError, match="no rows"):
        nlt.fit_linreg(da.from_array(X[:0]), da.from_array(y[:0]))
    X[305, 1] = np.nan
    with pytest.raises(ValueError, match="row 305, column 1"):
        nlt.fit_linreg(*arrays(X, y))
    with pytest.raises(ValueError, match=r"row 4 of partition 4, column 1 \('b'\)"):
        nlt.fit_linreg(*frames(X, y))


def test_a_checkpoint_outlives_the_cluster(rows, scheduler, tmp_path):
    def fit(chunk=110, **how):
        return nlt.fit_linreg(*(da.from_array(values, chunk) for values in rows), 3, **how)

    unbroken, scheduler.results = fit(), []
    assert fit(checkpoint=tmp_path / "fit").w.tobytes() == unbroken.w.tobytes()
    total, scheduler.results, scheduler.limit = len(scheduler.results), [], 3
    with pytest.raises(ConnectionError):
        fit(checkpoint=tmp_path / "fit")
    scheduler.limit = None
    with pytest.raises(ValueError, match=r"Changed: X, partitions, y\."):
        fit(chunk=200, checkpoint=tmp_path / "fit")
    scheduler.results = []
    assert fit(checkpoint=tmp_path / "fit").w.tobytes() == unbroken.w.tobytes()
    # One graph took the fingerprint, and two were waves of partitions.
    assert len(scheduler.results) == total - 2


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster


def test_every_learner_on_worker_processes(cluster, rows):
    with distributed.Client(cluster):
        data = frames(*rows)
        for fit in LEARNERS.values():
            assert_same_fit(model := fit(*data), fit(*rows), rows[0])
        assert np.array_equal(model.predict(data[0]).compute(), model.predict(rows[0]))


def test_the_command_line_reads_files_on_the_cluster(cluster, rows, tmp_path, capsys):
    frame, files = as_frame(*rows), tmp_path / "days"
    files.mkdir()
    frame.loc[7, "a"] = np.nan
    frame[:500].to_csv(files / "1.csv", index=False)
    frame[500:].to_parquet(files / "2.parquet")
    source = nlt.scan(files, target="y", missing="drop")
    common = [str(files), "--target=y", "-Q2", "--json", "--scheduler", cluster.scheduler_address]
    tasks_before = cluster.scheduler.n_tasks

    assert main(["fit", *common, "--missing=drop", f"--checkpoint={tmp_path / 'fit'}"]) == 0
    fitted = json.loads(capsys.readouterr().out)
    np.testing.assert_allclose(fitted["w"], nlt.fit_linreg(source, Q=2).w, rtol=1e-9)
    assert fitted["report"]["missing"] == 1
    assert cluster.scheduler.n_tasks > tasks_before

    for flags, options in (([], {}), (["--validation", str(files)], {"validation": source})):
        assert main(["sweep", *common, "--missing=drop", *flags]) == 0
        errors = [row["E_val"] for row in json.loads(capsys.readouterr().out)["table"]]
        np.testing.assert_allclose(errors, nlt.sweep_Q(source, Qs=2, **options).table["E_val"])

    assert main(["fit", *common]) == 1
    assert "1.csv, line 9, column 'a'" in capsys.readouterr().err


def test_a_worker_killed_in_mid_run_changes_no_bit(cluster, rows, tmp_path):
    def kill_worker_once(block, block_id=None):
        if block_id[0] == 7 and (tmp_path / "armed").exists():
            (tmp_path / "armed").rename(tmp_path / f"killed-{os.getpid()}")
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    X, y = da.from_array(rows[0], (100, 2)), da.from_array(rows[1], 100)
    X = X.map_blocks(kill_worker_once, meta=rows[0][:0])
    with dask.config.set(scheduler="sync"):
        unbroken = nlt.sweep_Q(X, y, 3)
    with distributed.Client(cluster) as client:
        workers = client.run(os.getpid).values()
        (tmp_path / "armed").touch()
        swept = nlt.sweep_Q(X, y, 3)
        client.wait_for_workers(2, timeout=60)
    assert [path.name for path in tmp_path.iterdir()] in [[f"killed-{pid}"] for pid in workers]
    assert swept.table.tobytes() == unbroken.table.tobytes()
    assert swept.best.w.tobytes() == unbroken.best.w.tobytes()


def test_a_scheduler_that_does_not_answer_is_one_line(rows, tmp_path, capsys):
    np.save(tmp_path / "rows.npy", np.column_stack(rows))
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert main(["fit", str(tmp_path / "rows.npy"), "--target=-1", "--scheduler", address]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert f"No Dask scheduler answers at '{address}'" in line
