"""The Feature, the loss and the language of docs/architecture.md work with no more code."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from scipy.special import exprel

import nltfast as nlt
from nltfast import plot
from nltfast._expr.languages import LANGUAGES
from nltfast._features.feature import FEATURES, Feature
from nltfast._losses import LOSSES, Loss
from nltfast._losses.links import Link
from nltfast.estimators import PolynomialGLM

PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"
FILES = dict(re.findall(r"^```py\n# (\S+)\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S))
MAPS = {"x": "signed_log"}


@pytest.fixture(scope="module", autouse=True)
def examples():
    for source in FILES.values():
        exec(source, {"__name__": __name__})
    yield
    del FEATURES["signed_log"], LOSSES["soft_l1"], LANGUAGES["py"]


def signed_log(x):
    return np.sign(x) * np.log1p(np.abs(x))


@pytest.fixture
def X(random):
    """The map learns a scale of 1 from x."""
    return pd.DataFrame({"x": np.linspace(-100, 50, 200), "z": random.uniform(size=200)})


def truth(X):
    return signed_log(X.x) + X.z


def reloaded(model, folder):
    model.save(folder / "model.npz")
    return nlt.load(folder / "model.npz")


def results(source, X):
    exec(source, names := {})
    return [names["predict"](row.dropna().to_dict()) for _, row in X.iterrows()]


@pytest.mark.parametrize("fit", [nlt.fit_glm, nlt.fit_sparse])
def test_all_three_in_one_model(fit, X, tmp_path):
    model = reloaded(fit(X, truth(X), loss="soft_l1", maps=MAPS), tmp_path)
    assert_allclose(model.predict(X), truth(X), atol=1e-6)
    assert_allclose(results(model.export("py"), X), truth(X), atol=1e-6)
    of_x = signed_log(np.linspace(-100, 50, 300_001)[1::2]).var()
    of_z = np.ptp(X.z) ** 2 / 12
    indices = model.sobol()
    assert_allclose(indices.variance, of_x + of_z, rtol=1e-5)
    assert_allclose(indices.first, np.array([of_x, of_z]) / (of_x + of_z), rtol=1e-5)
    explained = model.explain(X)
    assert_allclose(explained.base + explained.values.sum(axis=1), model.decision_function(X))


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_sparse])
def test_the_feature_in_slopes_equations_and_plots(fit, X):
    y = truth(X)
    model = fit(X, y, 1, maps=MAPS)
    assert model.inputs == ("signed_log(x)", "z")
    assert_allclose(model.gradient(X)[:, 0], 1 / (1 + X.x.abs()), rtol=1e-7)
    assert_allclose(X.eval(model.equation()), y, atol=1e-8)
    [ax] = plot.effects(model, "x", at={"z": 0.5}, axes=[Figure().subplots()])
    x, curve = ax.lines[0].get_data()
    assert_allclose(curve, signed_log(x) + 0.5, atol=1e-8)


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_sparse])
def test_a_feature_of_several_functions(fit, X, tmp_path, request):
    request.addfinalizer(lambda: FEATURES.pop("hinge"))

    @dataclass(frozen=True)
    class Hinges(Feature):
        name, is_map, width = "hinge", True, 2

        def values(self, x):
            return np.maximum(np.c_[x, -x], 0)

        def slopes(self, x):
            return (self.values(x) > 0) * [1.0, -1.0]

        def exprs(self, x):
            return [(abs(x) + x) / 2, (abs(x) - x) / 2]

    y = X.x.abs() + X.z
    model = reloaded(fit(X, y, 1, maps={"x": "hinge"}), tmp_path)
    assert model.inputs == ("hinge0(x)", "hinge1(x)", "z")
    assert_allclose(results(model.export("py"), X), y, atol=1e-6)


def test_the_loss_against_scipy(X, random):
    y = X.x / 10 + random.exponential(5, len(X))
    Z, exact = sm.add_constant(X).to_numpy(), {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    w = least_squares(lambda w: Z @ w - y, np.zeros(3), loss="soft_l1", **exact).x
    assert_allclose(nlt.fit_glm(X, y, loss="soft_l1").w, w, rtol=1e-5)
    assert_allclose(PolynomialGLM(1, loss="soft_l1").fit(X, y).predict(X), Z @ w, atol=1e-4)
    assert nlt.sweep_Q(X, y, 2, learner="glm", loss="soft_l1").best_Q == 1


@pytest.mark.parametrize("basis", ["ramps", "orthonormal", "raw"])
def test_growth_keeps_the_scale_of_y_for_a_loss_that_depends_on_it(basis):
    """The fit of a level is near its median. On a y of size 1 it would be near its mean."""
    level = np.arange(1000) % 2
    y = np.where(np.arange(1000) % 10 < 3, 100.0, 0.0) * level + 30 * level
    model = nlt.fit_sparse(level, y, loss="soft_l1", basis=basis)
    assert_allclose(model.predict([0, 1]), [0, 30.26], atol=0.5)
    assert min(model.report.history) == pytest.approx(model.E_in, rel=0.05)


def test_a_loss_with_its_own_link(X, random, request):
    request.addfinalizer(lambda: LOSSES.pop("cloglog"))

    class ComplementaryLogLog(Loss):
        name = "cloglog"
        link = Link(name, lambda p: np.log(-np.log(1 - p)), lambda s: 1 - np.exp(-np.exp(s)))
        is_likelihood = knows_dispersion = weighs_trials = True

        def variance(self, mean):
            return mean * (1 - mean)

        def value(self, y, score):
            rate = np.exp(score)
            return (1 - y) * rate - y * (score + np.log(exprel(-rate)))

        def derivatives(self, y, score):
            rate = np.exp(score)
            rising, ratio = (1 - y) * rate, 1 / exprel(rate)
            return self.value(y, score), rising - y * ratio, rising + y * ratio * (ratio + rate - 1)

    y = (random.exponential(size=len(X)) < np.exp(X.x / 50 + X.z)) * 1.0
    family = sm.families.Binomial(sm.families.links.CLogLog())
    peer = sm.GLM(y, sm.add_constant(X), family).fit(method="newton", tol=1e-13)
    dense, grown = nlt.fit_glm(X, y, loss="cloglog"), nlt.fit_sparse(X, y, loss="cloglog")
    assert_allclose(dense.w, peer.params, rtol=1e-6)
    assert_allclose(dense.stderr, peer.bse, rtol=1e-5)
    assert np.abs(grown.predict(X) - peer.mu).mean() < 0.1
    for model in (dense, grown):
        assert_allclose(results(model.export("py"), X), model.predict(X), rtol=1e-9)
        assert f"The prediction is {model.predict(X)[0]:.6g}." in repr(model.explain(X)[0])


@pytest.mark.parametrize("basis", ["ramps", "orthonormal", "raw"])
def test_the_language_with_levels_gaps_and_labels(basis, X, random):
    X["g"] = random.choice(["a", "b", None], len(X))
    y = np.abs(X.x) / 20 + 2 * (X.g == "b") + X.z
    X.loc[::9, "z"] = np.nan
    model = nlt.fit_sparse(X, y, 3, basis=basis, max_terms=6)
    assert_allclose(results(model.export("py"), X), model.predict(X), rtol=1e-9)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [2, 4])]
    model = nlt.fit_logreg(X, labels, alpha=1, missing="indicate")
    assert_array_equal(results(model.export("py"), X), model.predict(X))


def test_the_three_files_alone_extend_the_command_line(X, tmp_path):
    shutil.copytree(Path(nlt.__file__).parent, tmp_path / "nltfast")
    for path, source in FILES.items():
        (tmp_path / path).write_text(source, "utf-8")
    X.assign(y=truth(X)).to_csv(tmp_path / "rows.csv", index=False)
    for command in (
        "fit rows.csv --target y --learner glm --loss soft_l1 --maps x=signed_log -o model.npz",
        "export model.npz -o model.py",
    ):
        program = [sys.executable, "-m", "nltfast", *command.split()]
        subprocess.run(program, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "."}, check=True)
    assert_allclose(results((tmp_path / "model.py").read_text("utf-8"), X), truth(X), atol=1e-8)
