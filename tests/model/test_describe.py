"""Tests and intervals, against statsmodels, known answers and simulation."""

import itertools
import pickle
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import nltfast as nlt
from nltfast._passes.checkpoint import Checkpoint
from nltfast._sources.blocks import BlockSpec

sm = pytest.importorskip("statsmodels.api")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def rows(random):
    X = random.uniform([1, -2], [3, 2], (80, 2))
    return X, 1 + X[:, 0] * X[:, 1] + X[:, 0] * random.normal(size=80)


def matrix(X, model):
    return np.prod(X[:, None] ** model.terms, axis=2)


def check(model, theirs, X, tolerance=1e-8):
    """The table, the covariance and the band, before and after a pickle."""
    for each in (model, pickle.loads(pickle.dumps(model))):
        table = each.describe(0.9).table
        ours = [table[name] for name in ("w", "stderr", "t", "p", "low", "high")]
        expected = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues]
        assert_allclose(ours, [*expected, *theirs.conf_int(0.1).T], rtol=100 * tolerance)
        assert table["term"].tolist() == list(model.term_names)
        assert_allclose(each.covariance, theirs.cov_params(), rtol=tolerance)
        band = theirs.get_prediction(matrix(X, model)).conf_int(alpha=0.1)
        assert_allclose(each.predict_interval(X, 0.9, kind="mean"), band.T, rtol=100 * tolerance)
    test, found = theirs.f_test(np.eye(len(table))[model.terms.any(axis=1)]), model.describe()
    assert_allclose(found.F, test.fvalue, rtol=tolerance)
    return found


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize("terms", [None, [[1, 1], [0, 0], [1, 0]], [[2, 0], [0, 1]]])
def test_least_squares(cov, terms, rows):
    X, y = rows
    model = nlt.fit_linreg(X, y, 2, terms=terms, cov=cov)
    kind = "nonrobust" if cov == "classical" else cov
    theirs = sm.OLS(y, matrix(X, model)).fit(cov_type=kind, use_t=True)
    found = check(model, theirs, X)
    expected = theirs.rsquared, theirs.rsquared_adj, theirs.f_pvalue
    assert_allclose([found.r2, found.r2_adjusted, found.F_p], expected, rtol=1e-8)
    assert found.aliases == {} and found.lack_of_fit is None and found.notes == ()


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
def test_weights_are_repeats_and_targets_are_apart(cov, rows):
    (X, y), repeats = rows, np.arange(80) % 4
    Y = np.c_[y, 1e6 + y**2]
    model = nlt.fit_linreg(X, Y, 2, sample_weight=repeats, repeats=True, cov=cov)
    found, band = model.describe(), model.predict_interval(X, kind="mean")[0]
    for t in range(2):
        alone = nlt.fit_linreg(X.repeat(repeats, axis=0), Y[:, t].repeat(repeats), 2, cov=cov)
        assert_allclose(found.table["low"][:, t], alone.describe().table["low"], rtol=1e-8)
        assert_allclose(model.covariance[t], alone.covariance, rtol=1e-8)
        assert_allclose(band[:, t], alone.predict_interval(X, kind="mean")[0], rtol=1e-8)
        for name in ("r2", "r2_adjusted", "F"):
            assert_allclose(getattr(found, name)[t], getattr(alone.describe(), name), rtol=1e-8)
    assert "stderr[1]" in str(found)


def test_logistic(rows):
    X, y = rows
    model = nlt.fit_logreg(X, y > 1, 2)
    family = sm.families.Binomial()
    found = check(model, sm.GLM(1.0 * (y > 1), matrix(X, model), family).fit(tol=1e-13), X, 1e-4)
    assert_allclose(found.r2, sm.Logit(y > 1, matrix(X, model)).fit(disp=0).prsquared, rtol=1e-7)
    assert "z" in str(found).split()


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_counts_and_amounts(loss, rows, random):
    X, mean = rows[0], np.exp(rows[0].prod(axis=1) / 3)
    y = random.poisson(mean) if loss == "poisson" else random.gamma(4, mean / 4)
    model = nlt.fit_glm(X, y, 2, loss=loss)
    family = getattr(sm.families, loss.capitalize())(sm.families.links.Log())
    check(model, sm.GLM(y, matrix(X, model), family).fit(tol=1e-13), X, 1e-4)


def test_known_errors():
    x = np.arange(10.0)
    sigma = 0.01 * (1 + x)
    y = 1 + 2 * x + 2 * sigma * (-1) ** x
    model = nlt.fit_linreg(x, y, sigma=sigma)
    assert_allclose(model.stderr, [0.0090701, 0.0047328], rtol=2e-5)
    weighted = sm.WLS(y, np.c_[x**0, x], sigma**-2)
    found, theirs = model.describe(), weighted.fit(cov_type="fixed scale")
    assert_allclose(found.table["low"], theirs.conf_int()[:, 0], rtol=1e-10)
    assert_allclose([found.r2, found.r2_adjusted], [theirs.rsquared, theirs.rsquared_adj])
    assert_allclose(found.lack_of_fit.p, stats.chi2.sf(theirs.ssr, 8))
    for cov in ("HC1", "HC3"):
        robust = nlt.fit_linreg(x, y, sigma=sigma, cov=cov)
        assert_allclose(robust.stderr, weighted.fit(cov_type=cov).bse, rtol=1e-9)
    with pytest.raises(ValueError, match='kind="mean"'):
        model.predict_interval(x)
    # Two rows determine a line and, with known errors, its uncertainty.
    assert_allclose(nlt.fit_linreg([0, 1], [1, 3], sigma=[0.3, 0.4]).stderr, [0.3, 0.5])


@pytest.mark.parametrize("alpha", [0.0, 30.0])
def test_one_sigma_is_that_sigma_on_every_row(alpha, rows):
    X, y = rows
    one, each = (nlt.fit_linreg(X, y, 2, alpha=alpha, sigma=s) for s in (0.3, np.full(80, 0.3)))
    assert_allclose([one.w, one.stderr], [each.w, each.stderr], rtol=1e-9)
    new, mean = (np.ptp(one.predict_interval(X, kind=kind), axis=0) for kind in ("new", "mean"))
    assert_allclose(new**2 - mean**2, (2 * stats.norm.ppf(0.975) * 0.3) ** 2)


@pytest.mark.parametrize("source", ["file", "dask"])
def test_sigma_and_cov_stream_with_maps(source, rows, tmp_path):
    X, y = rows
    X[:5, 1] = np.nan
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "sd": X[:, 0] / 2})
    options = {"Q": 2, "cov": "HC3", "maps": {"a": "log"}, "missing": "indicate"}
    expected = nlt.fit_linreg(table[["a", "b"]], y, sigma=table.sd, **options)
    filled = table.b.fillna(np.average(table.b[5:], weights=table.sd[5:] ** -2))
    Z = matrix(np.c_[np.log(table.a), filled, table.b.isna()], expected)
    assert_allclose(expected.stderr, sm.WLS(y, Z, table.sd**-2).fit(cov_type="HC3").bse, rtol=1e-8)
    table.to_csv(data := tmp_path / "rows.csv", index=False)
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
    scanned = nlt.scan(data, target="y", weight="sd")
    model = nlt.fit_linreg(scanned, sigma="weight", checkpoint=tmp_path / "job", **options)
    assert_allclose(model.covariance, expected.covariance, rtol=1e-8)


def test_only_robust_errors_take_a_pass(rows):
    plain, known, robust = (
        nlt.fit_linreg(*rows, **options).report.passes
        for options in ({}, {"sigma": 2}, {"cov": "HC1"})
    )
    assert plain == known == robust - 1


def test_robust_ridge(rows):
    X, y = rows
    model = nlt.fit_linreg(X, y, 2, alpha=5, standardize=False, penalize_intercept=True, cov="HC3")
    Z = matrix(X, model)
    solver = np.linalg.solve(Z.T @ Z + 5 * np.eye(6), Z.T)
    left_out = (y - Z @ solver @ y) / (1 - np.diag(Z @ solver))
    assert_allclose(model.covariance, solver * left_out**2 @ solver.T, rtol=1e-9)


def test_intervals_cover_as_often_as_they_say(random):
    """Each target is one trial. The noise is largest where rows have the most leverage."""
    x, trials = np.linspace(-1, 1, 120), 1500
    sigma, truth = 0.05 + x**2, 1 + 2 * x

    def coverage(sigma_of_rows, **options):
        Y = truth[:, None] + sigma_of_rows * random.normal(size=(120, trials))
        model = nlt.fit_linreg(x, Y, **options)
        slope, (low, high) = (
            model.describe(0.9).table[1],
            model.predict_interval([1], 0.9, kind="mean"),
        )
        return np.mean([(slope["low"] < 2) & (slope["high"] > 2), (low[0] < 3) & (high[0] > 3)], 1)

    assert_allclose(coverage(0.5), 0.9, atol=0.025)
    assert_allclose(coverage(sigma[:, None], sigma=sigma), 0.9, atol=0.025)
    assert_allclose(coverage(sigma[:, None], cov="HC3"), 0.9, atol=0.025)
    assert coverage(sigma[:, None]).max() < 0.8


def test_aliases_and_lack_of_fit(tmp_path):
    """The corners of a cube, and its centre four times."""
    U = np.array([*itertools.product([-1.0, 1], repeat=3), *[(0, 0, 0)] * 4])
    y = 10 - 5 * U[:, 1] ** 2 + U.prod(axis=1) / 50 + 0.01 * (-1) ** np.arange(12)
    nlt.fit_linreg(U, y, 2).save(tmp_path / "model.npz")
    found = nlt.load(tmp_path / "model.npz").describe()
    assert found.aliases == {"x1^2": {"x0^2": 1}, "x2^2": {"x0^2": 1}}
    assert "x1^2 = x0^2" in str(found) and np.isnan(found.table["p"][-1])
    cells = sm.OLS(y, np.eye(9)[np.minimum(np.arange(12), 8)]).fit()
    F, p, freedom = cells.compare_f_test(
        sm.OLS(y, naive.phi(U, 2)[:, [0, 1, 2, 3, 4, 5, 6, 8]]).fit()
    )
    assert_allclose(found.lack_of_fit, [F, p, freedom, 3], rtol=1e-8)
    by_glm = nlt.fit_glm(U, y, 2, loss="squared").describe()
    assert_allclose(by_glm.lack_of_fit, found.lack_of_fit, rtol=1e-8)
    sweep = nlt.sweep_Q(U, y, [0, 1])
    assert sweep.model(1).describe().lack_of_fit == pytest.approx(
        nlt.fit_linreg(U, y).describe().lack_of_fit
    )


def test_rows_are_neither_shared_nor_stored():
    x, y = np.arange(1000.0) % 4, np.sin(np.arange(1000))
    model, sweep = nlt.fit_linreg(x, y), nlt.sweep_Q(x, y, [1])
    expected = model.describe().lack_of_fit
    x[:], y[:] = 0, 0
    assert model.describe().lack_of_fit == expected and expected[2:] == (2, 996)
    assert len(pickle.dumps(model)) < x.nbytes and len(pickle.dumps(sweep)) < x.nbytes


def test_a_resumed_fit_keeps_its_lack_of_fit(tmp_path, monkeypatch):
    x, y = np.arange(12) % 4, np.sin(np.arange(12))
    monkeypatch.setattr(Checkpoint, "finish", lambda _: None)
    first = nlt.fit_linreg(x, y, checkpoint=tmp_path / "job", checkpoint_every=0).describe()
    monkeypatch.setattr(BlockSpec, "block", lambda *_: pytest.fail("The rows were read again."))
    again = nlt.fit_linreg(x, y, checkpoint=tmp_path / "job").describe()
    assert again.lack_of_fit == first.lack_of_fit and first.lack_of_fit[2:] == (2, 8)


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_logreg])
def test_aliases_are_in_raw_units(fit, random):
    celsius, other = random.integers(-5, 35, 100) * 1.0, random.normal(size=100)
    X = pd.DataFrame({"C": celsius, "F": 1.8 * celsius + 32, "z": other, "k": 7.0})
    aliases = fit(X, random.random(100) > 0.5, 2).describe().aliases
    assert aliases["F"] == pytest.approx({"1": 32, "C": 1.8})
    assert aliases["F^2"] == pytest.approx({"1": 1024, "C": 115.2, "C^2": 3.24})
    assert aliases["z k"] == pytest.approx({"z": 7})


@pytest.mark.parametrize(
    ("fit", "options", "reason"),
    [
        (nlt.fit_linreg, {"alpha": 1}, "penalty"),
        (nlt.fit_linreg, {"l1": 20}, "penalty"),
        (nlt.fit_sparse, {}, "chosen"),
    ],
)
def test_meaningless_tests_are_left_out(fit, options, reason, rows):
    X, y = rows
    model = fit(X / 3, y, **{"Q": 2, **options})
    found = model.describe()
    assert np.isnan([found.table[name] for name in ("t", "p", "low", "high")]).all()
    assert np.isnan(found.F_p) and reason in found.notes[0] and found.notes[0] in repr(found)
    assert_allclose(found.r2, 1 - np.mean((y - model.predict(X / 3)) ** 2) / y.var(), rtol=1e-6)


def test_a_wide_fit_is_described_without_its_deferred_errors(random):
    X, y = random.normal(size=(30, 50)), random.normal(size=30)
    model = nlt.fit_linreg(X, y, 2, alpha=1e3)
    assert "once `stderr` is read" in model.describe().notes[1]
    assert "1,266 more terms" in repr(model.describe()) and "x49^2" in str(model.describe())
    assert_allclose(model.describe().r2, 1 - model.E_in / y.var())
    with pytest.raises(ValueError, match="Leave out cov"):
        nlt.fit_linreg(X, y, 2, alpha=1e3, cov="HC1")


def test_r2_over_many_blocks(random):
    X = random.normal(size=(700_000, 1))
    y = np.sort(1e3 + X[:, 0] + random.normal(size=len(X)))
    for model in (nlt.fit_linreg(X, y, terms=[1, 0]), nlt.fit_linreg(nlt.summarize(X, y))):
        assert_allclose(1 - model.describe().r2, model.E_in / y.var(), rtol=1e-10)


def test_fits_that_allow_no_tests():
    x = np.arange(6.0)
    with pytest.warns(nlt.ConvergenceWarning):
        assert "no optimum" in nlt.fit_logreg(x, x > 2).describe().notes[0]
    assert "no rows to spare" in nlt.fit_linreg([0, 1], [1, 3]).describe().notes[0]
    assert "no standard errors" in nlt.fit_pocket(x, x > 2).describe().notes[0]
    assert nlt.fit_pocket(x, x > 2).covariance is None
    found = nlt.fit_linreg(x == 5, x, cov="HC3").describe()
    assert np.isnan(found.table["stderr"]).tolist() == [False, True] and np.isnan(found.F_p)
    assert found.notes[0].endswith("too few to show noise: x0.")


def test_models_of_the_first_release():
    old = pickle.loads((FIXTURES / "sweep-v1.pickle").read_bytes()).model(1).describe()
    new = nlt.fit_linreg(np.arange(10), 1 + np.arange(10) ** 2).describe()
    assert_allclose([old.r2, old.r2_adjusted, old.F], [new.r2, new.r2_adjusted, new.F])
    assert_allclose(old.table["p"], new.table["p"])
    logistic = nlt.load(FIXTURES / "logreg-v1.npz")
    assert_allclose(logistic.describe().table["stderr"], logistic.stderr)
    assert "Fit the model again" in logistic.describe().notes[0]
    aliased = nlt.load(FIXTURES / "nodes-v1.npz").describe()
    assert set(aliased.aliases.values()) == {None} and "Fit the model again" in str(aliased)


def test_names_stay_text(rows):
    found = nlt.fit_linreg({"<b>\n\x1b[2J": rows[0][:, 0]}, rows[1]).describe()
    assert "&lt;b&gt;" in found._repr_html_() and "<b>" not in found._repr_html_()
    assert "<b>\\n\\x1b[2J" in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": True}, "got True"),
        ({"sigma": 0}, "above 0"),
        ({"sigma": [1, 1, -1, 1]}, "sigma is -1.0 in row 2"),
        ({"sigma": [1, np.nan, 1, 1]}, "sigma has NaN .* row 1"),
        ({"sigma": [1, 1]}, "sigma has shape"),
        ({"sigma": 1, "sample_weight": [1, 1, 1, 1]}, "only one"),
        ({"sigma": "weight"}, "scan"),
        ({"cov": "HC2"}, "'HC1', 'HC3'"),
        ({"cov": "HC1", "l1": 1}, "lasso"),
        ({"cov": "HC1", "classify": True}, "least squares on numbers"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_linreg([0, 1, 2, 3], [0, 1, 1, 0], **options)


def test_certified_values(shared):
    """NIST's Longley, and the logistic fit of An Introduction to Statistical Learning."""
    table = np.loadtxt(shared / "nist" / "Longley.dat", skiprows=60)
    found = nlt.fit_linreg(table[:, 1:], table[:, 0]).describe()
    assert_allclose([found.r2, found.F], [0.995479004577296, 330.285339234588], rtol=1e-10)
    table = np.loadtxt(shared / "nist" / "Filip.dat", skiprows=60)
    found = nlt.fit_linreg(table[:, 1], table[:, 0], 10).describe()
    assert_allclose([found.r2, found.F], [0.996727416185620, 2162.43954511489], rtol=1e-9)
    table = pd.read_csv(shared / "tables" / "Default.csv")
    model = nlt.fit_logreg(table[["balance", "income", "student"]], table["default"])
    expected = [2.31904426e-4, 8.20276562e-6, 0.236256926]
    assert_allclose(model.describe().table["stderr"][1:], expected, rtol=1e-4)


def test_class_weights_leave_the_tests_out(rows):
    found = nlt.fit_logreg(rows[0], rows[1] > 2, class_weight="balanced").describe()
    assert np.isnan(found.table["p"]).all() and "class_weight" in found.notes[0]


def test_known_errors_are_named_in_the_heading_and_refused_by_a_sweep(rows):
    assert "weighted by the known errors" in str(nlt.fit_linreg(*rows, sigma=0.3).describe())
    assert "weighted" not in str(nlt.fit_linreg(*rows).describe())
    for option in ({"sigma": 0.3}, {"cov": "HC3"}):
        with pytest.raises(TypeError, match="Choose Q without it"):
            nlt.sweep_Q(*rows, 2, **option)
