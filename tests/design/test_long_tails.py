"""With long tails, only the far rows take a QR. The answer must be as good as that of all rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._design import conditioning, long_tails
from nltfast._design.design import Design
from nltfast._solvers import least_squares

pytestmark = pytest.mark.filterwarnings("ignore::nltfast.AccuracyWarning")


@pytest.fixture(autouse=True)
def for_few_rows_too(monkeypatch):
    monkeypatch.setattr(long_tails, "_LEAST_WORK", 0)
    monkeypatch.setattr(conditioning, "_DOUBLE_DOUBLE_TERMS", 0)


def by_whole_qr(monkeypatch, *given, **options):
    with monkeypatch.context() as patch:
        patch.setattr(least_squares, "qr_of_long_tails", lambda _: None)
        return nlt.fit_linreg(*given, **options)


@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_it_is_the_qrs_answer(random, monkeypatch, alpha):
    X = np.exp(random.normal(size=(30_000, 2)))
    y, options = random.normal(size=X.shape) + np.log(X), {"alpha": alpha}
    options["sample_weight"] = random.random(len(X))
    usual = by_whole_qr(monkeypatch, X, y, 10, **options)
    monkeypatch.delattr(Design, "qr")
    model = nlt.fit_linreg(X, y, 10, **options)
    assert model.report.solver == usual.report.solver == "qr + refinement"
    assert_allclose(model.predict(X), usual.predict(X), atol=1e-4)
    assert_allclose(model.E_in, usual.E_in, rtol=1e-10)
    assert_allclose(model.stderr, usual.stderr, rtol=1e-5)


def test_near_rows_that_lack_a_rank_send_all_to_the_qr(random, monkeypatch):
    X = np.exp(random.normal(size=(30_000, 2)))
    X[:, 1] = np.where(X[:, 1] < 9, X[:, 1].round() // 3, X[:, 1])
    y = random.normal(size=len(X))
    model, usual = nlt.fit_linreg(X, y, 10), by_whole_qr(monkeypatch, X, y, 10)
    assert model.report.passes == usual.report.passes + 1
    assert np.array_equal(model.w, usual.w)
