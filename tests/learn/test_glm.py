"""fit_glm against statsmodels, scikit-learn and SciPy, and against the conditions of a minimum."""

import pickle

import dask.array as da
import naive
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._cli import commands
from nltfast._solvers import costs

LOSSES = ["poisson", "gamma", "huber", "quantile"]


def problem(loss, rows=300, d=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, d))
    score = 0.8 + X[:, 0] - X[:, 0] * X[:, -1]
    if loss == "poisson":
        return X, random.poisson(np.exp(score)).astype(float)
    if loss == "gamma":
        return X, random.gamma(3, np.exp(score) / 3)
    return X, score + 0.3 * random.standard_t(2, rows)


def value_and_slope(loss, y, score, threshold=None):
    if loss == "poisson":
        return np.exp(score) - y * score, np.exp(score) - y
    if loss == "gamma":
        return y / np.exp(score) + score, 1 - y / np.exp(score)
    r, t = y - score, threshold
    return np.where(abs(r) <= t, r**2, 2 * t * abs(r) - t**2), -2 * np.clip(r, -t, t)


def linear_program(Z, y, quantile, weight, l1=0.0):
    """The least pinball objective. The first column is free of the penalty."""
    penalty, eye = np.r_[0, np.full(Z.shape[1] - 1, l1)], scipy.sparse.eye(len(y))
    prices = np.r_[penalty, penalty, quantile * weight, (1 - quantile) * weight]
    return scipy.optimize.linprog(prices, A_eq=scipy.sparse.hstack([Z, -Z, eye, -eye]), b_eq=y).fun


def pinball(r, quantile):
    return np.maximum(quantile * r, (quantile - 1) * r)


@settings(max_examples=40)
@given(
    loss=st.sampled_from(LOSSES[:3]),
    seed=st.integers(0, 1000),
    Q=st.integers(0, 3),
    alpha=st.sampled_from([0.0, 3.0]),
    l1=st.sampled_from([0.0, 0.0, 4.0]),
    penalize_intercept=st.booleans(),
    threshold=st.sampled_from([None, 0.01, 1.0]),
)
def test_the_objective_is_least(loss, seed, Q, alpha, l1, penalize_intercept, threshold):
    (X, y), weight = problem(loss, seed=seed), np.random.default_rng(seed).integers(3, size=300)
    options = {"alpha": alpha, "l1": l1, "penalize_intercept": penalize_intercept}
    options["threshold"] = threshold if loss == "huber" else None
    model = nlt.fit_glm(X, y, Q, loss=loss, standardize=False, sample_weight=weight, **options)
    Z, w = naive.phi(X, Q), np.where(abs(model.w) > 1e-14, model.w, 0)
    value, slope = value_and_slope(loss, y, Z @ w, model.threshold)
    covered = (np.arange(len(w)) > 0) | penalize_intercept
    gradient = Z.T @ (weight * slope) + 2 * alpha * covered * w
    excess = np.where(
        w == 0, abs(gradient) - l1 * covered, abs(gradient + l1 * covered * np.sign(w))
    )
    assert excess.max() < 1e-6 and model.report.converged
    objective = weight @ value + covered @ (alpha * w**2 + l1 * abs(w))
    assert model.report.loss == pytest.approx(objective / weight.sum(), rel=1e-9)
    assert model.E_in == pytest.approx(np.average(value, weights=weight), rel=1e-9)
    if loss == "huber" and not threshold:
        median = np.median(np.repeat(abs(y - Z @ w), weight))
        assert model.threshold == pytest.approx(1.345 * median / 0.67448975, rel=1e-7)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([9, 40, 300]),
    quantile=st.sampled_from([0.02, 0.5, 0.9]),
    l1=st.sampled_from([0.0, 0.3]),
    ties=st.booleans(),
)
def test_a_quantile_is_within_reach_of_the_linear_program(seed, rows, quantile, l1, ties):
    X, y = problem("poisson" if ties else "quantile", rows, seed=seed)
    X, weight = X.round() if ties else X, 1.0 + np.arange(rows) % 3
    options = {"quantile": quantile, "l1": l1, "standardize": False, "sample_weight": weight}
    model = nlt.fit_glm(X, y, 2 - ties, loss="quantile", **options)
    total = weight @ pinball(y - model.predict(X), quantile)
    objective = total + l1 * abs(model.w[1:]).sum()
    least = linear_program(naive.phi(X, 2 - ties), y, quantile, weight, l1)
    assert objective == pytest.approx(least, rel=2e-5)
    assert_allclose(np.array([model.E_in, model.report.loss]) * weight.sum(), [total, objective])


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_weights_and_standard_errors_equal_statsmodels(loss):
    sm = pytest.importorskip("statsmodels.api")
    (X, y), weight = problem(loss), 1 + np.arange(300) % 3
    family = getattr(sm.families, loss.title())(sm.families.links.Log())
    peer = sm.GLM(y, naive.phi(X, 2), family, freq_weights=weight).fit(tol=1e-13)
    model = nlt.fit_glm(X, y, 2, loss=loss, sample_weight=weight, repeats=True)
    assert_allclose(model.predict(X), peer.fittedvalues, rtol=1e-7)
    assert_allclose(model.stderr, peer.bse, rtol=1e-5)


def test_hubers_own_threshold_equals_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    X, y = problem("huber", 3000)
    peer = sm.RLM(y, naive.phi(X, 2)).fit(conv="coefs", tol=1e-12, maxiter=500)
    model = nlt.fit_glm(X, y, 2, loss="huber")
    assert_allclose([model.threshold, *model.w], [1.345 * peer.scale, *peer.params], atol=1e-8)
    assert_allclose(model.stderr, peer.bse, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_units_of_y_do_not_matter(loss, unit):
    X, y = problem(loss)
    plain, scaled = (nlt.fit_glm(X, y * each, 2, loss=loss).predict(X) for each in (1, unit))
    assert_allclose(scaled / unit, plain, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"threshold": 0.2}, {"loss": "quantile"}])
def test_it_does_not_matter_how_wild_an_outlier_is(options):
    X, y = problem("huber")
    mild, wild = (
        nlt.fit_glm(X, np.r_[far, y[1:]], 2, **{"loss": "huber", **options}) for far in (1e3, 1e15)
    )
    assert_allclose(wild.w, mild.w, atol=2e-3 if "loss" in options else 1e-7)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("slope", [0.0, 0.5])
def test_exact_data_raises_no_alarm(loss, slope):
    x = np.linspace(0, 3, 30)
    # The means e and 1/e make the mean loss 0.
    score = slope * x + (-1 if loss == "gamma" else 1)
    y = np.exp(score) if loss in LOSSES[:2] else score
    assert_allclose(nlt.fit_glm(x, y, loss=loss).predict(x), y, rtol=1e-8)


def test_huber_in_raw_units():
    k = np.arange(40)
    y = k / 2 + (-1) ** k / 4 + 30 * (k == 35)
    model = nlt.fit_glm(1.6e9 + 60 * k, y, loss="huber", threshold=1)
    assert model.w[1] == pytest.approx(0.0083820909, abs=1e-10)


def test_counts_with_no_finite_answer():
    i = np.arange(40)
    for x, y in [(i >= 30, i % 3 * (i < 30)), (i, 0 * i)]:
        with pytest.warns(nlt.ConvergenceWarning, match="a weight goes to -infinity"):
            model = nlt.fit_glm(x, y, loss="poisson")
        assert_allclose(model.predict(x), (i < 30) * y.any(), atol=1e-6)
    assert nlt.fit_glm(i >= 30, i % 3 * (i < 30), loss="poisson", alpha=1e-3).report.converged


def test_small_counts_beside_huge_ones_keep_their_digits():
    model = nlt.fit_glm([0, 0, 0, 1, 1], [0, 1, 3, 1e12, 3e12], loss="poisson")
    assert_allclose(model.predict([0, 1]), [4 / 3, 2e12], rtol=1e-6)


@pytest.mark.parametrize(("loss", "wrong"), [("poisson", -1), ("gamma", 0)])
def test_a_y_outside_the_domain_is_refused_by_row(loss, wrong):
    X, y = problem(loss)
    model, y[217] = nlt.fit_glm(X, y, loss=loss), wrong
    for call in (
        lambda: nlt.fit_glm(X, y, loss=loss),
        lambda: nlt.fit_glm(da.from_array(X, (100, 2)), y, loss=loss),
        lambda: model.error(X, y),
    ):
        with pytest.raises(ValueError, match=f"y is {wrong} in row 217, but the {loss} loss"):
            call()
    assert nlt.fit_glm(X, y, loss=loss, sample_weight=np.arange(300) != 217).report.converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "cauchy"}, "loss must be one of 'binomial', 'gamma'"),
        ({"loss": "quantile", "quantile": 1}, "quantile must lie between 0 and 1"),
        ({"loss": "huber", "threshold": 0}, "threshold must be a finite number above 0"),
        ({"loss": "poisson", "threshold": 1}, "threshold is an option of the huber loss"),
        ({"loss": "huber", "quantile": 0.9}, "quantile is an option of the quantile loss"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_glm([0, 1, 2], [1, 2, 4], **options)


def test_the_losses_of_the_other_fits():
    X, y = problem("huber")
    for loss, target, fit in [("squared", y, nlt.fit_linreg), ("logistic", y > 1, nlt.fit_logreg)]:
        ours, theirs = nlt.fit_glm(X, target, 2, loss=loss), fit(X, target, 2)
        assert_allclose([ours.w, ours.stderr], [theirs.w, theirs.stderr])


@pytest.mark.parametrize("loss", LOSSES)
def test_every_source_and_solver_agrees_and_the_model_is_kept(loss, tmp_path, monkeypatch):
    X, y = problem(loss)
    options = {"Q": 2, "loss": loss, "alpha": 0.5, "standardize": False}
    model = nlt.fit_glm(X, y, **options)
    np.save(tmp_path / "rows.npy", np.c_[X, y])
    model.save(tmp_path / "model")
    others = [
        nlt.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        nlt.fit_glm(
            nlt.scan(tmp_path / "rows.npy", target=2), checkpoint=tmp_path / "c", **options
        ),
        nlt.fit_glm(da.from_array(X, (200, 2)), y, **options),
    ]
    monkeypatch.setattr(costs, "_ALWAYS_DIRECT", 0)
    monkeypatch.setattr(costs, "gram_bytes", lambda *_: 1 << 60)
    others += [nlt.fit_glm(each, y, **options) for each in (X, scipy.sparse.csr_array(X))]
    assert "conjugate gradients" in others[-1].report.solver
    for other in others:
        assert_allclose(
            other.predict(X), model.predict(X), atol=1e-4 if loss == "quantile" else 1e-6
        )
        assert other.error(X, y) == pytest.approx(model.E_in, rel=1e-5)
        assert_allclose(other.stderr, model.stderr, rtol=1e-2 if loss == "quantile" else 1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_sweep_finds_the_degree(loss):
    assert nlt.sweep_Q(*problem(loss, 1500), 3, learner="glm", loss=loss, cv=3).best_Q == 2


def test_bikeshare(shared):
    pd = pytest.importorskip("pandas")
    table = pd.read_csv(shared / "tables" / "Bikeshare.csv")
    X = table[["mnth", "hr", "workingday", "temp", "weathersit"]]
    model = nlt.fit_glm(X, table["bikers"], loss="poisson", maps={"hr": "category"})
    w = dict(zip(model.term_names, model.w, strict=True))
    assert_allclose([w["workingday"], w["temp"]], [0.01466534, 0.78529194], atol=1e-8)


def test_on_the_command_line(tmp_path):
    X, y = problem("quantile")
    np.save(rows := tmp_path / "rows.npy", np.c_[X, y])
    for loss, option in [("quantile", "quantile"), ("huber", "threshold")]:
        flags = ["--target=2", "--learner=glm", f"--loss={loss}", f"--{option}=0.9"]
        CliRunner().invoke(commands, ["fit", str(rows), *flags, "-o", str(tmp_path / loss)])
        assert_allclose(
            nlt.load(tmp_path / loss).w, nlt.fit_glm(X, y, loss=loss, **{option: 0.9}).w
        )


@pytest.mark.parametrize("l1", [0, 1e-20])
def test_hubers_threshold_falls_to_nothing_where_most_rows_are_exact(l1):
    x = np.arange(30.0)
    model = nlt.fit_glm(x, 2 * x + 4e4 * (x % 4 == 1), loss="huber", l1=l1)
    assert_allclose([model.threshold, *model.w], [0, 0, 2], atol=1e-6)


def test_hubers_threshold_is_found_where_each_fit_gives_almost_its_own():
    x, y = [2, 1, 0, 1, 2, 2, 3, 1], [-1.252, 1.166, -1.381, 1.264, 0.919, 0.003, -0.063, 1.448]
    model = nlt.fit_glm(x, y, 3, loss="huber")
    median = np.median(abs(y - model.predict(x)))
    assert model.report.converged
    assert model.threshold == pytest.approx(1.345 * median / 0.67448975, rel=1e-7)


def test_class_weight_is_for_the_logistic_loss():
    x, y = np.arange(40) / 10, np.arange(40) % 5 == 0
    model = nlt.fit_glm(x, y, loss="logistic", class_weight={True: 3})
    assert_allclose(model.w, nlt.fit_logreg(x, y, sample_weight=1 + 2 * y).w)
    with pytest.raises(ValueError, match="poisson loss has no classes"):
        nlt.fit_glm(x, y, loss="poisson", class_weight="balanced")


def test_a_refused_row_is_counted_with_the_dropped_ones():
    with pytest.raises(ValueError, match="in row 3, but"):
        nlt.fit_glm([0, np.nan, 2, 3], [1, 1, 2, -1], loss="poisson", missing="drop")
