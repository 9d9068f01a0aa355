"""Holds each kernel against the oracle. test_platforms.py runs it for other CPUs and settings."""

import copy
import sys
from unittest import mock

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt


def check(rows, d, Q):
    random = np.random.default_rng(rows)
    X, y = random.normal(size=(rows, d)), random.normal(size=rows)
    Z, weight = naive.phi(X, Q), random.uniform(size=rows)
    for order in "CF":
        assert_allclose(nlt.transform(X, Q, order=order), Z)
    expected = naive.ridge(X, y, Q, weight=weight)(X)
    from_moments = nlt.fit_linreg(nlt.summarize(X, y, Q, sample_weight=weight), Q=Q)
    assert_allclose(from_moments.predict(X), expected, atol=1e-10)
    model = nlt.fit_linreg(X, y, Q, sample_weight=weight)
    assert_allclose(model.w, naive.exact_fit(X, y, model.terms, weight)[0], rtol=1e-15)
    slopes = (model.predict(X + np.eye(d)[0] * 1e-6) - model.predict(X)) / 1e-6
    assert_allclose(model.gradient(X)[:, 0], slopes, atol=1e-4)
    w = naive.cyclic_pocket(Z, np.sign(y), np.zeros(Z.shape[1]), 9)[0]
    options = {"init": "zeros", "order": "cyclic", "standardize": False, "max_updates": 9}
    assert_allclose(nlt.fit_pocket(X, y > 0, Q, **options).w, w)


def check_other_coordinates(X, Q, member):
    """Whitening and Newton's form are branches of the same kernels."""
    y = np.random.default_rng(0).normal(size=len(X))
    model = nlt.fit_linreg(X, y, Q)
    assert getattr(model._fitted.basis, member) is not None
    w, fitted, errors = naive.exact_fit(X, y, model.terms)
    assert_allclose([model.w, model.stderr], [w, errors], rtol=1e-9)
    assert_allclose(model.predict(X), fitted, atol=1e-10)
    slopes = (np.prod((X + 1e-30j * np.eye(2)[0])[:, None] ** model.terms, 2) @ w).imag / 1e-30
    assert_allclose(model.gradient(X)[:, 0], slopes, atol=1e-6 * np.abs(slopes).max())


def check_chosen_terms():
    random = np.random.default_rng(0)
    x, level = np.round(random.uniform(-1, 1, 301), 1), random.choice(list("abcde"), 301)
    y = np.maximum(x, 0) * np.isin(level, ["a", "c"])
    table = {"x": x, "level": level}
    assert_allclose(nlt.fit_sparse(table, y, basis="ramps", cv=2).predict(table), y, atol=0.01)
    assert_allclose(nlt.fit_sparse(x, x**3, basis="orthonormal", cv=2).predict(x), x**3, atol=1e-9)


def check_double_double():
    x, y = np.r_[np.linspace(1, 2, 69)[:20], 99999], np.cos(np.arange(21))
    model = nlt.fit_linreg(x, y, terms=[0, 1, 3, 5])
    assert_allclose(model.predict(x), naive.exact_fit(x, y, model.terms)[1], atol=1e-10)


def check_the_path():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(70, 5)), random.choice([-1, 1], 70)
    history = naive.cyclic_pocket(naive.phi(X, 3), y, np.zeros(56), 9)[1]
    options = {"init": "zeros", "order": "cyclic", "standardize": False, "max_updates": 9}
    assert_allclose(np.multiply(nlt.fit_pocket(X, y, 3, **options).report.history, 70), history)


def check_groups_and_levels():
    random = np.random.default_rng(0)
    x, y, keys = random.normal(size=99), random.normal(size=99), random.permutation(99) % 11
    expected = np.array([np.polyfit(x[keys == k], y[keys == k], 2)[::-1] for k in range(11)])
    assert_allclose(nlt.fit_groups(x, y, keys, 2).w, expected)
    table = {"x": x, "key": np.array(list("abcdefghijk"))[keys]}
    Z = np.c_[keys[:, None] == np.arange(11), x[:, None] * (keys[:, None] == np.arange(11)), x**2]
    assert_allclose(nlt.fit_linreg(table, y, 2).predict(table), Z @ np.linalg.lstsq(Z, y, None)[0])


def check_unrolled(X, Q, targets):
    """Code made for the shape gives the kernel's bits, warnings and errors."""
    from nltfast._kernels import horner  # Not before the number of lanes is set.

    y = np.random.default_rng(0).normal(size=(len(X), targets))
    model, far, gap = nlt.fit_linreg(X, y, Q), X.copy(), X.copy()
    far[-1, -1], gap[0, -1] = 1e5, np.nan

    def outcomes():
        fresh = copy.deepcopy(model)
        with pytest.warns(nlt.ExtrapolationWarning) as caught:
            scores = [fresh.predict(each) for each in (X, far, X[:3], far[-2:])]
        scores.append(fresh.gradient(X)[..., -1])
        with pytest.raises(ValueError, match=f"NaN .* row 0, column {X.shape[1] - 1}"):
            fresh.predict(gap)
        return np.vstack(scores).tobytes(), [str(each.message) for each in caught]

    with mock.patch.object(horner, "_MOST_STEPS", 0):
        expected = outcomes()
    without_kernel = mock.patch.object(horner, "_evaluate", None)
    if not numba.config.DISABLE_JIT:
        with mock.patch.object(horner, "_LEAST_WORK", 0), without_kernel:
            assert outcomes() == expected


if __name__ == "__main__":
    if len(sys.argv) > 1:
        from nltfast._kernels import target

        target.LANES = int(sys.argv[1])
    for shape in [(5, 1, 0), (67, 1, 4), (131, 3, 2), (301, 9, 1), (601, 7, 1)]:
        check(*shape)
    a, b = np.random.default_rng(1).normal(size=(2, 67))
    check_other_coordinates(np.c_[a, a + b / 300], 2, "mix")
    check_other_coordinates(np.c_[np.exp(1.5 * a), b], 6, "nodes")
    a, b, *others = np.random.default_rng(2).normal(size=(7, 1003))
    check_unrolled(np.c_[a, a + b / 300], 4, 1)
    check_unrolled(np.c_[np.exp(1.5 * a), b], 8, 1)
    check_unrolled(np.transpose([a, b, *others[1:], a > 0]), 2, 3)
    check_unrolled(a[:, None], 9, 1)
    check_chosen_terms()
    check_double_double()
    check_the_path()
    check_groups_and_levels()
    print("all kernels agree")
