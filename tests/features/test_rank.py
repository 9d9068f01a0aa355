import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import rankdata

from nltfast._features.rank import RANK_TOLERANCE, Rank


def ranks(x, at=None, weight=None):
    at = x if at is None else np.asarray(at, float)
    return Rank.of(x, np.ones(len(x)) if weight is None else weight).values(at)[:, 0]


def test_ties_get_their_mid_ranks_and_one_ulp_does_not_move_them():
    levels = np.array([0.1, 0.3, 0.7, 1.1])
    x = np.repeat(levels, [500, 300, 150, 50])
    x[500:600] = 0.1 + 0.2
    for at in (levels, np.nextafter(levels, 0), np.nextafter(levels, 2)):
        assert_allclose(ranks(x, at), [0.25, 0.65, 0.875, 0.975], rtol=1e-12)


def test_a_few_knots_follow_the_ranks(random):
    x = random.lognormal(size=20_000)
    assert_allclose(ranks(x), (rankdata(x) - 0.5) / len(x), atol=RANK_TOLERANCE)
    assert len(Rank.of(x, np.ones(len(x))).knots) <= 12
    assert len(Rank.of(np.tile(np.arange(24.0), 50), np.ones(1200)).knots) == 2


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


def test_the_slope_is_positive_up_to_the_last_row(random):
    x = random.lognormal(size=500)
    assert np.all(Rank.of(x, np.ones(500)).slopes(x) > 0)
