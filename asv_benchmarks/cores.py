"""What further cores gain, on work that takes one of them a second or more."""

import os

import numpy as np

import nltfast as nlt

from .measure import seconds
from .real_tables import stepped
from .workloads import regression, rows_for, scaled

THREADS = [count for count in (1, 2, 4, 8, 16, 32) if count <= (os.cpu_count() or 1)]


def linreg(shape):
    X, y = regression(rows_for(shape, 1e9), shape[0])
    return lambda threads: nlt.fit_linreg(X, y, shape[1], threads=threads)


def predict(shape):
    X, y = regression(rows_for(shape, 4e9), shape[0])
    model = nlt.fit_linreg(X, y, shape[1])
    return lambda threads: model.predict(X, threads=threads)


def _table(rows):
    random = np.random.default_rng(0)
    X = random.uniform(size=(scaled(rows), 10))
    return X, stepped(X) + random.normal(0, 2, len(X))


def sparse(rows):
    X, y = _table(rows)
    return lambda threads: nlt.fit_sparse(X, y, threads=threads)


def predict_sparse(rows):
    X, y = _table(rows)
    model = nlt.fit_sparse(X[::200], y[::200])
    return lambda threads: model.predict(X, threads=threads)


CALLS = {
    "`fit_linreg` at (2, 10)": (linreg, (2, 10)),
    "`fit_linreg` at (5, 6)": (linreg, (5, 6)),
    "`fit_linreg` at (20, 2)": (linreg, (20, 2)),
    "`predict` at (5, 6)": (predict, (5, 6)),
    "`predict` at (20, 2)": (predict, (20, 2)),
    "`fit_sparse`, 10,000 rows": (sparse, 10_000),
    "`fit_sparse`, 2 million rows": (sparse, 2_000_000),
    "Its `predict`, 2 million rows": (predict_sparse, 2_000_000),
}


def times(prepare, size):
    """The seconds on each number of threads."""
    call = prepare(size)
    call(THREADS[-1])
    return [seconds(lambda count=count: call(count), 1.0) for count in THREADS]
