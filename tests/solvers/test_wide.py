"""The solvers that need no D × D matrix, against the oracle on problems made small for them."""

import pickle

import dask.array as da
import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._solvers import conjugate_gradients, costs


@pytest.fixture(scope="module")
def only():
    """Makes one solver the cheapest for any penalised fit."""
    with pytest.MonkeyPatch.context() as patch:

        def choose(solver):
            patch.undo()
            if solver != "direct":
                patch.setattr(costs, "_ALWAYS_DIRECT", 0)
                patch.setattr(costs, "gram_bytes", lambda *_: 1e30)
                patch.setattr(costs, "_EXPECTED_PRODUCTS", 1e9 if solver == "dual" else 0)
            if solver == "conjugate gradients":
                patch.setattr(costs, "Dual", costs.ConjugateGradients)

        yield choose


OPTIONS = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0.01, 5.0]),
        "penalize_intercept": st.booleans(),
        "standardize": st.booleans(),
    }
)


@pytest.mark.parametrize(("solver", "rows"), [("dual", 30), ("conjugate gradients", 200)])
@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([(8, 2), (4, 3)]), OPTIONS, st.booleans())
def test_ridge(only, solver, rows, seed, shape, options, weighted):
    random, (d, Q) = np.random.default_rng(seed), shape
    X, y = random.normal(0.5, 0.7, (rows, d)), random.normal(3, 1, (rows, 2))
    weight = random.integers(4, size=rows) if weighted else None
    only(solver)
    model, expected = (
        nlt.fit_linreg(X, y, Q, sample_weight=weight, **options),
        naive.ridge(X, y, Q, weight=weight, **options)(X),
    )
    assert model.report.solver.startswith(solver) and model.report.converged
    assert_allclose([model.predict(X), naive.phi(X, Q) @ model.w], [expected] * 2, atol=1e-7)
    only("direct")
    direct = nlt.fit_linreg(X, y, Q, sample_weight=weight, **options)
    assert_allclose([*model.E_in, model.report.loss], [*direct.E_in, direct.report.loss], rtol=1e-6)
    assert_allclose(model.stderr, direct.stderr, rtol=1e-5)


@settings(max_examples=8)
@given(st.integers(0, 99), OPTIONS)
def test_logistic(only, seed, options):
    random = np.random.default_rng(seed)
    X = random.normal(0.3, 1, (300, 4))
    y = np.where(X[:, 0] * X[:, 1] + random.logistic(size=300) > 0, "up", "down")
    Z = naive.phi(naive.standardizer(X)(X) if options["standardize"] else X, 2)
    w, objective = naive.logistic(
        Z, 2 * (y == "up") - 1, options["alpha"], None, options["penalize_intercept"]
    )
    only("conjugate gradients")
    model = nlt.fit_logreg(X, y, 2, **options)
    assert "conjugate" in model.report.solver and model.report.relative_gradient < 1e-9
    assert_allclose(model.decision_function(X), Z @ w, atol=1e-7)
    assert model.report.loss == pytest.approx(objective / 300)
    only("direct")
    assert_allclose(model.stderr, nlt.fit_logreg(X, y, 2, **options).stderr, rtol=1e-4)


def test_the_costs_choose_the_dual_form_and_a_saved_model_stays_small(only, random, tmp_path):
    only("direct")
    X, y = random.normal(size=(400, 50)), random.normal(size=400)
    models = [nlt.fit_linreg(X, y, 2, alpha=1, threads=threads) for threads in (1, 3)]
    assert models[0].report.solver == "dual" and np.array_equal(models[0].w, models[1].w)
    assert_allclose(models[0].predict(X + 0.1), naive.ridge(X, y, 2, 1)(X + 0.1), atol=1e-9)
    models[0].save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 3e5
    assert np.array_equal(nlt.load(tmp_path / "model").predict(X[:3]), models[0].predict(X[:3]))


@pytest.mark.parametrize("alpha", [1e-9, 1e-11])
def test_where_the_dual_form_has_no_digits_the_direct_one_takes_over(only, random, alpha):
    only("direct")
    X, y = random.normal(size=(20, 44)), random.normal(size=(2, 20))
    model = nlt.fit_linreg(np.r_[X, X], y.ravel(), 2, alpha=alpha)
    assert "dual" not in model.report.solver
    assert_allclose(model.predict(X), y.mean(axis=0), atol=1e-8)
    expected = naive.ridge(X, y.mean(axis=0), 2, alpha / 2)
    assert_allclose(model.predict(X + 0.5), expected(X + 0.5), atol=1e-6)


def test_conjugate_gradients_on_few_rows_are_right_on_new_ones_or_warn(only, random):
    only("conjugate gradients")
    X, y = random.normal(size=(30, 10)), random.normal(size=30)
    model = nlt.fit_linreg(X, y, 2, alpha=1e-5)
    assert_allclose(model.predict(X / 2), naive.ridge(X, y, 2, 1e-5)(X / 2), atol=1e-6)
    with pytest.warns(nlt.AccuracyWarning, match="fewer rows than terms.*Raise alpha"):
        nlt.fit_linreg(X, y, 2, alpha=1e-12)


def test_a_million_terms_predict_and_say_why_they_have_no_errors(only, random):
    only("direct")
    X, y = random.normal(size=(20, 70)), random.normal(size=20)
    model = nlt.fit_linreg(X, y, 4, alpha=1e-3)
    assert_allclose(model.predict(X), y, atol=1e-6)
    with pytest.raises(ValueError, match=r"1,150,626 terms, standard errors.*bytes"):
        model.predict_interval(X)
    with pytest.raises(ValueError, match=r"fit_sparse.*alpha"):
        nlt.fit_linreg(X, y, 4)


def test_deferred_errors_need_the_same_data(only, random):
    only("conjugate gradients")
    X, y = random.normal(size=(99, 3)), random.normal(size=99)
    asked, unasked = (nlt.fit_linreg(X, y, 2, alpha=1) for _ in range(2))
    assert np.array_equal(asked.stderr, pickle.loads(pickle.dumps(asked)).stderr)
    with pytest.raises(ValueError, match="before you save it"):
        pickle.loads(pickle.dumps(unasked)).predict_interval(X)
    y[0] += 9
    with pytest.raises(ValueError, match="has changed"):
        unasked.predict_interval(X)


def test_chosen_terms_on_dask_with_a_checkpoint(only, random, tmp_path):
    X, y, terms = random.normal(2, 1, (99, 3)), random.normal(size=99), [[1, 0, 2], [0, 1, 0]]
    only("direct")
    expected = nlt.fit_linreg(X, y, terms=terms, alpha=1).w
    only("conjugate gradients")
    lazy = da.from_array(X, chunks=(50, 3))
    assert_allclose(
        nlt.fit_linreg(lazy, y, terms=terms, alpha=1, checkpoint=tmp_path / "job").w, expected
    )


def test_a_wild_y_hides_no_overshoot_from_the_line_search(only):
    random = np.random.default_rng(86)
    X = random.normal(size=(80, 2))
    y = np.exp(X[:, 0] + random.normal(size=80))
    y[0], fits = 1e12, []
    for solver in ("direct", "conjugate gradients"):
        only(solver)
        fits.append(nlt.fit_glm(X, y, 3, loss="huber", alpha=0.1))
    assert_allclose(fits[1].w, fits[0].w, atol=1e-5)


def test_too_few_products_are_warned_of(only, random, monkeypatch):
    only("conjugate gradients")
    monkeypatch.setattr(conjugate_gradients, "MOST_PRODUCTS", 3)
    with pytest.warns(nlt.ConvergenceWarning, match=r"gradient fell to \d\.\de-0\d"):
        model = nlt.fit_linreg(random.normal(size=(99, 4)), random.normal(size=99), 3, alpha=1)
    assert not model.report.converged
