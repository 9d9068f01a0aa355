import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._algebra import basis
from nltfast._algebra.dual import inner_products
from nltfast._algebra.layers import layers_of
from nltfast._algebra.terms import ListedTerms, all_terms


@pytest.mark.parametrize(("d", "Q"), [(2, 1), (2, 9), (70, 2), (9, 3), (12, 4), (5, 5)])
def test_products_without_the_matrix(random, monkeypatch, d, Q):
    monkeypatch.setattr(basis, "_WIDE_FOR_HORNER", 0)
    monkeypatch.setattr(basis, "_WIDE_FOR_TILES", 0)
    X, r = random.normal(size=(60, d)), random.normal(size=(2, 60))
    wide = basis.Basis(all_terms(d, Q), random.normal(size=d), random.uniform(0.3, 0.6, d))
    Z = naive.phi(U := (X - wide.centre) * wide.gain, Q)
    w, powers = random.normal(size=(2, Z.shape[1])), [U**k for k in range(1, Q + 1)]
    assert_allclose(wide.evaluate(X, w), w @ Z.T, atol=1e-10)
    assert_allclose(
        [wide.transposed(X, r), wide.transposed_squares(X, r)], [r @ Z, r @ Z**2], atol=1e-9
    )
    assert_allclose(inner_products(powers, powers)[-1], Z @ Z.T, atol=1e-9)
    to_raw = wide.to_monomials(w[0, :, None], np.zeros(d), np.ones(d))[:, 0]
    assert to_raw @ w[1] == pytest.approx(w[0] @ wide.to_raw_transposed(w[1]))


@pytest.mark.parametrize(("d", "Q"), [(50, 2), (16, 3), (9, 5)])
def test_products_of_chosen_terms(random, d, Q):
    products = [each for each in all_terms(d, Q).products if not each or random.random() < 0.8]
    terms = ListedTerms(d, products)
    X, r = random.normal(size=(60, d)), random.normal(size=(2, 60))
    Z = np.column_stack([X[:, list(each)].prod(axis=1) for each in products])
    assert layers_of(terms)
    assert_allclose(basis.Basis.raw(terms).transposed(X, r), r @ Z, atol=1e-9)


def test_products_of_many_terms_in_newtons_form(random, monkeypatch):
    monkeypatch.setattr(basis, "_WIDE_FOR_HORNER", 0)
    monkeypatch.setattr(basis, "_WIDE_FOR_TILES", 0)
    X, r, nodes = (random.normal(size=shape) for shape in [(60, 2), (1, 60), (2, 3)])
    wide = basis.Basis(all_terms(2, 3), np.zeros(2), np.ones(2), nodes=nodes)
    factors = np.dstack([np.ones(X.shape), np.cumprod(X[:, :, None] - nodes, axis=2)])
    Z = np.column_stack([factors[:, 0, a] * factors[:, 1, b] for a, b in wide.terms.table])
    w = random.normal(size=(1, 10))
    assert_allclose(wide.transposed(X, r), r @ Z)
    assert_allclose(wide.evaluate(X, w), w @ Z.T)
