"""A fit with categories, with its answer checked against the peer's."""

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


def against_the_matrix():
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


def megabytes():
    return {rows: in_a_new_process(_megabytes, rows) for rows in (ROWS, 10 * ROWS)}


class Categories:
    timeout = 300

    def track_speed_up(self):
        return np.divide(*against_the_matrix()[::-1])

    def track_megabytes(self):
        return _megabytes(ROWS)
