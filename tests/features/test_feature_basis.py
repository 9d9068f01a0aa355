import pickle

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._features.elementary import Clip
from nltfast._features.levels import UNSEEN, Category
from nltfast._features.polynomials import Powers

# The functions 0 and 1 are x and x², 2 is the clipped x, and 3 to 5 are the levels.
FEATURES = Powers.of([0.0, 0.0]), Clip(0.0, 1.0), Category(("a", "b", "c"), (0.5, 0.3, 0.2))
FACTORS = np.array([[-1, -1, -1], [1, 4, -1], [2, 0, -1], [0, -1, -1], [5, 2, 1], [4, 1, -1]])
BASIS = FeatureBasis.of(3, FEATURES, [0, 0, 2], FACTORS)


def naive_Z(X):
    x, code = X[:, 0], X[:, 2]
    b, c = (np.where(code == UNSEEN, share, code == k) for k, share in [(1, 0.3), (2, 0.2)])
    clipped = x.clip(0, 1)
    return np.transpose([x**0, x**2 * b, clipped * x, x, c * clipped * x**2, b * x**2])


def test_products_are_those_of_the_terms_in_their_order(random):
    X = np.c_[random.normal(size=(50, 2)), random.integers(UNSEEN, 3, 50)]
    Z, w, r = naive_Z(X), random.normal(size=(2, 6)), random.normal(size=(2, 50))
    basis = pickle.loads(pickle.dumps(BASIS))
    assert_allclose(basis.expand(X), Z)
    assert_allclose(basis.evaluate(X, w), w @ Z.T)
    assert_allclose(basis.transposed(X, r), r @ Z)
    step = np.array([1e-6, 0, 0])
    slope = (naive_Z(X + step) - naive_Z(X - step)) @ w[0] / 2e-6
    assert_allclose(basis.differentiate(X, w[0]), np.c_[slope, 0 * X[:, 1:]], atol=1e-7)


def test_terms_are_named_and_listed_by_their_variables():
    inputs, terms = ("x", "unused", "g"), BASIS.terms
    assert terms.variables(inputs) == ("x", "clip(x)", "unused", "g[a]", "g[b]", "g[c]")
    assert [terms.name(k, inputs) for k in range(3)] == ["1", "g[b]*x^2", "clip(x)*x"]
    assert_array_equal(terms.table[[1, 4]], [[2, 0, 0, 0, 1, 0], [2, 1, 0, 0, 0, 1]])
    assert (terms.Q, terms.inputs) == (4, [0, 2])
