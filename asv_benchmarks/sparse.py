"""`fit_sparse` beside gradient boosting and OpenTURNS, and on equations that are known."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from sklearn.ensemble import HistGradientBoostingRegressor

import nltfast as nlt

from .measure import extra_megabytes, seconds, timed
from .workloads import QUICK, cases, scaled


def against_boosting(X, y, test):
    """Our test RMSE, default boosting's, our seconds, those of 1,000 trees, and our terms."""
    train = X[~test], y[~test]
    model, ours = timed(lambda: nlt.fit_sparse(*train))
    default = HistGradientBoostingRegressor(random_state=0).fit(*train)
    long = HistGradientBoostingRegressor(max_iter=5 if QUICK else 1000, early_stopping=False)
    errors = (np.sqrt(np.mean((m.predict(X[test]) - y[test]) ** 2)) for m in (model, default))
    return *errors, ours, timed(lambda: long.fit(*train))[1], len(model.w)


def uci_set(path, split):
    """From a folder of NAME.data.csv.gz and NAME.test_mask.csv.gz, with the target last."""
    table = np.loadtxt(path, delimiter=",")
    masks = np.loadtxt(str(path).replace(".data.", ".test_mask."), delimiter=",")
    return table[:, :-1], table[:, -1], masks[:, split] == 1


def ishigami(X):
    return np.sin(X[:, 0]) * (1 + X[:, 2] ** 4 / 10) + 7 * np.sin(X[:, 1]) ** 2


def borehole(X):
    radius, influence, upper, upper_head, lower, lower_head, length, conductivity = X.T
    spread = np.log(influence / radius)
    resistance = spread * (1 + upper / lower) + 2 * length * upper / (radius**2 * conductivity)
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance


def wing(X):
    area, fuel, aspect, degrees, pressure, taper, thickness, load, gross, paint = X.T
    cosine = np.cos(np.pi / 180 * degrees)
    parts = [
        area,
        fuel,
        aspect / cosine**2,
        pressure,
        taper,
        100 * thickness / cosine,
        load * gross,
    ]
    logarithm = np.log(parts).T @ [0.758, 0.0035, 0.6, 0.006, 0.04, -0.3, 0.49]
    return 0.036 * np.exp(logarithm) + area * paint


def friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]


# The function, the runs, the degree that OpenTURNS gets, and the low and high ends of the inputs.
FUNCTIONS = {
    "ishigami": (ishigami, 100, 12, [-np.pi] * 3, [np.pi] * 3),
    "borehole": (
        borehole,
        200,
        5,
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    ),
    "wing": (
        wing,
        200,
        4,
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    ),
    "friedman": (friedman, 200, 3, [0] * 30, [1] * 30),
}


def openturns(X, y, degree, low, high):
    """Its sparse Legendre expansion, by LARS with the corrected leave-one-out error."""
    import openturns as ot

    inputs = ot.JointDistribution([ot.Uniform(a, b) for a, b in zip(low, high, strict=True)])
    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * len(low))
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    terms = ot.FixedStrategy(basis, nlt.dimension(len(low), degree))
    chaos = ot.FunctionalChaosAlgorithm(
        X, y[:, None], inputs, terms, ot.LeastSquaresStrategy(selection)
    )
    chaos.run()
    return lambda new: np.ravel(chaos.getResult().getMetaModel()(new))


def surrogate(name, fit=lambda X, y, *_: nlt.fit_sparse(X, y).predict):
    """The medians over three seeds of the share of the variance that is missed, and of the time."""
    function, runs, degree, low, high = FUNCTIONS[name]
    test, results = np.random.default_rng(100).uniform(low, high, (4000, len(low))), []
    for seed in cases(0, 1, 2):
        X = np.random.default_rng(seed).uniform(low, high, (runs, len(low)))
        predict, taken = timed(lambda X=X: fit(X, function(X), degree, low, high))
        results.append(
            (np.mean((predict(test) - function(test)) ** 2) / function(test).var(), taken)
        )
    return np.median(results, axis=0)


def lorenz():
    """The number of weights that are not 0, and the worst share by which a true one is missed."""
    true = {(0, "x0"): -10, (0, "x1"): 10, (1, "x0"): 28, (1, "x1"): -1, (1, "x0 x2"): -1}
    true |= {(2, "x2"): -8 / 3, (2, "x0 x1"): 1}

    def slopes(_, s):
        return np.array([10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]])

    states = solve_ivp(slopes, (0, 50), [-8, 8, 27], t_eval=np.arange(5000) / 100, rtol=1e-9).y
    y = slopes(0, states).T
    y += 0.01 * y.std(axis=0) * np.random.default_rng(0).normal(size=y.shape)
    model = nlt.fit_sparse(states.T, y, 5, basis="raw")
    found = {
        (t, name): w
        for name, row in zip(model.term_names, model.w, strict=True)
        for t, w in enumerate(row)
    }
    return np.count_nonzero(model.w), max(abs(found.get(at, 0) / w - 1) for at, w in true.items())


def planted():
    """The terms that are wrong or missed, the time over that of XᵀX, and the megabytes."""
    random, d = np.random.default_rng(0), 20 if QUICK else 1000
    X, j = random.normal(size=(500 if QUICK else 5000, d)), random.permutation(d)
    terms = [
        j[[*at]]
        for at in (
            [0],
            [1],
            [2, 2],
            [0, 3],
            [4, 5],
            [6, 7],
            [8, 9],
            [4, 5, 10],
            [6, 7, 11],
            [12, 12, 12],
        )
    ]
    y = sum(random.uniform(0.5, 1.5) * X[:, term].prod(axis=1) for term in terms)
    y += random.normal(0, 0.1, len(X))
    results = []
    megabytes = extra_megabytes(
        lambda: results.extend(timed(lambda: nlt.fit_sparse(X, y, 3, basis="raw")))
    )
    true = {tuple(np.bincount(term, minlength=d)) for term in terms}
    wrong = len(true ^ set(map(tuple, results[0].terms)))
    return wrong, results[1] / seconds(lambda: X.T @ X), megabytes


def noise():
    """The test error over that of the mean, on pure noise."""
    X, y = np.random.default_rng(0).normal(size=(2, 4000, 10))
    model = nlt.fit_sparse(X[:2000], y[:2000, 0])
    return model.error(X[2000:], y[2000:, 0]) / np.mean((y[2000:, 0] - y[:2000, 0].mean()) ** 2)


def from_a_file(rows):
    """Megabytes and seconds, for Friedman's function of ten inputs with noise."""
    with tempfile.TemporaryDirectory() as folder:
        random, count = np.random.default_rng(0), scaled(rows) // 10
        for part in range(10):
            X = random.uniform(size=(count, 10))
            np.save(Path(folder, f"{part}.npy"), np.c_[X, friedman(X) + random.normal(size=count)])
        nlt.fit_sparse(X[:200], friedman(X[:200]))
        return timed(lambda: extra_megabytes(lambda: nlt.fit_sparse(nlt.scan(folder, target=-1))))


class Surrogates:
    params, param_names, unit = [cases(*FUNCTIONS)], ["function"], "of the variance"

    def track_error(self, name):
        return surrogate(name)[0]


class Sparse:
    timeout = 300

    def track_rmse_over_boosting(self):
        random = np.random.default_rng(0)
        X = random.uniform(size=(500 if QUICK else 5000, 10))
        y = friedman(X) + random.normal(size=len(X))
        ours, theirs, *_ = against_boosting(X, y, np.arange(len(X)) % 5 == 0)
        return ours / theirs

    def track_worst_weight_of_lorenz(self):
        return lorenz()[1]

    def track_planted_time_over_gram(self):
        return planted()[1]

    def track_error_on_noise_over_the_mean(self):
        return noise()

    def track_megabytes_from_a_file(self):
        return from_a_file(10**6)[0]
