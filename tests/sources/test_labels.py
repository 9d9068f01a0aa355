"""Columns go by their labels, be they numbers, and keys by their values, in any library's types."""

import pickle
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

K = np.arange(40.0)
X = np.c_[np.sin(K), K % 7]
Y = 1 + X @ [2, -3]
LABELS = [(2020, 2021), (0, 1), (1, 0), (0.5, 2.0), tuple(pd.date_range("2024-01-01", periods=2))]


def labelled(labels, values=X):
    return pd.DataFrame(values, columns=list(labels))


def swapped(frame):
    return frame.iloc[:, ::-1]


@pytest.mark.parametrize("labels", LABELS, ids=str)
def test_columns_and_targets_go_by_label(labels, tmp_path):
    frame, targets = labelled(labels), labelled(labels, np.c_[Y, X[:, 0]])
    fitted = nlt.fit_linreg(frame, targets)
    fitted.save(tmp_path / "model.npz")
    for model in (fitted, nlt.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted))):
        assert model.features is None
        for same in (swapped(frame), dict(swapped(frame)), X):
            assert_allclose(model.predict(same), targets, atol=1e-12)
        assert max(model.error(swapped(frame), swapped(targets))) < 1e-24


def test_labels_that_say_nothing_leave_the_positions():
    for fitted, new in [
        ((2020, 2021), (0, 1)),
        ((0, 1), (1, 2)),
        ((2020, 2021), ("a", "b")),
        (("a", "b"), (1, 2)),
        ((0, 0), (0, 1)),
    ]:
        assert_allclose(nlt.fit_linreg(labelled(fitted), Y).predict(labelled(new)), Y, atol=1e-12)
    model = nlt.fit_linreg(nlt.scan(pd.DataFrame(np.c_[Y, X]), target=0))
    assert model.error(nlt.scan(pd.DataFrame(np.c_[X[:, 0], Y, X[:, 1]]), target=1)) < 1e-24


def test_a_label_that_is_absent_or_unclear_is_refused():
    with pytest.raises(ValueError, match="X has no column '2020'"):
        nlt.fit_linreg(labelled([2020, 2021]), Y).predict(labelled([2021, 2022]))
    with pytest.raises(ValueError, match="target=1 may mean"):
        nlt.scan(labelled([1, 2]), target=1)
    with pytest.raises(ValueError, match=r"orders \[0, 1\] and \[1, 0\]"):
        nlt.summarize(labelled([0, 1]), Y) + nlt.summarize(labelled([1, 0]), Y)


def test_options_name_columns_by_number_labels():
    model = nlt.fit_linreg(labelled([2020, 2021]), Y, maps={2021: "clip"})
    assert model.inputs == ("x0", "clip(x1)")
    assert_allclose(model.sobol({2020: (0, 0)}).first, [0, 1], atol=1e-12)
    with pytest.raises(ValueError, match="inputs=1 may mean"):
        nlt.fit_linreg(labelled([1, 2]), Y).sobol({1: (0, 0)})


def test_number_labels_in_every_kind_of_call(tmp_path):
    from nltfast.estimators import PolynomialTransformer

    frame, keys = labelled([2020, 2021]), labelled([5, 6], np.c_[K % 2, K // 20])
    model = nlt.fit_linreg(nlt.scan(frame.join(pd.Series(Y, name=7)), target=7), missing="indicate")
    swapped(frame).to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(model.predict(nlt.scan(tmp_path / "rows.csv", header=True)), Y, atol=1e-12)
    lazy = pytest.importorskip("dask.dataframe").from_pandas(swapped(frame), 2)
    assert_allclose(model.predict(lazy).compute(), Y, atol=1e-12)
    groups = nlt.fit_groups(frame, Y + keys[5], keys)
    assert_allclose(groups.predict(swapped(frame), swapped(keys)), Y + keys[5], atol=1e-12)
    assert_allclose(PolynomialTransformer(1).fit(frame).transform(swapped(frame))[:, -2:], X)


@pytest.mark.parametrize("labels", [("a", "b"), (2020, 2021)], ids=str)
def test_terms_go_by_label(labels):
    frame, y = labelled(labels), 3 * X[:, 0] ** 2 - X[:, 1]
    terms = swapped(labelled(labels, [[2, 0], [0, 1]]))
    assert_allclose(nlt.transform(frame, terms=terms), np.c_[X[:, 0] ** 2, X[:, 1]])
    for w in (
        nlt.fit_linreg(frame, y, terms=terms).w,
        nlt.fit_linreg(frame, y, terms=terms, missing="indicate").w,
        nlt.fit_linreg(nlt.summarize(frame, y, Q=2), terms=terms).w,
        nlt.fit_groups(frame, y, K < 99, terms=terms).w[0],
        nlt.fit_linreg(frame, y, terms=labelled("pq", [[2, 0], [0, 1]])).w,
    ):
        assert_allclose(w, [3, -1])


@pytest.mark.parametrize(
    "times",
    [
        [date(2024, 1, 1), date(2024, 1, 2)],
        [datetime(2024, 1, 1, 9), datetime(2024, 1, 1, 10)],
        [datetime(2024, 1, 1, 9, tzinfo=UTC), datetime(2024, 1, 1, 10, tzinfo=UTC)],
        [timedelta(hours=1), timedelta(hours=2)],
    ],
    ids=["date", "time", "zoned", "duration"],
)
def test_times_as_keys_of_groups(times):
    keys, y = pl.DataFrame({"day": times * 20, "site": ["a"] * 40}), K * (1 + K % 2)
    held = [keys, keys.to_pandas(), keys.to_arrow(), keys.rows()]
    for fitted in held:
        groups = pickle.loads(pickle.dumps(nlt.fit_groups(K, y, fitted)))
        for key in (keys.row(1), tuple(held[1].iloc[1]), groups.keys[1]):
            assert_allclose(groups[key].w, [0, 2], atol=1e-12)
        for new in held:
            assert_allclose(groups.predict(K, new), y, atol=1e-12)
    assert_allclose(nlt.fit_groups(K, y, keys["day"])[times[1]].w, [0, 2], atol=1e-12)


def test_keys_a_nanosecond_apart_are_two_groups():
    keys = pd.DataFrame({"t": pd.to_datetime(10**18 + np.arange(40) % 2), "site": "a"})
    groups = nlt.fit_groups(K, K * (1 + K % 2), keys)
    assert_allclose(groups[tuple(keys.iloc[1])].w, [0, 2], atol=1e-12)
