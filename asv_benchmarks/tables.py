"""Fits with categories, and fits by group, each with its answer checked against the peer's."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import nltfast as nlt

from .contests import warm_seconds
from .measure import extra_megabytes, in_a_new_process, seconds
from .workloads import QUICK, scaled

ROWS = scaled(300_000)
LEVELS = 3 if QUICK else 20


def with_categories(rows):
    """Five numbers, and three columns of text."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, 5)), columns=list("abcde"))
    names = np.array([f"level {k}" for k in range(LEVELS)])
    X = X.assign(**{name: random.choice(names, rows) for name in "pqr"})
    return X, X.a * X.b + X.c * (X.p == names[1]) + random.normal(size=rows)


def categories():
    """The peer's Z has just our terms: no first level, and no product of one category's levels."""
    X, y = with_categories(ROWS)
    model = nlt.fit_linreg(X, y, 2)
    inputs = pd.get_dummies(X, prefix_sep="[").rename(columns=lambda c: c + "]" * ("[" in c))
    Z = nlt.transform(inputs[list(model.inputs)], terms=model.terms)
    assert_allclose(np.linalg.solve(Z.T @ Z, Z.T @ y), model.w, atol=1e-8)
    return warm_seconds(lambda: nlt.fit_linreg(X, y, 2)), seconds(lambda: Z.T @ Z)


def _megabytes(rows):
    X, y = with_categories(rows)
    nlt.fit_linreg(X[:5000], y[:5000], 1)
    return extra_megabytes(lambda: nlt.fit_linreg(X, y, 2))


def category_megabytes():
    return {rows: in_a_new_process(_megabytes, rows) for rows in (ROWS, 10 * ROWS)}


def groups(shuffled=False):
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


class Tables:
    timeout = 300

    def track_categories_speed_up(self):
        return np.divide(*categories()[::-1])

    def track_megabytes_with_categories(self):
        return _megabytes(ROWS)

    def track_groups_speed_up(self):
        return np.divide(*groups()[::-1])
