"""Fits that must not take a far slower way than their neighbours, and still get the answer."""

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._solvers import costs


@pytest.mark.parametrize("extra", ["level", "gap", "both, cubed", "categories", "no constant"])
def test_few_rows_take_the_dual_form_for_any_terms(extra, random, monkeypatch):
    X, options = random.normal(size=(25, 7)), {"Q": 2, "alpha": 0.3, "missing": "indicate"}
    table = {f"x{j}": column for j, column in enumerate(X.T)}
    if extra == "level":
        table["kind"] = random.choice(["a", "b", "c"], len(X))
    elif extra == "gap":
        X[3, 2] = np.nan
    elif extra == "both, cubed":
        table["kind"], X[3, 2], options["Q"] = random.choice(["a", "b"], len(X)), np.nan, 3
        del table["x5"], table["x6"]
    elif extra == "categories":
        monkeypatch.setattr("nltfast._algebra.dual._BY_CELL", 0)
        table = {"x1": X[:, 1], "x2": X[:, 2]} | {k: random.choice(list("abc"), 25) for k in "pqr"}
        X[3, 2], options["Q"] = np.nan, 3
    else:
        options = {"terms": nlt.exponents(7, 2)[1:], "alpha": 0.3}
    y, weight = random.normal(3, size=len(X)), random.uniform(0.5, 2, len(X))
    direct = nlt.fit_linreg(table, y, sample_weight=weight, **options)
    monkeypatch.setattr(costs, "_ALWAYS_DIRECT", 0)
    dual = nlt.fit_linreg(table, y, sample_weight=weight, **options)
    assert dual.report.solver == "dual" != direct.report.solver
    assert_allclose([dual.w, dual.stderr], [direct.w, direct.stderr], rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_classifier_on_few_rows_needs_no_hessian(standardize, random):
    X = random.normal(size=(60, 45))
    model = nlt.fit_logreg(X, X[:, 0] > X[:, 1] ** 2 - 1, 2, alpha=1, standardize=standardize)
    assert model.report.solver == "newton, conjugate gradients" and model.report.converged


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_few_rows_need_no_factor_and_a_copy_has_the_same_errors(loss, random, monkeypatch):
    X, y = random.normal(size=(60, 29)), random.integers(2, size=60)
    options = {"alpha": 1.0, "offset": random.normal(0, 0.3, 60)}
    fit = nlt.fit_linreg if loss == "squared" else functools.partial(nlt.fit_glm, loss=loss)
    model = fit(X, y, 2, **options)
    monkeypatch.setattr(costs, "_DIRECT_ON_FEW_ROWS", 1000)
    direct = fit(X, y, 2, **options)
    assert "cholesky" in direct.report.solver and "cholesky" not in model.report.solver
    X[:] = 0.0
    copy = pickle.loads(pickle.dumps(model))
    assert_allclose(copy.w, direct.w, atol=1e-8)
    assert_allclose(copy.stderr, direct.stderr, rtol=2e-5)


@pytest.mark.parametrize("penalty", ["alpha", "l1"])
def test_few_rows_still_notice_a_broken_relation(penalty, random):
    X = random.normal(size=(140, 32))
    X[:, 1] = 1.8 * X[:, 0] + 32
    model = nlt.fit_linreg(X, X[:, 2], 2, **{penalty: 1})
    assert model.report.solver in ("dual", "lasso, working set")
    model.predict(X)
    X[:, 1] = X[::-1, 1]
    with pytest.warns(UserWarning, match="far outside the training data"):
        model.predict(X)


def test_robust_errors_get_their_factor_on_few_rows(random):
    X, y = random.normal(size=(60, 24)), random.normal(size=60)
    assert np.isfinite(nlt.fit_linreg(X, y, 2, alpha=1, cov="HC1").stderr).all()


def test_a_lasso_on_levels_needs_no_qr(random):
    levels, x = random.integers(12, size=300), random.normal(size=300)
    y = x + levels % 3 + random.normal(size=300)
    table = {"x": x, "level": np.array(list("abcdefghijkl"))[levels]}
    model = nlt.fit_linreg(table, y, l1=10)
    plain = nlt.fit_linreg(np.c_[x, np.eye(12)[levels]], y, l1=10)
    assert model.report.solver == "lasso, cholesky"
    assert_allclose(model.w, plain.w, atol=1e-9)


@pytest.mark.filterwarnings("ignore::nltfast.AccuracyWarning")
@pytest.mark.parametrize("copy", [lambda x: 1.8 * x + 32, np.square])
def test_groups_share_the_search_for_dependent_terms(copy, random):
    """Group 2 lacks the dependence, and group 5 misses it by little."""
    keys = np.arange(9).repeat(20)
    x, y = np.round(random.normal(20, 5, len(keys)), 1), random.normal(size=len(keys))
    apart = (keys == 2) + 1e-7 * (keys == 5)
    X = np.c_[x, copy(x) + apart * random.normal(size=len(keys))]
    groups = nlt.fit_groups(X, y, keys, 2)
    assert groups._batch.settled[[0, 1, 3, 4, 6, 7, 8]].all() and not groups._batch.settled[5]
    for key in (0, 2, 5):
        single = nlt.fit_linreg(X[keys == key], y[keys == key], 2)
        assert groups[key].report.dropped == single.report.dropped
        assert_allclose(groups.w[key], single.w, rtol=1e-9)


def test_a_wide_ridge_sweep_needs_no_factor(random):
    X, y, halves = random.normal(size=(80, 45)), random.normal(size=80), np.arange(80) < 40
    cv = [(np.flatnonzero(each), np.flatnonzero(~each)) for each in (halves, ~halves)]
    sweep = nlt.sweep_Q(X, y, [1, 2], alphas=[3.0], cv=cv)
    assert [sweep.model(Q).report.solver for Q in (1, 2)] == ["cholesky", "dual"]
    errors = [nlt.fit_linreg(X[a], y[a], 2, alpha=3).predict(X[b]) - y[b] for a, b in cv]
    assert sweep.table["E_val"][-1] == pytest.approx(np.mean(np.square(errors)))
