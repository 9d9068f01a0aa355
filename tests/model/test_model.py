import dataclasses
import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import nltfast as nlt


@pytest.fixture
def data(random):
    X = random.normal([5, -2], [1, 3], (300, 2))
    return X, X[:, 0] * X[:, 1] + random.normal(size=300)


@pytest.fixture(params=["plain", "whitened", "nodes", "table"])
def fitted(request, data):
    """A model in each kind of basis, with its inputs."""
    X, y = data
    X = {"whitened": X[:, :1] + X / 300, "nodes": np.c_[np.exp(X[:, 0]), X[:, 1]]}.get(
        request.param, X
    )
    terms = [[2, 1], [0, 1], [4, 0]] if request.param == "table" else None
    model = nlt.fit_linreg(X, y, 8 if request.param == "nodes" else 3, terms=terms)
    basis = model._fitted.basis
    assert (basis.mix is not None) == (request.param == "whitened")
    assert (basis.nodes is not None) == (request.param == "nodes")
    return model, X


def test_rows_score_the_same_alone(fitted):
    model, X = fitted
    many = np.tile(X, (7, 1))
    for method in (model.predict, model.gradient):
        assert np.array_equal(method(X[37:57]), method(many)[637:657])


def test_gradient(fitted):
    model, X = fitted
    step = 1e-30j * np.eye(2)
    powers = (X[:, None, None, :] + step[:, None, :]) ** model.terms
    assert_allclose(model.gradient(X), (powers.prod(axis=-1) @ model.w).imag / 1e-30, rtol=1e-5)


def test_the_equation_gives_the_predictions(fitted):
    model, X = fitted
    names = {"x0": X[:, 0], "x1": X[:, 1]}
    assert_allclose(eval(model.equation(), names), model.predict(X), atol=1e-6)


def test_the_equation_as_text():
    frame = pd.DataFrame({"flow rate": np.arange(100.0, 121), "T": np.arange(21.0) % 3 - 1})
    model = nlt.fit_linreg(
        frame, 3 - frame["flow rate"] * frame["T"], terms=[[0, 0], [1, 0], [0, 1], [1, 1]]
    )
    assert model.term_names == ("1", "flow rate", "T", "flow rate T")
    assert model.equation() == "3.0 - 110.0 * T - 10.0 * ((`flow rate` - 110.0) / 10.0) * T"
    assert model.equation(raw=True) == "3.0 - 1.0 * `flow rate` * T"
    assert_allclose(frame.eval(model.equation()), model.predict(frame))


def test_exact_zeros_are_zero():
    x = np.arange(2000, 2021)
    model = nlt.fit_linreg(x, (x - 2010) ** 2, 3)
    assert model.w.tolist() == [4040100, -4020, 1, 0]
    assert model.equation() == "100.0 * ((x0 - 2010.0) / 10.0)**2"


def test_prediction_interval(data):
    X, y = data
    model, Z = nlt.fit_linreg(X[:30], y[:30], 2), naive.phi(X, 2)
    leverages = np.einsum("ij,ji->i", Z, np.linalg.solve(Z[:30].T @ Z[:30], Z.T))
    half = stats.t.ppf(0.95, 24) * np.sqrt(model.E_in * 30 / 24 * (1 + leverages))
    assert_allclose(model.predict_interval(X, 0.9), [Z @ model.w - half, Z @ model.w + half])


def test_ridge_standard_errors_are_the_sandwich(data):
    X, y = data
    model, Z = nlt.fit_linreg(X, y, 2, alpha=40, standardize=False), naive.phi(X, 2)
    smoother = np.linalg.solve(Z.T @ Z + np.diag([0, 40, 40, 40, 40, 40]), Z.T)
    variance = 300 * model.E_in / (300 - np.trace(smoother @ Z))
    assert_allclose(model.stderr, np.sqrt(variance) * np.linalg.norm(smoother, axis=1))


def test_no_spare_rows():
    model = nlt.fit_linreg([0, 1], [0, 1])
    with pytest.warns(nlt.AccuracyWarning, match="no rows to spare"):
        assert np.isnan(model.stderr).all()
    with pytest.raises(ValueError, match="no rows to spare"):
        model.predict_interval([0.5])


def test_several_targets_are_separate_fits(data):
    X, y = data
    both, second = nlt.fit_linreg(X, np.c_[y, y**2], 2), nlt.fit_linreg(X, y**2, 2)
    assert_allclose([both.w[:, 1], both.stderr[:, 1]], [second.w, second.stderr])
    assert_allclose(both.gradient(X)[:, 1], second.gradient(X))
    assert_allclose(np.array(both.predict_interval(X))[..., 1], second.predict_interval(X))
    assert both.equation().splitlines()[1] == second.equation()


def test_frames_are_matched_by_name(data):
    frame = pd.DataFrame(data[0], columns=["a", "b"])
    model = nlt.fit_linreg(frame, data[1], 2)
    assert model.features == ("a", "b") and model.term_names[3:] == ("a^2", "a b", "b^2")
    shuffled = frame.assign(note="text")[["note", "b", "a"]]
    assert np.array_equal(model.predict(shuffled), model.predict(data[0]))
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(frame[["a"]])


def test_a_column_far_out_of_range_is_named(data):
    frame = pd.DataFrame(data[0], columns=["pressure", "slope"])
    model, far = nlt.fit_linreg(frame, data[1], 2), frame * [100, 1.2]
    for score in (model.predict, model.gradient, lambda X: model.error(X, data[1])):
        with pytest.warns(nlt.ExtrapolationWarning, match="'pressure'") as caught:
            score(far)
        assert "slope" not in str(caught[0].message) and caught[0].filename == __file__


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_warning_about_an_array_points_at_the_callers_line(data, rows):
    model = nlt.fit_linreg(*data, 2)
    for score in (model.predict, model.gradient, model.predict_interval):
        with pytest.warns(nlt.ExtrapolationWarning) as caught:
            score(np.full((rows, 2), 500.0))
        assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("empty", [[], np.empty((0, 2))])
def test_no_rows_give_an_empty_result(data, empty):
    X, y = data
    model = nlt.fit_logreg(X, np.where(y > -10, "up", "down"), alpha=1)
    assert model.predict(empty).shape == (0,) and model.predict(empty).dtype == "U4"
    assert model.predict_proba(empty).shape == model.gradient(empty).shape == (0, 2)
    assert nlt.fit_linreg(X, y).predict_interval(empty)[0].shape == (0,)


def test_a_model_cannot_be_changed(data):
    model = nlt.fit_linreg(*data)
    for name in ("w", "E_in", "anything"):
        with pytest.raises(AttributeError):
            setattr(model, name, 0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.report.rank = 0
    assert not any(array.flags.writeable for array in (model.w, model.terms, model.stderr))
    assert repr(model) == f"Model(linreg, Q=1, d=2, D=3, E_in={model.E_in:.6g})"


def test_methods_that_do_not_apply(data):
    pocket = nlt.fit_pocket(data[0], data[1] > -10, max_updates=5)
    assert pocket.stderr is None
    with pytest.raises(ValueError, match="fit_logreg"):
        pocket.predict_proba(data[0])
    with pytest.raises(ValueError, match="classifier"):
        pocket.predict_interval(data[0])
    with pytest.raises(ValueError, match="label 7 in row 1"):
        pocket.error(data[0][:2], [1, 7])


def test_stored_models_give_the_same_bits(fitted, tmp_path):
    model, X = fitted
    model.save(tmp_path / "model")
    for copy in (nlt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_interval(X), model.predict_interval(X))
        assert np.array_equal([copy.w, copy.stderr], [model.w, model.stderr])
        assert (copy.report, copy.term_names) == (model.report, model.term_names)


def test_swapped_targets_go_by_name(data):
    targets = pd.DataFrame({"a": data[1], "b": -3 * data[1]})
    model = nlt.fit_linreg(data[0], targets)
    np.testing.assert_allclose(model.error(data[0], targets[["b", "a"]]), model.E_in)


@pytest.mark.parametrize("Q", [3, 15])
def test_a_pure_power_raises_no_alarm(Q):
    x = np.linspace(-1, 1, 101)
    assert_allclose(eval(nlt.fit_linreg(x, x**Q, Q).equation(), {"x0": x}), x**Q, atol=1e-13)


@pytest.mark.parametrize(("d", "Q"), [(8, 3), (5, 6)])
def test_a_frame_evaluates_a_long_equation(random, d, Q):
    frame = pd.DataFrame(random.uniform(size=(1000, d))).add_prefix("x")
    model = nlt.fit_linreg(frame, random.normal(size=1000), Q)
    assert_allclose(frame.eval(model.equation(), engine="python"), model.predict(frame), atol=1e-10)
