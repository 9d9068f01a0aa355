"""Least squares on inputs that other tools get wrong."""

import re
import warnings

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._design import conditioning


def promised_digits(model):
    """Ten, or as many as its warnings say. One about a dropped term promises none."""
    counts = [re.search(r"about (\d) correct digits", each) for each in model.report.warnings]
    return min((int(count[1]) if count else 0 for count in counts), default=10)


def test_offset_inputs():
    x = np.arange(2000, 2021)
    model = nlt.fit_linreg(x, (x - 2010) ** 2, 2)
    assert_allclose(model.w, [4040100, -4020, 1], rtol=1e-15)
    assert model.E_in < 1e-25


def test_unlike_scales(random):
    X = random.normal(size=(1000, 2)) * [1e7, 1]
    assert_allclose(nlt.fit_linreg(X, X.sum(axis=1)).w[1:], 1, rtol=1e-9)


def test_float32_is_summed_in_float64(random):
    X = (random.normal(size=(500_000, 2)) * [1, 100]).astype(np.float32)
    assert_allclose(nlt.fit_linreg(X, X.sum(axis=1)).w[1:], 1, rtol=1e-7)


def test_high_degree(random):
    x = np.linspace(0, 10, 200)
    y = np.sin(2 * x) + random.normal(0, 0.1, 200)
    basis = np.linalg.qr(chebyshev.chebvander(x / 5 - 1, 40))[0]
    expected = [np.mean((y - basis[:, :D] @ (y @ basis[:, :D])) ** 2) for D in range(1, 42)]
    assert_allclose([nlt.fit_linreg(x, y, Q).E_in for Q in range(41)], expected, rtol=1e-11)
    swept = nlt.sweep_Q(x, y, 40).table["E_in"]
    assert_allclose(swept, expected, rtol=1e-8)


def plant(random, rows):
    coded = random.uniform(-1, 1, (rows, 3))
    flag = random.integers(2, size=rows)
    X = np.c_[coded * [5e3, 20, 43200] + [1e5, 300, 1.7e9], flag, np.full(rows, 7.3)]
    p, t, s = coded.T
    return X, 1 + p * t - 2 * s**4 + flag * p**2 * s + random.normal(0, 0.01, rows)


@pytest.mark.parametrize("rows", [1000, 100_000])
def test_physical_units(random, rows):
    model, (X, y) = nlt.fit_linreg(*plant(random, rows), 4), plant(random, 2000)
    assert np.sqrt(model.error(X, y)) == pytest.approx(0.01, rel=0.1)
    assert (model.report.rank, len(model.w)) == (55, 126)
    assert not model.w[model.terms[:, 4] > 0].any()
    assert model.report.solver.startswith("cholesky")
    printed = eval(model.equation(), {f"x{j}": column for j, column in enumerate(X.T)})
    assert_allclose(printed, model.predict(X), atol=1e-12)
    with pytest.warns(nlt.AccuracyWarning, match="cancel"):
        model.equation(raw=True)


def test_integers_do_not_wrap(random):
    t = 1_700_000_000 + random.integers(86400, size=300)
    y = random.normal(size=300)
    assert np.array_equal(nlt.fit_linreg(t, y, 3).w, nlt.fit_linreg(t.astype(float), y, 3).w)
    assert_allclose(nlt.transform(t, 3)[:, 3], t.astype(float) ** 3, rtol=1e-15)


def test_chosen_terms():
    x = np.linspace(-3, 7, 11)
    model = nlt.fit_linreg(x, -x + 2.1 * x**2 - 0.034 * x**4, terms=[[0], [1], [2], [4]])
    assert_allclose(model.w, [0, -1, 2.1, -0.034], atol=1e-14)


def test_weights_are_in_raw_units():
    assert_allclose(nlt.fit_linreg([0, 1], [0, 1]).w, [0, 1], atol=1e-20)


def test_sample_weights_are_repeats(random):
    assert nlt.fit_linreg([5, 6], [0, 1], 0, sample_weight=[1, 3]).w == pytest.approx([0.75])
    X, y, repeats = random.normal(size=(30, 2)), random.normal(size=30), random.integers(3, size=30)
    repeated = np.repeat(X, repeats, axis=0), np.repeat(y, repeats)
    weighted = nlt.fit_linreg(X, y, 2, sample_weight=repeats, repeats=True)
    plain = nlt.fit_linreg(*repeated, 2)
    assert_allclose([weighted.w, weighted.stderr], [plain.w, plain.stderr], rtol=1e-11)
    assert weighted.E_in == pytest.approx(plain.E_in)
    with pytest.warns(nlt.AccuracyWarning, match="lower Q, or an alpha"):
        weighted, plain = (
            nlt.fit_linreg(X, y, 7, sample_weight=repeats),
            nlt.fit_linreg(*repeated, 7),
        )
    assert weighted.report.dropped == plain.report.dropped
    assert_allclose(weighted.w, plain.w, rtol=1e-8)


def test_standard_errors_ignore_units(random):
    x, y = random.normal(size=(2, 100))
    plain, tiny = nlt.fit_linreg(x, y, 2), nlt.fit_linreg(x * 1e-8, y, 2)
    assert_allclose(tiny.w / tiny.stderr, plain.w / plain.stderr, rtol=1e-11)


def test_too_few_distinct_values(random):
    model = nlt.fit_linreg(np.repeat([1.1, 2, 3.7, 4, 9], 2), random.normal(size=10), 8)
    assert (model.report.rank, model.report.dropped) == (5, ("x0^5", "x0^6", "x0^7", "x0^8"))
    assert not model.w[5:].any() and np.isnan(model.stderr[5:]).all()


def test_a_column_in_other_units_is_dropped(random):
    celsius, other, y = random.normal(20, 5, (3, 500))
    model = nlt.fit_linreg(np.c_[celsius, other, 1.8 * celsius + 32], y, 2)
    assert model.report.dropped == ("x2", "x0 x2", "x1 x2", "x2^2")
    assert_allclose(model.w[model.terms[:, 2] == 0], nlt.fit_linreg(np.c_[celsius, other], y, 2).w)


def test_a_coarsely_rounded_copy_is_dropped_with_a_warning(random):
    seconds, y = random.normal(1.7e9, 1e4, 500), random.normal(size=500)
    assert nlt.fit_linreg(np.c_[seconds, seconds], y).report.dropped == ("x1",)
    with pytest.warns(nlt.AccuracyWarning, match=r"Column\(s\) \[1\].*rounding"):
        model = nlt.fit_linreg(np.c_[seconds, seconds / 3600], y, 2)
    assert model.E_in == pytest.approx(nlt.fit_linreg(seconds, y, 2).E_in, rel=1e-12)


@pytest.mark.parametrize("rows", [300, 30_000])
def test_a_nearly_equal_column_is_kept(random, rows):
    x, detail = random.normal(size=(2, rows))
    X = np.c_[x, x + 1e-7 * detail]
    with warnings.catch_warnings(action="ignore", category=nlt.AccuracyWarning):
        model = nlt.fit_linreg(X, detail)
    assert model.report.rank == 3 and model.E_in < 1e-15


def ordinary_inputs(random, kind, rows=40_000):
    X = random.normal(size=(rows, 4))
    return {
        "flag": np.c_[X[:, :3], X[:, 3] > 1],
        "one-hot": np.c_[X[:, :2], np.eye(3)[random.integers(3, size=rows)]],
        "constant": np.c_[np.full(rows, 1e9), X[:, :3]],
        "correlated": X[:, :1] + 0.05 * X + 100,
        "sorted": np.c_[np.sort(X[:, 0]), X[:, 1:]],
        "skewed": np.exp(X / 2),
    }[kind]


@pytest.mark.parametrize("kind", ["flag", "one-hot", "constant", "correlated", "sorted", "skewed"])
def test_ordinary_inputs_stay_on_a_fast_stage(random, kind):
    X = ordinary_inputs(random, kind)
    y = np.sin(X[:, 1]) + random.normal(size=len(X))
    model = nlt.fit_linreg(X, y, 4)
    assert "cholesky" in model.report.solver and model.report.passes <= 3
    assert_allclose(model.predict(X), naive.ridge(X, y, 4)(X), atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_every_weight_has_its_last_digits(seed):
    random = np.random.default_rng(seed)
    d, Q = [(1, 12), (1, 5), (2, 4), (5, 1)][seed % 4]
    common = random.uniform(size=(60, 1)) + 10.0 ** -random.integers(4) * random.uniform(
        size=(60, d)
    )
    X = (common + 10.0 ** random.integers(-1, 4)) * 10.0 ** random.integers(-4, 5, d)
    y = common[:, 0] ** Q + 10.0 ** random.integers(-6, 3) * random.normal(size=60)
    w, _, errors = naive.exact_fit(X, y, naive.exponents(d, Q))
    model = nlt.fit_linreg(X, y, Q)
    assert_allclose(model.w, w, rtol=1e-14)
    assert_allclose(model.stderr, errors, rtol=1e-9)


def awkward_data(seed, d, rows, offset, scale, skew, correlation, duplicates):
    random = np.random.default_rng(seed)
    Z = random.normal(size=(rows, d))
    Z = Z[:, :1] + 10.0**-correlation * Z
    Z = np.exp(skew * Z) if skew else Z
    X = (Z + 10.0**offset * random.uniform(-1, 1, d)) * 10.0 ** (scale * random.uniform(-1, 1, d))
    if duplicates == "rows":
        X = X[random.integers(rows // 3, size=rows)]
    elif duplicates == "columns":
        X[:, 0] = X[:, -1]
    elif duplicates == "values":
        X[:, 0] = X[random.integers(3, size=rows), 0]
    return X, np.sin(Z[:, 0]) + 10.0 ** random.integers(-8, 1) * random.normal(size=rows), random


def test_fitted_values_are_right_and_few_come_with_a_warning():
    warned = []

    @settings(max_examples=120)
    @given(
        data=st.builds(
            awkward_data,
            seed=st.integers(0, 10**6),
            d=st.integers(1, 3),
            rows=st.integers(25, 45),
            offset=st.integers(-1, 9),
            scale=st.integers(0, 12),
            skew=st.sampled_from([0, 0, 0.5, 1, 3]),
            correlation=st.integers(0, 6),
            duplicates=st.sampled_from([None, None, "rows", "columns", "values"]),
        ),
        level=st.integers(1, 3),
        weighted=st.booleans(),
    )
    def check(data, level, weighted):
        X, y, random = data
        Q = level * {1: 4, 2: 1, 3: 1}[X.shape[1]] + (X.shape[1] == 2)
        weight = 10.0 ** random.uniform(-3, 3, len(y)) if weighted else None
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = nlt.fit_linreg(X, y, Q, sample_weight=weight)
        warned.append(any(each.category is nlt.AccuracyWarning for each in caught))
        digits = promised_digits(model)
        if digits:
            fitted = naive.exact_fit(X, y, naive.exponents(X.shape[1], Q), weight)[1]
            assert_allclose(model.predict(X), fitted, rtol=0, atol=10.0 ** (1 - digits) * y.std())

    check()
    assert np.mean(warned) < 0.2


def test_a_nearly_exact_relation_is_fitted_in_double_double(random):
    x, y = random.normal(size=(2, 400))
    X = np.c_[x, x**2 + 1e-9 * random.normal(size=400)]
    model = nlt.fit_linreg(X, y, 2)
    assert "double-double" in model.report.solver
    assert_allclose(model.predict(X), naive.exact_fit(X, y, model.terms)[1], atol=1e-11)


def test_lost_digits_are_counted(random):
    t, y = 1.7e9 + random.uniform(0, 60, 50), random.normal(size=50)
    with pytest.warns(nlt.AccuracyWarning, match=r"about \d correct digits"):
        model = nlt.fit_linreg(t, y, terms=[0, 2, 3, 4])
    error = np.abs(model.predict(t) - naive.exact_fit(t, y, model.terms)[1]).max() / y.std()
    assert 6 <= promised_digits(model) <= -np.log10(error) < promised_digits(model) + 3
    assert not model.report.converged


@pytest.mark.parametrize("columns", [slice(1), slice(None)])
def test_a_fill_value_spoils_no_fit_however_many_the_rows(random, monkeypatch, columns):
    monkeypatch.setattr(conditioning, "_CHEAP_WORK", 0)
    X = random.uniform(size=(100, 3))
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 3
    X[5, columns] = 999_999_999 if columns.stop else 999_999
    model = nlt.fit_linreg(X, y, 3)
    assert_allclose(model.predict(X), naive.exact_fit(X, y, model.terms)[1], rtol=0, atol=1e-10)


def test_a_large_fit_is_as_right_as_its_repeated_rows(random):
    X, y = np.exp(random.normal(size=(60, 2))) + 50, random.normal(size=60)
    fitted = naive.exact_fit(X, y, naive.exponents(2, 5))[1]
    model = nlt.fit_linreg(np.tile(X, (3000, 1)), np.tile(y, 3000), 5)
    assert_allclose(model.predict(X), fitted, rtol=0, atol=1e-9)
