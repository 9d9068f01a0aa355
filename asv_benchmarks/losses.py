"""Counts and many classes beside scikit-learn, and the memory of every loss."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import nltfast as nlt

from . import peers
from .contests import warm_seconds
from .measure import extra_megabytes, timed
from .ratios import LOGISTIC_SHAPES, speed_up
from .workloads import cases, regression, rows_for, scaled

LOSSES = cases("poisson", "gamma", "huber", "quantile", "logistic", "softmax")
ROWS = cases(1_000_000, 4_000_000)


def data(loss, rows, d):
    X, y = regression(rows, d)
    random, signal = np.random.default_rng(1), X[:, 0] * X[:, -1] + np.sin(X[:, 0])
    if loss == "poisson":
        y = random.poisson(np.exp(0.5 + 0.3 * signal))
    elif loss == "gamma":
        y = random.gamma(3, np.exp(0.3 * signal))
    elif loss in ("logistic", "softmax"):
        classes = 5 if loss == "softmax" else 2
        scores = np.c_[signal, X[:, :2]] @ random.normal(0, 0.5, (3, classes))
        y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return X, y


def _fit(loss, X, y, Q, **options):
    return nlt.fit_glm(X, y, Q, loss=loss.replace("softmax", "logistic"), **options)


def against_scikit_learn(loss, shape):
    """Seconds: ours, and those of the fastest solver whose predictions have five digits of ours."""
    (X, y), Q = data(loss, rows_for(shape, 2e7), shape[0]), shape[1]
    options, predict = {"alpha": 0.5, "standardize": False}, "predict"
    if loss == "poisson":
        kind, penalty = PoissonRegressor, {"alpha": 1 / len(y)}
    else:
        kind, penalty, predict = LogisticRegression, {"C": 1.0}, "predict_proba"
    expected, times = getattr(_fit(loss, X, y, Q, **options), predict)(X[:1000]), []
    # These limits let a solver take longer than newton-cholesky does.
    for solver, max_iter in [
        ("newton-cholesky", 100),
        ("lbfgs", 100 if loss == "poisson" else 300),
    ]:
        peer = peers.pipeline(Q, kind(solver=solver, tol=1e-8, max_iter=max_iter, **penalty), "F")
        with warnings.catch_warnings(action="ignore"):
            taken = timed(lambda peer=peer: peer.fit(X, y))[1]
        if np.allclose(getattr(peer, predict)(X[:1000]), expected, rtol=1e-5, atol=1e-5):
            times.append(taken)
    return warm_seconds(lambda: _fit(loss, X, y, Q, **options)), min(times)


def megabytes(loss, rows):
    X, y = data(loss, scaled(rows), 5)
    _fit(loss, X[:2000], y[:2000], 1)
    return extra_megabytes(lambda: _fit(loss, X, y, 2))


class Losses:
    params, param_names = [cases("poisson", "softmax"), LOGISTIC_SHAPES], ["loss", "(d, Q)"]
    unit, timeout = "times as fast", 300

    def track_speed_up_over_scikit_learn(self, loss, shape):
        return speed_up(against_scikit_learn(loss, shape))


class LossMemory:
    params, param_names, unit, timeout = [LOSSES, ROWS], ["loss", "rows"], "MB", 300

    def track_extra_memory(self, loss, rows):
        return megabytes(loss, rows)
