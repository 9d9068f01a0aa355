"""Each contest times a whole public call and then its peer, and gives both in seconds.

Where the peer depends on the order of Z in memory, it gets the faster one.
"""

import numpy as np

import nltfast as nlt

from . import peers
from .measure import seconds
from .workloads import classification, regression, rows_for, scaled


def warm_seconds(call):
    call()
    return seconds(call)


def on_matrix(X, Q, work, budget=1.0):
    """The best time of work(Z), and the order that gave it."""
    times = {}
    for order in "CF":
        Z = nlt.transform(X, Q, order=order)
        times[order] = seconds(lambda Z=Z: work(Z), budget)
    return min(times.values()), min(times, key=times.get)


def gram_seconds(X, Q):
    return on_matrix(X, Q, lambda Z: Z.T @ Z)[0]


def linreg(shape, inputs="normal"):
    (X, y), Q = regression(rows_for(shape), shape[0], inputs), shape[1]
    return warm_seconds(lambda: nlt.fit_linreg(X, y, Q)), gram_seconds(X, Q)


def moments(shape):
    (X, y), Q = regression(rows_for(shape), shape[0]), shape[1]
    return warm_seconds(lambda: nlt.summarize(X, y, Q)), gram_seconds(X, Q)


def predict(shape):
    (X, y), Q = regression(rows_for(shape), shape[0]), shape[1]
    model = nlt.fit_linreg(X, y, Q)
    return warm_seconds(lambda: model.predict(X)), on_matrix(X, Q, lambda Z: Z @ model.w)[0]


def pocket(shape, inputs="uniform", **options):
    """Every update costs NumPy the same, so it is timed on a tenth of them."""
    (X, y), Q = classification(rows_for(shape), shape[0], inputs), shape[1]
    ours = warm_seconds(lambda: nlt.fit_pocket(X, y, Q, max_updates=500, **options))
    start = nlt.fit_pocket(X, y, Q, max_updates=0, **options).w
    Z = nlt.transform(X, Q, order=on_matrix(X, Q, lambda Z: Z @ start, 0.3)[1])
    return ours, seconds(lambda: peers.pocket(Z, y, start, 49)) * 501 / 50


def transform(shape):
    X, Q = regression(rows_for(shape), shape[0])[0], shape[1]
    size = len(X), nlt.dimension(*shape)
    return warm_seconds(lambda: nlt.transform(X, Q)), seconds(lambda: peers.fill(size))


def sweep(shape):
    (X, y), Q = regression(rows_for(shape), shape[0]), shape[1]
    return warm_seconds(lambda: nlt.sweep_Q(X, y, Q)), warm_seconds(lambda: nlt.fit_linreg(X, y, Q))


def logistic_sweep(shape):
    (X, y), Q = classification(rows_for(shape, 2e7), shape[0]), shape[1]
    swept = warm_seconds(lambda: nlt.sweep_Q(X, y, Q, learner="logreg"))
    return swept, warm_seconds(lambda: nlt.fit_logreg(X, y, Q))


def logreg(shape):
    (X, y), Q = classification(rows_for(shape, 2e7), shape[0]), shape[1]
    options = {"alpha": 0.5, "standardize": False}
    peer = peers.logistic(X, y, Q, "F")
    w = peer[-1].coef_[0]
    objective = np.logaddexp(0, -y * peer.decision_function(X)).sum() + 0.5 * w @ w
    np.testing.assert_allclose(nlt.fit_logreg(X, y, Q, **options).report.loss, objective / len(y))
    ours = seconds(lambda: nlt.fit_logreg(X, y, Q, **options))
    return ours, min(seconds(lambda order=order: peers.logistic(X, y, Q, order)) for order in "CF")


def threads(shape):
    """Two threads against one."""
    (X, y), Q = regression(rows_for(shape), shape[0]), shape[1]
    return tuple(warm_seconds(lambda n=n: nlt.fit_linreg(X, y, Q, threads=n)) for n in (2, 1))


def dgemm(shape):
    """A fit against its M multiply-adds a row at the rate of a large matrix product."""
    (X, y), (d, Q) = regression(rows_for(shape), shape[0]), shape
    A, B = np.ones((2, size := max(scaled(3000), 100), size))
    limit = seconds(lambda: A @ B) / size**3 * len(X) * nlt.dimension(d, 2 * Q)
    return warm_seconds(lambda: nlt.fit_linreg(X, y, Q)), limit


def small_job():
    X, y = regression(1000, 2)
    ours = warm_seconds(lambda: nlt.fit_linreg(X, y, 3))
    return ours, min(
        seconds(lambda f=f: f(X, y, 3)) for f in (peers.linear_regression, peers.ridge)
    )
