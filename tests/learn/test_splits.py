"""A sweep's `metric`, and its `cv` as a splitter or as pairs of rows."""

import subprocess
import sys

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import model_selection as ms

import nltfast as nlt
from nltfast._sources.folds import SeededFolds

N = 150
GROUPS = np.arange(N) * 7 % 11
SPLITTERS = {
    "time": ms.TimeSeriesSplit(3, gap=2),
    "shuffle": ms.ShuffleSplit(3, train_size=0.6, test_size=0.2, random_state=0),
    "groups": ms.GroupKFold(3),
    "stratified": ms.StratifiedKFold(3, shuffle=True, random_state=0),
}


@pytest.fixture
def rows(random):
    X = random.normal(size=(N, 2))
    return X, np.where(X[:, 0] * X[:, 1] + random.logistic(size=N) > 0, 1, -1)


def losses(learner, X, y, Q, train, test):
    if learner == "linreg":
        return (naive.ridge(X[train], y[train], Q)(X[test]) - y[test]) ** 2
    w = naive.logistic(naive.phi(X[train], Q), y[train])[0]
    return np.logaddexp(0, -y[test] * (naive.phi(X[test], Q) @ w))


@pytest.mark.parametrize("learner", ["linreg", "logreg"])
@pytest.mark.parametrize("name", SPLITTERS)
def test_a_splitter_equals_refitting(rows, name, learner):
    (X, y), groups = rows, GROUPS if name == "groups" else None
    options = {"learner": learner, "metric": "loss"}
    sweep = nlt.sweep_Q(X, y, 2, cv=SPLITTERS[name], groups=groups, **options)
    pairs = list(SPLITTERS[name].split(X, y, groups))
    for row in sweep.table:
        each = [losses(learner, X, y, row["Q"], *pair) for pair in pairs]
        error = np.std(list(map(np.mean, each)), ddof=1) / np.sqrt(len(each))
        E_in = losses(learner, X, y, row["Q"], slice(None), slice(None)).mean()
        expected = E_in, np.concatenate(each).mean(), error
        assert_allclose([row["E_in"], row["E_val"], row["E_val_se"]], expected, rtol=1e-6)
    for cv in (pairs, iter(pairs), [[np.isin(range(N), part) for part in pair] for pair in pairs]):
        assert np.array_equal(nlt.sweep_Q(X, y, 2, cv=cv, **options).table, sweep.table)


@pytest.mark.parametrize("name", ["time", "stratified"])
def test_splitters_on_files_and_dask(rows, tmp_path, name):
    X, y = rows
    options = {"Qs": 2, "cv": SPLITTERS[name], "classify": True}
    expected = nlt.sweep_Q(X, y, **options).table["E_val"]
    np.save(tmp_path / "rows.npy", np.insert(np.c_[X, y], [5, 90], np.nan, axis=0))
    source = nlt.scan(tmp_path / "rows.npy", target=-1, missing="drop")
    lazy = da.from_array(X, (40, 2)), da.from_array(y, 40)
    for data in [(source,), lazy, ({"a": X[:, 0], "b": X[:, 1]}, list(y))]:
        sweep = nlt.sweep_Q(*data, **options, checkpoint=tmp_path / "job")
        assert_allclose(sweep.table["E_val"], expected)


def test_a_splitter_sees_a_frames_index(rows):
    class FromMarch:
        def split(self, X, y, groups):
            yield X.index.month < 3, X.index.month >= 3

    frame = pd.DataFrame(rows[0], pd.date_range("2023-01-01", periods=N))
    expected = nlt.sweep_Q(*rows, 1, cv=[(range(59), range(59, N))])
    assert np.array_equal(nlt.sweep_Q(frame, rows[1], 1, cv=FromMarch()).table, expected.table)


def test_splits_that_are_folds_share_one_pass(rows):
    assert nlt.sweep_Q(*rows, 3, cv=ms.KFold(5)).best.report.passes == 1


@pytest.mark.parametrize("learner", ["linreg", "logreg"])
def test_one_split_is_as_validation_rows(rows, learner):
    X, y = rows
    split = nlt.sweep_Q(X, y, 2, learner=learner, cv=[(range(100), range(100, N))])
    apart = nlt.sweep_Q(X[:100], y[:100], 2, learner=learner, validation=(X[100:], y[100:]))
    for field in ("E_val", "E_val_se"):
        assert_allclose(split.table[field], apart.table[field])


@pytest.mark.parametrize("learner", ["linreg", "logreg"])
def test_a_split_with_too_few_rows_passes_the_degree_over(rows, learner):
    sweep = nlt.sweep_Q(*rows, 3, learner=learner, cv=ms.TimeSeriesSplit(2, test_size=71))
    assert np.isnan(sweep.table["E_val"]).tolist() == [0, 0, 0, 1] and "(8)" in str(sweep)


def test_pairs_need_no_scikit_learn():
    code = "nltfast.sweep_Q(range(9), range(9), 1, cv=[(range(6), [7, 8])])"
    check = "assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys, nltfast; {code}; {check}"], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": iter([])}, "no split"),
        ({"cv": [([0, 1], [2], [3])]}, "Split 0 .* not a pair"),
        ({"cv": [([0, 1], [2]), ([0, 1], [])]}, "test rows of split 1 .* none"),
        ({"cv": [([0, N], [2])]}, "include 150.*0 to 149"),
        ({"cv": [([0, -1], [2])]}, "include -1"),
        ({"cv": [([0, 1, 1], [2])]}, "repeat a row"),
        ({"cv": [([0.5], [2])]}, "must be row numbers"),
        ({"cv": ms.LeavePOut(2)}, "over 1000 splits"),
        ({"cv": ms.GroupKFold(2), "groups": [0, 1]}, "2 entries.*150"),
        ({"cv": ms.KFold}, r"instance, as in KFold\(5\)"),
        ({"groups": GROUPS}, "for a splitter"),
        ({"metric": "auc"}, "metric must be"),
    ],
)
def test_bad_options(rows, options, message):
    with pytest.raises(ValueError, match=message):
        nlt.sweep_Q(*rows, 1, **options)


@pytest.mark.parametrize("options", [{"learner": "logreg"}, {"classify": True}])
def test_the_metric_decides_where_a_class_is_rare(options):
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 2))
    y = random.random(5000) < 1 / (1 + np.exp(4.5 - 0.4 * (X**2).sum(axis=1)))
    by_error, by_loss = (nlt.sweep_Q(X, y, 3, metric=m, **options) for m in ("error", "loss"))
    assert (by_error.best_Q, by_loss.best_Q) == (0, 2)
    assert by_loss.table["E_in"][2] == pytest.approx(by_loss.best.report.loss)
    assert "VC bound" in str(by_error) and "bound" not in str(by_loss)


@pytest.mark.parametrize("options", [{}, {"learner": "logreg"}, {"alphas": [2]}])
def test_maps_and_gaps(rows, options):
    X, y = rows
    frame = pd.DataFrame({"a": X[:, 0], "b": np.exp(X[:, 1]), "c": np.array([*"uvw"])[GROUPS % 3]})
    frame.loc[::3, "a"] = np.nan
    how = {"maps": {"b": "log"}, "missing": "indicate"}
    sweep = nlt.sweep_Q(
        frame[:120], y[:120], 2, validation=(frame[120:], y[120:]), **how, **options
    )
    fit = nlt.fit_logreg if "learner" in options else nlt.fit_linreg
    for row in sweep.table:
        alone = fit(frame[:120], y[:120], row["Q"], alpha=row["alpha"], **how)
        assert sweep.model(row["Q"]).term_names == alone.term_names and row["D"] == len(alone.w)
        assert_allclose(sweep.model(row["Q"]).w, alone.w, atol=1e-7)
        assert row["E_val"] == pytest.approx(alone.error(frame[120:], y[120:]))
    assert np.isfinite(nlt.sweep_Q(frame, y, 2, **how, **options).table["E_val"]).all()


@given(st.integers(2, 40), st.integers(0, 10**12), st.integers(1, 200))
def test_the_rows_of_each_seeded_fold_need_no_sort(count, start, length):
    folds = SeededFolds(count, 3)
    numbers, listed = folds.of(start, start + length), folds.rows_of_each(start, start + length)
    assert [each.tolist() for each in listed] == [
        np.flatnonzero(numbers == fold).tolist() for fold in range(count)
    ]
