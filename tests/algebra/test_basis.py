import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import all_terms
from nltfast._support.double_double import as_dd

X0 = np.array([0.5, -1.0, 2.0])


@pytest.fixture(params=["plain", "mix", "nodes", "both"])
def basis(request, random):
    mix = np.tril(random.normal(size=(3, 3))) + 3 * np.eye(3)
    extras = {"mix": mix, "nodes": random.normal(size=(3, 3))}
    chosen = {name: value for name, value in extras.items() if request.param in (name, "both")}
    return Basis(all_terms(3, 3), random.normal(size=3), random.uniform(1, 2, 3), **chosen)


def by_definition(basis, X):
    v = (X - basis.centre) * basis.gain @ (np.eye(3) if basis.mix is None else basis.mix.T)
    nodes = np.zeros((3, 3)) if basis.nodes is None else basis.nodes
    factors = np.cumprod(np.dstack([np.ones(v.shape), v[:, :, None] - nodes]), axis=2)
    return factors[:, range(3), naive.exponents(3, 3)].prod(axis=2)


def test_columns_and_values(basis, random):
    X, w = random.normal(size=(70, 3)), random.normal(size=(2, 20))
    assert_allclose(basis.expand(X), by_definition(basis, X), atol=1e-10)
    assert_allclose(basis.evaluate(X, w), w @ by_definition(basis, X).T, atol=1e-9)


def test_changes_of_basis_keep_the_polynomial(basis, random):
    X, w, centre, scale = random.normal(size=(70, 3)), random.normal(size=(20, 1)), X0, X0 + 2
    Z, values = naive.phi((X - centre) / scale, 3), by_definition(basis, X) @ w
    assert_allclose(Z @ basis.to_monomials(w, centre, scale), values, atol=1e-8)
    assert_allclose(Z @ basis.to_monomials_exactly(as_dd(w), centre, scale), values, atol=1e-8)
    from_lower = basis.convert(w[:10, 0], Basis.raw(all_terms(3, 2)))
    assert_allclose(by_definition(basis, X) @ from_lower, naive.phi(X, 2) @ w[:10, 0], atol=1e-8)


def test_sums_of_raw_monomials_give_those_of_the_basis(basis, random):
    X = random.normal(size=(70, 3))
    sums = basis.to_raw_transposed(naive.phi(X, 3).sum(axis=0))
    assert_allclose(sums, by_definition(basis, X).sum(axis=0), rtol=1e-9)


@pytest.mark.parametrize("unit", [1.0, 1e-120, 1e120])
def test_many_polynomials_get_the_weights_that_each_gets_alone(basis, unit, random):
    pair = random.normal(size=(2, 20, 12)) * [[[1]], [[1e-17]]]
    # This one is a single raw power but for rounding, so that its other weights cancel.
    pair[0, :, 0] = basis.convert(np.eye(20)[-1], Basis.raw(basis.terms))
    frame = np.zeros(3), np.full(3, unit)
    with np.errstate(over="ignore"):
        alone = [basis.to_monomials_exactly(pair[:, :, [m]], *frame) for m in range(12)]
        assert np.array_equal(basis.to_monomials_exactly(pair, *frame), np.hstack(alone))
