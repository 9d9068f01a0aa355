import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast import plot


@pytest.fixture(autouse=True)
def closed_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def table(random):
    X = pd.DataFrame(
        {
            "$dose$^": random.uniform(1, 100, 200),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, 200), "D"),
            "site": random.choice(["$a$_", "b", "c"], 200),
        }
    )
    return X, np.log(X.iloc[:, 0]) * (1 + (X.site == "b")) + random.normal(size=200)


def test_curves_and_bands_are_the_models_own(table):
    X, y = table
    model = nlt.fit_linreg(X, y, 2, maps={0: "log"})
    at = {0: 7.0, "day": "2024-02-01", "site": "b"}
    dose, day, site = plot.effects(model, at=at, level=0.8)
    row = {X.columns[0]: 7.0, "day": pd.Timestamp("2024-02-01"), "site": "b"}
    for ax, name in zip((dose, day, site), X, strict=True):
        x, curve = ax.lines[0].get_data()
        rows = pd.DataFrame({**row, name: ["$a$_", "b", "c"] if ax is site else x})
        assert_allclose(curve, model.predict(rows), rtol=1e-9)
        low, high = model.predict_interval(rows, 0.8, kind="mean")
        heights = np.concatenate([path.vertices[:, 1] for path in ax.collections[0].get_paths()])
        assert_allclose([heights.min(), heights.max()], [low.min(), high.max()], rtol=1e-9)
        assert ax.get_xlabel() == name and ax.get_ylim() == dose.get_ylim()
    dose.figure.savefig(io.BytesIO())


def test_effects_of_other_models(random):
    X = random.uniform(-1, 1, (300, 14))
    y = X @ np.arange(14.0)
    axes = plot.effects(nlt.fit_linreg(X, y, l1=1e-3))
    assert [ax.get_xlabel() for ax in axes] == [f"x{j}" for j in range(13, 1, -1)]
    assert not axes[0].collections
    model = nlt.fit_logreg(X[:, :1], X[:, 0] + random.normal(size=300) > 0)
    x, curve = plot.effects(model)[0].lines[0].get_data()
    assert_allclose(curve, model.predict_proba(x)[:, 1])
    [ax] = plot.effects(nlt.fit_linreg(X, np.c_[y, -y], maps=lambda X: X[:, 12:] * 2), "z1")
    assert_allclose(ax.lines[0].get_ydata(), -ax.lines[1].get_ydata())
    with pytest.raises(ValueError, match="as many axes"):
        plot.effects(model, axes=[ax, ax])


def test_hours_are_drawn_without_the_swings_between_them(random):
    hour, by_hour = np.arange(240) % 24, random.normal(size=24)
    [ax] = plot.effects(nlt.fit_sparse(hour, by_hour[hour]))
    x, y = ax.lines[0].get_xydata().T
    assert_allclose(y, np.interp(x, np.arange(24), by_hour), atol=1e-8)


def test_residuals(table):
    X, y = table
    model = nlt.fit_linreg(X, y)
    points = plot.residuals(model, X, y).collections[0].get_offsets()
    assert_allclose(points, np.c_[model.predict(X), y - model.predict(X)], atol=1e-10)
    with pytest.raises(ValueError, match="regression of one target"):
        plot.residuals(nlt.fit_logreg(X, y > 4), X, y > 4)


@pytest.mark.parametrize("options", [{"loss": "quantile", "quantile": 0.9}, {"loss": "huber"}])
def test_the_trend_of_a_right_models_residuals_is_near_zero(options, random):
    x = random.uniform(0, 100, 4000)
    y = x + random.normal(size=4000) + 1000 * (random.random(4000) < 0.01)
    trend = plot.residuals(nlt.fit_glm(x, y, **options), x, y).lines[-1].get_ydata()
    assert len(trend) == 20 and np.abs(trend).max() < 0.5


def test_sobol_bars(random):
    X = random.uniform(-1, 1, (50, 2))
    a, b = X.T
    indices = nlt.fit_linreg(X, a + 2 * b + 3 * a * b, 2).sobol((-1, 1))
    ax = plot.sobol(indices)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x1", "x0"]
    assert_allclose([bar.get_width() for bar in ax.patches], [1 / 2, 1 / 8, 7 / 8, 1 / 2])
    pooled = plot.sobol(nlt.fit_linreg(X, np.c_[a, 3 * b]).sobol((-1, 1)))
    assert_allclose([bar.get_width() for bar in pooled.patches], [0.9, 0.1, 0.9, 0.1])
