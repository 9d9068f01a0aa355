"""Public data with answers computed elsewhere."""

import re

import numpy as np
import pytest

import nltfast as nlt

TEXTBOOK = {"standardize": False, "penalize_intercept": True}


def last_is_y(path, **options):
    table = np.loadtxt(path, **options)
    return table[:, :-1], table[:, -1]


def digits(values, certified):
    errors = np.abs(values - certified) / np.abs(certified)
    return -np.log10(max(errors.max(initial=0), 1e-16))


@pytest.mark.parametrize(
    "name", ["Filip", "Longley", "NoInt1", "Norris", "Pontius", "Wampler1", "Wampler2", "Wampler3"]
)
def test_nist(shared, name):
    path = shared / "nist" / f"{name}.dat"
    rows = re.findall(r"^ +B(\d+) +(\S+) +(\S+)", path.read_text(), re.MULTILINE)
    powers, weights, errors = np.array(rows, float).T
    table = np.loadtxt(path, skiprows=60)
    model = nlt.fit_linreg(table[:, 1:], table[:, 0], terms=None if name == "Longley" else powers)
    assert digits(model.w, weights) >= 13
    assert digits(model.stderr[errors > 0], errors[errors > 0]) >= 9


def test_perceptron(shared):
    X, y = last_is_y(shared / "course/hw1_15_train.dat")
    model = nlt.fit_pocket(X, y, init="zeros", order="cyclic", standardize=False)
    assert (model.report.iterations, model.E_in) == (45, 0)
    assert model.w == pytest.approx([-3, 3.0841436, -1.583081, 2.391305, 4.5287635], abs=1e-9)


@pytest.mark.parametrize(("updates", "expected"), [(50, 0.132), (100, 0.115)])
def test_pocket(shared, updates, expected):
    train, test = (last_is_y(shared / f"course/hw1_18_{part}.dat") for part in ("train", "test"))
    options = {"init": "zeros", "standardize": False, "max_updates": updates}
    errors = [nlt.fit_pocket(*train, seed=seed, **options).error(*test) for seed in range(2000)]
    assert np.mean(errors) == pytest.approx(expected, abs=0.003)


def test_ridge_classifier(shared):
    train, test = (last_is_y(shared / f"course/hw4_{part}.dat") for part in ("train", "test"))
    alphas = 10.0 ** np.arange(-10, 3)
    models = [nlt.fit_linreg(*train, alpha=a, classify=True, **TEXTBOOK) for a in alphas]
    training = [3, 3, 3, 6, 7, 6, 6, 6, 6, 7, 7, 10, 48]
    assert [200 * model.E_in for model in models] == pytest.approx(training)
    testing = [20, 20, 20, 15, 16, 16, 16, 16, 16, 16, 20, 45, 261]
    assert [1000 * model.error(*test) for model in models] == pytest.approx(testing)

    options = {"alphas": alphas, "classify": True, **TEXTBOOK}
    folded = nlt.sweep_Q(*train, [1], shuffle=False, **options).table
    assert 200 * folded["E_in"] == pytest.approx(training)
    assert 200 * folded["E_val"] == pytest.approx([10, 10, 6, 7, 7, 7, 7, 7, 7, 7, 7, 12, 58])
    held_out = nlt.sweep_Q(*train, [1], validation=test, **options).table
    assert 1000 * held_out["E_val"] == pytest.approx(testing)


def test_penalised_logistic(shared):
    X, y = last_is_y(shared / "course/ex2data2.txt", delimiter=",")
    model = nlt.fit_logreg(X, y, 6, alpha=0.5, standardize=False)
    assert model.E_in == pytest.approx(20 / 118)
    assert model.report.loss == pytest.approx(0.52900273, abs=1e-8)


def test_leave_one_out(shared):
    mpg, power = np.loadtxt(shared / "tables/Auto.csv", delimiter=",", skiprows=1, usecols=(0, 3)).T
    expected = [24.23151352, 19.24821312, 19.33498406, 19.42443031, 19.03321385]
    expected += [18.97864366, 18.83304507, 18.96115071, 19.06862998, 19.49093230]
    sweep = nlt.sweep_Q(power, mpg, range(1, 11), cv="loo")
    assert sweep.table["E_val"] == pytest.approx(expected, abs=1e-8)
    assert sweep.best_Q == 2


def test_airfoil(shared):
    X, y = last_is_y(shared / "tables/airfoil_self_noise.dat")
    expected = [23.03274726, 16.88594668, 11.43612132, 6.85743464]
    models = [nlt.fit_linreg(X, y, Q) for Q in range(1, 5)]
    assert [model.E_in for model in models] == pytest.approx(expected, abs=1e-8)
    assert (models[-1].report.rank, models[-1].report.dropped) == (125, ("x3^4",))
    assert nlt.sweep_Q(X, y, range(1, 5)).table["E_in"] == pytest.approx(expected, abs=1e-8)


def test_banknotes(shared):
    X, y = last_is_y(shared / "tables/data_banknote_authentication.txt", delimiter=",")
    model = nlt.fit_logreg(X, y)
    assert model.report.loss == pytest.approx(0.01818173, abs=1e-8)
    assert model.E_in * len(y) == pytest.approx(11)
    with pytest.warns(nlt.ConvergenceWarning, match="is separable"):
        assert nlt.fit_logreg(X, y, 2).E_in == 0
        assert nlt.sweep_Q(X, y, 3, learner="logreg").table["E_in"][2:].tolist() == [0, 0]
