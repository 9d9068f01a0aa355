"""A small fit takes a short way, which must give what the usual stages do."""

import dataclasses
import warnings

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._learn import driver


def outcome(*given, short, **options):
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not short:
            patch.setattr(driver, "is_small", lambda *_: False)
        try:
            return nlt.fit_linreg(*given, **options), [str(each.message) for each in caught]
        except ValueError as error:
            return None, [str(error)]


def assert_alike(ours, theirs):
    """All that two fits have stored, whatever is added to it."""
    if dataclasses.is_dataclass(ours):
        for field in dataclasses.fields(ours):
            pair = getattr(ours, field.name), getattr(theirs, field.name)
            if field.name in ("passes", "iterations"):  # Rounding decides if one step will do.
                assert abs(pair[0] - pair[1]) <= 1
            else:
                assert_alike(*pair)
    elif isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif np.asarray(ours).dtype.kind == "f":
        assert_allclose(ours, theirs, rtol=1e-8, atol=1e-12 * np.abs(theirs).max(initial=0))
    else:
        assert np.array_equal(ours, theirs)


KINDS = {
    "plain": lambda X: X,
    "offset": lambda X: 1e9 + X,
    "beyond 2^53": lambda X: (X * 1e3).astype(int) + 2**60,
    "tiny": lambda X: 1e-120 * X,
    "repeats": lambda X: X.round(),
    "correlated": lambda X: X[:, :1] + X / 30,
    "float32": lambda X: (X[:, :1] * np.arange(1, X.shape[1] + 1)).astype(np.float32),
    "constant": lambda X: np.c_[X[:, 1:], np.ones(len(X))],
    "far row": lambda X: np.r_[X[:1] * 1e4, X[1:]],
    "gap": lambda X: np.r_[X[:-1], X[:1] * np.nan],
}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(st.integers(3, 90), st.integers(1, 3), st.integers(1, 3), st.sampled_from([None, 1, 20]))
def test_it_is_the_usual_answer(kind, rows, d, Q, spread):
    random = np.random.default_rng(rows)
    X, y = KINDS[kind](random.normal(size=(rows, d))), random.normal(size=rows)
    weight = spread and random.random(rows) ** spread
    (ours, said), (theirs, expected) = (
        outcome(X, y, Q, sample_weight=weight, short=short) for short in (True, False)
    )
    assert said == expected and (ours is None) == (theirs is None)
    if ours is not None and rows > len(ours.terms):
        assert_alike(ours._fitted, theirs._fitted)


def test_it_has_the_last_digit_without_the_usual_stages(random, monkeypatch):
    monkeypatch.delattr(driver, "running")
    x, y = random.uniform(1990, 2020, 40), random.normal(size=40)
    model = nlt.fit_linreg(x, y, 3)
    w, _, errors = naive.exact_fit(x, y, model.terms)
    assert_allclose(model.w, w, rtol=2e-16)
    assert_allclose(model.stderr, errors, rtol=1e-11)
    assert (model.report.solver, model.report.passes) == ("cholesky + refinement", 2)


@pytest.mark.parametrize("alpha", [1e-9, 0.3, 1e6])
@pytest.mark.parametrize("kind", KINDS)
def test_ridge_is_the_usual_answer(kind, alpha, random):
    X, y = KINDS[kind](random.normal(1, size=(40, 2))), random.normal(size=40)
    options = {"alpha": alpha, "sample_weight": random.random(40)}
    (ours, said), (theirs, expected) = (outcome(X, y, 2, short=s, **options) for s in (True, False))
    assert said == expected and (ours is None) == (theirs is None)
    if ours is not None:
        assert ours.report.solver.split()[0] == theirs.report.solver.split()[0]
        assert_allclose([*ours.w, ours.E_in], [*theirs.w, theirs.E_in], rtol=1e-10)
        assert_allclose(ours.stderr, theirs.stderr, rtol=1e-7)
        assert ours.report.loss == pytest.approx(theirs.report.loss, rel=1e-12)


def test_ridge_needs_no_usual_stages(random, monkeypatch):
    monkeypatch.delattr(driver, "running")
    X, y = random.uniform(0, 10, (40, 1)), random.normal(size=40)
    model = nlt.fit_linreg(X, y, 3, alpha=2)
    assert_allclose(model.predict(X), naive.ridge(X, y, 3, 2)(X), atol=1e-13)


@pytest.mark.parametrize("option", [{"threads": 0}, {"checkpoint_every": -1}])
def test_options_are_still_checked(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        nlt.fit_linreg([0, 1, 3], [1, 2, 2], **option)
