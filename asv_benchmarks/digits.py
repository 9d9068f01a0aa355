"""Correct digits in the worst raw weight, beside the peers."""

import re
import warnings
from pathlib import Path

import mpmath
import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

import nltfast as nlt

from .workloads import cases


def scikit_learn(X, y, Q, constant, scale=False):
    Z = PolynomialFeatures(Q, include_bias=False).fit_transform(X)
    unit = Z.std(axis=0) if scale else 1.0
    fit = LinearRegression(fit_intercept=constant, **({"tol": 0} if scale else {})).fit(Z / unit, y)
    return np.r_[[fit.intercept_] * constant, fit.coef_ / unit]


def one_input_only(fit):
    return lambda X, y, Q, constant: fit(X[:, 0], y, Q) if X.shape[1] == 1 and constant else np.nan


SOLVERS = {
    "nltfast": lambda X, y, Q, constant: (
        nlt.fit_linreg(X, y, terms=nlt.exponents(X.shape[1], Q, min_degree=1 - constant)).w
    ),
    "scikit-learn": scikit_learn,
    "scikit-learn, scaled, tol=0": lambda *problem: scikit_learn(*problem, scale=True),
    "numpy.polyfit": one_input_only(lambda x, y, Q: np.polyfit(x, y, Q)[::-1]),
    "Polynomial.fit": one_input_only(
        lambda *fit: np.polynomial.Polynomial.fit(*fit).convert().coef
    ),
}

# The low and high end of each input, and the degree.
MADE = {
    "years, Q=4": ([1950], [2025], 4),
    "0 to 10, Q=14": ([0], [10], 14),
    "timestamp and pressure, Q=3": ([1.7e9, 95e3], [1.7e9 + 86400, 105e3], 3),
}


def made_problem(name):
    """A problem, and its weights from the normal equations in 200 digits."""
    (low, high, Q), random = MADE[name], np.random.default_rng(0)
    coded = random.uniform(size=(100, len(low)))
    X, y = low + coded * np.subtract(high, low), np.sin(4 * coded.sum(axis=1))
    y += random.normal(0, 0.01, 100)
    with mpmath.workdps(200):
        exact = np.frompyfunc(mpmath.mpf, 1, 1)
        powers = exact(X)[:, None] ** PolynomialFeatures(Q).fit(X).powers_.astype(object)
        Z = powers.prod(axis=2)
        w = mpmath.lu_solve((Z.T @ Z).tolist(), (exact(y) @ Z).tolist())
    return (X, y, Q, True), np.array(w.tolist(), float)[:, 0]


def nist_problem(path):
    """A problem from a file of NIST's reference data, and its certified weights."""
    rows = np.array(re.findall(r"^ +B(\d+) +(\S+)", Path(path).read_text(), re.MULTILINE), float)
    table = np.loadtxt(path, skiprows=60)
    Q = int(rows[-1, 0]) if table.shape[1] == 2 else 1
    return (table[:, 1:], table[:, 0], Q, bool(rows[0, 0] == 0)), rows[:, 1]


def correct_digits(solver, problem, expected):
    with warnings.catch_warnings(action="ignore"):
        error = np.abs(SOLVERS[solver](*problem) / expected - 1).max()
    return float(np.abs(np.log10(np.clip(error, 1e-15, 1))))


class Digits:
    params, param_names, unit = [cases(*MADE), list(SOLVERS)], ["problem", "solver"], "digits"

    def track_correct_digits(self, name, solver):
        return correct_digits(solver, *made_problem(name))
