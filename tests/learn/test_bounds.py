import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

import nltfast as nlt
from nltfast._cli import main

NAMES = ("1", "x0", "x1", "x0^2", "x0 x1", "x1^2")
ENDS = [(-np.inf, np.inf), (0, np.inf), (-np.inf, 0), (-0.1, 0.3), (0.2, 0.2)]
SOME_ENDS = st.lists(st.sampled_from(ENDS), min_size=6, max_size=6)


def least_squares(Z, y, low, high):
    w, loose = low.copy(), low < high
    sizes, rest = np.linalg.norm(Z[:, loose], axis=0), y - Z[:, ~loose] @ low[~loose]
    limits = low[loose] * sizes, high[loose] * sizes
    if loose.any():
        w[loose] = optimize.lsq_linear(Z[:, loose] / sizes, rest, limits, "bvls", 1e-15).x / sizes
    return w


@settings(max_examples=60)
@given(st.integers(0, 10**6), SOME_ENDS, st.sampled_from([0, 5, 2000]), st.sampled_from([0, 3]))
def test_least_squares_is_scipys_in_no_more_passes(seed, ends, centre, alpha):
    random, (low, high) = np.random.default_rng(seed), np.array(ends, float).T
    U = random.normal(size=(50, 2))
    X, y = U + centre, naive.phi(U, 2) @ random.normal(size=6) + random.normal(size=50)
    ridge = {"alpha": alpha, "standardize": False}
    model = nlt.fit_linreg(X, y, 2, bounds=dict(zip(NAMES, ends, strict=True)), **ridge)
    assert model.report.passes == nlt.fit_linreg(X, y, 2, **ridge).report.passes
    assert ((low <= model.w) & (model.w <= high)).all()
    Z, target = np.vstack([naive.phi(X, 2), alpha**0.5 * np.eye(6)[1:]]), np.pad(y, (0, 5))
    best = least_squares(Z, target, low, high)
    assert_allclose(Z @ model.w, Z @ best, atol=1e-5 + 1e-8 * np.abs(Z @ best).max())
    assert_allclose(model.predict(X), Z[:50] @ model.w, rtol=1e-8, atol=1e-6)
    assert model.E_in == pytest.approx(np.mean((model.predict(X) - y) ** 2))


LOSSES = {
    "logistic": lambda y, s: np.logaddexp(0, s) - y * s,
    "poisson": lambda y, s: np.exp(s) - y * s,
    "huber": lambda y, s: (s - y) ** 2 - np.maximum(np.abs(s - y) - 0.4, 0) ** 2,
    "quantile": lambda y, s: np.abs(s - y) / 2,
}


@pytest.mark.parametrize("loss", list(LOSSES))
@settings(max_examples=8)
@given(st.integers(0, 10**6), SOME_ENDS)
def test_other_losses_end_no_higher_than_scipy(loss, seed, ends):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 2, (200, 2))
    Z = naive.phi(X, 2)
    y = Z @ random.normal(size=6) + random.logistic(size=200)
    y = y if loss == "quantile" else 1.0 * (y > np.median(y))
    options = {"threshold": 0.4} if loss == "huber" else {}
    model = nlt.fit_glm(X, y, 2, loss=loss, bounds=dict(zip(NAMES, ends, strict=True)), **options)
    best = optimize.minimize(lambda w: LOSSES[loss](y, Z @ w).mean(), np.zeros(6), bounds=ends)
    assert LOSSES[loss](y, Z @ model.w).mean() < best.fun + (1e-4 if loss == "quantile" else 1e-9)
    assert all(low <= w <= high for w, (low, high) in zip(model.w, ends, strict=True))
    assert_allclose(model.decision_function(X), Z @ model.w, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC3"}, {"loss": "gamma"}, {"loss": "poisson"}, {"loss": "huber"}]
)
def test_a_held_weight_has_no_test_and_the_others_take_it_as_given(options, random, tmp_path):
    X = random.uniform(1, 3, (200, 2))
    y = random.gamma(5, np.exp(X[:, 0] - X[:, 1]) / 5)
    fit = nlt.fit_glm if "loss" in options else nlt.fit_linreg
    fit(X, y, bounds={"x1": (0, None), "x0": (0, 99)}, **options).save(tmp_path / "model")
    described = nlt.load(tmp_path / "model").describe()
    expected = fit(X[:, 0], y, **options).describe().table
    assert described.table["w"][2] == 0 and np.isnan(described.table["p"][2])
    assert "at their bounds" in described.notes[0]
    for field in ("w", "stderr", "p"):
        assert_allclose(described.table[field][:2], expected[field], rtol=1e-5)


def test_a_bound_gives_separable_classes_a_minimum():
    x, y = [-2, -1, 1, 2], [0, 0, 1, 1]
    assert_allclose(nlt.fit_logreg(x, y, bounds={"x0": (None, 3)}).w, [0, 3], atol=1e-9)
    with pytest.warns(nlt.ConvergenceWarning, match="separable"):
        nlt.fit_logreg(x, y, bounds={"x0": (0, None)})


def test_levels_summaries_and_the_command_line(tmp_path):
    table = pd.DataFrame({"g": list("aabbcc"), "y": [5, 7, 1, 3, 9, 11]})
    model = nlt.fit_linreg(table[["g"]], table.y, bounds={"g[b]": (0, None)})
    assert_allclose(model.w, [4, 0, 6])
    summary = nlt.summarize([1, 2], [3, 4], 1)
    assert_allclose(nlt.fit_linreg(summary, bounds={"1": (0, 0)}).w, [0, 11 / 5])
    table.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--target=y", "--maps=g=category:b", "--bounds=g[a]=:0", "-o", str(tmp_path / "m")]
    assert not main(["fit", str(tmp_path / "rows.csv"), *flags])
    assert_allclose(nlt.load(tmp_path / "m").w, [4, 0, 6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"x0": (1, 0)}}, "no weight meets"),
        ({"bounds": {"x0": (np.nan, 0)}}, "no weight meets"),
        ({"bounds": {"x0": 0}}, r"must be \(low, high\)"),
        ({"bounds": (0, None)}, "dict by term name"),
        ({"bounds": {"x2": (0, 1)}}, "'x2', which this fit lacks.*'x0'"),
        ({"bounds": {"x0": (0, 1)}, "l1": 1}, "do not go with l1"),
        ({"bounds": {"x0": (0, 1)}, "classify": True}, "two classes"),
        ({"bounds": {"x0": (0, None)}}, "cannot tell the term 'x0'"),
        ({"bounds": {"x1": (1, 2)}}, "cannot tell the term 'x1'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_linreg([[0, 0], [1, -1], [2, -2], [3, -3]], [3, 2, 2, 0], **options)
