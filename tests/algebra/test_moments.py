import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._algebra.moments import Extent, Moments, merge_moments, truncated
from nltfast._algebra.plans import gram_index
from nltfast._algebra.terms import all_terms


def moments_of(X, y, Q):
    both = np.c_[X, y]
    extent = Extent(np.asarray(len(X), float), both.mean(0), both.min(0), both.max(0))
    centre, scale = extent.frame()
    u, t = (X - centre[:-1]) / scale[:-1], y - centre[-1]
    sums = np.r_[naive.phi(u, 2 * Q).sum(axis=0), t @ naive.phi(u, Q), t @ t]
    return Moments(extent, centre, scale, sums[None], np.array([len(X)]))


@pytest.mark.parametrize(("d", "Q"), [(1, 5), (3, 2)])
def test_moments_about_unlike_centres_merge_and_truncate(random, d, Q):
    X, y = 1e9 + np.sort(random.normal(size=(90, d)), axis=0), np.sort(random.normal(50, 1, 90))
    parts = moments_of(X[:20], y[:20], Q), moments_of(X[20:], y[20:], Q)
    merged = merge_moments(*parts, all_terms(d, Q))
    assert not np.array_equal(parts[0].centre, parts[1].centre)
    assert_allclose(merged.sums, moments_of(X, y, Q).sums, atol=1e-11)
    assert_allclose(
        truncated(merged.sums, all_terms(d, Q), 1), moments_of(X, y, 1).sums, atol=1e-11
    )


def test_each_entry_of_the_gram_matrix_is_a_moment():
    exponents = naive.exponents(3, 2)
    entries = naive.exponents(3, 4)[gram_index(all_terms(3, 2), moments=True)]
    assert np.array_equal(entries, exponents[:, None] + exponents)
