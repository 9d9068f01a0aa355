import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from nltfast._algebra.maps import RANK_TOLERANCE, Maps


def ranks(x, at=None, weight=None):
    at = x if at is None else np.asarray(at, float)
    return Maps.fit(x[:, None], ["rank"], weight).apply(at[:, None])[:, 0]


def test_each_input_has_its_own_kind():
    X = np.repeat([[1.0], [2.0], [4.0]], 3, axis=1)
    maps = Maps.fit(X, [None, "clip", "rank"])
    assert maps.kinds == (None, "clip", "rank")
    new = np.repeat([[-5.0], [9.0]], 3, axis=1)
    assert_allclose(maps.apply(new), [[-5, 1, 1 / 6], [9, 4, 5 / 6]])
    assert_array_equal(maps.slope(new), [[1, 0, 0], [1, 0, 0]])


def test_ties_get_their_mid_ranks_and_one_ulp_does_not_move_them():
    levels = np.array([0.1, 0.3, 0.7, 1.1])
    x = np.repeat(levels, [500, 300, 150, 50])
    x[500:600] = 0.1 + 0.2
    for at in (levels, np.nextafter(levels, 0), np.nextafter(levels, 2)):
        assert_allclose(ranks(x, at), [0.25, 0.65, 0.875, 0.975], rtol=1e-12)


def test_a_few_knots_follow_the_ranks(random):
    x = random.lognormal(size=20_000)
    assert_allclose(ranks(x), (rankdata(x) - 0.5) / len(x), atol=RANK_TOLERANCE)
    assert len(Maps.fit(x[:, None], ["rank"]).knot) <= 12
    assert len(Maps.fit(np.tile(np.arange(24.0), 50)[:, None], ["rank"]).knot) == 2


@given(st.lists(st.tuples(st.integers(-30, 30), st.integers(1, 9)), min_size=1, max_size=40))
def test_weights_are_repeats(pairs):
    x, counts = np.array(pairs).T
    x, at = x**3.0, np.linspace(-31, 31, 50) ** 3
    assert_allclose(ranks(x, at, counts.astype(float)), ranks(np.repeat(x, counts), at))


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=60))
def test_ranks_rise_and_do_not_depend_on_units(values):
    x = np.sort(values) ** 3.0
    assert np.all(np.diff(ranks(x)) >= 0)
    assert_allclose(ranks(0.37 * x + 1e4), ranks(x), atol=1e-9)


@pytest.mark.parametrize("kind", [None, "clip", "rank"])
def test_slopes_are_derivatives(kind, random):
    X = np.column_stack([random.lognormal(size=500), np.full(500, 2.0)])
    maps, at = Maps.fit(X, [kind] * 2), random.uniform(-1, 30, (200, 2))
    assert_allclose(maps.slope(at), (maps.apply(at + 1e-7) - maps.apply(at)) / 1e-7, atol=1e-6)
    assert np.all(maps.slope(X)[:, 0] > 0)
