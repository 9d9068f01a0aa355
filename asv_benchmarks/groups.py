"""Fits by group, with their answers checked against the peer's."""

import numpy as np
from numpy.testing import assert_allclose

import nltfast as nlt

from .contests import warm_seconds
from .measure import seconds
from .workloads import scaled


def against_batched_qr(shuffled=False):
    """Cubics through 40 rows each. If those are shuffled, the peer sorts them too."""
    random, count = np.random.default_rng(0), scaled(20_000)
    keys, x = np.arange(count).repeat(40), random.uniform(size=count * 40)
    y = np.sin(3 * x) + random.normal(0, 0.1, len(x))
    keys = random.permutation(keys) if shuffled else keys

    def batched():
        order = np.argsort(keys) if shuffled else slice(None)
        Q, R = np.linalg.qr(np.polynomial.polynomial.polyvander(x[order].reshape(-1, 40), 3))
        return np.linalg.solve(R, Q.mT @ y[order].reshape(-1, 40, 1))[..., 0]

    assert_allclose(nlt.fit_groups(x, y, keys, 3).w, batched(), atol=1e-9)
    return warm_seconds(lambda: nlt.fit_groups(x, y, keys, 3).w), seconds(batched)


class Groups:
    def track_speed_up(self):
        return np.divide(*against_batched_qr()[::-1])
