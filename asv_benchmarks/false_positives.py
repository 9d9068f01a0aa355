"""How often a test at the 5% level rejects a true null, and how often it finds a real effect.

`python -m asv_benchmarks.false_positives [trials [word ...]]` prints the table in the manual.
"""

import functools
import sys
import warnings

import numpy as np
from scipy.special import expit

import nltfast as nlt

# Each design gives X and options of the fit. The last term is the one that is tested.


def level(random, k, n=100):
    return np.c_[random.normal(size=n), np.arange(n) < k], {}


def baseline(random, k, n=100):
    """The first of three levels, from which the others are measured, has k rows."""
    rows = np.arange(n)
    return np.c_[random.normal(size=n), (rows >= k) & (rows % 2 == 0), (rows >= k) & (rows % 2)], {}


def product(random, k, n=100):
    """The last term is the slope's change in a level of k rows."""
    return level(random, k, n)[0], {"terms": [[0, 0], [1, 0], [0, 1], [1, 1]]}


def far_row(random, distance, n=100):
    X = random.normal(size=(n, 2))
    X[0, 1] = distance
    return X, {}


def skewed(random, n=100):
    return np.c_[random.normal(size=n), random.lognormal(size=n)], {}


def normal(random, n, d=2):
    return random.normal(size=(n, d)), {}


def square(random, n):
    return random.normal(size=(n, 1)), {"terms": [[0], [1], [2]]}


# Each kind of y draws it from the true score, and from the tested term.


def gaussian(random, score, term):
    return score + random.normal(size=len(score))


def unequal(random, score, term):
    """Up to three times the noise where the term is far from its median."""
    distance = np.minimum(np.abs(term - np.median(term)), 1)
    return score + (0.5 + distance) * random.normal(size=len(score))


def outliers(random, score, term):
    return score + random.standard_t(2, len(score))


def amounts(random, score, term, shape=1.0):
    return np.exp(score) * random.gamma(shape, size=len(score))


def counts(random, score, term, mean=2.7, theta=None):
    spread = 1 if theta is None else random.gamma(theta, 1 / theta, len(score))
    return random.poisson(mean * np.exp(np.minimum(score, 20)) * spread)


def zeros(random, score, term, shift=0.0):
    return np.maximum(score + shift + random.normal(size=len(score)), 0)


def events(random, score, term, base=0.0):
    return random.random(len(score)) < expit(base + score)


def classes(random, score, term):
    scores = np.c_[score, 0 * score, -score]
    return (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def of(function, *arguments, **options):
    return lambda random, *given: function(random, *given, *arguments, **options)


def glm(loss, **options):
    return functools.partial(nlt.fit_glm, loss=loss, **options)


HC1, HC3 = (functools.partial(nlt.fit_linreg, cov=cov) for cov in ("HC1", "HC3"))
HUBER, GAMMA, POISSON = map(glm, ("huber", "gamma", "poisson"))
MEDIAN, DECILE = glm("quantile"), glm("quantile", quantile=0.9)
SPREAD = of(counts, mean=10, theta=1)

CASES = {
    "Least squares, outliers; a level of 1 row": (nlt.fit_linreg, of(level, 1), outliers),
    "HC3; a level of 1 row": (HC3, of(level, 1), unequal),
    "HC3; a level of 3 rows": (HC3, of(level, 3), unequal),
    "HC1; a level of 2 rows": (HC1, of(level, 2), unequal),
    "HC1; a level of 5 rows": (HC1, of(level, 5), unequal),
    "HC1; a level of 12 rows": (HC1, of(level, 12), unequal),
    "HC1; a baseline of 2 rows": (HC1, of(baseline, 2), gaussian),
    "HC1; a slope in a level of 4 rows": (HC1, of(product, 4), unequal),
    "HC1; one row at 30 deviations": (HC1, of(far_row, 30), unequal),
    "HC1; a lognormal input": (HC1, skewed, unequal),
    "HC1; 20 inputs, 100 rows": (HC1, of(normal, 100, 20), unequal),
    "Huber; a level of 2 rows": (HUBER, of(level, 2), outliers),
    "Huber; a level of 7 rows": (HUBER, of(level, 7), outliers),
    "Huber; one row at 30 deviations": (HUBER, of(far_row, 30), outliers),
    "Huber; 15 rows": (HUBER, of(normal, 15), outliers),
    "Huber; half of y is 0": (HUBER, of(level, 100, 200), zeros),
    "Huber; counts of mean 0.6": (HUBER, of(level, 100, 200), of(counts, 0.6)),
    "Quantile 0.9; a level of 1 row": (DECILE, of(level, 1), gaussian),
    "Quantile 0.9; a level of 4 rows": (DECILE, of(level, 4), gaussian),
    "Quantile 0.9; a level of 20 rows": (DECILE, of(level, 20), gaussian),
    "Quantile 0.9; 60 rows": (DECILE, of(normal, 60), gaussian),
    "Quantile 0.99; 100 rows": (glm("quantile", quantile=0.99), of(normal, 100), gaussian),
    "Median; a baseline of 3 rows": (MEDIAN, of(baseline, 3), outliers),
    "Median; one row at 30 deviations": (MEDIAN, of(far_row, 30), outliers),
    "Median; counts, two levels": (MEDIAN, of(level, 100, 200), counts),
    "Median; counts, a number": (MEDIAN, of(normal, 200), counts),
    "Median; half of y is 0": (MEDIAN, of(level, 100, 200), zeros),
    "Gamma; a level of 2 rows": (GAMMA, of(level, 2), of(amounts, 0.5)),
    "Gamma; a level of 7 rows": (GAMMA, of(level, 7), of(amounts, 0.5)),
    "Gamma; 15 rows": (GAMMA, of(normal, 15), amounts),
    "Poisson; 100 rows": (POISSON, of(normal, 100), counts),
    "Poisson, mean 0.05; a level of 2 rows": (POISSON, of(level, 2, 400), of(counts, 0.05)),
    "Poisson, dispersion 1.6; 60 rows": (POISSON, of(normal, 60), of(counts, theta=4.5)),
    "Poisson, dispersion 11; 200 rows": (POISSON, of(normal, 200), SPREAD),
    "Poisson, dispersion 11; a square": (POISSON, of(square, 200), SPREAD),
    "Poisson, dispersion 11; a level of 2 rows": (POISSON, of(level, 2), SPREAD),
    "Logistic; a level of 3 rows": (nlt.fit_logreg, of(level, 3), events),
    "Logistic, 3% events; a level of 4 rows": (nlt.fit_logreg, of(level, 4, 400), of(events, -3.5)),
    "Softmax; a level of 6 rows": (nlt.fit_logreg, of(level, 6), classes),
}


def trial(case, seed, first, last):
    """The p-values of the first and the last term, and of all, at these weights of the two."""
    (fit, design, draw), random = CASES[case], np.random.default_rng(seed)
    X, options = design(random)
    term = np.prod(X ** options["terms"][-1], axis=1) if options else X[:, -1]
    y = draw(random, first * X[:, 0] + last * term, term)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nlt.ConvergenceWarning)
        found = fit(X, y, **options).describe()
    p = found.table["p"].reshape(len(found.table), -1)[:, 0]
    return p[1], p[-1], np.ravel(found.F_p)[0]


def rates(case, trials):
    """The shares of trials with p < 0.05, in the order of the table's columns."""

    def run(first, last, count):
        return np.transpose([trial(case, seed, first, last) for seed in range(count)])

    first, last, _ = run(0.5, 0, trials)
    _, alone, overall = run(0, 0, trials)
    real = run(0, 2, trials // 4)[1]
    shares = [np.mean(p < 0.05) for p in (alone, last, overall, first, real)]
    return [max(shares[:2]), *shares[2:]]


if __name__ == "__main__":
    for case in CASES:
        if all(word in case for word in sys.argv[2:]):
            shares = rates(case, int(sys.argv[1]) if sys.argv[1:] else 200)
            print(f"| {case} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)
