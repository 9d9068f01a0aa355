"""`fit_sparse` as a whole."""

import pickle

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast import plot
from nltfast._cli import main
from nltfast._growth import law, solver
from nltfast._growth.path import Path


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    u, skewed, flag = (
        random.uniform(-1, 1, rows),
        random.lognormal(size=rows),
        random.random(rows) < 0.3,
    )
    frame = pd.DataFrame(
        {"when": 1.7e9 + 4e4 * u, "flow rate": skewed, "flag": flag + 0.0, "one": 1.0}
    )
    return frame, np.sin(3 * u) + np.log(skewed) * (1 + flag) + random.normal(0, 0.1, rows)


def bits(model):
    return model.w.tobytes(), model.terms.tobytes(), model.report.history, model.E_in


@pytest.fixture(scope="module", params=["auto", None, {"flow rate": "rank", 0: "clip"}], ids=str)
def model(request):
    return nlt.fit_sparse(*table(300), maps=request.param, basis="orthonormal", cv=2)


def test_it_is_a_model_like_any_other(model, tmp_path):
    X, y = table(300)
    assert model.E_in == pytest.approx(np.mean((model.predict(X) - y) ** 2))
    assert model.terms.shape == (len(model.w), 4) and not model.terms[:, 3].any()
    assert model.term_names[0] == "1" and {"P1(flow rate)", "P1(rank(flow rate))"} & set(
        model.term_names
    )
    assert model.stderr is None and len(model.report.sizes) == len(model.report.history) > 3
    assert np.array_equal(model.predict(X[37:57]), model.predict(X)[37:57])
    model.save(tmp_path / "model")
    for copy in (nlt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_interval(X), model.predict_interval(X))
        assert (bits(copy), copy.equation()) == (bits(model), model.equation())


def test_the_equation_and_the_gradient_see_through_the_maps(model):
    X = table(50, seed=1)[0]
    one = model.equation().replace("`flow rate`", "flow")
    assert_allclose(
        eval(one, {"flow": X["flow rate"].to_numpy(), **{c: X[c].to_numpy() for c in X}}),
        model.predict(X),
        atol=1e-9,
    )
    assert_allclose(
        X.eval(model.equation(steps=True), engine="python")["score"], model.predict(X), atol=1e-9
    )
    for j, step in enumerate([0.01, 1e-6]):
        above, below = (model.predict(X + sign * step * np.eye(4)[j]) for sign in (1, -1))
        assert_allclose(model.gradient(X)[:, j] * step, (above - below) / 2, rtol=1e-4, atol=1e-13)


def test_w_weighs_products_of_orthonormal_polynomials(random):
    X = random.uniform(2, 5, (300, 2))
    model = nlt.fit_sparse(X, X[:, 0] ** 3 * X[:, 1], basis="orthonormal", maps=None)
    own = [np.linalg.qr(naive.phi(x - 3.5, model.Q)) for x in X.T]
    P = [q * np.sign(np.diagonal(r)) * 300**0.5 for q, r in own]
    Z = P[0][:, model.terms[:, 0]] * P[1][:, model.terms[:, 1]]
    assert_allclose(Z @ model.w, X[:, 0] ** 3 * X[:, 1], atol=1e-6)
    with pytest.raises(ValueError, match='basis="raw"'):
        model.equation(raw=True)


def test_an_equation_in_unlike_units():
    a, b = (X := np.random.default_rng(3).uniform(-1, 1, (200, 2)) * [1e-3, 1e3]).T
    model = nlt.fit_sparse(X, np.c_[1000 * a + 1e-6 * b**2, 5 + a * b], 3, basis="raw")
    assert model.term_names == ("1", "x0", "x0 x1", "x1^2")
    assert_allclose(model.w, [[0, 5], [1000, 0], [0, 1], [1e-6, 0]])
    lines = model.equation().splitlines()
    assert_allclose([eval(line, {"x0": a, "x1": b}) for line in lines], model.predict(X).T)
    assert model.predict_interval(X)[0].shape == (200, 2) and model.gradient(X).shape == (200, 2, 2)


@pytest.mark.parametrize("rows", [25, 600])
def test_intervals_cover(rows):
    covered = []
    for seed in range(2 if rows > 100 else 8):
        model, (X, y) = nlt.fit_sparse(*table(rows, seed), maps="rank", cv=3), table(2000, 99)
        usual = (X["flow rate"] < 4).to_numpy()
        ends = [model.predict_interval(X[usual], level) for level in (0.8, 0.99)]
        covered.append([np.mean((low <= y[usual]) & (y[usual] <= high)) for low, high in ends])
    middle, wide = np.mean(covered, axis=0)
    assert 0.77 < middle < (0.86 if rows > 100 else 0.95) and wide > 0.975


@pytest.mark.parametrize("basis", ["ramps", "orthonormal", "raw"])
def test_a_sorted_file_is_sampled_whole_and_weighed_by_all_rows(
    basis, random, tmp_path, monkeypatch
):
    monkeypatch.setattr(solver, "_SAMPLE_ROWS", 300)
    monkeypatch.setattr(solver, "_FEWEST_SAMPLE_ROWS", 300)
    X, weight = (
        np.c_[np.linspace(-1, 1, 20_000), random.uniform(-2, 2, 20_000)],
        random.random(20_000),
    )
    y = np.c_[1e3 + X[:, 0] ** 2 * X[:, 1], X[:, 0]] + random.normal(0, 0.05, (20_000, 2))
    np.save(tmp_path / "rows.npy", np.c_[X, y, weight])
    source = nlt.scan(tmp_path / "rows.npy", target=[2, 3], weight=4)
    options = {"basis": basis, "maps": None, "cv": 5 if basis == "ramps" else 2}
    model = nlt.fit_sparse(source, **options)
    assert model.report.solver == "growth on a sample" and (model.E_in < 0.0026).all()
    Z, residuals = model._fitted.basis.expand(X), y - model.predict(X)
    assert np.abs((Z.T * weight @ residuals)[model.w != 0]).max() < 0.5
    lazy = da.from_array(X, chunks=(7000, 2))
    on_dask = nlt.fit_sparse(lazy, y, sample_weight=weight, **options)
    assert_allclose(on_dask.predict(lazy).compute(), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("basis", ["auto", "orthonormal"])
def test_threads_and_an_interruption_change_no_bit(basis, tmp_path, monkeypatch, capsys):
    data, options = table(200), {"basis": basis, "cv": 3, "checkpoint": tmp_path / "job"}
    unbroken = bits(nlt.fit_sparse(*data, basis=basis, cv=3, threads=3, progress=True))
    assert "growing terms" in capsys.readouterr().err

    def interrupted(*arguments):
        raise KeyboardInterrupt

    for owner, name in (Path, "record"), (solver, "held_out_errors"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, interrupted)
            nlt.fit_sparse(*data, threads=1, **options)
    with pytest.raises(ValueError, match="Changed: max_inputs"):
        nlt.fit_sparse(*data, max_inputs=1, **options)
    monkeypatch.setattr(solver, "grow", interrupted)  # The checkpoint has the terms.
    assert bits(nlt.fit_sparse(*data, threads=2, **options)) == unbroken


def test_a_dozen_rows_a_constant_and_a_far_row():
    X, y = table(12)
    model = nlt.fit_sparse(X, y)
    with pytest.warns(nlt.ExtrapolationWarning, match="flow rate|when"):
        assert np.isfinite(nlt.fit_sparse(*table(300), cv=2).predict([[2e9, 1e4, 0, 1]])).all()
    assert np.ptp(model.predict(X)) <= 1.5 * np.ptp(y)
    flat = nlt.fit_sparse(X, np.full(12, 0.1))
    assert (flat.equation(), flat.gradient(X).any()) == ("0.1", False)


@pytest.mark.parametrize("rows", [5, 10])
@pytest.mark.parametrize("basis", ["auto", "orthonormal"])
def test_a_line_through_a_few_points(rows, basis):
    frame = pd.DataFrame({"u0": np.arange(rows)})
    model = nlt.fit_sparse(frame, 2 * frame["u0"] + 1, basis=basis)
    *_, last_line = model.equation(steps=True).splitlines()
    for predicted in (
        frame.eval(model.equation(), engine="python"),
        frame.eval(model.equation(steps=True), engine="python")[last_line.partition(" = ")[0]],
    ):
        assert_allclose(predicted, 2 * frame["u0"] + 1)


def test_raw_powers_of_a_timestamp_are_warned_of(random):
    t = 1.7e9 + random.uniform(0, 1e5, 300)
    with pytest.warns(nlt.AccuracyWarning, match="Subtract a round number"):
        nlt.fit_sparse(t, (t - 1.70005e9) ** 2, 2, basis="raw")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": "legendre"}, "basis must be"),
        ({"maps": "sqrt"}, "maps must be"),
        ({"maps": {"depth": "rank"}}, "no column 'depth'"),
        ({"maps": {"when": "rank", 0: "clip"}}, "twice"),
        ({"max_terms": 0}, "max_terms must be"),
        ({"cv": 1}, "cv must be"),
        ({"loss": "hinge"}, "loss must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_sparse(*table(30), **options)


def test_what_does_not_apply():
    with pytest.raises(ValueError, match="chooses its own degrees"):
        nlt.sweep_Q(*table(30), learner="sparse")
    with pytest.raises(ValueError, match="fit_sparse"):
        plot.growth(nlt.fit_linreg([0, 1, 2], [0, 1, 3]))


def test_the_plot(model):
    curve, best = plot.growth(model, Figure().subplots()).lines
    assert np.array_equal(curve.get_xydata().T, [model.report.sizes, model.report.history])
    assert best.get_ydata() == [model.report.history[model.report.best_round]]


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = table(300)
    X.assign(y=y).to_parquet("rows.parquet")
    fit = "fit rows.parquet --target y --max-terms 9 -o model --plot rounds.svg"
    assert (
        main(fit.split()) == 2 and "--max-terms needs --learner sparse" in capsys.readouterr().err
    )
    assert (
        main([*fit.split(), "--learner=sparse", "--basis=ramps", "--cv=3"])
        == main(["show", "model"])
        == 0
    )
    assert "ramp(when, " in capsys.readouterr().out and (tmp_path / "rounds.svg").exists()
    assert bits(nlt.load("model")) == bits(nlt.fit_sparse(X, y, max_terms=9, basis="ramps", cv=3))


def test_an_equation_that_fills_the_default_size_is_warned_of(random, monkeypatch):
    monkeypatch.setattr(law, "MOST_TERMS", 6)
    y = (X := random.normal(size=(300, 9))).sum(axis=1) + random.normal(0, 0.1, 300)
    with pytest.warns(nlt.AccuracyWarning, match="max_terms"):
        nlt.fit_sparse(X, y, 1, basis="raw")
    assert len(nlt.fit_sparse(X, y, 1, basis="raw", max_terms=6).w) == 6


def test_a_line_in_a_skewed_column_stays_one(random):
    x = random.exponential(size=(2000, 2))
    model = nlt.fit_sparse(
        x, 2 * x.sum(axis=1) + random.normal(size=2000), basis="orthonormal", cv=2
    )
    assert "ranks" not in str(model.describe())


def test_the_description_names_the_maps_that_the_fit_chose(random):
    X = pd.DataFrame({"income": np.exp(3 * random.normal(size=300)), "age": random.random(300)})
    y = np.log(X.income) + random.normal(size=300)
    text = str(nlt.fit_sparse(X, y, basis="orthonormal", cv=2).describe())
    assert "Replaced by their ranks: income\n" in text


def test_many_outputs_share_a_few_components(random):
    """One output is pure noise, and must not end the search before the faint component."""
    X, t = random.uniform(size=(500, 3)), np.linspace(0, 1, 40)
    truth = (
        5 + np.outer(X[:, 0] ** 2, 1 + 9 * t) + 0.05 * np.outer(X[:, 1] * X[:, 2], np.sin(9 * t))
    )
    y = truth + random.normal(0, 1e-3, truth.shape)
    y[:, 0] = random.normal(size=500)
    model = nlt.fit_sparse(X[:300], y[:300], cv=3)
    new = np.clip(X[300:], X[:300].min(axis=0), X[:300].max(axis=0))
    inside = (new == X[300:]).all(axis=1)
    assert np.std((model.predict(new) - truth[300:])[inside, 1:], axis=0).max() < 1e-3
    assert model.report.history[model.report.best_round] == pytest.approx(1 / 40, rel=0.2)
    low, high = model.predict_interval(new, 0.9)
    assert 0.85 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.97


def test_rare_levels_are_shrunk_towards_the_rest(random):
    level = np.append(random.integers(0, 10, 1000), 10 + np.arange(400) // 2)
    effect = random.normal(size=210)
    y = effect[level] + 2 * random.normal(size=1400)
    names = np.char.add("L", np.arange(210).astype(str))
    found = nlt.fit_sparse({"g": names[level]}, y, cv=3).predict({"g": names})
    means = np.bincount(level, y) / np.bincount(level)
    # With two rows of this noise, the best estimate is a third of the mean.
    assert 0.2 < np.polyfit(means[10:], found[10:], 1)[0] < 0.5
    np.testing.assert_allclose(found[:10], means[:10], atol=0.2)


def test_no_ramp_stands_beside_its_mirror_image(random):
    x = random.integers(0, 12, 600)
    heights = random.normal(size=12)
    model = nlt.fit_sparse(x, heights[x] + random.normal(0, 0.05, 600), basis="ramps", cv=3)
    ends = [frozenset(name.removesuffix(")").split(", ")[1:]) for name in model.term_names[1:]]
    assert len(set(ends)) == len(ends)
    assert_allclose(model.predict(np.arange(12)), heights, atol=0.03)
