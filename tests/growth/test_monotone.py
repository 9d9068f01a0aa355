import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nltfast as nlt
from nltfast._growth import solver


def steps_along(model, X, column, points):
    """The changes of the prediction between neighbouring points, from each row."""
    grid = np.repeat(X, len(points), axis=0)
    grid[:, column] = np.tile(points, len(X))
    return np.diff(model.decision_function(grid).reshape(len(X), -1))


def wavy(seed, rows=200):
    """Its truth goes against both directions, in places that depend on the other inputs."""
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 3))
    truth = X[:, 0] + np.sin(3 * X[:, 0]) * X[:, 2] - X[:, 1] * (1 + X[:, 0] * X[:, 2])
    return X, truth + 0.2 * random.normal(size=rows), random


TARGETS = {
    "squared": lambda score: score,
    "huber": lambda score: score,
    "quantile": lambda score: score,
    "logistic": lambda score: score > 0,
    "poisson": lambda score: np.round(np.exp(score / 3)),
    "gamma": lambda score: np.exp(score / 3),
}


def assert_directions_hold(model, random):
    rows, points = random.uniform(-3, 3, (50, 3)), np.linspace(-4, 4, 161)
    rising, falling = steps_along(model, rows, 0, points), steps_along(model, rows, 1, points)
    assert rising.min() >= 0 and falling.max() <= 0
    assert rising.max() > 0 and falling.min() < 0


@pytest.mark.filterwarnings("ignore::nltfast.ExtrapolationWarning")
@pytest.mark.parametrize("loss", TARGETS)
@settings(max_examples=2)
@given(seed=st.integers(0, 1000), max_terms=st.sampled_from([None, 12]))
def test_directions_hold_at_all_values(loss, seed, max_terms):
    X, score, random = wavy(seed)
    options = {"loss": loss, "max_terms": max_terms, "cv": 2}
    model = nlt.fit_sparse(X, TARGETS[loss](score), monotone={0: 1, 1: -1}, **options)
    assert_directions_hold(model, random)


@pytest.mark.filterwarnings("ignore::nltfast.ExtrapolationWarning")
def test_directions_hold_when_all_rows_weigh_the_terms_of_a_sample(monkeypatch):
    monkeypatch.setattr(solver, "_SAMPLE_ROWS", 400)
    monkeypatch.setattr(solver, "_FEWEST_SAMPLE_ROWS", 400)
    X, y, random = wavy(0, 1500)
    assert_directions_hold(nlt.fit_sparse(X, y, monotone={0: 1, 1: -1}, cv=2), random)


def test_a_true_direction_costs_no_accuracy():
    random = np.random.default_rng(0)
    X = random.uniform(0, 1, (6000, 3))
    y = np.tanh(8 * X[:, 0] - 4) * X[:, 2] - (X[:, 1] > 0.4) + 0.2 * random.normal(size=6000)
    model = nlt.fit_sparse(X[:2000], y[:2000], monotone={0: 1, 1: -1})
    assert np.std(model.predict(np.clip(X[2000:], 0.01, 0.99)) - y[2000:]) < 0.22


def test_a_date_keeps_its_direction_within_a_week():
    when = pd.date_range("2024-01-01", periods=400, freq="D")
    y = np.arange(400) / 100 + (when.day_of_week >= 5)
    frame = pd.DataFrame({"when": when})
    assert (
        np.diff(
            nlt.fit_sparse(frame, y, monotone=pd.Series({"when": 1}), cv=2).predict(frame)
        ).min()
        >= 0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"town": 1}}, "'town', a category"),
        ({"monotone": {"aera": 1}}, "aera"),
        ({"monotone": {"area": 0}}, r"must be \+1 to rise"),
        ({"monotone": {"area": np.ones(2)}}, r"must be \+1 to rise"),
        ({"monotone": [1, 0]}, "is a dict"),
        ({"monotone": {"area": 1, 0: 1}}, "twice"),
        ({"monotone": {"area": 1}, "basis": "raw"}, "needs ramps"),
        ({"monotone": {"area": 1}, "loss": "logistic"}, "two classes"),
        ({"monotone": {"area": 1}, "maps": {"area": ("cycle", 7)}}, "does not keep the order"),
    ],
)
def test_what_cannot_have_a_direction_is_refused(options, message):
    frame = pd.DataFrame({"area": np.arange(30.0), "town": ["a", "b"] * 15})
    with pytest.raises(ValueError, match=message):
        nlt.fit_sparse(frame, np.arange(30) % 3, **options)
