"""Sample weights are relative in the standard errors, unless they are repeats or trials."""

import json
import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast import _cli
from nltfast._solvers import costs

sm = pytest.importorskip("statsmodels.api")


@pytest.fixture
def rows(random):
    """With replicated runs, and a y that every loss admits."""
    X = random.uniform(-1, 1, (60, 2)).repeat(2, axis=0)
    return X, np.exp(X[:, 0]) * random.gamma(5, size=120), random.integers(1, 5, 120)


def numbers(model, X):
    found = model.describe()
    columns = [found.table[name] for name in ("w", "stderr", "p", "low")]
    return np.r_[(*columns, found.F_p, *model.predict_interval(X[:3], kind="mean"))]


def test_heavy_weights_make_no_slope_significant():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    found = nlt.fit_linreg(x, y, sample_weight=np.full(100, 1000)).describe()
    assert found.table["p"][1] == pytest.approx(0.584, abs=5e-4)


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_least_squares_equals_wls(cov, scale, rows):
    X, y, weight = rows
    model, Z = nlt.fit_linreg(X, y, sample_weight=scale * weight, cov=cov), naive.phi(X, 1)
    kind = "nonrobust" if cov == "classical" else cov
    theirs, found = sm.WLS(y, Z, weight).fit(cov_type=kind, use_t=True), model.describe()
    assert_allclose([model.stderr, found.table["p"]], [theirs.bse, theirs.pvalues], rtol=1e-8)
    assert_allclose([found.r2_adjusted, found.F_p], [theirs.rsquared_adj, theirs.f_pvalue], 1e-8)
    new = theirs.get_prediction(Z, weights=weight.mean()).conf_int(obs=True)
    assert_allclose(model.predict_interval(X), new.T, rtol=1e-8)
    if cov == "classical":
        runs = sm.WLS(y, np.eye(60).repeat(2, axis=0), weight).fit()
        assert_allclose(found.lack_of_fit[:3], runs.compare_f_test(theirs), rtol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "huber", "quantile"])
def test_the_scale_changes_nothing(loss, rows):
    X, y, weight = rows
    plain, small, equal, none = (
        numbers(nlt.fit_glm(X, y, loss=loss, sample_weight=each), X)
        for each in (weight, 1e-4 * weight, np.full(120, 1e3), None)
    )
    assert_allclose([small, equal], [plain, none], rtol=1e-3, atol=1e-12)


def test_gamma_equals_statsmodels_and_logistic_weights_are_trials(rows):
    X, y, weight = rows
    Z, family = naive.phi(X, 1), sm.families.Gamma(sm.families.links.Log())
    model = nlt.fit_glm(X, y, loss="gamma", sample_weight=weight)
    assert_allclose(model.stderr, sm.GLM(y, Z, family, var_weights=weight).fit().bse, rtol=1e-5)
    theirs = sm.GLM(1.0 * (y > 5), Z, sm.families.Binomial(), freq_weights=weight).fit()
    assert_allclose(nlt.fit_logreg(X, y > 5, sample_weight=weight).stderr, theirs.bse, rtol=1e-4)


@pytest.mark.parametrize("size", [0.02, 0.4, 1, 100])
def test_rates_weighted_by_their_exposure(size, rows, random):
    X, _, weight = rows
    exposure = size * weight
    counts = random.poisson(exposure * 20 * np.exp(X[:, 0]))
    theirs = sm.GLM(counts, naive.phi(X, 1), sm.families.Poisson(), exposure=exposure).fit()
    rates = {"y": counts / exposure, "loss": "poisson", "sample_weight": exposure}
    assert_allclose(nlt.fit_glm(X, **rates, repeats=True).stderr, theirs.bse, rtol=1e-5)
    assert_allclose(nlt.fit_glm(X, **rates).stderr, theirs.bse, rtol=0.2)


@pytest.mark.parametrize("repeats", [False, True])
def test_every_route_takes_the_option(repeats, rows, tmp_path, capsys):
    X, y, weight = rows
    copies = sm.OLS(y.repeat(weight), naive.phi(X.repeat(weight, axis=0), 1))
    expected = (copies if repeats else sm.WLS(y, naive.phi(X, 1), weight)).fit().bse
    options = {"sample_weight": weight, "repeats": repeats}
    summary, groups = nlt.summarize(X, y, **options), nlt.fit_groups(X, y, 0 * weight, **options)
    for model in (
        nlt.fit_linreg(pickle.loads(pickle.dumps(summary))),
        nlt.fit_linreg(nlt.summarize(X, y, sample_weight=weight), repeats=repeats),
        pickle.loads(pickle.dumps(groups))[0],
        nlt.sweep_Q(X, y, [1], **options).best,
        nlt.sweep_Q(X, y, [1], learner="glm", loss="squared", **options).best,
    ):
        assert_allclose(model.stderr, expected, rtol=1e-8)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "n": weight}).to_csv(
        tmp_path / "rows.csv", index=False
    )
    flags = ["--repeats"] if repeats else []
    _cli.main(["fit", str(tmp_path / "rows.csv"), "--target=y", "--weight=n", "--json", *flags])
    assert_allclose(json.loads(capsys.readouterr().out)["stderr"], expected, rtol=1e-8)
    with pytest.raises(ValueError, match="differ in repeats"):
        summary + nlt.summarize(X, y, repeats=not repeats)


@pytest.mark.parametrize("loss", ["squared", "gamma"])
def test_deferred_errors(loss, rows, monkeypatch):
    X, y, _ = rows
    monkeypatch.setattr(costs, "_ALWAYS_DIRECT", 0)
    monkeypatch.setattr(costs, "gram_bytes", lambda *_: 1 << 60)
    fit = nlt.fit_linreg if loss == "squared" else lambda *a, **k: nlt.fit_glm(*a, loss=loss, **k)
    plain, heavy, repeated = (
        fit(X, y, 2, alpha=scale, sample_weight=np.full(120, scale), repeats=repeats)
        for scale, repeats in [(1, False), (100, False), (100, True)]
    )
    assert "once `stderr` is read" in heavy.describe().notes[1]
    assert_allclose(heavy.stderr, plain.stderr, rtol=1e-4)
    assert (repeated.stderr < plain.stderr / 10).all()


def test_proportions_that_vary_more_than_their_trials_explain(random):
    x, trials = random.normal(size=100), np.full(100, 30)
    for chance, scale in [(0.5, None), (random.beta(2, 2, 100), "X2")]:
        y = random.binomial(trials, chance) / trials
        theirs = sm.GLM(y, naive.phi(x[:, None], 1), sm.families.Binomial(), var_weights=trials)
        model = nlt.fit_glm(x, y, loss="binomial", sample_weight=trials)
        assert_allclose(model.stderr, theirs.fit(scale=scale).bse, rtol=1e-4)
    counted = {"X": [0, 0, 1, 1], "y": [0, 1, 0, 1], "sample_weight": [30, 10, 15, 25]}
    assert_allclose(
        nlt.fit_glm(**counted, loss="binomial").stderr, nlt.fit_logreg(**counted).stderr, 1e-5
    )
