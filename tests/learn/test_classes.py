"""Three or more classes, and class weights."""

import pickle
import re

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import nltfast as nlt
from nltfast import plot

LABELS = np.array(["high", "low", "mid", "odd"])


@pytest.fixture
def rows(random):
    X = random.normal(size=(240, 2))
    scores = np.c_[X[:, 0], -X[:, 0], X[:, 1] ** 2 - 1, X[:, 0] * X[:, 1] - 1]
    return X, LABELS[(2 * scores + random.gumbel(size=scores.shape)).argmax(axis=1)]


def signs(y):
    return np.where(y[:, None] == LABELS, 1.0, -1.0)


def test_least_squares_equals_a_ridge_classifier(rows, random):
    (X, y), weight = rows, random.integers(1, 4, 240)
    options = {"alpha": 2.0, "standardize": False, "sample_weight": weight}
    model, Z = nlt.fit_linreg(X, y, 2, classify=True, **options), naive.phi(X, 2)[:, 1:]
    peer = RidgeClassifier(2.0).fit(Z, y, weight)
    assert_array_equal(model.classes, LABELS)
    assert_allclose(model.w, np.c_[peer.intercept_, peer.coef_].T, atol=1e-12)
    assert_allclose(model.decision_function(X), peer.decision_function(Z), atol=1e-12)
    assert_array_equal(model.predict(X), peer.predict(Z))
    assert model.E_in == pytest.approx(1 - peer.score(Z, y, weight))
    assert model.error(X[:50], y[:50]) == pytest.approx(1 - peer.score(Z[:50], y[:50]))
    assert_allclose(model.stderr, nlt.fit_linreg(X, signs(y), 2, **options).stderr)


def test_each_method_has_an_axis_of_classes(rows, tmp_path):
    X, y = rows
    model, targets = nlt.fit_linreg(X, y, 2, classify=True), nlt.fit_linreg(X, signs(y), 2)
    assert_allclose(model.gradient(X), targets.gradient(X), strict=True)
    columns = {"x0": X[:, 0], "x1": X[:, 1]}
    scores = [eval(line, columns) for line in model.equation().splitlines()]
    assert_allclose(np.transpose(scores), model.decision_function(X), atol=1e-12)
    model.save(tmp_path / "model")
    for copy in (nlt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.error(X, y) == model.E_in and f"E_in={model.E_in:.6g})" in repr(copy)
    with pytest.raises(ValueError, match="4 classes"):
        nlt.conic(model)
    with pytest.raises(ValueError, match="label 'new' in row 1"):
        model.error(X[:2], ["low", "new"])


@pytest.mark.parametrize("order", ["random", "cyclic"])
def test_the_pocket_takes_each_class_against_the_rest(rows, order):
    (X, y), options = rows, {"Q": 2, "max_updates": 40, "order": order}
    model = nlt.fit_pocket(X, y, **options)
    alone = [nlt.fit_pocket(X, y == label, **options) for label in LABELS]
    assert_allclose(model.w, np.transpose([each.w for each in alone]), rtol=1e-12)
    assert model.E_in == pytest.approx(np.mean(model.predict(X) != y))
    assert model.report.history[-1] == pytest.approx(np.mean([each.E_in for each in alone]))
    assert_allclose(nlt.fit_pocket(X, y, 2, init=model.w, max_updates=0).w, model.w)
    with pytest.raises(ValueError, match=r"shape \(6, 3\) for 4 classes"):
        nlt.fit_pocket(X, y, 2, init=model.w[:, :3])


def test_any_source_gives_the_same_classifier(rows, tmp_path):
    X, y = rows[0][np.argsort(rows[1])], np.sort(rows[1])
    expected = nlt.fit_linreg(X, y, 2, classify=True)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    pd.concat([frame, pd.DataFrame({"b": [0.0], "y": "low"})]).to_csv(
        tmp_path / "t.csv", index=False
    )
    source = nlt.scan(tmp_path / "t.csv", target="y", missing="drop")
    lazy = da.from_array(X, (50, 2)), da.from_array(y, 50)
    for data in [(source,), lazy, (scipy.sparse.csr_array(X), y), (X, y.astype(object))]:
        model = nlt.fit_linreg(*data, Q=2, classify=True, checkpoint=tmp_path / "job")
        assert_allclose(model.w, expected.w, atol=1e-12)
        assert model.error(*data) == pytest.approx(expected.E_in)
    assert model.predict(source).tolist() == [*expected.predict(X), None]
    assert_array_equal(model.predict(lazy[0]).compute(), expected.predict(X))


@settings(max_examples=25)
@given(st.lists(st.integers(-9, 9), min_size=3, max_size=7, unique=True), st.booleans())
def test_labels_come_back_as_they_were_given(labels, as_floats):
    y = np.repeat(labels, 2) / 2 if as_floats else np.repeat(labels, 2)
    X = np.repeat(np.eye(len(labels))[:, 1:], 2, axis=0)
    assert_array_equal(nlt.fit_linreg(X, y, classify=True).predict(X), y, strict=True)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.sin(np.arange(600)), "continuous"),
        (np.arange(600) % 25 / 10, "continuous"),
        (np.array([0.1, 0.2, 0.3, 0.3, 0.4]), "continuous"),
        (np.arange(600) % 257, "over 256 distinct labels"),
        (np.array([1, "a", "b"], object), "mixes text and numbers"),
    ],
)
def test_what_is_no_set_of_labels_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_logreg(np.arange(len(y)), y)


@pytest.mark.parametrize("values", [[0, 0.25, 0.5, 1], [0, 0.5], np.arange(51) / 50])
@pytest.mark.parametrize(
    ("fit", "options"),
    [
        (nlt.fit_logreg, {}),
        (nlt.fit_sparse, {"loss": "logistic"}),
        (nlt.sweep_Q, {"learner": "logreg"}),
    ],
)
def test_proportions_are_no_classes(fit, options, values):
    with pytest.raises(ValueError, match="For proportions of n trials"):
        fit(np.arange(200), np.resize(values, 200), **options)


def test_the_remedy_for_proportions_gives_the_binomial_fit():
    k = np.arange(40)
    X, n, y = k / 10, np.full(40, 4), np.minimum(4, (k + 3 * (k % 4)) // 10) / 4
    with pytest.raises(ValueError) as refusal:
        nlt.fit_logreg(X, y)
    remedy = re.search(r"fit_glm\(.*\)", str(refusal.value))[0]
    model = eval(f"nlt.{remedy}", {"nlt": nlt, "X": X, "n": n, "y": y})
    assert_allclose(model.w, [-2.65931327, 1.36375039], rtol=1e-7)  # Those of statsmodels.
    assert_allclose(model.stderr, [0.45567839, 0.21068271], rtol=1e-5)


@pytest.mark.parametrize(
    "labels", [[0, 1], [2**60 + 1, 2**60 + 2], [False, True], ["a", "b"], np.float32([1, 2])]
)
def test_rows_without_gaps_get_labels_of_the_type_of_y(labels):
    x, labels = np.linspace(-1, 1, 40), np.array(labels)
    y = labels[(x > 0) * 1]
    x[3] = np.nan
    model = nlt.fit_logreg(x, y, alpha=1, missing="drop")
    assert_array_equal(model.predict(np.resize([-0.5, 0.5], 10_000))[:2], labels, strict=True)
    assert_array_equal(model.predict([-0.5, 0.5]), labels, strict=True)
    new = np.array([-0.5, 0.5, np.nan])
    for predicted in [model.predict(new), model.predict(da.from_array(new, 2)).compute()]:
        assert repr(predicted[:2].tolist()) == repr(labels.tolist()) and pd.isna(predicted[2])


@pytest.mark.parametrize("cv", ["folds", "loo"])
def test_a_sweep_of_least_squares(rows, cv):
    X, y = rows[0][:60], rows[1][:60]
    folds = np.arange(60) % (3 if cv == "folds" else 60)
    sweep = nlt.sweep_Q(X, y, [1, 2], classify=True, cv=folds if cv == "folds" else cv)
    for row in sweep.table:
        wrong = 0
        for held in folds == np.unique(folds)[:, None]:
            scores = naive.ridge(X[~held], signs(y[~held]), row["Q"])(X[held])
            wrong += np.sum(LABELS[scores.argmax(axis=1)] != y[held])
        assert row["E_val"] == pytest.approx(wrong / 60)
        assert row["E_in"] == sweep.model(row["Q"]).error(X, y)
    assert "bound" not in str(sweep)


def test_pictures_claim_no_bound_and_no_single_plane(rows):
    sweep = nlt.sweep_Q(*rows, 1, learner="logreg", metric="loss", cv=2)
    ax = plot.sweep(sweep, Figure().subplots())
    assert ax.get_ylabel() == "mean softmax loss" and len(ax.figure.axes) == 1
    with pytest.raises(ValueError, match="between 4 classes"):
        plot.z_space(nlt.fit_logreg(*rows, 2, alpha=1.0), *rows)


def test_a_sweep_of_the_pocket(rows):
    sweep = nlt.sweep_Q(*rows, 2, learner="pocket", cv=2, max_updates=10, rule="min")
    assert sweep.best.w.shape == (6, 4) and sweep.table["E_in"][2] == sweep.best.error(*rows)


def test_balanced_classes_count_sample_weights():
    i = np.arange(40)
    y = (i % 5 == 0) | (i >= 35)
    model = nlt.fit_logreg(i / 10, y, sample_weight=1 + y * (i % 4), class_weight="balanced")
    assert_allclose(model.w, [-1.3643197387, 0.6255698748], rtol=1e-9)


@pytest.mark.parametrize("class_weight", ["balanced", {True: 3}, {0: 0.5, 1: 2, 7: 1}])
def test_class_weights_are_scikit_learns(rows, class_weight):
    X, y = rows[0], rows[1] == "odd"
    model = nlt.fit_logreg(X, y, 2, alpha=0.5, standardize=False, class_weight=class_weight)
    peer = LogisticRegression(class_weight=class_weight, solver="newton-cholesky", tol=1e-12)
    peer.fit(naive.phi(X, 2)[:, 1:], y)
    assert_allclose(model.w, np.r_[peer.intercept_, peer.coef_[0]], rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"l1": 2.0}])
def test_class_weights_are_sample_weights(rows, options):
    X, y = rows[0], rows[1] == "odd"
    model = nlt.fit_logreg(X, y, 2, class_weight={True: 4}, **options)
    expected = nlt.fit_logreg(X, y, 2, sample_weight=1 + 3 * y, **options)
    assert_allclose(model.w, expected.w, atol=1e-9)
    assert pickle.loads(pickle.dumps(model)).error(X, y) == model.E_in == expected.E_in


def test_a_sweep_weighs_held_out_rows_too(rows):
    X, y = rows[0], rows[1] == "odd"
    options = {"Qs": 2, "learner": "logreg", "metric": "loss"}
    sweep = nlt.sweep_Q(X, y, class_weight={True: 4}, **options)
    expected = nlt.sweep_Q(X, y, sample_weight=1 + 3 * y, **options)
    assert_allclose(sweep.table["E_val"], expected.table["E_val"])
    apart = nlt.sweep_Q(X, y, 1, learner="logreg", class_weight="balanced", validation=(X, y))
    assert_allclose(apart.table["E_val"], apart.table["E_in"])


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "'balanced' or a dict"),
        ({"low": -1}, r"class_weight\['low'\] must be"),
        ({"low": 0}, "sample weight of 0"),
        ({"lo": 2}, "label 'lo', but the classes are"),
    ],
)
def test_bad_class_weights(rows, class_weight, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_logreg(*rows, class_weight=class_weight)


def test_a_regression_has_no_class_weights(rows):
    with pytest.raises(ValueError, match="for a classifier"):
        nlt.fit_sparse(rows[0], rows[0][:, 0], class_weight="balanced")


def test_whole_labels_stay_whole_beside_a_null(tmp_path):
    pl = pytest.importorskip("polars")
    rows = pl.DataFrame({"x": np.arange(21.0), "y": [0] * 10 + [None] + [1] * 10})
    rows.write_csv(tmp_path / "rows.csv")
    rows.write_parquet(tmp_path / "rows.parquet")
    for data in (rows, rows.to_arrow(), tmp_path / "rows.csv", tmp_path / "rows.parquet"):
        model = nlt.fit_logreg(nlt.scan(data, target="y", missing="drop"), alpha=1)
        assert repr(model.predict([2, 18])) == "array([0, 1])"
