"""Fits that should cost about what a neighbouring fit does. Each function gives both calls."""

from functools import partial

import numpy as np

import nltfast as nlt

from .contests import warm_seconds
from .workloads import cases, classification, regression, scaled


def _table(X):
    return {f"x{j}": column for j, column in enumerate(X.T)}


def a_text_column():
    X, y = regression(300, 90)
    with_text = _table(X) | {"kind": np.where(X[:, 1] * X[:, 2] > 0, "a", "b")}
    return [partial(nlt.fit_linreg, table, y, 2, alpha=1) for table in (with_text, _table(X))]


def a_gap():
    X, y = regression(300, 90)
    with_gap = X.copy()
    with_gap[7, 3] = np.nan
    fit = partial(nlt.fit_linreg, y=y, Q=2, alpha=1)
    return partial(fit, with_gap, missing="indicate"), partial(fit, X)


def fewer_logistic_terms():
    return [partial(nlt.fit_logreg, *classification(300, d), 2, alpha=1) for d in (110, 130)]


def _with_levels(count):
    X, y = regression(scaled(20_000), 1)
    random = np.random.default_rng(1)
    levels = random.integers(count, size=len(y))
    y += random.normal(size=count)[levels]
    return _table(X) | {"level": np.char.add("L", levels.astype(str))}, y


def a_lasso_on_levels():
    fit = partial(nlt.fit_linreg, *_with_levels(scaled(1000)))
    return partial(fit, l1=10), fit


def growth_on_levels():
    return [partial(nlt.fit_sparse, *_with_levels(count)) for count in (scaled(1000), 100)]


def many_outputs():
    """A damped wave on a slope, at 250 times."""
    X, t = np.random.default_rng(0).uniform(0.5, 1.5, (300, 5)), np.linspace(0, 3, 250)
    size, damping, frequency, phase, slope = X.T[:, :, None]
    y = size * np.exp(-damping * t) * np.cos(2 * frequency * t + phase) + slope * t
    return partial(nlt.fit_sparse, X, y), partial(nlt.fit_sparse, X, y[:, 125])


def groups_with_a_copied_input():
    X, y = regression(scaled(20_000) * 40, 2)
    X, keys = 20 + 5 * X, np.arange(len(y)) // 40
    copied = np.c_[X[:, 0], 1.8 * X[:, 0] + 32]
    return [partial(nlt.fit_groups, inputs, y, keys, 2) for inputs in (copied, X)]


CLIFFS = {
    "`fit_sparse` on 1,000 levels, over 100": growth_on_levels,
    "`fit_sparse` on 250 outputs of a simulation, over one": many_outputs,
    "Ridge on 300 rows of 90 numbers, with a text column": a_text_column,
    "The same with one gap": a_gap,
    "`fit_logreg` on 300 rows, at D = 6,216 over D = 8,646": fewer_logistic_terms,
    "A category of 1,000 levels, with `l1=10`": a_lasso_on_levels,
    "20,000 groups, with °C beside °F": groups_with_a_copied_input,
}


def against_its_neighbour(case):
    return [warm_seconds(call) for call in case()]


class Cliffs:
    params, param_names, unit = [cases(*reversed(CLIFFS))], ["case"], "times as long"

    def track_time_over_neighbour(self, case):
        return np.divide(*against_its_neighbour(CLIFFS[case]))
