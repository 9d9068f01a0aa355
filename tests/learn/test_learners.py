"""A new entry of LEARNERS, with a new solver or a new loss, works everywhere."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor

import nltfast as nlt
from nltfast._learn import driver, learners
from nltfast._losses import LOSSES, Loss, Tweedie
from nltfast._solvers.newton import Newton
from nltfast._solvers.objective import TotalLoss
from nltfast._solvers.solver import Progress, Solution, Solver, Stop


@dataclass(frozen=True, eq=False)
class GradientDescent(Solver):
    max_iter: int = 1000

    def solve(self, design, loss, lower):
        design, w = design.standardized(), np.zeros((1, design.terms.D))
        for steps in range(self.max_iter + 1):
            point = TotalLoss(design, loss).at(w)
            done = np.abs(point.gradient).max() < 1e-5 * design.marginals.weight
            if done or steps == self.max_iter:
                stop = Stop.CONVERGED if done else Stop.MAX_ITER
                return Solution(
                    design.basis, w, point.value, stop, Progress("gradient descent", steps)
                )
            w = w - 0.1 * point.gradient / design.marginals.weight


@pytest.fixture(params=[Newton, GradientDescent])
def name(request, monkeypatch):
    monkeypatch.setitem(learners.LEARNERS, "new", (Tweedie, request.param))
    return "new"


@pytest.fixture
def table(random):
    X = random.uniform(-1, 1, (400, 2))
    return np.c_[X, random.poisson(np.exp(1 + X[:, 0] - X[:, 1] / 2))]


def test_on_arrays_files_and_dask(name, table, tmp_path):
    X, y = table[:, :2], table[:, 2]
    peer = TweedieRegressor(power=1.5, alpha=0, solver="newton-cholesky", tol=1e-12)
    expected = peer.fit(X, y).predict(X)
    rows, saved = tmp_path / "rows.npy", tmp_path / "model.npz"
    np.save(rows, table)
    driver.fit(name, nlt.scan(rows, target=2)).save(saved)
    on_dask = driver.fit(name, da.from_array(X, chunks=(200, 2)), y)
    for model in (driver.fit(name, X, y), nlt.load(saved), on_dask):
        assert_allclose(model.predict(X), expected, rtol=1e-4)
        assert model.report.converged and model.E_in == pytest.approx(model.error(X, y))


def test_in_a_sweep(name, table):
    assert nlt.sweep_Q(table[:, :2], table[:, 2], 2, learner=name, cv=3).best_Q == 1


def test_running_out_of_steps_is_never_silent(name, table):
    with pytest.warns(nlt.ConvergenceWarning, match="max_iter=1 "):
        driver.fit(name, table[:, :2], table[:, 2], max_iter=1)


def test_a_minimum_of_zero_is_reached_without_an_alarm(name, table):
    class Softened(Loss):
        def value(self, y, score):
            return np.hypot(1, score - y) - 1

        def derivatives(self, y, score):
            root = np.hypot(1, score - y)
            return root - 1, (score - y) / root, root**-3

    learners.LEARNERS[name] = Softened, Newton
    model = driver.fit(name, table[:, :2], 0.3 + table[:, 0] / 7)
    assert_allclose(model.w, [0.3, 1 / 7, 0], atol=1e-13)


def test_two_losses_may_share_an_option(table, monkeypatch):
    class Twin(Tweedie):
        pass

    Twin.name = "twin"
    monkeypatch.setitem(LOSSES, "twin", Twin)
    X, y = table[:, :2], table[:, 2]
    fits = [nlt.fit_glm(X, y, loss=loss, power=1.2) for loss in ("twin", "tweedie")]
    assert_allclose(fits[0].w, fits[1].w)
