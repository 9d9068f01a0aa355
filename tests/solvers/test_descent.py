"""The descent loop on its own: in memory, and on a Design with a ridge for each term."""

from dataclasses import dataclass

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import all_terms
from nltfast._design.design import Design
from nltfast._losses import Logistic
from nltfast._passes.runner import Execution, running
from nltfast._solvers.descent import Move, Objective, Point, Step, descend
from nltfast._solvers.lbfgs import LBFGS
from nltfast._solvers.objective import TotalLoss
from nltfast._solvers.solver import Stop
from nltfast._sources.source import open_labelled


class Hyperbola(Objective):
    """√(1 + w²). From |w| > 1, whole Newton steps diverge."""

    def at(self, w, origin=None):
        return Point(self, w, float(np.hypot(1, w).sum()), w / np.hypot(1, w))


@dataclass
class Newton(Step):
    sign: float = 1.0

    def propose(self, point):
        direction = -point.gradient * np.hypot(1, point.w) ** 3
        return Move(self.sign * direction, -float(point.gradient @ direction) / 2, 1e-12)


START = Hyperbola().at(np.array([30.0, -2.0]))


def test_the_line_search_tames_steps_that_would_diverge():
    descent = descend(Newton(), START, 100).finished()
    assert descent.stop is Stop.CONVERGED and (np.diff(descent.history) <= 0).all()
    assert_allclose([*descent.w, descent.history[-1]], [0, 0, 2], atol=1e-15)


@pytest.mark.parametrize(
    ("step", "stop", "steps"), [(Newton(), Stop.MAX_ITER, 2), (Newton(-1), Stop.NO_PROGRESS, 0)]
)
def test_a_descent_says_why_it_gave_up(step, stop, steps):
    descent = descend(step, START, 2).finished()
    assert (descent.stop, len(descent.history) - 1) == (stop, steps)


def test_lbfgs_from_a_poor_hessian_reaches_the_oracles_minimum(random):
    X = random.normal(size=(300, 2))
    y, terms = np.sign(X[:, 0] * X[:, 1] + random.logistic(size=300)), all_terms(2, 2)
    with running(open_labelled(X, y), Execution()) as runner:
        design = Design.of(runner, terms).in_basis(Basis.raw(terms))
        objective = TotalLoss(design, Logistic(), lambda w: w * [0, 2, 2, 2, 2, 2])
        start = objective.at(np.zeros((1, 6)))
        descent = descend(LBFGS(np.positive, 1e-16, rescale=True), start, 50)
    w, value = naive.logistic(naive.phi(X, 2), y, 2.0, None, False)
    assert descent.stop is Stop.CONVERGED
    assert_allclose([*descent.w[0], descent.history[-1]], [*w, value], atol=1e-7)
