"""The time of `explain`, beside that of `predict` and of CatBoost's own SHAP values."""

import functools

import numpy as np
import pandas as pd

import nltfast as nlt

from .measure import cpu_seconds
from .real_tables import fitted_catboost, has_labels
from .sparse import friedman
from .workloads import QUICK, SHAPES, scaled

# CatBoost is timed on fewer rows, since it takes far longer for each.
ROWS, PEER_ROWS = 200_000, 2000


def per_row(model, X):
    """The seconds of `explain` and of `predict`, on one thread."""
    calls = (functools.partial(each, X, threads=1) for each in (model.explain, model.predict))
    return [cpu_seconds(call, 4) / len(X) for call in calls]


def dense(shape):
    d, Q = shape
    X = np.random.default_rng(0).normal(size=(scaled(ROWS), d))
    return per_row(nlt.fit_linreg(X, np.sin(X.sum(axis=1)), Q), X)


def tables(folder):
    """Each one's name, X and y: Friedman's, and the folder's CSV files, whose last column is y."""
    X = np.random.default_rng(0).uniform(size=(500 if QUICK else 5000, 10))
    yield "Friedman", pd.DataFrame(X), friedman(X) + np.random.default_rng(1).normal(size=len(X))
    for path in sorted(folder.glob("*.csv*")) if folder else ():
        table = pd.read_csv(path)
        yield path.name.partition(".")[0], table.iloc[:, :-1], table.iloc[:, -1]


def grown(X, y):
    """The seconds for a row of `explain` and of `predict`, and the number of terms."""
    model = nlt.fit_sparse(X, y, loss="logistic" if has_labels(y) else "squared")
    return *per_row(model, X.sample(scaled(ROWS) // 4, replace=True, random_state=0)), len(model.w)


def catboost(X, y):
    """The seconds for a row of its SHAP values, with its defaults."""
    from catboost import Pool

    peer, gaps = fitted_catboost(X, y)
    sample = X.fillna(gaps).sample(PEER_ROWS, replace=True, random_state=0)
    rows = Pool(sample, cat_features=list(gaps))
    call = functools.partial(peer.get_feature_importance, rows, "ShapValues", thread_count=1)
    return cpu_seconds(call) / PEER_ROWS


class Explain:
    params, param_names, unit = [SHAPES], ["(d, Q)"], "ratio"

    def track_time_over_that_of_predict(self, shape):
        ours, predict = dense(shape)
        return ours / predict


def track_explain_over_predict_of_a_grown_model():
    ours, predict, _ = grown(*next(tables(None))[1:])
    return ours / predict
