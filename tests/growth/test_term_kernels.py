"""The kernels of ramps, against the matrix written out."""

import numpy as np
import pytest

from nltfast._algebra.functions import Functions
from nltfast._algebra.term_matrix import TermMatrix
from nltfast._features.ramps import Ramps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "terms", "known"), [(1, 1, 0), (37, 5, 2), (1500, 200, 70)])
def test_products_agree_with_the_matrix(rows, terms, known, dtype):
    random = np.random.default_rng(rows)
    X, ends = random.uniform(size=(rows, 3)), random.uniform(size=(3, 2, 20))
    functions = Functions(3, [Ramps(tuple(a), tuple(b)) for a, b in ends], range(3))
    products = (random.integers(1, 21, (terms, 3)) + np.array([40, 20, 0])).astype(np.int32)
    products[np.arange(3) >= random.integers(0, 4, (terms, 1))] = 0
    ramps = [np.clip((x[:, None] - a) / (b - a), 0, 1) for x, (a, b) in zip(X.T, ends, strict=True)]
    Z = np.hstack([np.ones((rows, 1)), *ramps])[:, products].prod(axis=2)
    matrix = TermMatrix(X, np.arange(rows, dtype=np.int32), functions.factors(products), dtype)

    weight, w = random.uniform(size=rows), random.normal(size=terms)
    gram = Z.T @ (weight[:, None] * Z)
    found = matrix.gram(weight, gram[:known, :known] if known else None)
    np.testing.assert_allclose(found, gram, rtol=20 * np.finfo(dtype).eps, atol=1e-10)
    np.testing.assert_allclose(matrix.times(w), Z @ w, atol=1e-10)
    np.testing.assert_allclose(matrix.transposed(weight), weight @ Z, atol=1e-10)
