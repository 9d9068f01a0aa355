"""A true null is seldom rejected. asv_benchmarks/false_positives.py has the whole simulation."""

import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import nltfast as nlt

sm = pytest.importorskip("statsmodels.api")
place = np.arange(100)


def rejected(tables):
    """For each term, the share of the trials in which p < 0.05. The intervals must agree."""
    tables = np.array(tables)
    assert np.array_equal(tables["p"] < 0.05, tables["low"] * tables["high"] > 0)
    return np.mean(tables["p"] < 0.05, axis=0)


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
@pytest.mark.parametrize(
    "rare",
    [
        lambda x: place < 1,
        lambda x: place < 2,
        lambda x: place >= 3,
        lambda x: np.c_[place < 3, x * (place < 3)],
        lambda x: np.where(place == 0, 40, np.roll(x, 1)),
    ],
    ids=["one row", "two rows", "baseline", "product", "far row"],
)
def test_unequal_noise_on_few_rows(cov, rare, random):
    """Each target is one trial."""
    x, noise = random.normal(size=100), random.normal(size=(100, 300))
    noise[:3] *= 2
    X = np.c_[x, rare(x)]
    shares = rejected(nlt.fit_linreg(X, x[:, None] + noise, cov=cov).describe().table.T)
    assert shares[1] == 1 and (shares[2:] <= 0.1).all()
    assert np.mean(nlt.fit_linreg(X, noise, cov=cov).describe().F_p < 0.05) <= 0.1


def test_a_levels_own_freedom_is_welchs(random):
    """Beside so many other rows, the test of a level is Student's on its rows alone."""
    rare, y = np.arange(20_000) < 4, random.normal(size=20_000)
    model = pickle.loads(pickle.dumps(nlt.fit_linreg(rare, y, cov="HC1")))
    welch, found = stats.ttest_ind(y[rare], y[~rare], equal_var=False), model.describe()
    assert_allclose([found.table["p"][1], found.F_p], welch.pvalue, rtol=1e-2)
    assert found.notes[0].endswith("freedom: x0 (3).") and "Bonferroni" in str(found)
    widths = np.ptp(model.predict_interval([0, 1], kind="mean"), axis=0)
    errors = np.sqrt([model.covariance[0, 0], model.covariance.sum()])
    assert_allclose(widths / errors / 2, stats.t.ppf(0.975, [19_998, 3]), rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "k", "draw"),
    [
        ({"loss": "quantile", "quantile": 0.9}, 1, lambda r, x: x + r.normal(size=100)),
        ({"loss": "huber"}, 2, lambda r, x: 2 * x + r.standard_cauchy(100)),
        ({"loss": "gamma"}, 2, lambda r, x: np.exp(x) * r.gamma(0.3, size=100)),
        ({"loss": "poisson"}, 2, lambda r, x: r.poisson(50 * np.exp(x) * r.gamma(1, size=100))),
    ],
    ids=["quantile", "huber", "gamma", "poisson"],
)
def test_a_rare_level_under_other_losses(options, k, draw, random):
    tables = []
    for _ in range(40):
        x = random.normal(size=100)
        found = nlt.fit_glm(np.c_[x, place < k], draw(random, x), **options).describe()
        assert "x1" in found.notes[0]
        tables.append(found.table)
    _, real, null = rejected(tables)
    assert real >= 0.9 and null <= 0.1


def test_tied_quantiles(random):
    def fit(effect):
        x = random.integers(0, 2, 200)
        return nlt.fit_glm(x, random.poisson(2.7 + effect * x), loss="quantile").describe()

    assert rejected([fit(0).table for _ in range(15)])[1] <= 0.1
    found = fit(3)
    assert found.table["p"][1] < 0.01 and "ties in y, about 1 apart" in str(found)
    x = random.normal(size=400)
    finely_rounded = nlt.fit_glm(x, (100 * x + random.normal(0, 30, 400)).round(), loss="quantile")
    assert "ties" not in str(finely_rounded.describe())


def test_overdispersed_counts(random):
    tables = []
    for _ in range(60):
        x, y = random.normal(size=200), random.negative_binomial(1, 1 / 11, 200)
        model = nlt.fit_glm(x, y, loss="poisson")
        tables.append(model.describe().table)
    assert rejected(tables)[1] <= 0.1
    theirs = sm.GLM(y, naive.phi(x, 1), sm.families.Poisson()).fit(scale="X2")
    assert_allclose(model.stderr, theirs.bse, rtol=0.02)
    assert f"overdispersion: the dispersion is {theirs.scale:.4g}" in str(model.describe())


def test_a_dispersion_that_grows_with_the_mean(random):
    x = random.uniform(-2, 2, 20_000)
    Z, mean = naive.phi(x, 1), np.exp(1 + x)
    inverse = np.linalg.inv(Z.T * mean @ Z)
    model = nlt.fit_glm(x, random.poisson(mean * random.gamma(2, 0.5, len(x))), loss="poisson")
    assert_allclose(model.covariance, inverse @ (Z.T * (mean + mean**2 / 2) @ Z) @ inverse, 0.15)


@pytest.mark.parametrize("mean", [0.05, 3, 1e4])
def test_poisson_counts_raise_no_alarm(mean, random):
    for _ in range(15):
        x = random.normal(size=200)
        model = nlt.fit_glm(x, random.poisson(mean * np.exp(x / 2)), loss="poisson")
        assert not model.describe().notes
        Z = np.column_stack([np.ones(200), x])
        information = Z.T @ (model.predict(x)[:, None] * Z)
        assert model.stderr == pytest.approx(np.linalg.inv(information).diagonal() ** 0.5, rel=1e-3)


@pytest.mark.parametrize("level", ["z", "a"], ids=["level", "baseline"])
@pytest.mark.parametrize("kind", ["logistic", "softmax", "poisson", "overdispersed"])
def test_a_level_without_events(kind, level):
    random = np.random.default_rng(0)
    x, usual = random.normal(size=200), np.arange(200) >= 5
    y = {
        "logistic": random.random(200) < expit(0.4 * x),
        "softmax": random.integers(3, size=200),
        "poisson": random.poisson(2, 200),
        "overdispersed": random.negative_binomial(1, 0.2, 200),
    }[kind] * usual
    loss = "logistic" if kind in ("logistic", "softmax") else "poisson"
    X = pd.DataFrame({"x": x, "g": np.where(usual, "m", level)})
    with pytest.warns(nlt.ConvergenceWarning):
        model = nlt.fit_glm(X, y, loss=loss)
    found, without = model.describe(), nlt.fit_glm(x[usual], y[usual], loss=loss).describe()
    assert_allclose(found.table["p"][1], without.table["p"][1], rtol=1e-2)
    assert np.isnan(found.table["p"][2]).all() and "no limit" in found.notes[0]
    assert np.isnan(found.table["p"][0]).all() == (level == "a")
    assert not np.isnan(model.predict_interval(X, kind="mean")).any()
    if kind == "logistic":
        assert found.table["p"][1] == pytest.approx(0.063, abs=1e-3)


def test_an_extreme_quantile_rests_on_the_rows_beyond_it(random):
    x, y = random.normal(size=(2, 100))
    table = nlt.fit_glm(x, y, loss="quantile", quantile=0.99).describe().table
    assert_allclose(table["p"], 2 * stats.t.sf(np.abs(table["t"]), 1))
