"""A new process that imports, fits and predicts at N = 1,000, d = 2, Q = 3."""

import os
import subprocess
import sys
import tempfile

from .measure import seconds

DATA = "import numpy as np; X = np.random.default_rng(0).normal(size=(1000, 2)); y = X[:, 0] ** 4"
NLTFAST = f"{DATA}; import nltfast; nltfast.fit_linreg(X, y, 3).predict(X)"
SCIKIT_LEARN = f"""{DATA}
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures
Z = PolynomialFeatures(3).fit_transform(X)
LinearRegression().fit(Z, y).predict(Z)
"""


def run(program, **settings):
    subprocess.run([sys.executable, "-c", program], env={**os.environ, **settings}, check=True)


def run_with_an_empty_cache():
    with tempfile.TemporaryDirectory() as empty:
        run(NLTFAST, NUMBA_CACHE_DIR=empty)


class Startup:
    unit = "seconds"

    def track_first_ever_fit(self):
        return seconds(run_with_an_empty_cache, budget=0)

    def track_with_a_warm_cache(self):
        run(NLTFAST)
        return seconds(lambda: run(NLTFAST), budget=5)

    def track_scikit_learn(self):
        return seconds(lambda: run(SCIKIT_LEARN), budget=5)
