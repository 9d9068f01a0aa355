"""What a user could do instead."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_info


def pipeline(Q, learner, order="F"):
    return make_pipeline(PolynomialFeatures(Q, include_bias=False, order=order), learner)


def linear_regression(X, y, Q):
    return pipeline(Q, LinearRegression()).fit(X, y)


def ridge(X, y, Q):
    return pipeline(Q, Ridge(1e-6, copy_X=False)).fit(X, y)


def logistic(X, y, Q, order):
    learner = LogisticRegression(C=1.0, solver="newton-cholesky", tol=1e-8)
    return pipeline(Q, learner, order).fit(X, y)


def grid_search(X, y, Q):
    degrees = {"polynomialfeatures__degree": range(1, Q + 1)}
    return GridSearchCV(pipeline(Q, Ridge(1e-6, copy_X=False)), degrees, cv=5).fit(X, y)


def chunked_numpy(X, y, Q, rows=8192):
    expand, gram, projections = PolynomialFeatures(Q, order="F").fit(X[:1]), 0.0, 0.0
    for first in range(0, len(X), rows):
        Z = expand.transform(X[first : first + rows])
        gram, projections = gram + Z.T @ Z, projections + y[first : first + rows] @ Z
    return np.linalg.solve(gram, projections)


def pocket(Z, y, w, updates):
    random, positive = np.random.default_rng(0), y > 0
    wrong = np.flatnonzero((Z @ w > 0) != positive)
    best, fewest = w, len(wrong)
    for _ in range(updates):
        row = wrong[random.integers(len(wrong))]
        w = w + y[row] * Z[row]
        wrong = np.flatnonzero((Z @ w > 0) != positive)
        if len(wrong) < fewest:
            best, fewest = w, len(wrong)
    return best


def fill(shape):
    """Write a new array once, on all cores: the least that a transform can cost."""
    out, threads = np.empty(shape), max(pool["num_threads"] for pool in threadpool_info())
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda part: part.fill(1.0), np.array_split(out, threads)))
    return out
