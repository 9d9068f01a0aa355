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


class Startup:
    unit = "seconds"

    def track_first_ever_fit(self):
        with tempfile.TemporaryDirectory() as empty:
            return seconds(lambda: run(NLTFAST, NUMBA_CACHE_DIR=empty), budget=0)

    def track_with_a_warm_cache(self):
        run(NLTFAST)
        return seconds(lambda: run(NLTFAST), budget=5)

    def track_scikit_learn(self):
        return seconds(lambda: run(SCIKIT_LEARN), budget=5)
