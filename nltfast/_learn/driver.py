"""The fit driver: from a learner and the user's data, through a Design, to a Model."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.marginals import Marginals
from nltfast._algebra.systems import Triangle
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design
from nltfast._design.maps.learning import with_maps
from nltfast._design.maps.request import Request
from nltfast._design.maps.terms import terms_for
from nltfast._learn.fit_statistics import fit_statistics
from nltfast._learn.learners import Learner
from nltfast._learn.noise import Noise
from nltfast._learn.relations import domain_of
from nltfast._losses import Loss
from nltfast._model.covariance import Covariance
from nltfast._model.deferred import Deferred, affordable
from nltfast._model.domain import Domain
from nltfast._model.fit_statistics import FitStatistics
from nltfast._model.fitted import Fitted, Schema
from nltfast._model.model import Model
from nltfast._model.report import Report
from nltfast._model.sandwiches import Sandwich, has_sandwich
from nltfast._passes.classes import class_weight_of
from nltfast._passes.runner import Execution, Runner, running, serial_runner
from nltfast._solvers.costs import by_cost
from nltfast._solvers.small import is_small, solve_small
from nltfast._solvers.solver import Solution, Stop
from nltfast._sources.reader import Reader
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.errors import Overflow, warn, whole_number
from nltfast._support.pairs import as_pair

_COPIES = (
    "Earlier terms give {} to within the rounding of float32, so the weights fit that rounding "
    "and mean nothing. Leave out the columns that are computed from others, or use an alpha."
)


class Outcome(NamedTuple):
    """A fit, with the warnings that the user is yet to get."""

    fitted: Fitted
    warnings: tuple[Warning, ...]

    def model(self) -> Model:
        for warning in self.warnings:
            warn(str(warning), type(warning))
        return Model(self.fitted)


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
) -> Model:
    learner = noise.suited(learner) if noise else learner
    reader, chooses = open_labelled(X, y, sample_weight), learner.solver.chooses_terms
    request, Q = Request.of(reader, maps, missing, chooses), 0 if chooses else whole_number("Q", Q)
    # With maps, the inputs and so the terms are known only after a pass.
    chosen = None if request else _suitable_terms(learner, reader, Q, terms)
    if chosen and not noise and (small := _fit_small(learner, reader, chosen, execution)):
        return small.model()
    asked = chosen or (Q, np.array(terms if terms is not None else []))
    options = {"learner": learner.name, "Q or terms": asked, **learner.options}
    options |= {"sigma or cov": noise} if noise else {}
    with running(reader, execution, {**options, "maps or missing": request or maps}) as runner:
        runner = noise.weighing(runner) if noise else runner
        runner = with_maps(runner, request, learner.loss.classifies)
        chosen = chosen or _suitable_terms(learner, runner.reader, Q, terms)
        if chooses:
            own = request.left_to_choose(runner.reader) if request else maps
            learner = learner.with_options(maps=own)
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
    with np.errstate(all="ignore"):
        solved = (runner := serial_runner(reader, execution)) and solve_small(runner, terms)
        return conclude(learner, *solved) if solved else None


def _suitable_terms(learner: Learner, reader: Reader, Q: int, table: Any) -> Terms:
    options = vars(learner.solver)
    terms = terms_for(reader, Q, table, penalized=bool(options.get("alpha") or options.get("l1")))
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
        if (solution := solver.solve(design, learner.loss, lower)).stop is Stop.CONVERGED:
            break
    if not (math.isfinite(solution.objective) and np.isfinite(solution.w).all()):
        raise Overflow(f"The {learner.loss.name} loss left float64's range. Rescale X and y.")
    return design, solution


def conclude(
    learner: Learner, design: Design, solution: Solution, error_sums: Array | None = None
) -> Outcome:
    """`error_sums` are the sums behind E_in. A pass measures them unless they are known."""
    loss, runner = solution.loss or learner.loss, design.runner
    if error_sums is None and loss.error == loss:
        error_sums = solution.training_loss
    if error_sums is None:
        error_sums = (
            design.in_basis(solution.basis).losses(loss.error, solution.w[None]).total[0, 0]
        )
    schema, classes = Schema.of(runner.reader), runner.spec.classes
    schema = schema if classes is None else schema.of_scores(classes)
    systems = design.gram() if design.for_gram else None
    domain, copies = domain_of(solution, design.statistics, systems, design.sample)
    if copies:
        names = ", ".join(solution.basis.terms.name(term, schema.inputs) for term in copies[:5])
        solution = dataclasses.replace(solution, doubts=(*solution.doubts, _COPIES.format(names)))
    reported = solution
    if runner.warnings:  # The user has had these already.
        reported = dataclasses.replace(solution, doubts=(*runner.warnings, *solution.doubts))
    sandwich = _sandwich(loss, design, solution)
    data = design.marginals, domain, schema, classes, runner.passes, runner.missing
    statistics = fit_statistics(learner, solution, design.statistics, runner)
    fitted = assemble(learner, reported, statistics, error_sums, *data)
    if sandwich:
        fitted = dataclasses.replace(fitted, covariance=sandwich)
    if (class_weight := class_weight_of(runner)) is not None:
        fitted = dataclasses.replace(fitted, class_weight=class_weight)
    if solution.deferred_penalty and (loss.distribution or has_sandwich(loss)) and not loss.joint:
        # A model should not keep the data alive where the errors could not be computed anyway.
        feasible = not solution.rows and affordable(design.terms)
        deferred = Deferred(
            *solution.deferred_penalty, solution.rows, runner.reader if feasible else None
        )
        fitted = dataclasses.replace(fitted, deferred=deferred)
    return Outcome(fitted, solution.warnings)


def assemble(
    learner: Learner,
    solution: Solution,
    statistics: FitStatistics,
    error_sums: Array,
    marginals: Marginals,
    domain: Domain,
    schema: Schema,
    classes: Array | None,
    passes: int,
    missing: int,
) -> Fitted:
    terms, weight, factorization = solution.basis.terms, marginals.weight, solution.factorization
    kept = np.ones(terms.D, bool) if solution.kept is None else solution.kept
    loss, pair = solution.loss or learner.loss, as_pair(solution.w)
    if solution.w_residue is not None:
        pair[1] = solution.w_residue
    report = Report(
        solver=solution.method,
        passes=passes,
        rank=solution.rank,
        dropped=schema.dropped_names(terms, kept),
        condition=factorization.cholesky.condition(terms.D) if factorization else math.nan,
        converged=solution.stop is Stop.CONVERGED,
        iterations=solution.iterations,
        loss=solution.objective / weight,
        rows=marginals.rows,
        missing=missing,
        warnings=tuple(map(str, solution.warnings)),
        history=solution.rounds.errors or tuple(each / weight for each in solution.history),
        sizes=solution.rounds.sizes,
        best_round=solution.rounds.best,
        relative_gradient=solution.relative_gradient,
    )
    return Fitted(
        learner=learner.name,
        loss=loss,
        schema=schema,
        basis=solution.basis,
        w=pair,
        kept=kept,
        domain=domain,
        classes=classes,
        E_in=error_sums / weight,
        report=report,
        covariance=_covariance(loss, solution, weight),
        residual_quantiles=solution.residual_quantiles,
        statistics=statistics,
    )


def _sandwich(loss: Loss, design: Design, solution: Solution) -> Covariance | None:
    """A covariance that takes passes of its own."""
    if not has_sandwich(loss) or (factorization := solution.factorization) is None:
        return None
    assert solution.kept is not None
    design, by_qr = design.in_basis(solution.basis), isinstance(factorization.system, Triangle)
    return Sandwich(design, solution.w[0], factorization.P, solution.kept, by_qr).covariance(loss)


def _covariance(loss: Loss, solution: Solution, weight: float) -> Covariance | None:
    if solution.class_roots is not None:
        return Covariance.of(loss, solution.class_roots, weight - solution.rank, None)
    if solution.factorization is None or loss.distribution is None or loss.joint:
        return None
    root, used = solution.factorization.covariance_root(solution.basis)
    if loss.distribution == "normal" and solution.training_loss is None:
        return None
    squares = solution.training_loss if solution.pearson is None else solution.pearson
    return Covariance.of(loss, root, weight - used, squares)
