"""Sobol indices, against closed forms and against sums of predictions over a grid."""

import itertools
import pickle
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import nltfast as nlt

FIXTURES = Path(__file__).parents[1] / "fixtures"
# Independent columns leave the data where the data's columns move together.
outside = pytest.mark.filterwarnings("ignore::nltfast.ExtrapolationWarning")


def uniform(*edges, count=12):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    edges = np.array(edges, float)
    starts, halves = edges[:-1, None], np.diff(edges)[:, None] / 2
    return (starts + halves * (nodes + 1)).ravel(), (halves * weights).ravel() / np.ptp(edges)


def check(model, rules, inputs=None, tolerance=1e-10):
    """By the definitions, from the model's predictions on the product of the rules."""
    rows = pd.DataFrame(itertools.product(*(x for x, _ in rules)), columns=model.features)
    values = model.predict(rows if model.features else rows.to_numpy())
    values, axes = values.reshape(*(len(x) for x, _ in rules), -1), range(len(rules))

    def mean(values, over):
        for j in over:
            values = np.average(values, j, rules[j][1], keepdims=True)
        return values

    centred = values - mean(values, axes)
    variance = mean(centred**2, axes).ravel()
    first = [mean(mean(centred, set(axes) - {j}) ** 2, [j]).ravel() for j in axes]
    total = [mean((centred - mean(centred, [j])) ** 2, axes).ravel() for j in axes]
    found, shape = model.sobol(inputs), (len(rules), *model.w.shape[1:])
    assert_allclose(found.variance, variance, rtol=tolerance)
    assert_allclose(found.mean, mean(values, axes).ravel(), tolerance, tolerance)
    assert_allclose(found.first, np.reshape(first / variance, shape), 0, tolerance)
    assert_allclose(found.total, np.reshape(total / variance, shape), 0, tolerance)


def on_ranges(X, count=12):
    return [uniform(x.min(), x.max(), count=count) for x in X.T]


@pytest.mark.parametrize(
    ("centre", "radius"), [([1000, 4e-9], [0.1, 1e-9]), ([1.7e9, -3e15], [32, 4096])]
)
@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_sparse])
def test_raw_units(centre, radius, fit):
    U = np.array(list(itertools.product(np.linspace(-1, 1, 9), repeat=2)))
    u, v = U.T
    found = fit(centre + U * radius, u + 2 * v + 3 * u * v, 2).sobol()
    assert_allclose([found.variance, found.mean], [8 / 3, 0], atol=1e-10)
    assert_allclose([found.first, found.total], [[1 / 8, 1 / 2], [1 / 2, 7 / 8]], rtol=1e-10)
    assert "x1      0.5000  0.8750" in repr(found) and "<td>0.8750" in found._repr_html_()


def test_terms_that_were_not_centred():
    x = 1.7e9 + np.arange(61.0)
    for model in (nlt.fit_sparse(x, 3 * x, basis="raw"), nlt.fit_linreg(x, 3 * x, terms=[1])):
        assert_allclose(model.sobol().variance, 2700, rtol=1e-12)


def test_ishigami_from_200_runs():
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (200, 3))
    a, b, c = X.T
    found = nlt.fit_sparse(X, np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2).sobol(
        [(-np.pi, np.pi)] * 3
    )
    alone, pair = np.array([(1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 0]), 0.08 * np.pi**8 / 225
    variance = alone.sum() + pair
    assert_allclose(found.first, alone / variance, atol=1e-3)
    assert_allclose(found.total, (alone + np.array([pair, 0, pair])) / variance, atol=1e-3)


@settings(max_examples=20)
@given(st.sets(st.tuples(*[st.integers(0, 3)] * 3).filter(any), min_size=1, max_size=8))
def test_any_terms_and_several_targets(table):
    random = np.random.default_rng(0)
    X = random.uniform([-1, 0, 2], [2, 1, 5], (60, 3))
    check(nlt.fit_linreg(X, random.normal(size=(60, 2)), terms=list(table)), on_ranges(X, 4))


@outside
@pytest.mark.parametrize("name", ["linreg-v1", "whitened-v1", "nodes-v1", "far-row-v2", "dual-v2"])
def test_every_basis_of_stored_models(name):
    model = nlt.load(FIXTURES / f"{name}.npz")
    domain = model._fitted.domain
    check(model, on_ranges(np.array([domain.low, domain.high]), model.Q + 1), tolerance=1e-8)


def test_a_high_degree_keeps_its_digits():
    x = np.cos(np.linspace(0, np.pi, 200))
    model = nlt.fit_linreg(x + 50, np.polynomial.Legendre.basis(30)(x), 30)
    assert_allclose(model.sobol().variance, 1 / 61, rtol=1e-9)


@outside
@pytest.mark.parametrize(
    ("basis", "maps"), [("ramps", "auto"), *(("orthonormal", m) for m in ("clip", "rank", "auto"))]
)
def test_a_sparse_fits_maps(basis, maps, random):
    X = random.exponential(size=(60, 2))
    model = nlt.fit_sparse(
        X, np.log(X[:, 0]) * np.sqrt(X[:, 1]) + random.normal(0, 0.1, 60), 5, basis=basis, maps=maps
    )
    # Every knot is a value of its column, or one that a term's name gives.
    knots = [float(text) for text in re.findall(r", ([-.e\d]+)", "".join(model.term_names))]
    edges = [np.unique([-1, *x, *knots, 20]) for x in X.T]
    check(model, [uniform(*own, count=6) for own in edges], (-1, 20))


@pytest.mark.parametrize("fit", [nlt.fit_linreg, partial(nlt.fit_sparse, basis="raw")])
def test_columns_with_several_inputs(fit, random):
    X = pd.DataFrame(
        {
            "dose": random.uniform(0.1, 10, 300),
            "hour": random.uniform(0, 60, 300),
            "site": random.choice(["a", "b", "c"], 300),
            "size": random.normal(size=300),
        }
    )
    y = np.log(X.dose) * (X.site == "b") + np.sin(X.hour / 4) * X["size"] + (X.site == "c")
    X.loc[:20, "size"], X.loc[15:30, "site"] = np.nan, None
    maps = {"dose": "log", "hour": ("cycle", 24), "size": "clip"}
    model = fit(X, y, 2, maps=maps, missing="indicate")
    rules = [
        uniform(*np.geomspace(X.dose.min(), X.dose.max(), 6), count=10),
        uniform(*np.linspace(X.hour.min(), X.hour.max(), 5), count=20),
    ]
    sites = X.site.value_counts(dropna=False)
    sizes, shares = uniform(X["size"].min(), X["size"].max(), count=3)
    rules += [(sites.index, sites.to_numpy()), (np.r_[sizes, np.nan], np.r_[279 * shares, 21])]
    check(model, rules, tolerance=1e-8)
    rules[2:] = (["b", "c"], [1, 3]), ([0.5], [1])
    check(model, rules, {"site": {"b": 0.25, "c": 0.75}, 3: (0.5, 0.5)}, tolerance=1e-8)


@pytest.mark.parametrize(
    ("distribution", "moments"),
    [
        (stats.norm(1, 2), [1, 5, 73]),
        (stats.lognorm(1), np.exp([0.5, 2, 8])),
        (stats.beta(0.5, 0.5), [1 / 2, 3 / 8, 35 / 128]),
        (
            stats.triang(0.3),
            [2 * (1 - 0.3 ** (k + 1)) / (0.7 * (k + 1) * (k + 2)) for k in (1, 2, 4)],
        ),
        (stats.t(5), [0, 5 / 3, 25]),
        (stats.rv_discrete(values=([0, 1.5], [0.8, 0.2]))(loc=0.5), [0.8, 1, 3.25]),
        (stats.poisson(3), [3, 12, 309]),
        (stats.rv_discrete(values=([0.5, 2], [0.8, 0.2])), [0.8, 1, 3.25]),
    ],
)
def test_distributions(distribution, moments, random):
    X = random.uniform(-1, 1, (20, 2))
    model = nlt.fit_linreg(X, X[:, 0] ** 2 + X[:, 1], terms=[[2, 0], [0, 1]])
    found, (first, second, fourth) = model.sobol(distribution), moments
    variances = np.array([fourth - second**2, second - first**2])
    assert_allclose([found.mean, found.variance], [first + second, variances.sum()], rtol=1e-10)
    assert_allclose(found.first, variances / variances.sum(), rtol=1e-10)


def test_defaults_that_leave_the_data_warn(random):
    x = np.r_[np.linspace(-1, -0.8, 50), np.linspace(0.8, 1, 50)]
    with pytest.warns(nlt.ExtrapolationWarning, match="far from uniform"):
        nlt.fit_linreg(x, random.normal(size=100), 9).sobol()


@pytest.mark.parametrize(("maps", "effect"), [(None, np.positive), ("log", np.log)])
def test_a_long_tail_is_drawn_as_in_the_data(maps, effect, random):
    x, z = random.lognormal(0, 1.5, 1000), np.linspace(0, 10, 1000)
    found = nlt.fit_linreg(np.c_[x, z], effect(x) + z, maps={0: maps}).sobol()
    assert_allclose(found.first * found.variance, [effect(x).var(), 100 / 12], rtol=1e-3)


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_sparse])
@pytest.mark.parametrize(
    "cells",
    [
        ["rare"] + ["usual"] * 19,
        [True, False],
        [1, 0, 0, 0],
        [0, 0, 0.5, 0, 3],
        [np.nan, True, False, False],
        list(range(10)),
    ],
    ids=str,
)
def test_levels_gaps_and_few_values_go_by_their_frequencies(fit, cells):
    x, g = np.linspace(0, 1, 1000), pd.Series(cells * (1000 // len(cells)))
    effect = 1.0 * (g == "rare") if cells[0] == "rare" else g.astype(float).fillna(2.0)
    model = fit(pd.DataFrame({"x": x, "g": g}), x + effect, 1, missing="indicate")
    variances = np.array([1 / 12, np.var(effect)])
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.sobol().first, variances / variances.sum(), atol=1e-6)


def test_few_values_behind_a_cycle_and_with_weights(random):
    hour, weight = np.arange(240) % 24, random.uniform(0.1, 1, 240)
    y = np.sin(hour * np.pi / 12)
    for maps, Q in (("cycle", 24), 1), ("rank", 16):
        found = nlt.fit_linreg(hour, y, Q, maps=maps, sample_weight=weight).sobol()
        assert_allclose(found.variance, np.cov(y, aweights=weight, ddof=0), rtol=0.01)


def test_frequencies_come_from_all_of_a_sorted_source(tmp_path):
    x = np.repeat([0.0, 1.0, 5.0], [700_000, 200_000, 100_000])
    np.save(tmp_path / "sorted.npy", np.c_[x, x])
    model = nlt.fit_linreg(nlt.scan(tmp_path / "sorted.npy", target=-1))
    assert_allclose(model.sobol().variance, x.var(), rtol=0.01)


FITS = {
    "dense": lambda X, y: nlt.fit_linreg(X, y),
    "huber": lambda X, y: nlt.fit_glm(X, y, loss="huber"),
    "chosen": lambda X, y: nlt.fit_sparse(X, y, 2),
    "lasso": lambda X, y: nlt.fit_linreg(X, y, l1=1e-3),
    "summary": lambda X, y: nlt.fit_linreg(nlt.summarize(X, y, 1)),
    "group": lambda X, y: nlt.fit_groups(X, y, np.zeros(len(y), int))[0],
}


@pytest.mark.parametrize("name", FITS)
def test_correlated_columns_are_refused_by_every_fit(name, random, tmp_path):
    a, e, b, noise = random.normal(size=(4, 500))
    X = np.c_[a, b, 0.1 * e - a]
    FITS[name](X, X[:, 0] - X[:, 2] + 0.01 * noise).save(tmp_path / "model.npz")
    model = nlt.load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"'x[02]' and 'x[02]' are correlated.*-0\.9"):
        model.sobol()
    assert_allclose(model.sobol({}).first, [0.5, 0, 0.5], atol=0.1)
    assert FITS[name](X, b + 0.01 * noise).sobol().first[1] > 0.99


def test_other_dependence_is_refused(random):
    x, X = random.uniform(-1, 1, 300), random.normal(size=(100, 600))
    X[:, 7] = X[:, 400] + 0.1 * X[:, 7]
    models = [
        nlt.fit_linreg(np.c_[x, x**2], x + x**2),
        nlt.fit_linreg(pd.DataFrame({"x": x, "g": np.where(x > 0.5, "high", "low")}), x),
        nlt.fit_linreg(X, X[:, 7] + X[:, 400], alpha=1),
    ]
    for model in models:
        with pytest.raises(ValueError, match="correlated"):
            model.sobol()


@outside
@pytest.mark.parametrize("name", ["dense", "summary"])
def test_independent_columns_raise_no_alarm(name, random):
    for rows in [12, 30, 100, 300] * 10:
        X = np.c_[random.lognormal(0, 2, (rows, 4)), random.random((rows, 4)) < 0.05]
        assert FITS[name](X, X.sum(axis=1)).sobol().first.sum() == pytest.approx(1)


def test_no_variance_gives_no_shares():
    for model in (nlt.fit_linreg([1, 2], [5, 7], 0), nlt.fit_linreg([1, 2], [0, 0])):
        assert model.sobol().variance == 0 and np.isnan(model.sobol().total).all()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (stats.cauchy(), "infinite"),
        (stats.t(4), "infinite"),
        (stats.norm(0, -1), "valid"),
        ((2, 1), "in that order"),
        ((0, np.inf), "finite"),
        ([(0, 1), (0, 1), (0, 1)], "each of the 1 column"),
        ({"z": (0, 1)}, "'z'"),
        (["normal"], "scipy.stats"),
    ],
)
def test_wrong_inputs(inputs, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_linreg([0, 1, 2, 3], [0, 1, 4, 9], 2).sobol(inputs)


def test_models_that_are_no_polynomials():
    x, y = np.arange(1.0, 9), np.arange(8) % 3
    with pytest.raises(ValueError, match="predicts labels"):
        nlt.fit_logreg(x, y > 0).sobol()
    with pytest.raises(ValueError, match="through a link"):
        nlt.fit_glm(x, y, loss="poisson").sobol()
    assert nlt.fit_glm(x, y, loss="huber").sobol().first == pytest.approx([1])
    with pytest.raises(ValueError, match="maps function"):
        nlt.fit_linreg(x, y, maps=np.sqrt).sobol()
    with pytest.raises(ValueError, match="above 0"):
        nlt.fit_linreg(x, y, maps="log").sobol(stats.norm(4))


def test_inputs_far_beyond_the_data_warn_unless_the_fit_is_exact():
    x = np.linspace(-1, 1, 50)
    model = nlt.fit_linreg(x, np.sin(3 * x), 7)
    model.sobol((-1.2, 1.2))
    nlt.fit_linreg(x, x**3, 3).sobol((-30, 30))
    with pytest.warns(nlt.ExtrapolationWarning, match="100 times"):
        model.sobol(stats.norm(0, 2))
    with pytest.raises(ValueError, match=r"Write gamma\(a\)"):
        model.sobol(stats.gamma)
