import math

import pytest

import nltfast as nlt


@pytest.mark.parametrize("N", [1, 7, 200, 10_000, 10**9, 10**18, 10**30])
@pytest.mark.parametrize("d_vc", [0, 1, 3, 150, 700])
def test_vc_bound_is_sauers_sum(d_vc, N):
    growth = sum(math.comb(2 * N, i) for i in range(d_vc + 1))
    expected = math.sqrt(8 / N * (math.log(4 * growth) - math.log(0.1)))
    assert nlt.vc_bound(d_vc, N, 0.1) == pytest.approx(expected, rel=1e-8, abs=0)


def test_vc_bound_never_overflows():
    assert nlt.vc_bound(10**400, 10**6) == pytest.approx(math.sqrt(16 * math.log(2)), rel=1e-5)
    assert 0 < nlt.vc_bound(10**9, 10**12) < nlt.vc_bound(10**10, 10**12) < 1
    assert 0 < nlt.vc_bound(10**58, 10**70) < 1e-4


def test_price():
    cost = nlt.price(8, 4, N=2_000_000)
    assert (cost.D, cost.d_vc, cost.matrix_bytes) == (495, 495, 7_920_000_000)
    assert cost.bound == nlt.vc_bound(495, 2_000_000) and cost.streaming_bytes < 50e6
    assert "7.92 GB" in repr(cost) and "classification" in repr(cost)
    assert nlt.price(100, 100).bound is None and "9.05e58" in repr(nlt.price(100, 100))


@pytest.mark.parametrize("arguments", [(-1, 10), (3, 0), (3, 10, 0), (3, 10, 1.5), (2.5, 10)])
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match="must"):
        nlt.vc_bound(*arguments)
