"""The recipes of docs/architecture.md, followed to the letter, work everywhere."""

import re
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor

import nltfast as nlt
from nltfast._learn import driver, learners
from nltfast._losses import Loss
from nltfast._solvers.newton import Newton

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
RECIPES = "".join(re.findall(r"^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S))


@pytest.fixture(params=["tweedie", "slow-tweedie"])
def name(request):
    before = dict(learners.LEARNERS)
    exec(RECIPES, {})
    yield request.param
    learners.LEARNERS.clear()
    learners.LEARNERS.update(before)


@pytest.fixture
def table(random):
    X = random.uniform(-1, 1, (400, 2))
    return np.c_[X, random.poisson(np.exp(1 + X[:, 0] - X[:, 1] / 2))]


def test_on_arrays_files_dask_and_the_command_line(name, table, tmp_path):
    X, y = table[:, :2], table[:, 2]
    peer = TweedieRegressor(power=1.5, alpha=0, solver="newton-cholesky", tol=1e-12)
    expected = peer.fit(X, y).predict(X)
    np.save(rows := tmp_path / "rows.npy", table)
    saved, learner = tmp_path / "model.npz", learners.Learner.named(name)
    program = [sys.executable, "-c", f"{RECIPES}import nltfast._cli as c; exit(c.main())"]
    subprocess.run(
        [*program, "fit", rows, "--target=2", "--learner", name, "-o", saved], check=True
    )
    on_dask = driver.fit(learner, da.from_array(X, chunks=(200, 2)), y)
    for model in (driver.fit(learner, X, y), nlt.load(saved), on_dask):
        assert_allclose(model.predict(X), expected, rtol=1e-4)
        assert model.report.converged and model.E_in == pytest.approx(model.error(X, y))


def test_in_a_sweep(name, table):
    assert nlt.sweep_Q(table[:, :2], table[:, 2], 2, learner=name, cv=3).best_Q == 1


def test_running_out_of_steps_is_never_silent(name, table):
    with pytest.warns(nlt.ConvergenceWarning, match="max_iter=1 "):
        driver.fit(learners.Learner.named(name, max_iter=1), table[:, :2], table[:, 2])


def test_a_minimum_of_zero_is_reached_without_an_alarm(name, table):
    class Softened(Loss):
        def value(self, y, score):
            return np.hypot(1, score - y) - 1

        def derivatives(self, y, score):
            root = np.hypot(1, score - y)
            return root - 1, (score - y) / root, root**-3

    learners.LEARNERS[name] = Softened, Newton
    model = driver.fit(learners.Learner.named(name), table[:, :2], 0.3 + table[:, 0] / 7)
    assert_allclose(model.w, [0.3, 1 / 7, 0], atol=1e-13)
