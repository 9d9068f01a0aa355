"""Neither a right answer nor a refusal raises a NumPy warning, which the suite makes an error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._passes.job import Job
from nltfast._passes.runner import Execution, running
from nltfast._sources.source import open_labelled

LARGEST = np.finfo(float).max


@pytest.fixture
def rows(random):
    X = random.normal(size=(120, 2))
    return X, X[:, 0] ** 2 + X[:, 1] + random.normal(size=120)


class DivideByZero(Job):
    label, cost = "test", 10**6

    def step(self, block):
        return 1 / (0 * block.y).sum(axis=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_pass_hides_no_warning(threads):
    reader = open_labelled(np.ones((10_000, 1)), np.ones(10_000))
    with running(reader, Execution(threads)) as runner, pytest.raises(RuntimeWarning):
        runner.run(DivideByZero())


def test_underflow_is_no_error_whatever_numpy_was_told(rows):
    X, y = rows
    with np.errstate(all="raise"):
        model = nlt.fit_linreg(X * 1e100, y * 1e-130, 2)
        scores = model.predict(X * 1e100)
    assert_allclose(scores * 1e130, nlt.fit_linreg(X, y, 2).predict(X))


@pytest.mark.parametrize("fill", [LARGEST, -LARGEST])
def test_a_column_with_the_largest_float_is_fitted(rows, fill):
    X, y = rows
    X[0, 0] = fill
    model = nlt.fit_linreg(X, y)
    # That row is fitted exactly, by a weight too small to touch the others.
    assert_allclose(model.predict(X[:1]), y[:1])
    assert_allclose(model.w[[2, 0]], np.polyfit(X[1:, 1], y[1:], 1))
    with pytest.raises(ValueError, match="overflow"):
        nlt.fit_linreg(X, y, 2)


@pytest.mark.parametrize("fill", [LARGEST, -LARGEST])
def test_the_largest_float_has_a_rank_like_any_other(rows, fill):
    X, y = rows
    far, near = X.copy(), X.copy()
    far[0, 0], near[0, 0] = fill, np.sign(fill) * 100
    scores = [nlt.fit_linreg(each, y, maps="rank").predict(each) for each in (far, near)]
    assert_allclose(*scores, atol=0.05)


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.summarize, nlt.sweep_Q])
@pytest.mark.parametrize(("y_unit", "weight"), [(1e300, 1.0), (1.0, 1e308), (1.0, 3e304)])
def test_sums_that_overflow_are_refused(random, fit, y_unit, weight):
    X, y = random.normal(size=(2, 20_000))
    with pytest.raises(ValueError, match="overflow"):
        fit(X, y * y_unit, 2, sample_weight=np.full(len(y), weight))


def test_a_sweep_of_a_constant(rows):
    assert nlt.sweep_Q(rows[0], np.ones(120), 2).best_Q == 0


def test_a_held_out_loss_may_overflow(rows):
    X, y = rows
    X[0] = 999_999
    assert nlt.sweep_Q(X, np.abs(y), 1, learner="glm", loss="poisson").best_Q == 0


def test_a_mean_may_overflow(rows):
    model = nlt.fit_glm(rows[0], np.exp(rows[0][:, 0]), loss="poisson")
    with pytest.warns(nlt.ExtrapolationWarning):
        assert model.predict([[1e4, 0.0]]).tolist() == [np.inf]


def test_a_variance_may_overflow(rows):
    X, y = rows
    model, plain = nlt.fit_linreg(X * 1e-100, y, 2), nlt.fit_linreg(X, y, 2)
    assert_allclose(model.stderr[3:], plain.stderr[3:] * 1e200)
    assert model.covariance[3, 3] == np.inf
