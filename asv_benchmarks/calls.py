"""Time and peak memory of each function and each peer, and how time grows."""

from sklearn.preprocessing import PolynomialFeatures

import nltfast as nlt

from . import peers
from .measure import extra_megabytes, seconds
from .workloads import SHAPES, cases, classification, regression, rows_for, scaled

CALLS = {
    "transform": lambda X, y, Q: nlt.transform(X, Q),
    "fit_linreg": nlt.fit_linreg,
    "fit_logreg": lambda X, y, Q: nlt.fit_logreg(X, y, Q, alpha=0.5),
    "fit_pocket": lambda X, y, Q: nlt.fit_pocket(X, y, Q, max_updates=500),
    "sweep_Q": nlt.sweep_Q,
    "summarize": nlt.summarize,
    "PolynomialFeatures": lambda X, y, Q: PolynomialFeatures(Q).fit_transform(X),
    "LinearRegression": peers.linear_regression,
    "Ridge": peers.ridge,
    "GridSearchCV": peers.grid_search,
    "chunked NumPy": peers.chunked_numpy,
}


def prepared(name, X, y, Q):
    """The call, with its kernels loaded. "baseline" does nothing, to show what setup holds."""
    if name == "predict":
        model = nlt.fit_linreg(X, y, Q)
        model.predict(X[:100])
        return lambda: model.predict(X)
    call = CALLS.get(name, nlt.fit_linreg)
    call(X[:2000], y[:2000], 1)
    return (lambda: None) if name == "baseline" else (lambda: call(X, y, Q))


def memory_and_time(name, shape):
    call = prepared(name, *classification(rows_for(shape), shape[0]), shape[1])
    return extra_megabytes(call), seconds(call)


class Calls:
    params, param_names = [["baseline", "predict", *CALLS], SHAPES], ["call", "(d, Q)"]
    number, repeat, rounds, warmup_time = 1, (1, 10, 5.0), 1, 0

    def setup(self, name, shape):
        self.call = prepared(name, *classification(rows_for(shape), shape[0]), shape[1])

    def time_call(self, name, shape):
        self.call()

    def peakmem_call(self, name, shape):
        self.call()


class WithoutTheMatrix:
    """At N = 2,000,000, d = 8 and Q = 4, where the matrix would take 7.9 GB."""

    params, param_names, unit = [["fit_linreg", "fit_logreg", "fit_pocket"]], ["learner"], "MB"

    def setup(self, name):
        self.X, self.y = classification(scaled(2_000_000), 8)
        CALLS[name](self.X[:2000], self.y[:2000], 1).predict(self.X[:2000])

    def track_extra_memory(self, name):
        return extra_megabytes(lambda: CALLS[name](self.X, self.y, 4).predict(self.X))


class Growth:
    """`fit_linreg` at d = 5, with one of N, Q and threads varied."""

    params = [
        cases(*[(N, 4, 2) for N in (10**4, 10**5, 10**6, 10**7)])
        + cases(*[(10**6, Q, 2) for Q in (1, 2, 6, 8)])
        + cases(*[(10**6, 4, threads) for threads in (1, 4, 8)])
    ]
    param_names = ["(N, Q, threads)"]

    def setup(self, case):
        self.X, self.y = regression(max(scaled(case[0]), 1000), 5)
        self.time_fit_linreg(case)

    def time_fit_linreg(self, case):
        nlt.fit_linreg(self.X, self.y, case[1], threads=case[2])
