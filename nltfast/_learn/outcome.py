"""From a solver's Solution to the Fitted record that a Model holds."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from nltfast._algebra.marginals import Marginals
from nltfast._algebra.systems import Triangle
from nltfast._design.design import Design
from nltfast._learn.fit_statistics import fit_statistics
from nltfast._learn.learners import Learner
from nltfast._learn.means import with_means
from nltfast._learn.relations import domain_of
from nltfast._losses import Loss
from nltfast._model.covariance import Covariance
from nltfast._model.deferred import Deferred, affordable
from nltfast._model.domain import Domain
from nltfast._model.fit_statistics import FitStatistics
from nltfast._model.fitted import Fitted, Schema
from nltfast._model.minimum import Minimum
from nltfast._model.model import Model
from nltfast._model.report import Report
from nltfast._model.sandwiches import Errors, errors_at, misfit
from nltfast._model.term_freedom import unbounded_terms
from nltfast._passes.classes import class_weight_of
from nltfast._solvers.solver import RidgeSolver, Solution, Stop
from nltfast._support.arrays import Array
from nltfast._support.double_double import as_dd
from nltfast._support.errors import warn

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
    domain, copies = domain_of(
        solution, design.statistics, systems, design.sample, runner.subsample()
    )
    if copies:
        names = ", ".join(solution.basis.terms.name(term, schema.inputs) for term in copies[:5])
        solution = dataclasses.replace(solution, doubts=(*solution.doubts, _COPIES.format(names)))
    reported = solution
    if runner.warnings:  # The user has had these already.
        reported = dataclasses.replace(solution, doubts=(*runner.warnings, *solution.doubts))
    passes = runner.passes
    statistics = fit_statistics(learner, solution, design.statistics, runner)
    fitted = assemble(
        learner,
        reported,
        statistics,
        error_sums,
        design.marginals,
        domain,
        schema,
        classes,
        passes=passes,
        missing=runner.missing,
    )
    if solution.factorization is not None and not loss.is_quadratic:
        fitted = _with_errors(fitted, design.in_basis(solution.basis), solution)
    if loss.is_likelihood and not (loss.is_quadratic or loss.classifies):
        fitted = _with_misfit(fitted, design.in_basis(solution.basis))
    if loss.classifies:
        fitted = dataclasses.replace(fitted, class_weight=class_weight_of(runner))
    if solution.defers_errors and (loss.is_likelihood or loss.smoothing) and not loss.joint:
        # A model should not keep the data alive where the errors could not be computed anyway.
        feasible = not solution.rows and affordable(design.terms)
        assert isinstance(learner.solver, RidgeSolver)
        deferred = Deferred(
            learner.solver.alpha,
            learner.solver.penalty,
            solution.rows,
            runner.reader if feasible else None,
        )
        fitted = dataclasses.replace(fitted, deferred=deferred)
    return Outcome(with_means(fitted, runner), solution.warnings)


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
    loss, w_dd = solution.loss or learner.loss, as_dd(solution.w)
    if solution.w_residue is not None:
        w_dd[1] = solution.w_residue
    report = Report(
        **solution.progress._asdict(),
        passes=passes,
        rank=solution.rank,
        dropped=schema.dropped_names(terms, kept),
        condition=factorization.cholesky.condition(terms.D) if factorization else math.nan,
        converged=solution.stop is Stop.CONVERGED,
        loss=solution.objective / weight,
        rows=marginals.rows,
        missing=missing,
        warnings=tuple(map(str, solution.warnings)),
    )
    return Fitted(
        learner=learner.name,
        loss=loss,
        schema=schema,
        basis=solution.basis,
        w=w_dd,
        kept=kept,
        domain=domain,
        classes=classes,
        E_in=error_sums / weight,
        report=report,
        covariance=_covariance(loss, solution, statistics.observations, weight),
        held_out_errors=solution.held_out_errors,
        statistics=statistics,
    )


def _with_errors(fitted: Fitted, design: Design, solution: Solution) -> Fitted:
    """With the covariance and the corrections of its tests that take passes of their own."""
    loss, statistics, factorization = fitted.loss, fitted.statistics, solution.factorization
    assert factorization is not None
    w = solution.w if loss.joint else solution.w[0]
    by_qr = isinstance(factorization.system, Triangle)
    minimum = Minimum(
        design,
        w,
        factorization.P,
        fitted.kept,
        by_qr,
        statistics.repeats,
        factorization.cholesky.held,
        half_hessian=factorization.system,
    )
    passes, errors = design.runner.passes, Errors(fitted.covariance, {})
    if loss.smoothing or (loss.is_likelihood and not loss.classifies):
        errors = errors_at(minimum, loss, fitted.covariance)
    statistics = statistics._replace(**errors.findings)
    if errors.covariance and solution.stop in (Stop.UNBOUNDED, Stop.VANISHING):
        others = np.inf if statistics.term_freedom is None else statistics.term_freedom
        freedom = np.where(unbounded_terms(minimum, loss), 0.0, others)
        statistics = statistics._replace(term_freedom=freedom, unbounded=True)
    passes = fitted.report.passes + design.runner.passes - passes
    report = dataclasses.replace(fitted.report, passes=passes)
    return dataclasses.replace(
        fitted, covariance=errors.covariance, statistics=statistics, report=report
    )


def _with_misfit(fitted: Fitted, design: Design) -> Fitted:
    """With the deviance and the dispersion, by a pass of their own if the errors took none."""
    statistics, w = fitted.statistics, fitted.w[0]
    if statistics.deviance is not None or len(w) > 1:
        return fitted
    # The trials of a row share one proportion, which is one observation of its spread.
    repeats = statistics.repeats and not fitted.loss.weighs_trials
    minimum = Minimum(design, w[0], None, fitted.kept & (w[0] != 0), False, repeats)
    statistics = statistics._replace(**misfit(minimum, fitted.loss))
    if fitted.held_out_errors:  # Terms that were chosen and shrunk leave no known freedom.
        statistics = statistics._replace(pearson_dispersion=None)
    report = dataclasses.replace(fitted.report, passes=fitted.report.passes + 1)
    return dataclasses.replace(fitted, statistics=statistics, report=report)


def _covariance(
    loss: Loss, solution: Solution, observations: float, weight: float
) -> Covariance | None:
    """Where the solver's own factor gives it."""
    unit = weight / observations
    if solution.class_roots is not None:
        return Covariance.of(solution.class_roots, math.inf, None, unit)
    has_squares = loss.is_quadratic and solution.training_loss is not None
    if solution.factorization is None or loss.joint or not (has_squares or loss.knows_dispersion):
        return None
    root, used = solution.factorization.covariance_root(solution.basis)
    squares = solution.training_loss if has_squares else None
    return Covariance.of(root, observations - used, squares, unit)
