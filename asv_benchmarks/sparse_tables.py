"""`fit_sparse` beside gradient boosting on classes, and on a table with categories."""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

import nltfast as nlt

from .measure import timed
from .sparse import friedman, uci_set
from .workloads import QUICK

# With fewer rows, one fifth says too little, so each is held out in turn.
FEW_ROWS = 1600


def labelled_sets(data):
    """Each set's name, X and labels: scikit-learn's own, and those that the folder holds."""
    for name in ("breast_cancer", "wine", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    if data is None:
        return
    default = pd.read_csv(data / "tables/Default.csv")
    X = np.column_stack([default.student == "Yes", default.balance, default.income])
    yield "Default", X, (default.default == "Yes").to_numpy()
    for name, pattern, delimiter in [
        ("banknote", "tables/data_banknote_authentication.txt", ","),
        ("ex2data2", "course/ex2data2.txt", ","),
        ("hw1_18", "course/hw1_18_*.dat", None),
        ("hw4", "course/hw4_*.dat", None),
    ]:
        rows = np.vstack([np.loadtxt(p, delimiter=delimiter) for p in sorted(data.glob(pattern))])
        yield name, rows[:, :-1], rows[:, -1]
    for path in sorted(data.glob("uci/*.data.csv.gz")):
        X, y, _ = uci_set(path, 0)
        yield f"{path.name.partition('.')[0]}, cut", X, y > np.median(y)


def log_losses(X, y):
    """Means over held-out fifths: our log loss, default boosting's, our terms and our seconds."""
    fifth, results = np.random.default_rng(0).permutation(len(y)) % 5, []
    for held in range(5 if len(y) < FEW_ROWS and not QUICK else 1):
        test, train = fifth == held, (X[fifth != held], y[fifth != held])
        model, taken = timed(lambda train=train: nlt.fit_sparse(*train, loss="logistic"))
        peer = HistGradientBoostingClassifier(random_state=0).fit(*train)
        losses = (log_loss(y[test], m.predict_proba(X[test])) for m in (model, peer))
        results.append((*losses, len(model.w), taken))
    return np.mean(results, axis=0)


def bikeshare(data, fifth, loss="squared"):
    """Our test RMSE, default boosting's, our terms and our seconds, on the table as it comes."""
    table = pd.read_csv(data / "tables/Bikeshare.csv").drop(columns=["casual", "registered"])
    y, test = table.pop("bikers"), np.arange(len(table)) % 5 == fifth
    table = table.astype({"mnth": "category", "weathersit": "category"})
    model, taken = timed(lambda: nlt.fit_sparse(table[~test], y[~test], loss=loss))
    peer = HistGradientBoostingRegressor(random_state=0).fit(table[~test], y[~test])
    errors = (np.sqrt(np.mean((m.predict(table[test]) - y[test]) ** 2)) for m in (model, peer))
    return *errors, len(model.w), taken


class SparseClasses:
    timeout = 300

    def track_log_loss_over_boosting(self):
        random = np.random.default_rng(0)
        X = random.uniform(size=(500 if QUICK else 5000, 10))
        ours, theirs, *_ = log_losses(X, friedman(X) + random.logistic(size=len(X)) > 14)
        return ours / theirs
