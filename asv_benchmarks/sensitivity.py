"""Sobol indices: their time beside that of the fit, and their error on Ishigami's function."""

import numpy as np

import nltfast as nlt

from .measure import seconds
from .workloads import QUICK, cases, scaled


def ishigami_runs(count=200):
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (count, 3))
    a, b, c = X.T
    return X, np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def ishigami_error():
    """The largest among the first and the total indices."""
    found = nlt.fit_sparse(*ishigami_runs()).sobol((-np.pi, np.pi))
    alone, pair = np.array([(1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 0]), 0.08 * np.pi**8 / 225
    exact = np.array([alone, alone + np.array([pair, 0, pair])]) / (alone.sum() + pair)
    return np.abs([found.first, found.total] - exact).max()


def decays(rows, targets):
    """A damped oscillation of four parameters, with a target for each moment."""
    X, t = np.random.default_rng(0).uniform(0.5, 1.5, (rows, 4)), np.linspace(0.1, 3, targets)
    size, damping, frequency, phase = X.T[..., None]
    return X, size * np.exp(-damping * t) * np.cos(frequency * t + phase)


FITS = {
    "least squares, 1,000 targets": lambda: (nlt.fit_linreg, *decays(1000, scaled(1000)), 6),
    "least squares, 1 target": lambda: (nlt.fit_linreg, *decays(1000, 1), 6),
    "fit_sparse, Ishigami": lambda: (nlt.fit_sparse, *ishigami_runs()),
    "fit_sparse, 20 targets": lambda: (nlt.fit_sparse, *decays(200, 2 if QUICK else 20)),
}


def against_the_fit(name):
    """The seconds of `sobol`, and of the fit."""
    fit, *arguments = FITS[name]()
    (model := fit(*arguments)).sobol()
    return seconds(model.sobol), seconds(lambda: fit(*arguments))


class Sobol:
    params, param_names, unit, timeout = [cases(*FITS)], ["fit"], "ratio", 300

    def track_time_over_that_of_the_fit(self, name):
        ours, fit = against_the_fit(name)
        return ours / fit


def track_ishigami_error():
    return ishigami_error()
