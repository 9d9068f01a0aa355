"""What Python costs: in calls too small to hide it, and beside the kernels of large ones."""

import contextlib
import importlib
import time
from unittest import mock

import numpy as np
from numpy.polynomial import Polynomial

import nltfast as nlt
from nltfast._kernels import horner

from .measure import seconds
from .workloads import SHAPES, regression, rows_for

KERNELS = {
    "horner": "_evaluate",
    "precise": "_precise",
    "products": "_sum_products",
    "ranges": "_column_ranges",
}


def each_call(*calls, repeats=20):
    """The seconds of each, from many in a row."""
    for call in calls:
        call()
    return [seconds(lambda f=f: [f() for _ in range(repeats)], 0.5) / repeats for f in calls]


def points():
    x = np.linspace(0, 10, 40)
    return x, np.sin(x) + np.random.default_rng(0).normal(0, 0.1, len(x))


def cubic(**options):
    x, y = points()
    return each_call(lambda: nlt.fit_linreg(x, y, 3, **options), lambda: Polynomial.fit(x, y, 3))


def one_row(**options):
    (x, y), row = points(), np.array([4.5])
    model, polynomial = nlt.fit_linreg(x, y, 3, **options), Polynomial.fit(x, y, 3)
    return each_call(lambda: model.predict(row), lambda: polynomial(row))


def _outside_kernels(call):
    """The share of the quickest run."""
    inside, runs, fill = [], [], horner.Evaluator._fill_unrolled

    def timed(kernel):
        def run(*arguments):
            start = time.perf_counter()
            result = kernel(*arguments)
            inside.append(time.perf_counter() - start)
            return result

        return run

    def timed_code(self, function, w, X, out):
        return fill(self, function if len(X) < horner.ROWS else timed(function), w, X, out)

    def measure():
        inside.clear()
        start = time.perf_counter()
        call()
        runs.append((time.perf_counter() - start, sum(inside)))

    call()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(horner.Evaluator, "_fill_unrolled", timed_code))
        for home, name in KERNELS.items():
            module = importlib.import_module(f"nltfast._kernels.{home}")
            stack.enter_context(mock.patch.object(module, name, timed(getattr(module, name))))
        seconds(measure, 1.0)
    total, in_kernels = min(runs)
    return 1 - in_kernels / total


def outside_in_fit(shape):
    X, y = regression(rows_for(shape), shape[0])
    return _outside_kernels(lambda: nlt.fit_linreg(X, y, shape[1], threads=1))


def outside_in_predict(shape):
    X, y = regression(rows_for(shape), shape[0])
    model = nlt.fit_linreg(X, y, shape[1])
    return _outside_kernels(lambda: model.predict(X, threads=1))


class SmallCalls:
    unit = "times as long"

    def track_cubic_over_polynomial_fit(self):
        return np.divide(*cubic())

    def track_one_row_over_polynomial(self):
        return np.divide(*one_row())


class OutsideKernels:
    params, param_names, unit = [SHAPES], ["(d, Q)"], "share"

    def track_fit(self, shape):
        return outside_in_fit(shape)

    def track_predict(self, shape):
        return outside_in_predict(shape)
