"""The transform and ridge on a sparse matrix, each with its answer checked against the peer's."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import nltfast as nlt

from .contests import warm_seconds
from .measure import extra_megabytes, in_a_new_process, seconds, timed
from .workloads import QUICK, scaled

# Both fits are asked to stop at this share of their first residual.
TOL = 1e-10


def problem(rows=None, seed=0):
    rows, (d, nonzeros) = rows or scaled(100_000), (100, 4) if QUICK else (2000, 20)
    random = np.random.default_rng(seed)
    columns = np.sort([random.choice(d, nonzeros, replace=False) for _ in range(rows)]).ravel()
    starts = np.arange(rows + 1, dtype=np.int32) * nonzeros
    X = sparse.csr_array(
        (random.normal(size=len(columns)), columns.astype(np.int32), starts), (rows, d)
    )
    a, b = (X @ random.normal(size=(d, 2))).T / nonzeros**0.5
    return X, a + a * b + random.normal(0, 0.5, rows)


def transform():
    X, peer = problem()[0], PolynomialFeatures(2)
    ours, theirs = nlt.transform(X, 2), peer.fit_transform(X)
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(ours, part), getattr(theirs, part))
    del ours, theirs
    return warm_seconds(lambda: nlt.transform(X, 2)), seconds(lambda: peer.fit_transform(X))


def our_ridge(X, y):
    return nlt.fit_linreg(X, y, 2, alpha=1, standardize=False)


def their_ridge(X, y):
    ridge = Ridge(1.0, solver="sparse_cg", tol=TOL, copy_X=False)
    return make_pipeline(PolynomialFeatures(2, include_bias=False), ridge).fit(X, y)


def _load_kernels():
    X, y = problem(50)
    our_ridge(X[:, :100], y)


def ridge():
    _load_kernels()
    X, y = problem()
    (model, ours), (peer, theirs) = timed(lambda: our_ridge(X, y)), timed(lambda: their_ridge(X, y))
    assert_allclose(model.w, np.r_[peer[-1].intercept_, peer[-1].coef_], atol=1e-6)
    return ours, theirs


def _megabytes(fit):
    _load_kernels()
    X, y = problem()
    return extra_megabytes(lambda: fit(X, y))


def ridge_megabytes():
    return [in_a_new_process(_megabytes, fit) for fit in (our_ridge, their_ridge)]


class Csr:
    timeout = 300

    def track_transform_speed_up(self):
        return np.divide(*transform()[::-1])

    def track_ridge_speed_up(self):
        return np.divide(*ridge()[::-1])

    def track_megabytes_of_ridge(self):
        return _megabytes(our_ridge)
