import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nltfast._algebra.orthonormal import Polynomials


def up_to(degree, j=0):
    return [(j, p) for p in range(1, degree + 1)]


@given(st.integers(0, 99), st.integers(30, 90), st.booleans())
def test_values_are_those_of_gram_schmidt(seed, n, weighted):
    random = np.random.default_rng(seed)
    U, weight = random.uniform(size=(n, 2)), random.uniform(1, 3, n) if weighted else np.ones(n)
    root = np.sqrt(weight / weight.sum())[:, None]
    Q, R = np.linalg.qr(root * np.vander(U[:, 1], 6, increasing=True))
    U = U * 1e3 + 1e5
    values = Polynomials.orthonormal(U, weight if weighted else None).values(U, up_to(5, 1))
    assert_allclose(values, (Q * np.sign(np.diag(R)) / root)[:, 1:], atol=1e-8)


def test_derivatives(random):
    U, factors = random.uniform(5, 9, (101, 3)), [(2, 4), (0, 1), (2, 1), (1, 7), (0, 2)]
    polynomials = Polynomials.orthonormal(U)
    change = polynomials.values(U + 1e-6, factors) - polynomials.values(U - 1e-6, factors)
    assert_allclose(polynomials.derivatives(U, factors), change / 2e-6, atol=1e-6)


def test_powers(random):
    U = random.normal(size=(37, 2))
    powers = Polynomials.powers(np.array([1.0, 0.5]), np.array([2, 3]))
    assert_allclose(powers.values(U, [(1, 3), (0, 2)]), (U[:, ::-1] * [0.5, 1]) ** [3, 2])
    assert powers.values(U, []).shape == (37, 0)


def test_a_row_does_not_depend_on_its_block(random):
    U = random.normal(size=(75, 2))
    polynomials, factors = Polynomials.orthonormal(U), up_to(4) + up_to(3, 1)
    alone = [polynomials.values(row[None], factors)[0] for row in U]
    assert_array_equal(polynomials.values(U, factors), alone)


def test_the_values_limit_the_degree():
    row = np.arange(240)
    U = np.column_stack([np.where(row % 2, 0.3, 0.1 + 0.2), row % 2, row % 3, row % 24, row])
    assert Polynomials.orthonormal(U).degree.tolist() == [0, 1, 2, 23, 20]
    assert Polynomials.orthonormal(U, highest=2).degree.tolist() == [0, 1, 2, 2, 2]


def test_no_polynomial_swings_in_the_gaps_of_a_long_tail(random):
    U = random.lognormal(sigma=2, size=(1000, 1))
    polynomials = Polynomials.orthonormal(U)
    between = np.linspace(U.min(), U.max(), 1000)[:, None]
    assert np.abs(polynomials.values(between, up_to(polynomials.degree[0]))).max() < 300
