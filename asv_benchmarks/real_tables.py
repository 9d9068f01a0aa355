"""`fit_sparse` beside CatBoost, LightGBM and EBM, with their defaults, on all cores."""

import importlib.util
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import nltfast as nlt

from .measure import extra_megabytes, seconds, timed
from .sparse import friedman
from .workloads import QUICK, scaled


def split(path, seed):
    """Up to 10,000 rows to train on and 20,000 to test on, of a table that ends with y."""
    table = pd.read_csv(path)
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))]
    y, rows = table.pop(table.columns[-1]), min(10_000, int(0.7 * len(table)))
    return table[:rows], y[:rows], table[rows : rows + 20_000], y[rows : rows + 20_000]


def has_labels(y):
    return not pd.api.types.is_numeric_dtype(y)


def text_columns(X):
    return list(X.select_dtypes(exclude=["number", "bool"]))


def fitted_catboost(X, y):
    """The model, and what fills the gaps of each column of text."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    gaps = dict.fromkeys(text_columns(X), "(missing)")
    kind = CatBoostClassifier if has_labels(y) else CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False)
    return model.fit(X.fillna(gaps), y, cat_features=list(gaps)), gaps


# Each of these fits, and returns what predicts a number or the probabilities from a frame.


def ours(X, y, **options):
    warnings.simplefilter("ignore", nlt.ExtrapolationWarning)  # Test rows have new levels.
    loss = "logistic" if has_labels(y) else "squared"
    model = nlt.fit_sparse(X, y, loss=loss, **options)
    predict = model.predict_proba if has_labels(y) else model.predict
    return predict


def catboost(X, y):
    model, gaps = fitted_catboost(X, y)
    predict = model.predict_proba if has_labels(y) else model.predict
    return lambda new: predict(new.fillna(gaps))


def lightgbm(X, y, monotone=None):
    from lightgbm import LGBMClassifier, LGBMRegressor

    levels = {name: X[name].dropna().unique() for name in text_columns(X)}

    def coded(table):
        codes = {name: pd.Index(own).get_indexer(table[name]) for name, own in levels.items()}
        return table.assign(**codes).to_numpy(float)

    directions = monotone and [monotone.get(name, 0) for name in X]
    kind = LGBMClassifier if has_labels(y) else LGBMRegressor
    model = kind(verbose=-1, monotone_constraints=directions)
    model.fit(coded(X), y, categorical_feature=[X.columns.get_loc(name) for name in levels])
    predict = model.predict_proba if has_labels(y) else model.predict
    return lambda new: predict(coded(new))


def ebm(X, y):
    """With 2 of its 14 bags, which already take three times as long as CatBoost."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    def plain(table):
        return table.astype(dict.fromkeys(text_columns(X), object))

    kind = ExplainableBoostingClassifier if has_labels(y) else ExplainableBoostingRegressor
    model = kind(outer_bags=2, n_jobs=-1).fit(plain(X), y.to_numpy())
    predict = model.predict_proba if has_labels(y) else model.predict
    return lambda new: predict(plain(new))


FITS = {
    "CatBoost": catboost,
    "nltfast": ours,
    "pairs": lambda X, y: ours(X, y, max_inputs=2),
    "30 terms": lambda X, y: ours(X, y, max_terms=30),
    "LightGBM": lightgbm,
    "EBM": ebm,
}
_PACKAGES = {"CatBoost": "catboost", "LightGBM": "lightgbm", "EBM": "interpret"}


def installed_fits():
    return [name for name in FITS if importlib.util.find_spec(_PACKAGES.get(name, "nltfast"))]


def contest(fit, X, y, test_X, test_y):
    """The test RMSE or log loss, and the seconds of the fit and of the prediction."""
    predict, taken = timed(lambda: fit(X, y))
    predicted = predict(test_X)
    if has_labels(y):
        error = log_loss(test_y, predicted, labels=sorted(set(y)))
    else:
        error = np.sqrt(np.mean((predicted - test_y.to_numpy()) ** 2))
    return error, taken, seconds(lambda: predict(test_X), 0.1)


# Directions that a person would state of these tables.
DIRECTIONS = {
    "adult": {"education_num": 1, "wrk_hrs_per_week": 1},
    "california": {"median_income": 1},
    "diamonds": {"carat": 1},
    "heloc": {"ExternalRiskEstimate": 1},
    "house_prices": {"GrLivArea": 1, "OverallQual": 1, "OverallCond": 1, "LotArea": 1},
    "used_cars": {"year": 1, "km_driven": -1},
}


def with_directions(path, seed):
    """Our error without the directions and with them, and LightGBM's likewise."""
    rows, directions = split(path, seed), DIRECTIONS[path.name.partition(".")[0]]
    return [
        contest(lambda X, y, fit=fit, own=own: fit(X, y, monotone=own), *rows)[0]
        for fit in (ours, lightgbm)
        for own in (None, directions)
    ]


def stepped(X):
    """Friedman's function with steps and kinks, which suit trees."""
    steps = 4 * (X[:, 5] > 0.6) * (X[:, 6] < 0.3) + np.floor(5 * X[:, 7]) * (X[:, 0] > 0.5)
    return friedman(X) + steps + 6 * np.abs(X[:, 8] - X[:, 9])


def many_rows(rows, peer):
    """The RMSE from the truth, the seconds and the megabytes of a fit from files, on all cores.

    LightGBM must load the files, and gets 300 trees.
    """
    random, count = np.random.default_rng(0), scaled(rows) // 10
    test = random.uniform(0.001, 0.999, (20_000, 10))
    nlt.fit_sparse(test[:300], stepped(test[:300]))
    with tempfile.TemporaryDirectory() as folder:
        for part in range(10):
            X = random.uniform(size=(count, 10))
            np.save(Path(folder, f"{part}.npy"), np.c_[X, stepped(X) + random.normal(0, 2, count)])

        def fit():
            if not peer:
                return nlt.fit_sparse(nlt.scan(folder, target=-1))
            from lightgbm import LGBMRegressor

            table = np.vstack([np.load(path) for path in Path(folder).iterdir()])
            return LGBMRegressor(n_estimators=300, verbose=-1).fit(table[:, :-1], table[:, -1])

        results = []
        megabytes = extra_megabytes(lambda: results.extend(timed(fit)))
    model, taken = results
    return np.sqrt(np.mean((model.predict(test) - stepped(test)) ** 2)), taken, megabytes


class Tables:
    """A made table with steps, text and gaps, since the public ones are not part of the project."""

    timeout = 300

    def track_log_loss(self):
        random, rows = np.random.default_rng(0), 600 if QUICK else 10_000
        X, town = random.uniform(size=(rows, 10)), random.integers(0, 30, rows)
        y = pd.Series(stepped(X) + town % 3 + random.logistic(size=rows) > 18).astype(str)
        X[random.random(X.shape) < 0.02] = np.nan
        table = pd.DataFrame(X).add_prefix("x").assign(town=np.char.add("t", town.astype(str)))
        return contest(ours, table[::2], y[::2], table[1::2], y[1::2])[0]
