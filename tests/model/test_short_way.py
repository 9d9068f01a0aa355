"""A plain array takes a short way, which must give what the usual pass does."""

import pickle
import warnings

import numpy as np
import pytest

import nltfast as nlt
from nltfast._model import model as model_module


@pytest.fixture(scope="module")
def models():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 2)), random.normal(size=(300, 2))
    return [
        nlt.fit_linreg(X, y[:, 0], 3),
        nlt.fit_linreg(X, y, 2),
        nlt.fit_linreg(np.c_[X[:, 0], 2 * X[:, 0]], y[:, 0], 2),
        nlt.fit_linreg(X, y[:, 0], terms=[[0, 0], [2, 0]]),
        nlt.fit_linreg(X, y[:, 0], 2, maps={0: "clip"}),
        nlt.fit_linreg(np.exp(X), y[:, 0], 2, maps={0: "rank", 1: "log"}),
        nlt.fit_linreg(np.where(y > 1, np.nan, X), y[:, 0], 2, missing="indicate"),
        nlt.fit_linreg(X.round(), y[:, 0], maps={0: "category", 1: ("cycle", 7)}),
        nlt.fit_linreg(X, y[:, 0], maps={1: ("cycle", 7)}),
        nlt.fit_logreg(X, np.where(y[:, 0] > 0, "yes", "no"), 2),
        nlt.fit_logreg(X, y.argmax(axis=1) + (X[:, 0] > y[:, 0]), 1),
    ]


def outcome(method, X, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = np.asarray(method(X, **options))
            result = result.dtype, result.shape, result.tolist()
        except ValueError as error:
            result = str(error)
    return result, [str(each.message) for each in caught]


ROWS = [
    np.array([[0.5, 1.0]]),
    np.array([[0.5, -1.0], [1, 2], [0, 0]], np.float32).T.copy().T,
    np.array([[1, 2]], ">i4"),
    [[True, False]],
    ((0.25, 0.5),),
    [[0.5, 40.0]],
    [[0.5, np.nan]],
    [[-np.inf, 0.5]],
    [[0.5, None]],
    [[0.5, 1.0], [2.0]],
    [0.5, 1.0],
    np.ma.array([[0.5, 1.0]], mask=[[0, 1]]),
    [np.ma.array([0.5, 1.0], mask=[0, 1])],
    np.empty((0, 2)),
    np.ones((1, 2, 1)),
]


@pytest.mark.parametrize("X", ROWS)
def test_results_warnings_and_errors_are_those_of_the_pass(models, monkeypatch, X):
    names = "predict", "decision_function", "predict_proba", "gradient", "predict_interval"
    methods = [getattr(model, name) for model in models for name in names]
    short = [outcome(method, X) for method in methods]
    monkeypatch.setattr(model_module, "score_array", lambda *_: None)
    assert short == [outcome(method, X) for method in methods]


def test_an_ordinary_row_opens_no_reader(models, monkeypatch):
    expected, mapped = (models[k].predict(np.ones((5000, 2)))[:1] for k in (0, 5))
    monkeypatch.delattr(model_module, "open_reader")
    assert models[0].predict([[1, 1]]) == expected
    assert models[5].predict([[1, 1]]) == mapped
    assert pickle.loads(pickle.dumps(models[0])).predict([[1, 1]]) == expected


def test_options_are_still_checked(models):
    with pytest.raises(ValueError, match="threads"):
        models[0].predict([[1, 1]], threads=0)


@pytest.mark.parametrize("cell", [0.5, 40.0, -40.0, 1e200, np.nan, -np.inf])
@pytest.mark.parametrize("row", [0, 400_001, -1])
def test_a_long_array_gives_what_the_pass_does(models, monkeypatch, row, cell):
    X = np.random.default_rng(0).uniform(-2, 2, (800_003, 2))
    X[row, 1] = cell

    def outcomes():
        methods = models[0].predict, models[3].predict, models[9].predict_proba
        return [outcome(lambda X, f=f: f(X, threads=3)[::1009], X) for f in methods]

    short = outcomes()
    assert (short[0][1] != [] or isinstance(short[0][0], str)) == (cell != 0.5)
    monkeypatch.setattr(model_module, "score_array", lambda *_: None)
    assert short == outcomes()


def test_a_score_of_zero_has_no_sign():
    model = nlt.fit_linreg([1, 2, 3], [-1, -2, -3], terms=[1])
    assert not np.signbit(model.predict([0.0]))
