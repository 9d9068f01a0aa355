"""A Feature of one class works everywhere, with no more code."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast import plot
from nltfast._expr.nodes import log, where
from nltfast._features.feature import FEATURES, Feature


@dataclass(frozen=True)
class SymmetricLog(Feature):
    """sign(x)·log(1 + |x|/scale)."""

    scale: float

    name = "symmetric_log"
    is_map = True

    @classmethod
    def learn(cls, column):
        return cls(max(-column.low, column.high) / 100 or 1.0)

    def values(self, x):
        return (np.sign(x) * np.log1p(np.abs(x) / self.scale))[:, None]

    def slopes(self, x):
        return 1 / (self.scale + np.abs(x[:, None]))

    def exprs(self, x):
        return [where(x < 0, -1, 1) * log(1 + abs(x) / self.scale)]


del FEATURES[SymmetricLog.name]  # Other tests are to see the package's own alone.


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_sparse])
def test_a_new_map(fit, random, tmp_path, monkeypatch):
    monkeypatch.setitem(FEATURES, SymmetricLog.name, SymmetricLog)

    def truth(x):
        return np.sign(x) * np.log1p(np.abs(x))

    X = pd.DataFrame({"x": np.linspace(-100, 50, 200), "z": random.uniform(size=200)})
    y = truth(X.x) + X.z
    fit(X, y, 1, maps={"x": "symmetric_log"}).save(tmp_path / "model.npz")
    model = nlt.load(tmp_path / "model.npz")
    assert model.inputs == ("symmetric_log(x)", "z")
    assert_allclose(model.predict(X), y, atol=1e-8)
    assert_allclose(model.gradient(X)[:, 0], 1 / (1 + X.x.abs()), rtol=1e-7)
    assert_allclose(X.eval(model.equation()), y, atol=1e-8)
    variance = truth(np.linspace(-100, 50, 300_001)[1::2]).var() + np.ptp(X.z) ** 2 / 12
    assert_allclose(model.sobol().variance, variance, rtol=1e-6)
    [ax] = plot.effects(model, "x", axes=[Figure().subplots()])
    x, curve = ax.lines[0].get_data()
    assert_allclose(curve, truth(x) + X.z.mean(), atol=1e-8)
