"""Ridge and the lasso past the size of a D × D matrix, each with its answer checked."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Lasso, Ridge

import nltfast as nlt
from nltfast._algebra.basis import Basis

from .contests import warm_seconds
from .measure import extra_megabytes, seconds, timed
from .peers import pipeline
from .workloads import QUICK, classification, regression, scaled


def _measured(fit):
    """The model, the megabytes and the seconds."""
    nlt.fit_linreg(*regression(99, 50), 2, alpha=1)  # Loads the kernels.
    results = []
    megabytes = extra_megabytes(lambda: results.extend(timed(fit)))
    return results[0], megabytes, results[1]


def _against(fit, learner, X, y, Q):
    peers = [pipeline(Q, learner, order) for order in "CF"]
    theirs = min(seconds(lambda peer=peer: peer.fit(X, y)) for peer in peers)
    assert_allclose(fit().predict(X[:500] + 0.1), peers[-1].predict(X[:500] + 0.1), atol=1e-3)
    return warm_seconds(fit), theirs


def ridge_on_few_rows():
    X, y = regression(300 if QUICK else 3000, 50 if QUICK else 100)
    ridge = Ridge(1.0, copy_X=False)
    return _against(lambda: nlt.fit_linreg(X, y, 2, alpha=1, standardize=False), ridge, X, y, 2)


def lasso_on_few_terms():
    """Forty of the 286 terms are true."""
    random, (X, _) = np.random.default_rng(1), regression(scaled(100_000), 10)
    terms = nlt.exponents(10, 3)[1 + random.permutation(285)[:40]]
    y = nlt.transform(X, terms=terms) @ random.uniform(0.5, 1, 40) + random.normal(size=len(X))
    peer = Lasso(0.05, precompute=True, copy_X=False, tol=1e-7)
    options = {"l1": 2 * len(X) * 0.05, "standardize": False}
    return _against(lambda: nlt.fit_linreg(X, y, 3, **options), peer, X, y, 3)


def millions_of_terms():
    """Megabytes, and the time over that of one Zᵀr."""
    X, y = regression(50 if QUICK else 500, 20 if QUICK else 100)
    model, megabytes, taken = _measured(lambda: nlt.fit_linreg(X, y, 4, alpha=1))
    assert_allclose(model.predict(X), y, atol=1e-3)
    basis = Basis.raw(model._fitted.basis.terms)
    return megabytes, taken / seconds(lambda: basis.transposed(X, y[None]))


def _raw_gradient(X, slope, w, alpha):
    """Of a Φ₂ objective with its penalty on raw weights, by NumPy alone."""
    second = (X.T * slope @ X)[np.triu_indices(X.shape[1])]
    return np.r_[slope.sum(), slope @ X, second] + 2 * alpha * np.r_[0, w[1:]]


def many_rows(learner, source="array", inputs="normal"):
    """Megabytes, seconds, and the factor by which the gradient fell."""
    rows, d = scaled(100_000), 200
    X, y = classification(rows, d) if learner == "logreg" else regression(rows, d, inputs)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), np.c_[X, y])
        data = (X, y) if source == "array" else (nlt.scan(path, target=-1),)
        fit, alpha = getattr(nlt, f"fit_{learner}"), 1000.0 if learner == "logreg" else 1.0
        model, megabytes, taken = _measured(lambda: fit(*data, Q=2, alpha=alpha, standardize=False))
    sizes = []
    for w, score in [(0 * model.w, 0.0), (model.w, model.decision_function(X))]:
        slope = -y * expit(-y * score) if learner == "logreg" else 2 * (score - y)
        sizes.append(np.linalg.norm(_raw_gradient(X, slope, w, alpha)))
    return megabytes, taken, sizes[0] / sizes[1]


def lasso_on_many_terms():
    """Megabytes, seconds, and the terms in use."""
    X, y = regression(scaled(20_000), 300)
    y += (X[:, :150] * X[:, 150:]) @ np.linspace(0.05, 0.3, 150)
    l1 = 0.03 * len(X)
    model, megabytes, taken = _measured(lambda: nlt.fit_linreg(X, y, 2, l1=l1, standardize=False))
    assert np.abs(_raw_gradient(X, 2 * (model.predict(X) - y), model.w, 0)).max() < l1 * (1 + 1e-6)
    return megabytes, taken, np.count_nonzero(model.w)


class Wide:
    timeout = 300

    def track_ridge_speed_up(self):
        return np.divide(*ridge_on_few_rows()[::-1])

    def track_lasso_speed_up(self):
        return np.divide(*lasso_on_few_terms()[::-1])

    def track_megabytes_for_millions_of_terms(self):
        return millions_of_terms()[0]

    def track_megabytes_of_ridge(self):
        return many_rows("linreg")[0]

    def track_megabytes_of_logistic_regression(self):
        return many_rows("logreg", "file")[0]

    def track_megabytes_of_the_lasso(self):
        return lasso_on_many_terms()[0]
