"""fit_logreg with three or more classes."""

import dask.array as da
import naive
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import nltfast as nlt
from nltfast._solvers import costs, newton
from nltfast._solvers import softmax as solver


def problem(classes=3, rows=600, d=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, d))
    Z = naive.phi(X, 2)
    scores = Z @ random.normal(0, 0.7, (Z.shape[1], classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.fixture(params=["cholesky", "conjugate gradients"])
def method(request, monkeypatch):
    if request.param != "cholesky":
        monkeypatch.setattr(newton, "hessian_is_worthwhile", lambda *_: False)
    return request.param


@pytest.mark.parametrize("alpha", [0, 2])
def test_equals_scikit_learn(alpha, method):
    X, y = problem(4)
    Z, C = naive.phi(X, 2)[:, 1:], 1 / (2 * alpha) if alpha else np.inf
    peer = LogisticRegression(C=C, solver="newton-cg", tol=1e-12).fit(Z, y)
    model = nlt.fit_logreg(X, y, 2, alpha=alpha, standardize=False)
    assert_allclose(model.predict_proba(X), peer.predict_proba(Z), atol=1e-8)
    assert_allclose(model.w, np.c_[peer.intercept_, peer.coef_].T, atol=1e-7)
    assert_allclose(model.w.sum(axis=1), 0, atol=1e-12)
    assert model.E_in == pytest.approx(1 - peer.score(Z, y)) and method in model.report.solver


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    classes=st.integers(3, 5),
    Q=st.integers(0, 3),
    alpha=st.sampled_from([0.0, 3.0]),
    l1=st.sampled_from([0.0, 2.0]),
    penalize_intercept=st.booleans(),
)
def test_the_objective_is_least(seed, classes, Q, alpha, l1, penalize_intercept):
    (X, y), weight = problem(classes, seed=seed), 1 + np.arange(600) % 3
    options = {"alpha": alpha, "l1": l1, "penalize_intercept": penalize_intercept}
    model = nlt.fit_logreg(X, y, Q, standardize=False, sample_weight=weight, **options)
    Z, w = naive.phi(X, Q), model.w
    p, covered = softmax(Z @ w, axis=1), ((np.arange(len(w)) > 0) | penalize_intercept)[:, None]
    gradient = (Z.T * weight) @ (p - np.eye(classes)[y]) + 2 * alpha * covered * w
    excess = np.where(
        w == 0, abs(gradient) - l1 * covered, abs(gradient + l1 * covered * np.sign(w))
    )
    assert excess.max() < 1e-6
    objective = np.sum(covered * (alpha * w**2 + l1 * abs(w))) - weight @ np.log(p[range(600), y])
    assert model.report.loss == pytest.approx(objective / weight.sum(), rel=1e-10)


def test_raw_units_and_dependent_columns(method):
    X, y = problem()
    raw = np.c_[X[:, 0] * 4e4 + 1.7e9, X[:, 0] + 1e-4 * X[:, 1], np.full(600, 3.0)]
    model, coded = nlt.fit_logreg(raw, y, 3), nlt.fit_logreg(X, y, 3)
    assert model.report.rank == 10
    assert_allclose(model.predict_proba(raw), coded.predict_proba(X), atol=1e-6)


def test_classes_share_a_preconditioner_that_costs_more_than_the_products(monkeypatch):
    (X, y), blocks, counts = problem(5, rows=40, d=20), solver.SumDiagonalBlocks, set()

    def counted(*arguments):
        counts.add(arguments[-1])
        return blocks(*arguments)

    monkeypatch.setattr(solver, "SumDiagonalBlocks", counted)
    monkeypatch.setattr(newton, "hessian_is_worthwhile", lambda *_: False)
    model = nlt.fit_logreg(X, y, 2, alpha=1, standardize=False)
    gradient = naive.phi(X, 2).T @ (model.predict_proba(X) - (y[:, None] == model.classes))
    assert counts == {1}
    assert_allclose(gradient[1:], -2 * model.w[1:], atol=1e-7)


def test_with_little_memory_classes_share_a_preconditioner(monkeypatch):
    X, y = problem(5)
    direct = nlt.fit_logreg(X, y, 2)
    monkeypatch.setattr(solver, "memory_limit", lambda: 24_000)
    model = nlt.fit_logreg(X, y, 2)
    assert "conjugate gradients" in model.report.solver
    assert_allclose(model.w, direct.w, atol=1e-7)


def test_a_far_row_on_the_right_side_changes_nothing(method):
    X, y = problem(d=1)
    near = nlt.fit_logreg(X, y, 2)
    model = nlt.fit_logreg(np.r_[X[:, 0], 999999], np.r_[y, near.w[2].argmax()], 2)
    assert_allclose(model.w, near.w, atol=1e-7)


def test_separable_data_is_reported(method):
    X, y = problem(4)
    with pytest.warns(nlt.ConvergenceWarning, match="The data is separable"):
        assert nlt.fit_logreg(X, np.digitize(X[:, 0], [-0.3, 0.3])).E_in == 0
    # One class lies apart; and two pairs of classes do, each of which is mixed.
    for labels in (np.where(X[:, 0] > 0.5, 4, y), y % 2 + 2 * (X[:, 0] > 0)):
        with pytest.warns(nlt.ConvergenceWarning, match="Part of the data is separable"):
            nlt.fit_logreg(X, labels)
        assert nlt.fit_logreg(X, labels, alpha=0.01).report.converged


def test_every_source_and_solver_agrees(tmp_path, monkeypatch):
    X, y = problem()
    options = {"Q": 2, "alpha": 0.5, "standardize": False}
    model, lasso = nlt.fit_logreg(X, y, **options), nlt.fit_logreg(X, y, l1=5, **options)
    np.save(path := tmp_path / "rows.npy", np.c_[X, y])
    others = [
        nlt.fit_logreg(nlt.scan(path, target=2), checkpoint=tmp_path / "job", **options),
        nlt.fit_logreg(da.from_array(X, (250, 2)), y, **options),
    ]
    monkeypatch.setattr(costs, "_ALWAYS_DIRECT", 0)
    monkeypatch.setattr(costs, "gram_bytes", lambda *_: 1 << 60)
    others += [nlt.fit_logreg(each, y, **options) for each in (X, scipy.sparse.csr_array(X))]
    assert others[-1].report.relative_gradient < 1e-9
    for other in others:
        assert_allclose(other.w, model.w, atol=1e-7)
    by_working_set = nlt.fit_logreg(X, y, l1=5, **options)
    assert "working set" in by_working_set.report.solver and (lasso.w == 0).any()
    assert_allclose(by_working_set.w, lasso.w, atol=1e-7)


def test_many_terms_of_several_classes_need_no_gram_matrix():
    X, y = problem(rows=100, d=2)
    X = np.c_[X, np.random.default_rng(1).normal(size=(100, 43))]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = nlt.fit_logreg(X, y, 2, alpha=3)
    assert model.report.relative_gradient < 1e-9
    gradient = naive.phi(X, 2).T @ (model.predict_proba(X) - np.eye(3)[y])
    assert_allclose(gradient, -6 * np.vstack([np.zeros(3), model.w[1:]]), atol=1e-6)
