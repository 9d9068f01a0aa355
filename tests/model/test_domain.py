"""Rows outside the data get a warning, and rows like it get none."""

import itertools
import pickle
import warnings

import numpy as np
import pytest

import nltfast as nlt

K = np.arange(200)
A = np.linspace(-1, 1, 200)
CUBE = np.vstack([list(itertools.product([-1.0, 1], repeat=3)), np.zeros((4, 3))])
FITS = {
    "linreg": nlt.fit_linreg,
    "ridge": lambda X, y, Q: nlt.fit_linreg(X, y, Q, alpha=1),
    "terms": lambda X, y, Q: nlt.fit_linreg(X, y, terms=nlt.exponents(X.shape[1], Q)[::-1]),
    "logreg": lambda X, y, Q: nlt.fit_logreg(X, np.cos(11 * K) > 0, Q),
    "pocket": lambda X, y, Q: nlt.fit_pocket(X, y > 0, Q, max_updates=3),
    "sweep": lambda X, y, Q: nlt.sweep_Q(X, y, Q + 1).model(Q),
}


def test_aliased_terms():
    y = 10 - 5 * CUBE[:, 1] ** 2 + 0.01 * (-1.0) ** np.arange(12)
    model = nlt.fit_linreg(CUBE, y, 2)
    model.predict(np.vstack([CUBE, [0.5, -0.5, 0.5]]))
    for score in (model.predict, model.predict_interval, lambda X: model.error(X, [10, 5])):
        with pytest.warns(nlt.ExtrapolationWarning, match="cannot tell .* 1 row.*from row 1"):
            score([[0, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_logreg])
def test_a_penalty_does_not_hide_aliases(fit):
    model = fit(CUBE, CUBE[:, 1] ** 2, 2, alpha=0.5)
    model.predict(CUBE / 2)
    with pytest.warns(nlt.ExtrapolationWarning):
        model.predict([[0, 1, 0]])


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize(
    ("X", "outside", "Q"),
    [
        (np.c_[A, A + 0.01 * np.sin(7 * K)], [1, -1], 4),
        (
            np.c_[A, np.sin(K), A + np.sin(K) + 0.01 * np.sin(7 * K)] * 50 + 1e6,
            [1e6, 1e6, 1.00005e6],
            1,
        ),
        (np.c_[A, A**2 + 0.005 * np.sin(7 * K)], [0, 1], 2),
    ],
    ids=["line", "plane", "parabola"],
)
def test_inside_each_range_but_outside_the_data(fit, X, outside, Q):
    model = pickle.loads(pickle.dumps(fit(X, A + 0.1 * np.cos(11 * K), Q)))
    many = np.tile(X, (50, 1))
    model.predict(many)
    many[7777] = outside
    with pytest.warns(nlt.ExtrapolationWarning, match="outside the training data.*from row 7777"):
        model.predict(many)


DRAWS = {
    "normal": lambda random, n: random.normal(size=(n, 3)),
    "uniform": lambda random, n: random.uniform(size=(n, 3)),
    "log-normal": lambda random, n: random.lognormal(size=(n, 3)),
    "one-hot": lambda random, n: np.c_[
        random.normal(size=n), np.eye(3)[random.integers(3, size=n)]
    ],
    "correlated": lambda random, n: random.normal(size=(n, 1)) + 0.01 * random.normal(size=(n, 3)),
    "rare baseline": lambda random, n: np.eye(3)[
        random.choice(3, n, p=[0.5, 0.5 - 9 / n, 9 / n]), :2
    ],
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_rows_like_the_data_seldom_raise_an_alarm(draw, random):
    alarms = []
    for rows, Q, _ in itertools.product([50, 500, 20_000], [1, 2, 3], range(4)):
        X = draw(random, rows)
        model = nlt.fit_linreg(X, random.normal(size=rows), Q)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.predict(np.vstack([X, draw(random, 500)]))
        alarms += caught
    assert len(alarms) <= 1


@pytest.mark.parametrize("fit", [nlt.fit_linreg, lambda X, y, Q: nlt.fit_logreg(X, y % 1 > 0.5, Q)])
@pytest.mark.parametrize(("copy", "Q"), [(lambda c: 1.8 * c + 32, 1), (lambda c: c * c / 7, 2)])
def test_a_column_computed_in_float32(fit, copy, Q):
    celsius = np.linspace(-5, 35, 200)
    X, y = np.c_[celsius, copy(celsius)], celsius + np.sin(7 * K)
    with pytest.warns(nlt.AccuracyWarning, match="rounding of float32"):
        fit(X.astype(np.float32), y, Q)
    fit((X + np.c_[0 * K, 0.01 * np.cos(K)]).astype(np.float32), y, Q)
