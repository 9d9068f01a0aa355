import itertools

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Lasso

import nltfast as nlt
from nltfast._cli import main
from nltfast._solvers import costs, lasso


@pytest.fixture(scope="module", params=["whole", "working set"])
def method(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "working set":
            patch.setattr(costs, "_ALWAYS_DIRECT", 0)
            patch.setattr(costs, "_LASSO_GRADIENTS", 0)
            patch.setattr(lasso, "_FEWEST_NEW", 2)
        yield request.param


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([12, 200]),
    logistic=st.booleans(),
    columns=st.sampled_from(["normal", "flag", "twice", "correlated"]),
    l1=st.sampled_from([0.05, 2.0, 30.0]),
    alpha=st.sampled_from([0.0, 1.0]),
    standardize=st.booleans(),
    penalize_intercept=st.booleans(),
)
def test_optimality_over_all_terms(method, seed, rows, logistic, columns, **options):
    random = np.random.default_rng(seed)
    X, weight = random.normal(0.5, 1, (rows, 3)), random.integers(1, 4, rows)
    X[:, 2] = {"flag": X[:, 2] > 0, "twice": X[:, 0], "correlated": X[:, 0] + X[:, 2] / 30}.get(
        columns, X[:, 2]
    )
    y = X[:, 0] * X[:, 1] + random.normal(size=rows)
    y = np.sign(y - np.median(y)) if logistic else y
    model = (nlt.fit_logreg if logistic else nlt.fit_linreg)(
        X, y, 3, sample_weight=weight, **options
    )
    Z, w = (
        naive.phi(naive.standardizer(X, weight)(X) if options["standardize"] else X, 3),
        model._fitted.w[0, 0],
    )
    assert_allclose([model.decision_function(X), naive.phi(X, 3) @ model.w], [Z @ w] * 2, atol=1e-9)
    covered = np.r_[options["penalize_intercept"], np.ones(19)]
    slope = -y * expit(-y * (Z @ w)) if logistic else 2 * (Z @ w - y)
    gradient, l1 = (
        (weight * slope) @ Z + 2 * options["alpha"] * covered * w,
        options["l1"] * covered,
    )
    assert_allclose(gradient[w != 0], -(l1 * np.sign(w))[w != 0], atol=1e-5)
    assert (np.abs(gradient) <= l1 + 1e-5).all()
    losses = np.logaddexp(0, -y * (Z @ w)) if logistic else (Z @ w - y) ** 2
    objective = weight @ losses + l1 @ np.abs(w) + options["alpha"] * covered @ w**2
    assert model.report.loss == pytest.approx(objective / weight.sum())


def test_it_is_scikit_learns_with_its_zeros(method, random):
    X = random.normal(1, 1, (300, 5))
    y = np.c_[X[:, 0] * X[:, 1], X[:, 2] ** 2] + random.normal(size=(300, 2))
    peer = Lasso(0.2, tol=1e-13, max_iter=10**5).fit(naive.phi(X, 2)[:, 1:], y)
    for data in [(X, y), (nlt.summarize(X, y, 3),)]:
        model = nlt.fit_linreg(*data, Q=2, l1=2 * 300 * 0.2, standardize=False)
        assert_allclose(model.w, np.c_[peer.intercept_, peer.coef_].T, atol=1e-7)
        assert np.array_equal(model.w[1:] == 0, peer.coef_.T == 0) and model.stderr is None
        assert_allclose(model.E_in, model.error(X, y))


def test_a_large_penalty_leaves_the_mean_and_raises_no_alarm(method, random):
    X, y = random.normal(size=(2, 50))
    assert_allclose(nlt.fit_linreg(X, y, 2, l1=1e9).w, [y.mean(), 0, 0])


def test_ties(method):
    a, b, _ = (X := np.array(list(itertools.product([-1, 0, 1], repeat=3)))).T
    terms = nlt.exponents(3, 2, interaction_only=True)
    model = nlt.fit_linreg(X, a + b + a * b, terms=terms, l1=5.4, standardize=False)
    assert_allclose(model.w, [0, 0.85, 0.85, 0, 0.775, 0, 0], atol=1e-14)


def test_prediction_uses_only_the_terms_that_are_not_zero(random):
    X = random.normal(size=(200, 60))
    model = nlt.fit_linreg(X, 3 * X[:, 4] * X[:, 50], 2, l1=100, standardize=False)
    assert [model.term_names[k] for k in np.flatnonzero(model.w)] == ["1", "x4 x50"]
    assert model._fitted.for_scoring[0].terms.D == 2
    assert_allclose(model.gradient(X)[:, 4], model.w[model.term_names.index("x4 x50")] * X[:, 50])


def test_a_timestamp_changes_nothing_once_standardized(method, random):
    X, y = random.integers(-99, 99, (99, 2)) + 0.0, random.normal(size=99)
    fits = [nlt.fit_linreg(X + offset, y, 3, l1=5).predict(X + offset) for offset in (0, 1.7e9)]
    assert_allclose(*fits, atol=1e-8)


def test_a_sweep_and_the_command_line(random, tmp_path, capsys):
    X, folds = random.normal(size=(60, 5)), np.arange(60) % 3
    y = 2 * X[:, 0] * X[:, 1] + random.normal(size=60)
    sweep = nlt.sweep_Q(X, y, 2, l1s=[0, 20], cv=folds)
    assert (sweep.best_Q, sweep.best_l1) == (2, 20) and sweep.table["l1"].tolist() == [0, 20] * 3
    parts = [
        nlt.fit_linreg(X[folds != f], y[folds != f], 2, l1=20).error(X[folds == f], y[folds == f])
        for f in range(3)
    ]
    assert sweep.table["E_val"][-1] == pytest.approx(np.mean(parts))
    assert sweep.model(2, l1=0).report.solver != sweep.best.report.solver
    np.save(rows := tmp_path / "rows.npy", np.c_[X, y])
    for command in ("fit", "sweep"):
        assert main([command, str(rows), "--target=-1", "-Q2", "--l1=20", "--json"]) == 0
        assert '"solver": "lasso' in capsys.readouterr().out
    with pytest.raises(ValueError, match="no l1s"):
        nlt.sweep_Q(X, y > 0, learner="pocket", l1s=[1])
