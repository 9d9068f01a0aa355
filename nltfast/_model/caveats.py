"""When a model's tests would mislead, and the notes in which `describe` says so."""

from collections.abc import Iterator

import numpy as np

from nltfast._model.fitted import Fitted
from nltfast._model.tables import abridged
from nltfast._support.arrays import Array

_FIT_AGAIN = "Fit the model again to get them."
NO_FREEDOM = (
    "The fit has no rows to spare for measuring the noise. Use more rows or a lower Q. With "
    "repeats=True, it is the total weight that must exceed the number of terms."
)


def term_freedom(fitted: Fitted) -> Array:
    """Each term's own degrees of freedom: 0 for no test, and infinite where the usual one holds."""
    own = fitted.statistics.term_freedom
    return np.full(len(fitted.kept), np.inf) if own is None else own


def allows_F(fitted: Fitted) -> bool:
    usual = np.isinf(term_freedom(fitted)[int(fitted.basis.terms.has_constant) :]).all()
    return bool(usual) and fitted.statistics.allows_F


def why_no_tests(fitted: Fitted) -> str:
    """Empty if it has them."""
    loss = fitted.loss
    if fitted.learner == "sparse":
        return (
            "The terms were chosen for how well they fit these rows, so any would look "
            "significant. To test them, fit them to other rows."
        )
    penalized = fitted.statistics.penalized
    if penalized:
        return (
            "The penalty pulls the weights towards 0, by an amount that no standard error "
            "measures. To test them, fit without alpha and l1."
        )
    if fitted.class_weight is not None and fitted.covariance:
        return (
            "Class weights count as repeats of rows that were seen only once, so the standard "
            "errors are not those of this data. To test the terms, fit without class_weight."
        )
    needs_optimum = (loss.is_likelihood or loss.smoothing) and not loss.is_quadratic
    if needs_optimum and not (fitted.report.converged or fitted.statistics.unbounded):
        return "The fit reached no optimum; its warning says why."
    if fitted.covariance is None:
        return _why_no_errors(fitted)
    if penalized is None:
        return f"This model's file does not say whether its fit had a penalty. {_FIT_AGAIN}"
    return "" if fitted.covariance.freedom > 0 else NO_FREEDOM


def _why_no_errors(fitted: Fitted) -> str:
    if fitted.loss.smoothing:
        wider = ", or a larger threshold" if fitted.loss.smoothing.width else ""
        return (
            "Beside the rows that the fit meets exactly, too few show how sharp its minimum is. "
            f"Use more rows or fewer terms{wider}."
        )
    if fitted.loss.joint:
        return (
            "They need the whole Hessian, which a fit of so many terms and classes does not "
            "form. Use fewer of either, or fit two classes at a time."
        )
    return (
        f"Fits by the {fitted.loss.name} loss have no standard errors. To see how far the "
        "weights scatter, fit rows that are drawn from these with replacement."
    )


def _notes_on_terms(fitted: Fitted, names: tuple[str, ...]) -> Iterator[str]:
    held = fitted.held[fitted.basis.terms.listed]
    if held.any():
        listed = abridged([names[k] for k in np.flatnonzero(held)])
        yield f"These weights are at their bounds, and count as given, with no test: {listed}."
    freedom = np.where(held, np.inf, term_freedom(fitted)[fitted.basis.terms.listed])
    untested = abridged([names[k] for k in np.flatnonzero(freedom == 0)])
    if untested and fitted.statistics.unbounded:
        yield f"These terms have no test, since the data sets their weights no limit: {untested}."
    elif untested:
        yield f"These terms have no test, since their rows are too few to show noise: {untested}."
    few = np.flatnonzero(np.isfinite(freedom) & (freedom > 0))
    if len(few):
        listed = abridged([f"{names[k]} ({freedom[k]:.2g})" for k in few])
        yield (
            "These terms rest on few rows, so their p-values and intervals are by Student's t with "
            f"their own degrees of freedom: {listed}."
        )


def notes_on(fitted: Fitted, names: tuple[str, ...], obstacle: str, r2: Array) -> list[str]:
    if obstacle:
        notes = [f"There are no p-values or intervals. {obstacle}"]
    else:
        notes = list(_notes_on_terms(fitted, names))
    if fitted.deferred and not fitted.covariance:
        notes.append("A fit of this width computes standard errors only once `stderr` is read.")
    is_old = np.isnan(fitted.statistics.y_mean).any()
    if is_old and (fitted.report.dropped or np.isnan(r2).all()):
        notes.append(f"This model's file is too old to hold R^2 or aliases. {_FIT_AGAIN}")
    return notes + [f"Warning: {message}" for message in fitted.report.warnings]
