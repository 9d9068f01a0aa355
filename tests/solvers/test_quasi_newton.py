"""The cheap steps of a large fit change its cost, and never its answer."""

import warnings

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._algebra.terms import all_terms
from nltfast._design.design import Design
from nltfast._design.quartiles import median_residual
from nltfast._learn.driver import solve
from nltfast._learn.learners import Learner
from nltfast._passes.checkpoint import Checkpoint
from nltfast._passes.runner import Execution, Runner, running
from nltfast._solvers import quasi_newton
from nltfast._sources.source import open_labelled

ROWS = 30_000


def problem(loss, d=2):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (ROWS, d))
    score = X[:, 0] * X[:, -1] / 2 + np.sin(X[:, 0])
    if loss in ("logistic", "softmax"):
        scores = np.c_[score, -score, X[:, 0]][:, : 2 + (loss == "softmax")]
        return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return X, random.poisson(np.exp(score)) if loss == "poisson" else random.gamma(3, np.exp(score))


@pytest.fixture
def both_ways(monkeypatch):
    """Fits with Newton's steps alone, and with the cheap ones. Each has its passes' labels."""
    run = Runner.run

    def fit(least_work, X, y, Q, loss, **options):
        def counted(runner, job):
            labels.extend([job.label] * (runner.reader.length == ROWS))
            return run(runner, job)

        labels = []
        monkeypatch.setattr(Runner, "run", counted)
        monkeypatch.setattr(quasi_newton, "_LEAST_WORK", least_work)
        with warnings.catch_warnings(action="ignore", category=nlt.ConvergenceWarning):
            return nlt.fit_glm(X, y, Q, loss=loss.replace("softmax", "logistic"), **options), labels

    return lambda *data, **options: [fit(work, *data, **options) for work in (np.inf, 0)]


@pytest.mark.parametrize(("d", "Q"), [(2, 4), (5, 3)])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson", "gamma"])
def test_fewer_hessians_give_the_same_model(loss, d, Q, both_ways):
    X, y = problem(loss, d)
    options = {"alpha": 1.0, "sample_weight": 1 + np.arange(ROWS) % 4} if d == 2 else {}
    (plain, before), (model, after) = both_ways(X, y, Q, loss, **options)
    assert after.count("Newton step") < before.count("Newton step")
    assert ("sample" in after) == (d == 2) and model.report.converged
    assert_allclose(model.w, plain.w, atol=1e-8)
    if loss != "softmax":
        assert_allclose(model.stderr, plain.stderr, rtol=2e-5)


@pytest.mark.parametrize("case", ["far row", "rare class", "separable", "separable flag", "sorted"])
def test_rows_that_a_sample_would_miss(case, both_ways):
    X, y = problem("logistic")
    if case == "far row":
        X[7], y[7] = 1e4, 1
    elif case == "rare class":
        y = y * (np.arange(ROWS) % 500 == 0)
    elif case == "separable":
        y = X[:, 0] > 0.3
    elif case == "separable flag":
        X[:, 1], y[:3] = np.arange(ROWS) < 3, 1
    else:
        X, y = da.from_array(X[y.argsort()], (ROWS // 2, 2)), np.sort(y)
    (plain, _), (model, _) = both_ways(X, y, 2 if "separable" not in case else 1, "logistic")
    assert model.report.warnings == plain.report.warnings
    assert model.report.converged == ("separable" not in case)
    if model.report.converged:
        assert_allclose(model.w, plain.w, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"l1": 5.0}])
def test_a_neighbouring_solution_saves_passes(options):
    X, y = (each[:2000] for each in problem("poisson"))
    learner, terms = Learner.named("glm", loss="poisson", **options), all_terms(2, 2)

    def solved(rows, lower):
        with running(open_labelled(X[:rows], y[:rows]), Execution()) as runner:
            return solve(learner, runner, terms, lower)[1], runner.passes

    (cold, more), (warm, fewer) = solved(2000, None), solved(2000, solved(1600, None)[0])
    assert fewer < more and warm.objective == pytest.approx(cold.objective, rel=1e-12)


@pytest.mark.parametrize("near", [0.0, 0.7, 1e9])
@pytest.mark.parametrize("rows", [1, 2, 5000, 5001])
def test_the_median_residual_is_exact(rows, near):
    y = np.random.default_rng(0).normal(size=rows).round(rows % 2 * 12 + 1)
    with running(open_labelled(np.arange(rows), y), Execution()) as runner:
        median = median_residual(Design.of(runner, all_terms(1, 0)), np.zeros(1), near, 16)
    assert median == np.median(abs(y))


@pytest.mark.parametrize("loss", ["softmax", "huber", "quantile"])
def test_an_interrupted_fit_resumes_to_the_same_bits(loss, tmp_path, monkeypatch):
    monkeypatch.setattr(quasi_newton, "_LEAST_WORK", 0)
    (X, y), record, done = problem(loss), Checkpoint.record, []

    def fit(**options):
        return nlt.fit_glm(X, y, 2, loss=loss.replace("softmax", "logistic"), **options)

    def interrupted(checkpoint, *arguments, finished=False):
        if finished:
            done.append(True)
            if len(done) == unbroken.report.passes // 2:
                raise KeyboardInterrupt
        record(checkpoint, *arguments, finished=finished)

    unbroken = fit(threads=1)
    monkeypatch.setattr(Checkpoint, "record", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path / "job", checkpoint_every=0)
    assert np.array_equal(fit(checkpoint=tmp_path / "job").w, unbroken.w)
    assert len(done) <= unbroken.report.passes + 1
