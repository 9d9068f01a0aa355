"""The kernels of ramps, against the matrix written out."""

import numpy as np
import pytest

from nltfast import _kernels
from nltfast._algebra.functions import Functions
from nltfast._algebra.term_matrix import TermMatrix
from nltfast._features.ramps import Ramps
from nltfast._kernels.arguments import Candidates
from nltfast._support.arrays import frozen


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
    found, sums = matrix.gram_rows(weight, Z @ w, known)
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(found, gram[known:], rtol=20 * eps, atol=1e-10)
    np.testing.assert_allclose(sums, Z @ w @ Z, atol=20 * eps * np.abs(Z @ w).sum())
    np.testing.assert_allclose(matrix.times(w), Z @ w, atol=1e-10)
    np.testing.assert_allclose(matrix.transposed(weight), weight @ Z, atol=1e-10)


def naive_choice(functions, parent, weight, residual, ridge, preference, direction):
    """The largest gain of a parent times one of the (functions, rows), and which that is."""
    best = 0.0, 0
    for number, f in enumerate(functions):
        sides = np.array([f, 1 - f]) * parent
        alone = (sides @ residual) ** 2 / (sides**2 @ weight + ridge)
        mean = (f * parent**2) @ weight / (parent**2 @ weight + ridge)
        inner = ((f - mean) * parent) @ residual
        square = (f * (f - mean) * parent**2) @ weight
        gain = preference[number] * inner**2 / (square + ridge)
        if inner * direction[number] >= 0 and gain > best[0]:
            best = gain, 2 * number + alone.argmax()
    return best


@pytest.mark.parametrize(("rows", "count"), [(90, 11), (2200, 70)])
def test_histograms_give_the_gains_of_the_products(random, rows, count):
    """Two inputs have 5 and 4 bins. Each has a set of 3 functions, which are 1 in the last two."""
    ridge, first_bin = 2.0, np.array([0, 5, 9])
    own_bins = random.integers(0, [5, 4], (rows, 2))
    tables = [np.c_[random.uniform(size=(3, n - 2)), np.ones((3, 2))] for n in (5, 4)]
    preference, direction = random.uniform(0.5, 1, (2, 3)), np.array([[0, 0, 0], [1, -1, 1]])
    candidates = Candidates(
        frozen(first_bin, np.int32),
        frozen([0, 3, 6], np.int32),
        frozen(preference.ravel()),
        frozen(direction.ravel(), float),
        frozen([0, 4, 8, 12, 15, 18, 21], np.int32),
        frozen([0, 1, 2, 9 + 3] * 3 + [5, 6, 9 + 7] * 3, np.int32),
        frozen(np.concatenate([table[:, :-1].ravel() for table in tables])),
    )
    x, ends = random.uniform(size=(rows, 1)), random.uniform(size=(2, count))
    parents = np.clip((x - ends[0]) / (ends[1] - ends[0]), 0, 1).T
    terms = Functions(1, [Ramps(*map(tuple, ends))], [0]).factors(1 + np.arange(count)[:, None])
    weight, residual = random.uniform(0.5, 2, rows), random.normal(size=rows)
    residual /= np.abs(residual).max()
    histograms = _kernels.Histograms(own_bins.T, first_bin)
    gains, chosen = histograms.best(x, terms, residual, weight, candidates, ridge)

    for j, table in enumerate(tables):
        functions, rules = table[:, own_bins[:, j]], (ridge, preference[j], direction[j])
        expected = np.array([naive_choice(functions, p, weight, residual, *rules) for p in parents])
        np.testing.assert_allclose(gains[j], expected[:, 0], rtol=1e-4, atol=1e-5)
        gained = expected[:, 0] > 1e-4
        np.testing.assert_array_equal(chosen[j, gained], 6 * j + expected[gained, 1])
