"""Coded inputs, and a model of Features on them, as a learner that chooses its terms makes it."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nltfast as nlt
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._design.maps.columns import describe_inputs
from nltfast._design.maps.learning import with_maps
from nltfast._design.maps.request import Request
from nltfast._features.elementary import Clip, Identity
from nltfast._model.fitted import Schema
from nltfast._passes.runner import Execution, running
from nltfast._sources.source import open_labelled

TIMES = pd.date_range("2024-03-25", periods=40, freq="7h", tz="Europe/Paris")
TABLE = pd.DataFrame(
    {"g": ["a", "a", "b", None] * 10, "x": np.r_[np.nan, 1:40], "t": TIMES, "z": np.arange(1.0, 41)}
)


@pytest.fixture(scope="module")
def reader():
    source = open_labelled(TABLE, np.zeros(40), None)
    request = Request.of(source, {"z": "log"}, "indicate", may_choose=True)
    with running(source, Execution()) as runner:
        return with_maps(runner, request, False, coded=True).reader


def test_a_category_is_one_input_and_a_date_four(reader):
    inputs = describe_inputs(reader, named=False)
    assert " ".join(reader.names) == "g x missing(x) t hour(t) weekday(t) month(t) log(z)"
    assert " ".join(each.kind for each in inputs[:5]) == "code number flag date number"
    assert [each.column for each in inputs] == [0, 1, 1, 2, 2, 2, 2, 3]
    assert [each.named for each in inputs] == [False] * 7 + [True]
    assert (inputs[0].category.levels, inputs[0].category.shares) == (("a", "b"), (0.5, 0.25, 0.25))
    X = next(reader.read(40)).X
    assert_array_equal(X[:4, :3], [[0, 20, 1], [0, 1, 0], [1, 2, 0], [2, 3, 0]])
    assert_array_equal(X[:, 4:7].T, [TIMES.hour, TIMES.day_of_week, TIMES.month])


@pytest.fixture(scope="module")
def model(reader):
    """1 + 2·g[b]·clip(x) + 3·x·clip(x) + 4·missing(g) + 5·hour(t)."""
    features = reader.maps.described[0].category, Clip(5.0, 20.0), Identity(), Identity()
    factors = np.array([[-1, -1], [3, 1], [4, 3], [2, -1], [5, -1]])
    basis = FeatureBasis.of(8, features, [0, 1, 1, 4], factors)
    X = next(reader.read(40)).X
    like = nlt.fit_linreg(X, 1e4 * np.cos(np.arange(40)), terms=np.eye(5, 8, dtype=int))._fitted
    domain = like.domain._replace(
        relations=np.empty((0, 5)), relation_degrees=np.empty(0), aliased=np.empty(0, bool)
    )
    w = np.array([[np.arange(1.0, 6)], [np.zeros(5)]])
    changes = {"basis": basis, "w": w, "schema": Schema.of(reader), "covariance": None}
    return nlt.Model(dataclasses.replace(like, domain=domain, **changes))


def test_a_model_of_features(model, tmp_path):
    model.save(tmp_path / "model.npz")
    model = nlt.load(tmp_path / "model.npz")
    assert model.term_names == ("1", "g[b]*clip(x)", "x*clip(x)", "missing(g)", "hour(t)")
    assert model.terms.shape == (5, len(model.inputs)) and model.Q == 2
    new = TABLE[:3].assign(g=["b", None, "new"], x=[10, 30, 10])
    with pytest.warns(nlt.ExtrapolationWarning, match="'new'") as caught:
        predicted = model.predict(new)
    assert len(caught) == 1
    assert_allclose(predicted - 5 * TIMES.hour[:3], [321, 1805, 1 + 5 + 300 + 1])
    assert_allclose(model.gradient(new[:2]), [[0, 62, 0, 0], [0, 60, 0, 0]])
    with pytest.warns(nlt.ExtrapolationWarning, match="'x' .* reaches 1000"):
        model.predict(new[:1].assign(x=1000))


def test_its_sobol_indices(model):
    x, week = np.linspace(0, 30, 3001)[:-1] + 0.005, (TIMES[0], TIMES[0] + pd.Timedelta(days=3))
    is_b, is_gap = np.array([[0], [0], [1], [0]]), np.array([[0], [0], [0], [1]])
    rest = (2 * is_b + 3 * x) * x.clip(5, 20) + 4 * is_gap
    found, of_hours = model.sobol({"x": (0, 30), "t": week}), 25 * np.arange(24).var()
    assert_allclose(found.variance, rest.var() + of_hours, rtol=1e-6)
    assert_allclose(found.first[2] * found.variance, of_hours, rtol=1e-9)
