import importlib
import itertools
import sys

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils import estimator_checks

import nltfast as nlt
from nltfast.datasets import make_conic, make_surface
from nltfast.estimators import (
    PocketClassifier,
    PolynomialLogisticRegression,
    PolynomialRegressor,
    PolynomialTransformer,
)

ESTIMATORS = [
    PolynomialTransformer,
    PolynomialRegressor,
    PocketClassifier,
    PolynomialLogisticRegression,
]


@pytest.fixture
def sectors(random):
    X = random.uniform(-1, 1, (300, 2))
    y = np.where(np.hypot(*X.T) < 0.6, "disc", np.where(X[:, 0] < 0, "left", "right"))
    return X, y


# Many of the checks fit more terms than they have rows.
@pytest.mark.filterwarnings("ignore::nltfast.AccuracyWarning")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_checks(kind):
    estimator_checks.check_estimator(kind(), on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_scikit_learns_checks_of_names_and_frames(check):
    getattr(estimator_checks, check)("PolynomialTransformer", PolynomialTransformer())


@pytest.mark.parametrize("degree", [1, 2, 4, (0, 2), (1, 3), (2, 2), [3, 5]])
def test_transformer_equals_polynomial_features(degree, random):
    X = random.normal(size=(7, 3))
    for interactions, bias, order, dtype in itertools.product(
        [False, True], [False, True], "CF", [np.float64, np.float32, np.int64]
    ):
        options = {"interaction_only": interactions, "include_bias": bias, "order": order}
        ours, theirs = (
            PolynomialTransformer(degree, **options),
            PolynomialFeatures(degree, **options),
        )
        Z, expected = (each.fit_transform((3 * X).astype(dtype)) for each in (ours, theirs))
        assert_allclose(Z, expected, rtol=10 * np.finfo(Z.dtype).eps, strict=True)
        assert Z.flags[order]
        assert_array_equal(ours.powers_, theirs.powers_)
        assert ours.n_output_features_ == theirs.n_output_features_
        assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_transformer_gives_a_named_frame_in_a_pipeline():
    frame = pd.DataFrame({"a": [1.0, 2, 4], "b": [0.0, 3, 1]}, index=[7, 8, 9])
    ours, theirs = (
        make_pipeline(StandardScaler(), kind(3)).set_output(transform="pandas").fit_transform(frame)
        for kind in (PolynomialTransformer, PolynomialFeatures)
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_regressor_passes_on_its_options(random):
    X, y, weight = random.normal(3, 2, (50, 2)), random.normal(size=(50, 2)), random.random(50)
    options = {"alpha": 2.0, "penalize_intercept": True, "standardize": False}
    fitted = PolynomialRegressor(3, **options).fit(X, y, weight)
    assert_allclose(fitted.predict(X), naive.ridge(X, y, 3, weight=weight, **options)(X))


def test_model_has_the_frames_names():
    X, y = make_surface(50)
    frame = pd.DataFrame(X, columns=["p", "T", "t"])
    fitted = PolynomialRegressor(terms=[[0, 0, 0], [1, 2, 0]]).fit(frame, y)
    assert fitted.model_.term_names == ("1", "p T^2")


def test_grid_search_in_processes_finds_the_degree():
    search = GridSearchCV(
        make_pipeline(PolynomialRegressor()), {"polynomialregressor__degree": [1, 3, 6]}, n_jobs=2
    )
    assert search.fit(*make_surface(300)).best_params_ == {"polynomialregressor__degree": 3}
    assert search.best_score_ > 0.95


def test_pocket_is_the_function_with_that_seed():
    X, y = make_conic(N=200, noise=0.1)
    weights = [
        PocketClassifier(init="zeros", max_updates=50, random_state=seed).fit(X, y).models_[0].w
        for seed in (3, np.random.RandomState(1), np.random.RandomState(1))
    ]
    assert_array_equal(weights[0], nlt.fit_pocket(X, y, 2, init="zeros", max_updates=50, seed=3).w)
    assert_array_equal(weights[1], weights[2])
    assert not np.array_equal(weights[0], weights[1])


def test_pocket_takes_each_class_against_the_rest(sectors):
    X, y = sectors
    fitted = PocketClassifier(3).fit(X, y)
    assert fitted.classes_.tolist() == ["disc", "left", "right"]
    assert_array_equal(fitted.models_[1].w, nlt.fit_pocket(X, y == "left", 3).w)
    assert fitted.score(X, y) > 0.9


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_defaults_equal_scikit_learns(classes, sectors):
    X, y = sectors if classes == 3 else (sectors[0], sectors[1] == "disc")
    theirs = make_pipeline(
        StandardScaler(),
        PolynomialFeatures(include_bias=False),
        LogisticRegression(solver="newton-cholesky", tol=1e-12),
    ).fit(X, y)
    ours = PolynomialLogisticRegression().fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_class_of_weight_zero_is_left_out(sectors):
    X, y = sectors
    kept = y != "left"
    weighted = PolynomialLogisticRegression().fit(X, y, kept)
    assert weighted.classes_.tolist() == ["disc", "right"]
    expected = PolynomialLogisticRegression().fit(X[kept], y[kept]).predict_proba(X)
    assert_allclose(weighted.predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (PolynomialTransformer((3, 2)), "lowest, highest"),
        (PolynomialTransformer((1, 2, 3)), "lowest, highest"),
        (PolynomialTransformer(1.5), "degree"),
        (PolynomialTransformer(0, include_bias=False), "no column"),
        (PolynomialTransformer(order="K"), "order"),
        (PolynomialRegressor(-1), "degree"),
        (PolynomialRegressor(alpha=-1), "alpha"),
        (PocketClassifier(random_state=-1), "random_state"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_conic(N=20))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_missing_cells_that_scikit_learn_would_fit(kind):
    X, y = make_conic(N=40)
    hidden, times = np.arange(40) == 5, np.array(list(np.arange(40).astype("M8[D]")), object)
    masked = np.ma.masked_array(X, np.c_[hidden, hidden])
    fitted, times[5] = kind(1).fit(X, y), np.datetime64("NaT")
    use = getattr(fitted, "predict", None) or fitted.transform
    calls = [(kind().fit, masked, y), (use, masked), (kind().fit, times[:, None], y)]
    if kind is not PolynomialTransformer:
        labels = pd.Series(y).astype("string").mask(hidden)
        calls += [(kind().fit, X, labels), (kind().fit, X, np.ma.masked_array(y, hidden))]
        calls += [(fitted.score, X, np.ma.masked_array(y, hidden))]
    if kind in (PolynomialRegressor, PolynomialLogisticRegression):
        calls += [(kind().fit, X, y, np.ma.masked_array(np.ones(40), hidden))]
    for call, *data in calls:
        with pytest.raises(ValueError, match=r"missing value\) in row 5"):
            call(*data)


@pytest.mark.parametrize("kind", ESTIMATORS[1:])
def test_one_index_in_two_orders(kind):
    X, y = make_conic(N=40)
    X, y, estimator = pd.DataFrame(X), pd.Series(y), kind(1)
    for call in (estimator.fit, estimator.score):
        with pytest.raises(ValueError, match="X and y have the same index"):
            call(X, y[::-1])
    if kind is not PocketClassifier:
        with pytest.raises(ValueError, match="X and sample_weight"):
            estimator.fit(X, y, y[::-1] + 2)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_names_of_two_levels(kind):
    X, y = make_conic("ellipse", N=40)
    frame = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["in"], ["a", "b"]]))
    fitted = kind().fit(frame, y)
    use = getattr(fitted, "predict", None) or fitted.transform
    assert_array_equal(use(frame.iloc[:, ::-1]), use(X))


def test_large_integers_beside_floats_are_warned_of():
    k = np.arange(50)
    frame = pd.DataFrame({0: 1_700_000_000_000_000_000 + 100 * k, 1: np.sin(k)})
    with pytest.warns(nlt.AccuracyWarning, match=r"beyond 2\^53"):
        fitted = PolynomialRegressor(1).fit(frame, k)
    with pytest.warns(nlt.AccuracyWarning, match=r"beyond 2\^53"):
        fitted.predict(frame)


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "nltfast.estimators")
    with pytest.raises(ImportError, match=r"pip install .*\[sklearn\]"):
        importlib.import_module("nltfast.estimators")


@pytest.mark.parametrize(
    "options",
    [{}, {"interaction_only": True, "include_bias": False}, {"degree": (2, 3)}, {"degree": 0}],
)
def test_a_transformer_opens_as_the_first_release_pickled_it(options):
    X, old = np.arange(6.0).reshape(2, 3), PolynomialTransformer.__new__(PolynomialTransformer)
    peer = PolynomialFeatures(**options).fit(X)
    fitted = {"powers_": peer.powers_, "n_output_features_": len(peer.powers_), "n_features_in_": 3}
    old.__setstate__(vars(PolynomialTransformer(**options)) | fitted)
    assert np.array_equal(old.transform(X), peer.transform(X))
