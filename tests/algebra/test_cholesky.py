import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._algebra import cholesky
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.rank import Rounding
from nltfast._algebra.systems import NormalEquations, Triangle
from nltfast._algebra.terms import all_terms


@pytest.fixture(params=[7, 150], ids=["one panel", "two panels"])
def Z(request, random):
    """Its third and its last column depend on earlier ones, and its scales differ widely."""
    Z = random.normal(size=(400, request.param))
    Z[:, 2], Z[:, -1] = Z[:, 0] - 2 * Z[:, 1], Z[:, 3] + Z[:, -2]
    return Z * 10.0 ** random.integers(-6, 6, request.param)


def test_dependent_columns_are_dropped_in_order(Z):
    D, norms = Z.shape[1], np.linalg.norm(Z, axis=0)
    cholesky = factorize(Z.T @ Z)
    assert cholesky.dropped.tolist() == [2, D - 1]
    assert_allclose(Z @ cholesky.null_vectors(D), 0, atol=1e-13)
    orthonormal, root = Z @ cholesky.orthonormal(D), cholesky.root() / norms[:, None]
    assert_allclose(orthonormal.T @ orthonormal, np.diag(cholesky.kept), atol=1e-13)
    assert_allclose(root @ root.T, (Z / norms).T @ (Z / norms), atol=1e-13)
    inverse = np.linalg.pinv((Z / norms)[:, cholesky.kept])
    assert cholesky.inverse_norm(D) == pytest.approx(np.linalg.norm(inverse))


@pytest.mark.parametrize("kind", ["gram", "qr"])
def test_leading_blocks_solve_the_smaller_problems(Z, random, kind):
    y, D = random.normal(size=(400, 1)), Z.shape[1]
    system = {
        "gram": NormalEquations(
            (Z.T @ Z).ravel(), np.arange(D * D).reshape(D, D), Z.T @ y, y.T @ y
        ),
        "qr": Triangle(np.linalg.qr(np.c_[Z, y], mode="r"), D),
    }[kind]
    rounding = Rounding(all_terms(D - 1, 1), 2e-16, np.zeros(D - 1))
    factorization = system.factorize(None, np.zeros((D, 1)), rounding)
    for size in (2, 5, D):
        part = Z[:, :size] / np.linalg.norm(Z[:, :size], axis=0)
        w = factorization.cholesky.backward(factorization.projections[:size])
        assert_allclose(Z[:, :size] @ w, part @ np.linalg.lstsq(part, y, 1e-10)[0], atol=1e-11)


@pytest.mark.parametrize("dropped", [[], [7, 240]])
def test_a_large_factor_solves_and_knows_its_condition_without_an_inverse(random, dropped):
    Z = random.normal(size=(400, 300)).cumsum(axis=1)
    Z[:, dropped] = Z[:, [3]]
    cholesky, b = factorize(Z.T @ Z), random.normal(size=(400, 2))
    for D in (20, 250, 300):
        own = np.delete(Z[:, :D], [k for k in dropped if k < D], axis=1)
        exact = np.linalg.norm(np.linalg.pinv(own / np.linalg.norm(own, axis=0)))
        assert cholesky.inverse_norm(D) == pytest.approx(exact, rel=0.2)
        w = cholesky.backward(cholesky.forward(Z[:, :D].T @ b))
        assert_allclose(Z[:, :D] @ w, own @ np.linalg.lstsq(own, b)[0], atol=1e-9)
    assert "_inverse" not in vars(cholesky)


def test_large_factors_and_products_go_by_stretches(random, monkeypatch):
    from nltfast._algebra import cholesky, systems
    from nltfast._support import work

    monkeypatch.setattr(cholesky, "_AT_ONCE", 128)
    for module in systems, work:
        monkeypatch.setattr(module, "STRETCH", 1)
    A = random.normal(size=(300, 140))
    H = A.T @ A
    np.testing.assert_allclose(work.matmul(A, H), A @ H, atol=1e-10)
    for R in systems.triangle_of(A), cholesky.cholesky_factor(H):
        np.testing.assert_allclose(np.triu(R).T @ np.triu(R), H, atol=1e-10)
    H[-1, -1] = 1.0
    assert cholesky.cholesky_factor(H) is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("size", [5, 33, 140, 300])
def test_triangles_of_every_size_and_order(size, order, random, monkeypatch):
    monkeypatch.setattr(cholesky, "_AT_ONCE", 200)
    Z, B = random.normal(size=(3 * size, size)), random.normal(size=(size - 1, 3))
    R = cholesky.cholesky_factor(np.triu(Z.T @ Z), ridge=np.arange(size))
    assert_allclose(R, np.linalg.cholesky(Z.T @ Z + np.diag(np.arange(size))).T, atol=1e-10)
    R, lead = np.asarray(R, order=order), R[:-1, :-1]
    assert_allclose(cholesky.invert(R) @ R, np.eye(size), atol=1e-12)
    for right in B, B[:, 0], B[:, :1]:
        assert_allclose(lead @ cholesky.substitute(R, right), right, atol=1e-12)
        assert_allclose(lead.T @ cholesky.substitute_transposed(R, right), right, atol=1e-12)
    assert_allclose(lead @ cholesky.substitute(R.astype(np.float32), B), B, atol=1e-5)
    assert cholesky.cholesky_factor(Z.T @ Z - 10 * size * np.eye(size)) is None
