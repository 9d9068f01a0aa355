"""From what a learner found to the model that the user gets."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.factor import Factor, cholesky
from nltfast._algebra.rank import raw_zero_correction
from nltfast._algebra.systems import System
from nltfast._learn.solution import TOLERATED, Solution
from nltfast._learn.survey import Survey
from nltfast._model.fitted import Fitted, Schema, Uncertainty
from nltfast._model.model import Model
from nltfast._model.report import Report
from nltfast._passes.runner import Runner
from nltfast._support.arrays import Array
from nltfast._support.errors import AccuracyWarning, ConvergenceWarning, warn


class Origin(NamedTuple):
    """What a model keeps of its data."""

    schema: Schema
    survey: Survey
    classes: Array | None
    missing: int
    passes: int

    @classmethod
    def of(cls, runner: Runner, survey: Survey) -> "Origin":
        schema, classes = Schema.of(runner.reader), runner.spec.classes
        if classes is not None:
            schema = schema._replace(target_shape=())
        return cls(schema, survey, classes, runner.missing, runner.passes)

    def fitted(
        self,
        learner: str,
        basis: Basis,
        weights: Array,
        kept: Array,
        E_in: Array,
        uncertainty: Uncertainty | None,
        **outcome: Any,
    ) -> Fitted:
        """`outcome` holds the fields of the report that only the learner knows."""
        report = Report(
            passes=self.passes,
            rank=int(kept.sum()),
            dropped=self.schema.dropped_names(basis.terms, kept),
            rows=self.survey.rows(),
            missing=self.missing,
            **outcome,
        )
        low, high = self.survey.low, self.survey.high
        return Fitted(
            learner,
            self.schema,
            basis,
            weights,
            kept,
            low,
            high,
            self.classes,
            E_in,
            report,
            uncertainty,
        )


def covariance_root(
    basis: Basis, factor: Factor, system: System, penalised: bool
) -> tuple[Array, float]:
    """A root of H⁻¹ZᵀZH⁻¹, and the effective number of terms."""
    root = factor.orthonormal(basis.terms.D)
    used = float(factor.kept[: basis.terms.D].sum())
    if penalised:
        share = system.seen_through(root)
        used = float(np.trace(share))
        root = root @ cholesky(share).root()
    return root + raw_zero_correction(basis, factor, root), used


def least_squares_model(
    origin: Origin,
    solution: Solution,
    E_in: Array,
    remedy: str = "Lower Q, use an alpha, or take logarithms of skewed inputs.",
) -> Fitted:
    equations, basis, weight = solution.equations, solution.basis, origin.survey.weight()
    root, used = covariance_root(basis, equations.factor, equations.system, solution.task.alpha > 0)
    freedom = weight - used
    variance = solution.training / (freedom if freedom > 0 else np.nan)
    return origin.fitted(
        "linreg",
        basis,
        solution.weights,
        solution.kept,
        E_in,
        Uncertainty(root, variance, np.asarray(freedom)),
        solver=solution.reduction.solver + " + refinement" * (solution.steps > 0),
        condition=equations.factor.condition(solution.D),
        converged=bool(solution.error <= TOLERATED),
        iterations=solution.steps,
        loss=float(np.mean(solution.training + solution.penalty()) / weight),
        warnings=tuple(solution.doubts(remedy)),
    )


def with_warnings(fitted: Fitted, warnings: Iterable[str]) -> Fitted:
    report = dataclasses.replace(fitted.report, warnings=(*fitted.report.warnings, *warnings))
    return dataclasses.replace(fitted, report=report)


def delivered(fitted: Fitted) -> Model:
    """The model, once its warnings are given."""
    unsolved = fitted.learner == "logreg" and not fitted.report.converged
    for message in fitted.report.warnings:
        warn(message, ConvergenceWarning if unsolved else AccuracyWarning)
    return Model(fitted)
