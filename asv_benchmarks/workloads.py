"""The shapes and the seeded data of the benchmarks."""

import os

import numpy as np

import nltfast as nlt

# The quick profile shows only that every benchmark runs.
QUICK = os.environ.get("NLTFAST_BENCH") == "quick"


def cases(*values):
    return list(values[:1] if QUICK else values)


SHAPES = cases((2, 10), (5, 6), (10, 3), (20, 2))
INPUTS = cases("normal", "sorted", "flags", "one-hot", "correlated", "skewed")


def scaled(count):
    return int(count / 200 if QUICK else count)


def rows_for(shape, cells=1e8):
    """The N at which the matrix has this many cells."""
    return scaled(cells) // nlt.dimension(*shape)


def regression(rows, d, inputs="normal", seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, d)) if inputs == "uniform" else random.normal(size=(rows, d))
    y = X[:, 0] * X[:, -1] + np.sin(X[:, 0]) + random.normal(0, 0.5, rows)
    if inputs == "sorted":
        order = X[:, 0].argsort()
        X, y = X[order], y[order]
    elif inputs == "flags":
        X[:, d // 2 :] = random.random((rows, d - d // 2)) < 0.5
    elif inputs == "one-hot":
        X[:, d // 2 :] = np.eye(d - d // 2)[random.integers(d - d // 2, size=rows)]
    elif inputs == "correlated":
        X = 0.9**0.5 * random.normal(size=(rows, 1)) + 0.1**0.5 * X
    elif inputs == "skewed":
        X = np.exp(X)
    return X, y


def classification(rows, d, inputs="normal"):
    X, y = regression(rows, d, inputs)
    return X, np.where(y + np.random.default_rng(1).logistic(0, 0.5, rows) > 0, 1.0, -1.0)
