import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import nltfast as nlt


def noisy(random, rows, d=2):
    X = random.normal(size=(rows, d))
    return X, np.where(X[:, 0] ** 2 - 1 + X[:, -1] + random.logistic(size=rows) > 0, 1, -1)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    d=st.integers(1, 3),
    Q=st.integers(0, 3),
    alpha=st.sampled_from([0.0, 0.01, 5.0]),
    penalize_intercept=st.booleans(),
    standardize=st.booleans(),
    weighted=st.booleans(),
)
def test_objective(seed, d, Q, alpha, penalize_intercept, standardize, weighted):
    random = np.random.default_rng(seed)
    X, y = noisy(random, 500, d)
    weight = random.integers(3, size=500) if weighted else np.ones(500)
    Z = naive.phi(naive.standardizer(X, weight)(X) if standardize else X, Q)
    w, objective = naive.logistic(Z, y, alpha, weight, penalize_intercept)
    options = {"penalize_intercept": penalize_intercept, "standardize": standardize}
    model = nlt.fit_logreg(X, y, Q, alpha=alpha, sample_weight=weight, **options)
    assert_allclose(model.decision_function(X), Z @ w, atol=1e-6)
    assert model.report.loss == pytest.approx(objective / weight.sum(), rel=1e-12)
    assert model.report.converged and (np.diff(model.report.history) <= 1e-14).all()


def test_equals_scikit_learn(random):
    X, y = noisy(random, 600)
    Z = naive.phi(X, 3)[:, 1:]
    peer = LogisticRegression(C=0.25, solver="newton-cholesky", tol=1e-12).fit(Z, y)
    model = nlt.fit_logreg(X, y, 3, alpha=2, standardize=False)
    assert_allclose(model.w, [*peer.intercept_, *peer.coef_[0]], atol=1e-8)
    assert_allclose(model.predict_proba(X), peer.predict_proba(Z), atol=1e-8)
    assert model.E_in == pytest.approx(1 - peer.score(Z, y))


def test_standard_errors_are_walds(random):
    X, y = noisy(random, 600)
    model, Z = nlt.fit_logreg(X, y, 2), naive.phi(X, 2)
    hessian = Z.T @ (Z * model.predict_proba(X).prod(axis=1)[:, None])
    assert_allclose(model.stderr, np.sqrt(np.diag(np.linalg.inv(hessian))), rtol=1e-4)


def test_raw_units_and_dependent_columns(random):
    X, y = noisy(random, 2000)
    flag = random.integers(2, size=2000)
    raw = np.c_[X[:, 0] * 4e4 + 1.7e9, X[:, 0] + 1e-4 * X[:, 1], flag, np.full(2000, 3.0)]
    model, coded = nlt.fit_logreg(raw, y, 3), nlt.fit_logreg(np.c_[X, flag], y, 3)
    assert model.report.rank == coded.report.rank == 16
    assert model.report.loss == pytest.approx(coded.report.loss, rel=1e-7)


def test_chosen_terms(random):
    (X, y), terms = noisy(random, 500), [[0, 1], [2, 0], [0, 0]]
    expected = naive.logistic(naive.phi(X + 1, terms=terms), y)[0]
    assert_allclose(nlt.fit_logreg(X + 1, y, terms=terms).w, expected, atol=1e-8)


def test_heavy_tails_need_the_line_search():
    random = np.random.default_rng(3)
    X = random.standard_t(2, (400, 2))
    y = np.where(3 * X[:, 0] + random.logistic(size=400) > 0, 1, -1)
    model, Z = nlt.fit_logreg(X, y, 4, alpha=1e-4, standardize=False), naive.phi(X, 4)
    wrong = np.exp(-np.logaddexp(0, y * model.decision_function(X)))
    gradient = Z.T @ (y * wrong) - 2e-4 * np.r_[0, model.w[1:]]
    assert np.abs(gradient / np.linalg.norm(Z, axis=0)).max() < 1e-7
    assert model.report.passes > model.report.iterations + 4


def test_separable_data(random):
    X = random.uniform(-1, 1, (500, 2))
    X = X[np.abs((X**2).sum(axis=1) - 0.6) > 0.05]
    y = (X**2).sum(axis=1) > 0.6
    with pytest.warns(nlt.ConvergenceWarning, match="The data is separable"):
        model = nlt.fit_logreg(X, y, 2)
    assert model.E_in == 0 and not model.report.converged
    assert nlt.fit_logreg(X, y, 2, alpha=1e-6).report.converged


def test_partly_separable_data(random):
    X, y = noisy(random, 500)
    telling = (y > 0) & (random.random(500) < 0.1)
    with pytest.warns(nlt.ConvergenceWarning, match="Part of the data is separable"):
        nlt.fit_logreg(np.c_[X, telling], y)


def test_steps_run_out(random):
    with pytest.warns(nlt.ConvergenceWarning, match="max_iter=1 "):
        report = nlt.fit_logreg(*noisy(random, 500), 2, max_iter=1).report
    assert (report.iterations, report.converged) == (1, False)
