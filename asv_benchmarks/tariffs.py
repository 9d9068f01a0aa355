"""Poisson and Tweedie fits with an exposure, against glum. Without glum they are skipped."""

import functools
import importlib.util
import itertools

import numpy as np
import pandas as pd
from scipy import sparse

import nltfast as nlt

from .measure import cpu_seconds
from .workloads import QUICK

ROWS = 20_000 if QUICK else 1_000_000
NUMBERS, LEVELS = list("abcde"), {"p": 2, "q": 3} if QUICK else {"p": 6, "q": 10, "r": 12}
LOSSES = ["poisson", "tweedie"]
# The largest difference in ln μ that counts as the same answer.
SAME = 1e-4


def policies(loss):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(ROWS, len(NUMBERS))), columns=NUMBERS)
    score = -1.5 + 0.3 * X.a - 0.1 * X.b**2 + 0.1 * X.a * X.c
    for name, count in LEVELS.items():
        codes = random.integers(count, size=ROWS)
        X[name] = pd.Categorical.from_codes(codes, [f"{name}{k:02}" for k in range(count)])
        score += random.normal(0, 0.2, count)[codes] + random.normal(0, 0.05, count)[codes] * X.d
    years = random.uniform(0.05, 1, ROWS)
    claims = random.poisson(years * np.exp(score))
    return X, claims * 1.0 if loss == "poisson" else random.gamma(claims), years


def glum_matrices(X):
    """Our terms, in the forms that glum is quickest on. Building them is not timed."""
    import tabmat

    numbers, codes = X[NUMBERS].to_numpy(), {name: X[name].cat.codes.astype(int) for name in LEVELS}
    dense = np.ascontiguousarray(nlt.transform(numbers, 2)[:, 1:])
    crossed = [
        np.where(codes[a] * codes[b], (codes[a] - 1) * (LEVELS[b] - 1) + codes[b], 0)
        for a, b in itertools.combinations(LEVELS, 2)
    ]
    levels = [
        tabmat.CategoricalMatrix(np.asarray(each), drop_first=True)
        for each in (*codes.values(), *crossed)
    ]
    slopes = [each.tocsr().multiply(x[:, None]) for each in levels[: len(codes)] for x in numbers.T]
    slopes = sparse.hstack(slopes, "csc")
    yield tabmat.SplitMatrix([tabmat.DenseMatrix(dense), tabmat.SparseMatrix(slopes), *levels])
    all_levels = sparse.hstack([slopes, *(each.tocsr() for each in levels)], "csc", float)
    yield tabmat.SplitMatrix([tabmat.DenseMatrix(dense), tabmat.SparseMatrix(all_levels)])


def against_glum(loss):
    """CPU seconds on one thread: ours from the frame, and glum's least to the same answer."""
    import glum

    X, y, years = policies(loss)
    fit = functools.partial(nlt.fit_glm, X, y, 2, loss=loss, exposure=years, threads=1)
    score, theirs = fit().decision_function(X), []
    family = "poisson" if loss == "poisson" else glum.TweedieDistribution(1.5)
    for Z in glum_matrices(X):
        for tolerance in (1e-5, 1e-6, 1e-7, 1e-9):
            peer = glum.GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=tolerance)
            spent = cpu_seconds(functools.partial(peer.fit, Z, y, offset=np.log(years)))
            if np.abs(peer.linear_predictor(Z) - score).max() < SAME:
                theirs.append(spent)
                break
    return cpu_seconds(fit, 2), min(theirs)


class Tariffs:
    params, param_names, unit, timeout = [LOSSES], ["loss"], "times as fast", 900

    def setup(self, loss):
        if not importlib.util.find_spec("glum"):
            raise NotImplementedError("glum is not installed.")

    def track_fit_glm_over_glum(self, loss):
        ours, theirs = against_glum(loss)
        return theirs / ours
