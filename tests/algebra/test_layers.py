import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._algebra import basis
from nltfast._algebra.dual import inner_products
from nltfast._algebra.terms import all_terms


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
