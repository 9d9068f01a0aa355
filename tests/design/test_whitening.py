"""Strongly correlated inputs are whitened in the first pass, if the first rows are typical."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._solvers import least_squares


@pytest.fixture
def data(random):
    X = 50 + 3 * random.normal(size=(40_000, 1)) + random.normal(size=(40_000, 4))
    X[:, 3] = random.random(40_000) < 0.3
    return X, np.sin(X[:, :2]) + random.normal(size=(40_000, 2))


def both_ways(monkeypatch, *given, **options):
    model = nlt.fit_linreg(*given, **options)
    monkeypatch.setattr(least_squares, "whitened_design", lambda *_: None)
    return model, nlt.fit_linreg(*given, **options)


@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_it_saves_a_pass_and_changes_nothing_else(random, monkeypatch, data, alpha):
    X, y = data
    model, usual = both_ways(monkeypatch, X, y, 6, alpha=alpha, sample_weight=random.random(len(X)))
    assert model.report.solver.startswith("whitened")
    assert model.report.passes < usual.report.passes
    assert model.report.dropped == usual.report.dropped
    assert_allclose(model.predict(X), usual.predict(X), atol=1e-7)
    assert_allclose(model.E_in, usual.E_in, rtol=1e-11)
    for ours, theirs in zip(model._fitted.domain[:5], usual._fitted.domain[:5], strict=True):
        assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.parametrize("change", ["offset", "size", "correlation", "target"])
def test_first_rows_that_mislead_cost_only_a_pass(random, monkeypatch, data, change):
    X, y = data
    if change == "offset":
        X[2000:, :3] += 100
    elif change == "size":
        X[2000:, 3] = random.normal(0, 1e4, 38_000)
    elif change == "correlation":
        X[2000:, 2] = 100 - X[2000:, 2]
    else:
        y[2000:] += 1e9
    model, usual = both_ways(monkeypatch, X, y, 6)
    assert model.report.passes == usual.report.passes + 1
    assert np.array_equal(model.E_in, usual.E_in)


def test_its_sums_give_the_means_that_explanations_need(data):
    X, y = data
    model = nlt.fit_linreg(X, y, 6)
    assert model.report.solver.startswith("whitened")
    assert_allclose(model.explain(X[:9]).values, model.explain(X[:9], X).values, atol=1e-7)
