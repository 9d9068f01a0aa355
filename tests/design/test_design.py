"""Each pass of a Design against the matrix that it never builds."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._algebra.exponents import choose_terms
from nltfast._design.design import Design
from nltfast._losses import Logistic
from nltfast._passes import job
from nltfast._passes.runner import Execution, running
from nltfast._solvers.class_systems import in_unknowns
from nltfast._solvers.objective import TotalLoss
from nltfast._sources.folds import GivenFolds
from nltfast._sources.source import open_labelled

RANDOM = np.random.default_rng(0)
X = np.sort(RANDOM.normal(size=(900, 3)), axis=0) * [1, 1e-3, 50] + [0, 2, 1e6]
X[:, 0], Y = RANDOM.normal(size=900), RANDOM.choice([-1.0, 1.0], 900)
WEIGHT, FOLD = RANDOM.uniform(0, 2, 900), RANDOM.integers(3, size=900)


@pytest.fixture(params=[(None, True), (None, False), ([[0, 0, 0], [2, 1, 0], [0, 0, 1]], True)])
def design(request, monkeypatch):
    monkeypatch.setattr(job, "_BLOCK_BYTES", 1)
    terms, for_gram = choose_terms(3, 2, request.param[0]), request.param[1]
    with running(open_labelled(X, Y, WEIGHT), Execution()) as runner:
        yield Design.of(runner, terms, GivenFolds(3, FOLD), for_gram=for_gram)


def matrix(design):
    return naive.phi((X - design.basis.centre) * design.basis.gain, terms=design.terms.table)


def test_marginals(design):
    for marginals, rows in [
        (design.marginals, FOLD < 9),
        (design.statistics.outside[1], FOLD != 1),
    ]:
        mean = np.average(X[rows], axis=0, weights=WEIGHT[rows])
        variance = np.average((X[rows] - mean) ** 2, axis=0, weights=WEIGHT[rows])
        assert_allclose([marginals.mean, marginals.deviation**2], [mean, variance], rtol=1e-10)
        assert (marginals.rows, marginals.weight) == (rows.sum(), pytest.approx(WEIGHT @ rows))
        assert np.array_equal([marginals.low, marginals.high], [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("method", [Design.gram, Design.qr])
def test_gram_matrices_by_fold_and_degree(design, method):
    for part in (design, design.up_to(1)):
        Z, systems = matrix(part), method(part)
        assert_allclose(systems.training(2).gram(), Z.T * (WEIGHT * (FOLD != 2)) @ Z, atol=1e-9)
        assert_allclose(systems.held_out(2).gram(), Z.T * (WEIGHT * (FOLD == 2)) @ Z, atol=1e-9)


def test_a_loss_and_its_derivatives(design, random):
    Z, w = matrix(design), random.normal(size=design.terms.D)
    wrong, total = 1 / (1 + np.exp(Y * (Z @ w))), WEIGHT @ np.logaddexp(0, -Y * (Z @ w))
    assert_allclose(design.losses(Logistic(), w[None]), total)
    objective = TotalLoss(design, Logistic())
    point = objective.at(w[None])
    assert_allclose([point.value, *point.gradient[0]], [total, *-(WEIGHT * Y * wrong) @ Z])
    for by_qr in (False, True):
        systems = objective.newton_sums(w[None], by_qr).systems
        half_hessian = in_unknowns(design.basis, systems, 1).gram()
        assert_allclose(2 * half_hessian, Z.T * (WEIGHT * wrong * (1 - wrong)) @ Z, atol=1e-9)


@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_logreg, nlt.fit_pocket])
@pytest.mark.parametrize("power", [1, 2])
def test_few_terms_of_many_inputs(random, fit, power):
    wide, y = random.normal(size=(50, 30_000)), random.choice([-1, 1], 50)
    terms = np.zeros((3, 30_000), int)
    terms[1, 7], terms[2, -1] = 1, power
    narrow = fit(wide[:, [7, -1]], y, terms=terms[:, [7, -1]])
    assert_allclose(fit(wide, y, terms=terms).w, narrow.w, rtol=1e-9)
