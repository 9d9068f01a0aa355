"""The orthonormal and the raw basis."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._algebra.growing_cholesky import ridged_factor
from nltfast._growth.selection import backward, forward
from nltfast._growth.stieltjes import orthonormal
from nltfast._growth.subsets import SubsetSearch

BASES = ["orthonormal", "raw"]
pytestmark = pytest.mark.filterwarnings("ignore::nltfast.ExtrapolationWarning")


def fit(X, y, weight=None, basis="orthonormal", cv=2, **options):
    return nlt.fit_sparse(X, y, basis=basis, cv=cv, sample_weight=weight, **options)


def equation(model, target=0):
    """From each term, as its (input, degree) pairs, to its weight."""
    terms = [tuple((j, k) for j, k in enumerate(row) if k) for row in model.terms.tolist()]
    weights = model.w.reshape(len(terms), -1)[:, target]
    return {term: w for term, w in zip(terms, weights, strict=True) if w or len(terms) == 1}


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
    gram = Z.T @ Z
    factor = ridged_factor(gram[:2, :2], np.zeros(2))
    selected = forward(gram[2:], np.zeros(7), factor, y @ Z, price, 4, 0.0, None, float)
    assert selected.terms.tolist() == chosen
    assert_allclose(selected.factor.inverse(), np.linalg.inv(gram[np.ix_(chosen, chosen)]))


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
    found = set(SubsetSearch(Z, y, penalty, 40).descend(np.arange(2), 1, 9).columns)

    def criterion(subset):
        return 40 * np.log(squared_error(Z[:, list(subset)], y)) + penalty[list(subset)].sum()

    moves = [(found - {i}) | ({j} - {9}) for i in range(10) for j in range(10)]
    assert criterion(found) <= min(map(criterion, filter(None, moves))) + 0.01


def test_dependent_terms_have_a_factor_whatever_their_sums_lost(random):
    Z = random.uniform(size=(50, 4))[:, [0, 1, 2, 3, 0, 1]]
    gram = Z.T @ Z * (1 - 2e-5 * np.eye(6))
    factor, y = ridged_factor(gram, np.zeros(6)), Z @ np.arange(6)
    assert_allclose(Z @ factor.solve(y @ Z), y, rtol=1e-3)


def test_a_factor_with_a_diagonal_block_solves_like_any_other(random):
    levels = np.eye(150)[random.integers(150, size=900)]
    Z = np.hstack([random.uniform(size=(900, 3)), levels, random.uniform(size=(900, 6))])
    gram, b, places = Z.T @ Z, random.normal(size=159), np.arange(155)
    factor = ridged_factor(gram[:155, :155], np.full(155, 0.5), (places >= 3) & (places < 153))
    ridges, prices = np.full(4, 0.5), np.ones(159)
    terms, factor, _ = forward(gram[155:], ridges, factor, b, prices, 4, 0.0, None, float)
    inverse = np.linalg.inv(gram + 0.5 * np.eye(159))[np.ix_(terms, terms)]
    assert_allclose(factor.inverse(), inverse, atol=1e-12)
    assert_allclose(factor.solve(b), inverse @ b, atol=1e-10)


def test_a_smooth_function_gets_many_digits(random):
    X = random.uniform(-np.pi, np.pi, (1100, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    grown = fit(X[:100], y[:100], basis="auto", cv=5)
    assert np.mean((grown.predict(X) - y) ** 2) < 1e-6 * y.var()


def test_a_polynomial_gets_no_spare_terms(random):
    X = random.uniform(-1, 1, (300, 6))
    grown = fit(X, 1 + X[:, 0] * X[:, 3])
    assert tuple(equation(grown)) == ((), ((0, 1),), ((3, 1),), ((0, 1), (3, 1)))
    assert_allclose(grown.predict(3 * X), 1 + 9 * X[:, 0] * X[:, 3], atol=1e-8)


def test_a_noisy_table_and_the_coverage_of_its_residuals(random):
    grown, (X, y) = fit(*table(random, 1500), cv=5), table(random, 5000)
    residual = y - grown.predict(X)
    assert residual.std() < 0.14 and len(grown.w) < 70
    low, high = grown.predict_interval(X, 0.9)
    assert 0.87 < np.mean((low < y) & (y < high)) < 0.94
    assert grown.report.history[grown.report.best_round] == pytest.approx(residual.var(), rel=0.4)
    X[:, 3] *= 1e6
    assert np.abs(grown.predict(X)).max() < 10


@pytest.mark.parametrize("basis", [*BASES, "auto"])
@pytest.mark.parametrize("seed", range(2))
def test_pure_noise_gives_the_constant(basis, seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(200, 8)), 5 + random.normal(size=200)
    assert equation(fit(X, y, basis=basis)) == pytest.approx({(): y.mean()})


def test_many_inputs_that_each_matter_a_little(random):
    X = random.normal(size=(1200, 60))
    grown = fit(X[:200], X[:200].sum(axis=1) + 0.5 * random.normal(size=200))
    assert np.var(grown.predict(X) - X.sum(axis=1)) < 1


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
    with pytest.warns(nlt.AccuracyWarning, match="8 correct digits"):
        assert equation(fit(X, (X[:, 0] - 1000.5) ** 2, basis="raw")) == pytest.approx(square)
    assert equation(fit(X, X.prod(axis=1), basis="raw")).keys() == {((0, 1), (1, 1), (2, 1))}


def test_a_raw_power_beyond_the_orthonormal_degrees():
    X = np.append(np.linspace(0, 1, 59), 30)[:, None]
    assert equation(fit(X, X[:, 0] ** 5, basis="raw")) == pytest.approx({((0, 5),): 1})


def test_units_do_not_change_an_orthonormal_fit(random):
    X, y = table(random, 300)
    moved = X * [1e-9, 3e7, 7, 0.1] + [0, -1e9, 1e4, 5]
    assert_allclose(fit(moved, y).predict(moved), fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("basis", BASES)
def test_awkward_columns(basis, random):
    x, flag, time = random.normal(size=300), np.arange(300) % 2, 1.6e9 + 60 * np.arange(300)
    X = np.column_stack([np.full(300, 7), x, 3 * x, flag, time, random.lognormal(0, 3, 300)])
    y = x * flag + (time - 1.6e9) / 1e4
    grown = fit(X, y + 0.01 * random.normal(size=300), basis=basis)
    assert np.std(grown.predict(X) - y) < 0.01
    assert not {0, 2} & {j for term in equation(grown) for j, _ in term}


@pytest.mark.parametrize("basis", [*BASES, "auto"])
def test_very_few_rows_and_nothing_to_learn(basis, random):
    X = random.normal(size=(12, 3))
    assert_allclose(
        fit(X, 1 + 2 * X[:, 1], basis=basis, cv=5).predict(X), 1 + 2 * X[:, 1], atol=1e-6
    )
    for n in (2, 5):
        assert np.abs(fit(X[:n], X[:n, 0], basis=basis, cv=5).predict(X)).max() < 10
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
    terms = equation(grown)
    assert max(sum(p for _, p in term) for term in terms) == 3 and max(map(len, terms)) == 2
    assert "ranks" not in str(grown.describe())
    assert len(fit(X, y**0.3, max_terms=6, basis=basis).w) == 6


@pytest.mark.parametrize("basis", [*BASES, "ramps"])
def test_light_rows_have_little_say(basis, random):
    X, y = table(random, 600)
    weight = np.where(np.arange(600) % 3, 50.0, 1e-4)
    spoiled = fit(X, y + 5 * (weight < 1), weight, basis=basis, cv=5, max_terms=12)
    assert abs(np.mean(spoiled.predict(X) - y)) < 0.05
    assert min(spoiled.report.history) < 0.3


@given(st.integers(0, 99), st.integers(30, 90), st.booleans())
@settings(max_examples=20)
def test_polynomials_are_those_of_gram_schmidt(seed, n, weighted):
    random = np.random.default_rng(seed)
    x, weight = random.uniform(size=n), random.uniform(1, 3, n) if weighted else np.ones(n)
    root = np.sqrt(weight / weight.sum())[:, None]
    Q, R = np.linalg.qr(root * np.vander(x, 6, increasing=True))
    x = x * 1e3 + 1e5
    values = orthonormal(x, weight, 5).feature.values(x)
    assert_allclose(values, (Q * np.sign(np.diag(R)) / root)[:, 1:], atol=1e-8)


def test_the_values_limit_the_degree():
    row = np.arange(240.0)
    columns = np.where(row % 2, 0.3, 0.1 + 0.2), row % 2, row % 3, row % 24, row
    for highest, degrees in (31, [0, 1, 2, 23, 20]), (2, [0, 1, 2, 2, 2]):
        assert [orthonormal(x, np.ones(240), highest).feature.width for x in columns] == degrees


def test_no_polynomial_swings_in_the_gaps_of_a_long_tail(random):
    x = random.lognormal(sigma=2, size=1000)
    feature = orthonormal(x, np.ones(1000), 31).feature
    assert np.abs(feature.values(np.linspace(x.min(), x.max(), 1000))).max() < 300
