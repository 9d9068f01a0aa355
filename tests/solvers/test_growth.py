import dataclasses
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nltfast._solvers.growth import Options, grow
from nltfast._solvers.growth.selection import backward, forward
from nltfast._solvers.growth.subsets import Search
from nltfast._support.work import stop_signal

BASES = ["orthonormal", "raw"]


def fit(X, y, weight=None, **options):
    return grow(X, y, weight, Options(**options))


def columns(grown, X, target=0):
    U, terms = grown.maps.apply(X), grown.targets[target].terms
    return np.transpose([grown.polynomials.values(U, term).prod(axis=1) for term in terms])


def predict(grown, X, target=0):
    return columns(grown, X, target) @ grown.targets[target].w


def equation(grown, target=0):
    return dict(zip(grown.targets[target].terms, grown.targets[target].w, strict=True))


def table(random, n, noise=0.1):
    X = np.column_stack([random.uniform(-1, 1, (n, 3)), random.lognormal(size=n)])
    return X, np.sin(2 * X[:, 0]) * X[:, 1] + np.log(X[:, 3]) + noise * random.normal(size=n)


def squared_error(Z, y):
    return np.sum((y - Z @ np.linalg.lstsq(Z, y)[0]) ** 2)


def correlated(seed):
    random = np.random.default_rng(seed)
    Z = random.normal(size=(40, 9)) + random.normal(size=(40, 1))
    return Z, Z @ random.normal(size=9) + random.normal(size=40), random.uniform(1, 3, 9)


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_forward_selection_against_refitting(seed):
    (Z, y, price), chosen = correlated(seed), [0, 1]
    for _ in range(4):
        after = np.array([squared_error(Z[:, [*chosen, j]], y) for j in range(9)])
        chosen.append(np.argmax((squared_error(Z[:, chosen], y) - after) / price))
    assert forward(Z.T @ Z, y @ Z, 2, price, 4)[0].tolist() == chosen[2:]


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_backward_elimination_against_refitting(seed):
    (Z, y, price), chosen = correlated(seed), list(range(9))
    while len(chosen) > 4:
        after = np.array([squared_error(Z[:, [i for i in chosen if i != j]], y) for j in chosen])
        chosen.pop(1 + np.argmin(((after - squared_error(Z[:, chosen], y)) / price[chosen])[1:]))
    stay, w = backward(np.linalg.inv(Z.T @ Z), np.linalg.lstsq(Z, y)[0], price, 0.0, 1, 4)
    assert stay.tolist() == chosen
    assert_allclose(w, np.linalg.lstsq(Z[:, chosen], y)[0])


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_no_single_move_improves_a_subset(seed):
    Z, y, price = correlated(seed)
    Z, y, penalty = Z / np.linalg.norm(Z, axis=0), y / np.linalg.norm(y), 4 * price
    found = set(Search(Z, y, penalty, 40).descend(np.arange(2), 1, 9).columns)

    def criterion(subset):
        return 40 * np.log(squared_error(Z[:, list(subset)], y)) + penalty[list(subset)].sum()

    moves = [(found - {i}) | ({j} - {9}) for i in range(10) for j in range(10)]
    assert criterion(found) <= min(map(criterion, filter(None, moves))) + 0.01


def test_a_smooth_function_gets_many_digits_and_no_map(random):
    X = random.uniform(-np.pi, np.pi, (1100, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    grown = fit(X[:100], y[:100])
    assert grown.maps.kinds == (None,) * 3
    assert np.mean((predict(grown, X) - y) ** 2) < 1e-6 * y.var()


def test_a_polynomial_gets_no_spare_terms(random):
    X = random.uniform(-1, 1, (300, 6))
    grown = fit(X, 1 + X[:, 0] * X[:, 3])
    assert grown.targets[0].terms == ((), ((0, 1),), ((3, 1),), ((0, 1), (3, 1)))
    assert_allclose(predict(grown, 3 * X), 1 + 9 * X[:, 0] * X[:, 3], atol=1e-8)


def test_a_noisy_table_and_the_coverage_of_its_residuals(random):
    grown, (X, y) = fit(*table(random, 1500)), table(random, 5000)
    residual, (target,) = y - predict(grown, X), grown.targets
    assert residual.std() < 0.14 and len(target.terms) < 70
    low, high = np.quantile(target.residual, [0.05, 0.95])
    assert 0.87 < np.mean((low < residual) & (residual < high)) < 0.94
    assert target.curve.errors[target.curve.chosen] == pytest.approx(residual.var(), rel=0.4)
    X[:, 3] *= 1e6
    assert np.abs(predict(grown, X)).max() < 10


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("seed", range(2))
def test_pure_noise_gives_the_constant(basis, seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(200, 8)), 5 + random.normal(size=200)
    assert equation(fit(X, y, basis=basis)) == pytest.approx({(): y.mean()})


def test_many_inputs_that_each_matter_a_little(random):
    X = random.normal(size=(1200, 60))
    grown = fit(X[:200], X[:200].sum(axis=1) + 0.5 * random.normal(size=200))
    assert np.var(predict(grown, X) - X.sum(axis=1)) < 1


def test_lorenz_system(random):
    X = random.normal([0, 0, 25], 8, (1000, 3))
    X[:, 1] = X[:, 0] + X[:, 1] / 2
    x, y, z = X.T
    Y = np.column_stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])
    grown = fit(X, Y + 0.01 * Y.std(axis=0) * random.normal(size=Y.shape), Q=5, basis="raw")
    x, y, z = (0, 1), (1, 1), (2, 1)
    right = [{(x,): -10, (y,): 10}, {(x,): 28, (y,): -1, (x, z): -1}, {(z,): -8 / 3, (x, y): 1}]
    assert [equation(grown, t) for t in range(3)] == [pytest.approx(e, rel=0.02) for e in right]


def test_interactions_with_no_main_effect_among_many_inputs(random):
    X = random.normal(size=(600, 150))
    planted = [(7,), (20, 90), (20, 90, 131), (55, 56)]
    y = sum(X[:, term].prod(axis=1) for term in planted) + 0.1 * random.normal(size=600)
    expected = {tuple((j, 1) for j in term): 1 for term in planted}
    assert equation(fit(X, y, Q=3, basis="raw")) == pytest.approx(expected, rel=0.03)


def test_raw_terms_do_not_depend_on_units():
    X = np.random.default_rng(3).uniform(-1, 1, (200, 2)) * (1e-3, 1e3)
    grown = fit(X, 1000 * X[:, 0] + 1e-6 * X[:, 1] ** 2, Q=3, basis="raw")
    assert equation(grown) == pytest.approx({((0, 1),): 1000, ((1, 2),): 1e-6}, rel=1e-10)


def test_raw_inputs_far_from_zero(random):
    X = 1000 + random.uniform(size=(100, 3))
    square = {(): 1000.5**2, ((0, 1),): -2001, ((0, 2),): 1}
    assert equation(fit(X, (X[:, 0] - 1000.5) ** 2, basis="raw")) == pytest.approx(square)
    assert equation(fit(X, X.prod(axis=1), basis="raw")).keys() == {((0, 1), (1, 1), (2, 1))}


def test_a_raw_power_beyond_the_orthonormal_degrees():
    X = np.append(np.linspace(0, 1, 59), 30)[:, None]
    assert equation(fit(X, X[:, 0] ** 5, basis="raw")) == pytest.approx({((0, 5),): 1})


def test_units_do_not_change_an_orthonormal_fit(random):
    X, y = table(random, 300)
    moved = X * [1e-9, 3e7, 7, 0.1] + [0, -1e9, 1e4, 5]
    assert_allclose(predict(fit(moved, y), moved), predict(fit(X, y), X), atol=1e-8)


@pytest.mark.parametrize("basis", BASES)
def test_awkward_columns(basis, random):
    x, flag, time = random.normal(size=300), np.arange(300) % 2, 1.6e9 + 60 * np.arange(300)
    X = np.column_stack([np.full(300, 7), x, 3 * x, flag, time, random.lognormal(0, 3, 300)])
    y = x * flag + (time - 1.6e9) / 1e4
    grown = fit(X, y + 0.01 * random.normal(size=300), basis=basis)
    assert np.std(predict(grown, X) - y) < 0.01
    assert not {0, 2} & {j for term in grown.targets[0].terms for j, _ in term}


@pytest.mark.parametrize("basis", BASES)
def test_very_few_rows_and_nothing_to_learn(basis, random):
    X = random.normal(size=(12, 3))
    assert_allclose(predict(fit(X, 1 + 2 * X[:, 1], basis=basis), X), 1 + 2 * X[:, 1], atol=1e-6)
    for n in (2, 3, 5):
        assert np.abs(predict(fit(X[:n], X[:n, 0], basis=basis), X)).max() < 10
    for value in (0.0, 0.1):
        assert equation(fit(X, np.full(12, value), basis=basis)) == pytest.approx({(): value})
    for inputs, Q in [(np.ones((12, 2)), None), (X, 0)]:
        grown = fit(inputs, X[:, 0], Q=Q, basis=basis)
        assert equation(grown) == pytest.approx({(): X[:, 0].mean()})
    with pytest.raises(ValueError, match="2 rows or more"):
        fit(X[:1], X[0, :1], basis=basis)


@pytest.mark.parametrize("basis", BASES)
def test_limits(basis, random):
    X = random.uniform(-1, 1, (300, 4))
    y = np.exp(X.sum(axis=1))
    grown = fit(X, y + 9 * X[:, 1] ** 3, Q=3, max_inputs=2, basis=basis, maps=None)
    terms = grown.targets[0].terms
    assert max(sum(p for _, p in term) for term in terms) == 3 and max(map(len, terms)) == 2
    assert grown.maps.kinds == (None,) * 4
    assert len(fit(X, y, max_terms=6, basis=basis).targets[0].terms) == 6


@pytest.mark.parametrize("basis", BASES)
def test_weights_and_the_ridge_give_the_fit_again(basis, random):
    X, y = table(random, 600)
    weight = np.where(np.arange(600) % 3, 50.0, 1e-4)
    spoiled = y + 5 * (weight < 1)
    grown = fit(X, spoiled, weight, basis=basis, max_terms=12)
    Z, (target,) = columns(grown, X), grown.targets
    w = np.linalg.solve(Z.T * weight @ Z + np.diag(target.ridge), (weight * spoiled) @ Z)
    assert np.std(Z @ (w - target.w)) < (1e-6 if basis == "raw" else 0.05)
    assert_array_equal(grown.weight, weight[grown.held_out])
    assert np.median(target.residual[grown.weight < 1]) == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("basis", BASES)
def test_threads_give_the_same_bits_and_tasks_differ(basis, random):
    X, y = table(random, 80)
    Y, names = np.column_stack([y, X[:, 2] ** 2]), []

    def execute(tasks):
        for task in tasks:
            compared = [getattr(task, f.name) for f in dataclasses.fields(task) if f.compare]
            names.append(repr((task.label, compared)))
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(lambda task: task.run(), tasks[::-1]))[::-1]
        assert [type(result) for result in results] == [task.result for task in tasks]
        assert all(isinstance(part, np.ndarray) for result in results for part in result)
        return results

    threaded, serial = grow(X, Y, None, Options(basis=basis), execute), fit(X, Y, basis=basis)
    assert [equation(threaded, t) for t in (0, 1)] == [equation(serial, t) for t in (0, 1)]
    assert len(set(names)) == len(names)


def test_the_stop_signal_ends_a_task(random):
    def execute(tasks):
        (signal := threading.Event()).set()
        token = stop_signal.set(signal)
        try:
            return [tasks[0].run()]
        finally:
            stop_signal.reset(token)

    with pytest.raises(CancelledError):
        grow(*table(random, 50), None, Options(), execute)
