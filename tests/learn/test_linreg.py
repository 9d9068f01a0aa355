"""The options of fit_linreg, against the oracle and scikit-learn."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import nltfast as nlt


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(130, 700),
    d=st.integers(1, 5),
    Q=st.integers(0, 3),
    alpha=st.sampled_from([0.0, 1e-3, 50.0]),
    penalize_intercept=st.booleans(),
    standardize=st.booleans(),
    weighted=st.booleans(),
    targets=st.sampled_from([(), (1,), (4,)]),
)
def test_objective(seed, rows, d, Q, weighted, targets, **options):
    random = np.random.default_rng(seed)
    X, y = random.normal(1, 2, (rows, d)), random.normal(3, 1, (rows, *targets))
    weight = random.integers(4, size=rows) if weighted else None
    model = nlt.fit_linreg(X, y, Q, sample_weight=weight, **options)
    expected = naive.ridge(X, y, Q, weight=weight, **options)(X)
    assert_allclose(model.predict(X), expected, atol=1e-9)
    assert_allclose(naive.phi(X, Q) @ model.w, expected, atol=1e-9)
    assert_allclose(model.E_in, np.average((y - expected) ** 2, axis=0, weights=weight))
    assert_allclose(model.error(X, y, sample_weight=weight), model.E_in)


@pytest.mark.parametrize("rows", [8, 200])
def test_ridge_is_scikit_learns(random, rows):
    X, y = random.normal(2, 1, (rows, 3)), random.normal(size=rows)
    peer = Ridge(0.7, solver="svd").fit(naive.phi(X, 3)[:, 1:], y)
    model = nlt.fit_linreg(X, y, 3, alpha=0.7, standardize=False)
    assert_allclose(model.w, [peer.intercept_, *peer.coef_], atol=1e-9)
    objective = rows * model.E_in + 0.7 * peer.coef_ @ peer.coef_
    assert model.report.loss == pytest.approx(objective / rows)


def test_units_do_not_change_a_standardized_penalty(random):
    X, y = random.normal(size=(100, 2)), random.normal(size=100)
    raw = X * [1e5, 1e-3] + [1.7e9, 4]
    fits = [nlt.fit_linreg(each, y, 4, alpha=3).predict(each) for each in (X, raw)]
    assert_allclose(*fits, atol=1e-9)


TABLES = {
    "interactions": nlt.exponents(3, 3, interaction_only=True),
    "powers": nlt.exponents(3, 4, powers_only=True),
    "caps": nlt.exponents(3, 4, max_power=[1, 0, 3]),
    "no constant": nlt.exponents(3, 2, min_degree=1),
    "any": np.array([[0, 2, 1], [0, 0, 0], [3, 0, 0], [0, 1, 0]]),
}


@pytest.mark.parametrize("terms", TABLES.values(), ids=TABLES)
def test_tables_of_terms(random, terms):
    X, y = random.normal(30, 1, (50, 3)), random.normal(5, 1, 50)
    w, fitted, errors = naive.exact_fit(X, y, terms)
    model = nlt.fit_linreg(X, y, terms=terms)
    assert np.array_equal(model.terms, terms)
    assert_allclose(model.w, w, rtol=1e-13)
    assert_allclose(model.stderr, errors, rtol=1e-9)
    assert_allclose(model.predict(X), fitted, atol=1e-11)


def test_a_table_with_gaps_is_scaled_but_not_shifted_for_the_penalty(random):
    X, y, terms = random.normal(3, 2, (80, 3)), random.normal(size=80), TABLES["no constant"]
    Z = naive.phi(X / X.std(axis=0), terms=terms)
    expected = Z @ np.linalg.solve(Z.T @ Z + 2 * np.eye(len(terms)), Z.T @ y)
    assert_allclose(nlt.fit_linreg(X, y, terms=terms, alpha=2).predict(X), expected)


@pytest.mark.parametrize("terms", [naive.exponents(3, 3), TABLES["interactions"], TABLES["any"]])
def test_dropped_terms_have_raw_weight_zero(random, terms):
    x = random.integers(5, 60, 40) + 0.0
    X, y = np.c_[x, 2 * x + 3, x + random.integers(3, size=40)], random.normal(size=40)
    assert_allclose(nlt.fit_linreg(X, y, terms=terms).w, naive.exact_fit(X, y, terms)[0], rtol=1e-8)


@pytest.mark.parametrize("labels", [(-1, 1), (0, 1), (False, True), ("no", "yes"), (2.5, 7.0)])
def test_classify(random, labels):
    X = random.normal(size=(300, 2))
    positive = (X**2).sum(axis=1) > 1.4
    y = np.array(labels)[positive.astype(int)]
    model, values = nlt.fit_linreg(X, y, 2, classify=True), naive.ridge(X, 2 * positive - 1, 2)(X)
    assert_allclose(model.decision_function(X), values, atol=1e-12)
    assert np.array_equal(model.predict(X), np.where(values > 0, labels[1], labels[0]))
    assert model.predict(X).dtype == y.dtype
    assert model.E_in == model.error(X, y) == np.mean((values > 0) != positive)


def test_one_row_and_constant_targets():
    assert nlt.fit_linreg([[3.0, 4.0]], [5.0], 0).w.tolist() == [5.0]
    flat = nlt.fit_linreg(np.arange(9), np.full(9, 0.1), 2)
    assert (flat.w.tolist(), flat.E_in) == ([0.1, 0, 0], 0)


def test_an_exact_fit_takes_its_error_from_residuals(random):
    X = random.normal(size=(200_000, 3))
    noise = 1e-9 * random.normal(size=len(X))
    assert nlt.fit_linreg(X, X[:, 0] * X[:, 1] + noise, 3).E_in == pytest.approx(
        1e-18, rel=0.02, abs=0
    )


def test_a_benign_fit_is_one_pass(random):
    report = nlt.fit_linreg(random.normal(size=(100_000, 4)), random.normal(size=100_000), 3).report
    assert (report.solver, report.passes, report.rank, report.converged) == (
        "cholesky",
        1,
        35,
        True,
    )
    assert 1 < report.condition < 1e3


@pytest.mark.parametrize(("d", "Q"), [(1, 7), (2, 6), (7, 3), (13, 2), (60, 1)])
def test_every_plan_of_moments(random, d, Q):
    """A summary is solved with no refinement, which would hide a wrong sum."""
    X, y = random.uniform(-1, 2, (1237, d)), random.normal(size=(1237, 2))
    model = nlt.fit_linreg(nlt.summarize(X, y, Q), Q=Q)
    assert_allclose(model.predict(X), naive.ridge(X, y, Q)(X), atol=1e-9)


def test_the_penalty_is_centred_beyond_the_digits_of_the_inputs(random):
    stamps, y = 1.7e9 + 1e-3 * random.normal(size=60), random.normal(size=60)
    fits = [nlt.fit_linreg(x, y, 3, alpha=1).predict(x) for x in (stamps, stamps - 1.7e9)]
    assert_allclose(*fits, atol=1e-12)
