"""Nothing that is saved or pickled holds a training row."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from fixtures import write
from numpy.testing import assert_allclose, assert_array_equal

import nltfast as nlt
from nltfast.estimators import PolynomialRegressor

X = np.random.default_rng(0).normal(size=(40, 12))
y = X[:, 0] * X[:, 1]
RELEASED = Path(write.__file__).with_name("release-0.2")

pytestmark = pytest.mark.filterwarnings("ignore::nltfast.AccuracyWarning")


def numbers_in(stored):
    found = [np.empty(0)]

    class Collector(pickle.Pickler):
        def persistent_id(self, part):
            if isinstance(part, float | np.ndarray) and np.asarray(part).dtype == float:
                found.append(np.ravel(part))

    Collector(io.BytesIO()).dump(stored)
    return np.concatenate(found)


def rows_held(stored, X, path=None):
    """The number of rows of which every cell is there, raw or standardized, in any arrangement."""
    numbers = numbers_in(stored)
    if path and hasattr(stored, "save"):
        stored.save(path)
        with np.load(path) as file:
            numbers = np.r_[numbers, numbers_in([dict(file), json.loads(file["header"].tobytes())])]
    held = np.zeros(len(X), bool)
    for rows in (X, (X - X.mean(axis=0)) / X.std(axis=0)):
        held |= np.isin(rows.round(11), numbers[abs(numbers) < 1e9].round(11)).all(axis=1)
    return held.sum()


def with_errors(model):
    assert np.isfinite(model.stderr).all()
    return model


FITS = {
    "dual": lambda: nlt.fit_linreg(X, y, 4, alpha=1),
    "dual of two targets": lambda: nlt.fit_linreg(X, np.c_[y, -y], 4, alpha=1, sample_weight=y**2),
    "dual of classes": lambda: nlt.fit_linreg(X, y > 0, 4, alpha=1, classify=True),
    "dual description": lambda: nlt.fit_linreg(X, y, 4, alpha=1).describe(),
    "dual estimator": lambda: PolynomialRegressor(4, alpha=1).fit(X, y),
    "function": lambda: nlt.fit_linreg(X, y, maps=np.square),
    "function that changes nothing": lambda: nlt.fit_linreg(X, y, maps=np.positive),
    "function description": lambda: nlt.fit_linreg(X, y, maps=np.square).describe(),
    "function sweep": lambda: nlt.sweep_Q(X, y, 1, maps=np.square),
    "replicates": lambda: nlt.fit_linreg(X.repeat(2, axis=0), X[:, :2].ravel()),
    "description": lambda: nlt.fit_linreg(X, y, cov="HC3").describe(),
    "sweep": lambda: nlt.sweep_Q(X, y, 1),
    "pocket": lambda: nlt.fit_pocket(X, y > 0, init="zeros", max_updates=9),
    "growth": lambda: nlt.fit_sparse(X, y, max_terms=3, cv=2, basis="raw"),
    "summary": lambda: nlt.summarize(X, y, 2),
    "summary of few rows": lambda: nlt.summarize(X[:9], y[:9], 2),
    "summary with gaps": lambda: nlt.summarize(
        np.where(np.arange(12)[:, None] % 4, X[:12], np.nan), y[:12], missing="indicate"
    ),
    "model of few rows": lambda: nlt.fit_linreg(X[:9], y[:9], alpha=1),
    "groups": lambda: nlt.fit_groups(X, y, np.arange(40) % 2),
    "groups of one row": lambda: nlt.fit_groups(X, y, np.minimum(np.arange(40), 5)),
}


@pytest.mark.parametrize("name", FITS)
def test_no_row_is_stored(name, tmp_path):
    assert rows_held(FITS[name](), X, tmp_path / "file") == 0


def test_the_search_finds_rows():
    assert rows_held({"raw": X[:3].T.tolist(), "u": (X[5] - X.mean(0)) / X.std(0)}, X) == 4


def test_a_dual_fit_keeps_the_errors_that_were_asked_for(tmp_path):
    model = nlt.fit_linreg(X[:, :10], y, 4, alpha=1)
    copy = pickle.loads(pickle.dumps(model))
    assert model.report.solver.startswith("dual")
    assert_array_equal(copy.predict(X[:, :10]), model.predict(X[:, :10]))
    with pytest.raises(ValueError, match="before you save it"):
        with_errors(copy)
    assert rows_held(with_errors(model), X[:, :10], tmp_path / "file") == 0
    assert_array_equal(nlt.load(tmp_path / "file").stderr, model.stderr)


def test_storing_an_old_file_again_drops_its_rows(tmp_path):
    dual = nlt.load(RELEASED / "wide-dual.npz")
    assert rows_held(dict(np.load(RELEASED / "wide-dual.npz")), write.WIDE) == 8
    assert rows_held(dual, write.WIDE, tmp_path / "file") == 1  # It is an end of both ranges.
    sweep = pickle.loads((RELEASED / "sweep-function.pickle").read_bytes())
    assert rows_held(sweep, write.X) == 0
    mapped = nlt.load(RELEASED / "function.npz", maps=np.square)
    assert rows_held(mapped, write.X, tmp_path / "file") == 0
    assert_array_equal(nlt.load(tmp_path / "file", maps=np.square).w, mapped.w)
    for path in (RELEASED / "function.npz", tmp_path / "file"):
        with pytest.raises(ValueError, match="other inputs than it did in the fit"):
            nlt.load(path, maps=np.abs)


def looking_up(table):
    return lambda rows: np.c_[[table[code] for code in rows[:, 0]], rows[:, 1:]]


CODES = np.c_[np.resize([101.0, 205.0, 309.0], 40), X[:, :2]]
PRICES = {101: 1.0, 205: 4.0, 309: 2.0}


@pytest.mark.parametrize(
    ("rows", "right", "wrong"),
    [
        (CODES, looking_up(PRICES), looking_up(PRICES | {205: 3.0})),
        (CODES, lambda x: x * (x[:, :1] == 205), lambda x: x * (x[:, :1] == 309)),
        (2000 + 9 * X, lambda x: np.maximum(x, 2000), lambda x: np.maximum(x, 2001)),
        (1e-9 * np.exp(X), np.log, np.log10),
        (X, np.square, lambda x: x[:, ::-1] ** 2),
        (X, np.square, lambda x: x[:, 1:] ** 2),
        (np.r_[X[:1].repeat(64, axis=0), X], np.square, np.abs),
    ],
)
def test_a_wrong_function_is_noticed_without_rows(rows, right, wrong, tmp_path):
    model = nlt.fit_linreg(rows, rows[:, 1], maps=right)
    model.save(tmp_path / "file")
    with np.load(tmp_path / "file") as file:
        assert rows_held(json.loads(file["header"].tobytes()), rows) == 0
    assert_array_equal(nlt.load(tmp_path / "file", maps=right).predict(rows), model.predict(rows))
    with pytest.raises(ValueError, match="other inputs than it did in the fit"):
        nlt.load(tmp_path / "file", maps=wrong)


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_group_of_one_row_predicts_as_before(alpha):
    keys = np.minimum(np.arange(40), 5)
    groups = nlt.fit_groups(X[:, :2], y, keys, 2, alpha=alpha)
    copy = pickle.loads(pickle.dumps(groups))
    assert_array_equal(copy.predict(X[:, :2], keys), groups.predict(X[:, :2], keys))
    assert_array_equal(copy.w, groups.w)
    assert_allclose(copy[3].predict(X[3:4, :2]), y[3:4])
    assert_array_equal(copy[3].w, groups[3].w)
    assert not any(copy[3].describe().aliases.values())
