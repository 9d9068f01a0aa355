"""With long tails, only the far rows take a QR. The answer must be as good as that of all rows."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._design import conditioning, long_tails
from nltfast._design.design import Design

# Without the last stage, a fit may keep nine digits and say so. The tests count them.
pytestmark = pytest.mark.filterwarnings("ignore:.*about [89] correct:nltfast.AccuracyWarning")


@pytest.fixture(autouse=True)
def for_few_rows_too(monkeypatch):
    monkeypatch.setattr(long_tails, "_LEAST_WORK", 0)


@pytest.fixture
def no_last_stage(monkeypatch):
    monkeypatch.setattr(conditioning, "_CHEAP_TERMS", 0)
    monkeypatch.setattr(conditioning, "_MOST_TERMS", 0)


def by_whole_qr(monkeypatch, *given, **options):
    with monkeypatch.context() as patch:
        patch.setattr(long_tails, "_split_qr", lambda *_: None)
        return nlt.fit_linreg(*given, **options)


def long_tailed():
    random = np.random.default_rng(0)
    X = np.exp(random.normal(size=(300, 2)))
    return X, random.normal(size=X.shape) + np.log(X), random.random(len(X))


def test_it_is_the_exact_answer(monkeypatch, no_last_stage):
    """Refinement would mend the weights of a wrong R, but not its standard errors."""
    X, y, weight = long_tailed()
    monkeypatch.delattr(Design, "qr")
    model = nlt.fit_linreg(X, y[:, 0], 7, sample_weight=weight)
    w, fitted, errors = naive.exact_fit(X, y[:, 0], model.terms, weight)
    assert model.report.solver == "qr + refinement"
    assert_allclose(model.predict(X), fitted, rtol=0, atol=1e-9)
    assert_allclose([model.w, model.stderr], [w, errors], rtol=1e-9)


def test_it_is_the_qrs_answer_for_a_ridge_fit_of_two_targets(monkeypatch, no_last_stage):
    X, y, weight = long_tailed()
    usual = by_whole_qr(monkeypatch, X, y, 7, alpha=1e-3, sample_weight=weight)
    monkeypatch.delattr(Design, "qr")
    model = nlt.fit_linreg(X, y, 7, alpha=1e-3, sample_weight=weight)
    assert model.report.solver == usual.report.solver == "qr + refinement"
    assert_allclose(model.predict(X), usual.predict(X), rtol=0, atol=1e-9)
    assert_allclose(model.stderr, usual.stderr, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::nltfast.AccuracyWarning")
def test_near_rows_that_lack_a_rank_send_all_to_the_qr(random, monkeypatch, no_last_stage):
    X = np.exp(random.normal(size=(30_000, 2)))
    X[:, 1] = np.where(X[:, 1] < 9, X[:, 1].round() // 3, X[:, 1])
    y = random.normal(size=len(X))
    model, usual = nlt.fit_linreg(X, y, 10), by_whole_qr(monkeypatch, X, y, 10)
    assert model.report.passes == usual.report.passes + 1
    assert np.array_equal(model.w, usual.w)


@pytest.mark.parametrize("alpha", [0.0, 1e-6])
def test_terms_that_cancel_on_far_rows_take_no_pass_in_double_double(random, monkeypatch, alpha):
    X = random.lognormal(size=(20_000, 2))
    y = np.c_[np.sin(X[:, 0]) + X[:, 0] * X[:, 1], random.normal(size=len(X))]
    model = nlt.fit_linreg(X, y, 10, alpha=alpha)
    monkeypatch.setattr(long_tails, "_LEAST_WORK", np.inf)
    usual = nlt.fit_linreg(X, y, 10, alpha=alpha)
    assert model.report.solver == usual.report.solver == "qr in double-double + refinement"
    assert model.report.passes == 3 < usual.report.passes
    assert_allclose(model.predict(X), usual.predict(X), rtol=0, atol=1e-11)
    assert_allclose(model.w, usual.w, rtol=1e-12)
    assert_allclose(model.stderr, usual.stderr, rtol=1e-8)


def test_what_even_double_double_cannot_evaluate_is_reported(random):
    X, y = random.normal(size=(100_000, 2)), random.normal(size=100_000)
    X[5, 0], X[77, 1] = 9999, -9999
    with pytest.warns(nlt.AccuracyWarning, match="about 0 correct"):
        nlt.fit_linreg(X, y, 10)
