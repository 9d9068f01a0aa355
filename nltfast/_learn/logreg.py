"""Logistic regression by Newton's method, whose Hessian is a pass of weighted moments."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.exponents import choose_terms
from nltfast._algebra.factor import Factor
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.rank import raw_zero_correction
from nltfast._algebra.reduction import Reduction
from nltfast._algebra.systems import System
from nltfast._algebra.terms import Terms
from nltfast._learn.ladder import CHOLESKY_LIMIT, Care, Ladder
from nltfast._learn.results import Origin, covariance_root, delivered
from nltfast._learn.solution import Solution, Task
from nltfast._learn.survey import require_room, take_survey
from nltfast._model.fitted import Fitted, Uncertainty
from nltfast._model.model import Model
from nltfast._passes.errors import SumErrors
from nltfast._passes.labels import with_classes
from nltfast._passes.newton import NewtonStep
from nltfast._passes.runner import CHECKPOINT_SECONDS, Execution, Runner, running
from nltfast._passes.sums import SumProducts, Triangularize
from nltfast._sources.reader import Reader
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.errors import non_negative, whole_number
from nltfast._support.pairs import as_pair

TOL, MAX_ITER = 1e-10, 100


def fit_logreg(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    alpha: float = 0.0,
    penalize_intercept: bool = False,
    standardize: bool = True,
    sample_weight: Any = None,
    terms: Any = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Model:
    """Minimise Σ weight·ln(1 + exp(-y·w·Φ_Q(x))) + alpha·‖w‖², with y as ±1.

    This is scikit-learn's ``LogisticRegression(C=1 / (2 * alpha))``.

    Parameters
    ----------
    X, Q, alpha, penalize_intercept, standardize, sample_weight, terms
        As in `fit_linreg`.
    y : array of shape (N,)
        Any two labels. The larger is the positive class.
    tol : float
        The last Newton step is one that promises less than this share of the objective.
    max_iter : int
        The most Newton steps, each of which is a pass over the data.
    threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.

    Returns
    -------
    Model

    Warns
    -----
    ConvergenceWarning
        If the classes are separable at alpha=0, or the steps ran out.

    Examples
    --------
    >>> model = nlt.fit_logreg([0, 0, 0, 0, 1, 1], ["no", "no", "no", "yes", "no", "yes"])
    >>> model.predict_proba([0]).round(6)
    array([[0.75, 0.25]])
    """
    alpha = non_negative("alpha", alpha)
    learner = Logistic.checked(penalize_intercept, standardize, tol, max_iter)
    reader = open_labelled(X, y, sample_weight)
    chosen = choose_terms(reader.width, Q, terms)
    learner.require_suitable(reader, chosen)
    options = {"learner": "logreg", "Q or terms": chosen, "alpha": alpha, **learner._asdict()}
    execution = Execution(threads, progress, checkpoint, checkpoint_every)
    with running(reader, execution, options) as runner:
        fitted = learner.train(with_classes(runner), chosen, alpha)
    return delivered(fitted)


class Logistic(NamedTuple):
    penalize_intercept: bool
    standardize: bool
    tol: float
    max_iter: int

    @classmethod
    def checked(
        cls,
        penalize_intercept: bool = False,
        standardize: bool = True,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
    ) -> "Logistic":
        limits = non_negative("tol", tol), whole_number("max_iter", max_iter, 1)
        return cls(bool(penalize_intercept), bool(standardize), *limits)

    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        require_room(terms)

    def train(
        self, runner: Runner, terms: Terms, alpha: float, below: Fitted | None = None
    ) -> Fitted:
        # Newton's first step from zero is this ridge fit, doubled. It also settles the rank.
        survey, task = take_survey(runner, terms), Task(terms.Q, 8 * alpha)
        ladder = Ladder(
            runner, survey, Penalty(self.penalize_intercept, self.standardize), Care.START
        )
        start = ladder.solve(terms, [task])[task]
        newton = _Newton(runner, start)
        w, point, objectives, warning = self._descend(newton, 2 * start.weights[0, 0], alpha)
        if warning == _SEPARABLE and below is not None:
            w, objectives[-1] = newton.stretched(w, below.report.loss * survey.weight())
        w = w + raw_zero_correction(start.basis, start.equations.factor, w[:, None])[:, 0]
        errors = runner.run(SumErrors(start.basis, w[None, None], "mistakes"))
        root = covariance_root(start.basis, point.factor, point.system, alpha > 0)[0]
        history = tuple(objective / survey.weight() for objective in objectives)
        return Origin.of(runner, survey).fitted(
            "logreg",
            start.basis,
            as_pair(w[None]),
            start.kept,
            errors.mean()[0],
            Uncertainty(root, np.ones(1), np.asarray(np.inf)),
            solver=f"newton, {point.solver}",
            condition=point.factor.condition(terms.D),
            converged=warning is None,
            iterations=len(history) - 1,
            loss=history[-1],
            warnings=(warning,) if warning else tuple(start.rank_doubts("Lower Q.")),
            history=history,
        )

    def _descend(
        self, newton: "_Newton", w: Array, alpha: float
    ) -> tuple[Array, "_Point", list[float], str | None]:
        """The last weights, the last point seen, the objectives, and why it is no optimum."""
        point = newton.examine(w)
        objectives, promises = [point.objective], []
        while True:
            promises.append(point.promise)
            if point.separates and not alpha:
                return point.w, point, objectives, _SEPARABLE
            if point.promise <= max(self.tol, 1e-15) * point.objective:
                w = point.w + point.step
                # So short a step keeps its promise to the last digit.
                near = point.promise <= TOL * point.objective
                last = point.objective - point.promise if near else newton.objectives(w[None])[0]
                if last > point.objective:
                    w, last = point.w, point.objective
                crawling = near and not alpha and _shrink_steadily(promises)
                return w, point, [*objectives, last], _PARTLY_SEPARABLE if crawling else None
            if len(objectives) > self.max_iter:
                return point.w, point, objectives, _OUT_OF_STEPS.format(self.max_iter)
            if (better := newton.advance(point)) is None:
                return point.w, point, objectives, _STUCK
            point = better
            objectives.append(point.objective)


def _shrink_steadily(promises: list[float]) -> bool:
    """Near an optimum they square; while weights run off to infinity they fall by a factor e."""
    last = promises[-4:]
    return len(last) == 4 and all(0.15 * a < b for a, b in itertools.pairwise(last))


class _Point(NamedTuple):
    w: Array
    objective: float
    step: Array
    promise: float
    """What the step would gain if the objective were quadratic."""
    separates: bool
    factor: Factor
    system: System
    solver: str


class _Newton:
    def __init__(self, runner: Runner, start: Solution) -> None:
        self._runner, self._start, self._basis = runner, start, start.basis
        self._triangular = start.reduction.triangular
        ridge = start.equations.penalty
        # The objective holds half the square of this times w.
        self._penalty = None if ridge is None else ridge / 2

    def _penalties(self, weights: Array) -> Any:
        return 0.0 if self._penalty is None else np.sum((weights @ self._penalty.T) ** 2, -1) / 2

    def objectives(self, weights: Array) -> list[float]:
        losses = self._runner.run(SumErrors(self._basis, weights[:, None], "logistic")).total
        return (losses.reshape(-1) + self._penalties(weights)).tolist()

    def examine(self, w: Array, ceiling: float = math.inf) -> _Point:
        start, no_centre = self._start, np.zeros(1)
        job = (Triangularize if self._triangular else SumProducts)(self._basis, no_centre)
        reduced, loss, unseparated = self._runner.run(NewtonStep(job, w))
        reduction = Reduction(self._basis, no_centre, reduced.values)
        system, objective = reduction.training(), float(loss + self._penalties(w))
        factor, projections = system.factorize(
            self._penalty, w[:, None], start.equations.resolution, ~start.kept
        )
        sound = factor.kept.sum() == start.rank and factor.amplification(len(w)) <= CHOLESKY_LIMIT
        if not (sound or self._triangular) and objective <= ceiling:
            self._triangular = True
            return self.examine(w)
        step, promise = factor.weights(projections)[:, 0], float(np.sum(projections**2)) / 2
        return _Point(
            w, objective, step, promise, not unseparated, factor, system, reduction.solver
        )

    def stretched(self, w: Array, ceiling: float) -> tuple[Array, float]:
        """Weights that separate, doubled until their objective is under that of a lower degree."""
        weights = np.outer(2.0 ** np.arange(64), w)
        objectives = np.array(self.objectives(weights))
        first = np.argmax(objectives <= max(ceiling * (1 - 1e-9), objectives.min()))
        return weights[first], float(objectives[first])

    def advance(self, point: _Point) -> _Point | None:
        """The full step if it gains, or else the best of ever shorter ones."""
        trial = self.examine(point.w + point.step, point.objective)
        if trial.objective <= point.objective * (1 + 1e-14) - 1e-4 * point.promise:
            return trial
        for halvings in np.arange(1, 49).reshape(-1, 8):
            weights = point.w + np.outer(0.5**halvings, point.step)
            objectives = np.nan_to_num(self.objectives(weights), nan=np.inf)
            if objectives.min() < point.objective:
                return self.examine(weights[objectives.argmin()])
        return None


_SEPARABLE = (
    "The data is separable at this degree, so the loss has no minimum. The model classifies every "
    "row correctly, but its probabilities mean nothing. Use an alpha above 0, or a lower Q."
)
_PARTLY_SEPARABLE = (
    "Part of the data is separable at this degree, so some weights grow without bound. "
    "Use an alpha above 0, or a lower Q."
)
_OUT_OF_STEPS = (
    "Logistic regression did not converge in max_iter={} steps. Raise max_iter, or use an alpha."
)
_STUCK = (
    "Logistic regression did not converge: rounding hides any further gain, as it does on nearly "
    "separable data. Use an alpha above 0, or a lower Q."
)
