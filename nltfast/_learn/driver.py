"""The fit driver: from a learner and the user's data, through a Design, to a Model."""

import math
from typing import Any

import numpy as np

from nltfast._algebra.terms import Terms
from nltfast._design.design import Design
from nltfast._design.maps.learning import with_maps
from nltfast._design.maps.request import Request
from nltfast._design.maps.terms import terms_for
from nltfast._learn.learners import Learner
from nltfast._learn.noise import Noise
from nltfast._learn.outcome import Outcome, conclude
from nltfast._model.model import Model
from nltfast._passes.runner import Execution, Runner, running, serial_runner
from nltfast._passes.splits import CrossValidation
from nltfast._solvers.costs import by_cost
from nltfast._solvers.small import is_small, solve_small
from nltfast._solvers.solver import Solution, Stop
from nltfast._sources.reader import Reader
from nltfast._sources.source import open_labelled
from nltfast._support.errors import Overflow, whole_number


def fit(
    learner: Learner,
    X: Any,
    y: Any = None,
    Q: int = 1,
    terms: Any = None,
    sample_weight: Any = None,
    execution: Execution = Execution(),
    maps: Any = None,
    missing: str = "error",
    noise: Noise | None = None,
    validation: CrossValidation | None = None,
    *,
    offset: Any = None,
    exposure: Any = None,
) -> Model:
    learner = noise.suited(learner) if noise else learner
    roles = validation.roles if validation else {}
    reader = open_labelled(X, y, sample_weight, offset=offset, exposure=exposure, **roles)
    chooses_terms = learner.solver.chooses_terms
    learner.require_roles_suit(reader)
    request = Request.of(reader, maps, missing, chooses_terms)
    Q = 0 if chooses_terms else whole_number("Q", Q)
    # With maps, the inputs and so the terms are known only after a pass.
    chosen = None if request else _suitable_terms(learner, reader, Q, terms)
    small = _fit_small(learner, reader, chosen, execution) if chosen and not noise else None
    if small:
        return small.model()
    asked = chosen or (Q, np.array(terms if terms is not None else []))
    options = {"learner": learner.name, "Q or terms": asked, **learner.options}
    options |= {"sigma or cov": noise} if noise else {}
    options |= validation.options if validation else {}
    with running(reader, execution, {**options, "maps or missing": request or maps}) as runner:
        runner = noise.weighing(runner) if noise else runner
        runner = with_maps(runner, request, learner.loss.classifies, chooses_terms)
        chosen = chosen or _suitable_terms(learner, runner.reader, Q, terms)
        if chooses_terms:
            learner = learner.with_options(
                maps=maps and "auto", cv=validation or learner.options["cv"]
            )
        runner = learner.with_targets(runner)
        design, solution = solve(learner, runner, chosen)
        outcome = conclude(learner, design, solution)
        if noise:
            outcome = outcome._replace(fitted=noise.applied(outcome.fitted, design, solution))
    return outcome.model()


def _fit_small(
    learner: Learner, reader: Reader, terms: Terms, execution: Execution
) -> Outcome | None:
    if learner.loss.classifies or not is_small(learner.solver, reader, terms):
        return None
    with np.errstate(under="ignore"):
        runner = serial_runner(reader, execution)
        solved = runner and solve_small(learner.with_targets(runner), terms, learner.solver)
        return conclude(learner, *solved) if solved else None


def _suitable_terms(learner: Learner, reader: Reader, Q: int, table: Any) -> Terms:
    terms = terms_for(reader, Q, table, learner.solver.is_penalized)
    learner.require_suitable(reader, terms)
    return terms


def solve(
    learner: Learner, runner: Runner, terms: Terms, lower: Solution | None = None
) -> tuple[Design, Solution]:
    reader = runner.reader
    for solver in by_cost(learner.solver, terms, runner.targets, runner.rows, reader.sparse):
        design = solver.first_pass(runner, terms)
        design.statistics.require_finite_powers(terms)
        design.require_domain(learner.loss)
        solution = solver.solve(design, learner.loss, lower)
        if solution.stop is Stop.CONVERGED and not solution.doubts:
            break
    if not (math.isfinite(solution.objective) and np.isfinite(solution.w).all()):
        raise Overflow(f"The {learner.loss.name} loss left float64's range. Rescale X and y.")
    return design, solution
