"""When a model's tests would mislead, and the notes in which `describe` says so."""

import numpy as np

from nltfast._algebra.marginals import two_valued
from nltfast._losses import Huber, Quantile
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import Array

_FIT_AGAIN = "Fit the model again to get them."
NO_FREEDOM = (
    "The fit has no rows to spare for measuring the noise. Use more rows or a lower Q; sample "
    "weights count as repeats, so scale relative ones to a mean of 1."
)
# A sandwich wants this many rows on either side of the fit, for each term.
_ROWS_BEYOND = 5
_MOST_NAMED = 8


def _is_penalized(fitted: Fitted) -> bool | None:
    """An older file shows a penalty only where its objective can be held against its error."""
    if fitted.statistics:
        return fitted.statistics.penalized
    if fitted.classes is not None:
        return None
    return bool(fitted.report.loss > fitted.E_in.mean() * (1 + 1e-12))


def why_no_tests(fitted: Fitted) -> str:
    """Empty if it has them."""
    if fitted.learner == "sparse":
        return (
            "The terms were chosen for how well they fit these rows, so any would look "
            "significant. To test them, fit them to other rows."
        )
    if penalized := _is_penalized(fitted):
        return (
            "The penalty pulls the weights towards 0, by an amount that no standard error "
            "measures. To test them, fit without alpha and l1."
        )
    if fitted.class_weight is not None and fitted.covariance:
        return (
            "Class weights count as repeats of rows that were seen only once, so the standard "
            "errors are not those of this data. To test the terms, fit without class_weight."
        )
    if fitted.loss.name not in ("squared", "zero-one") and not fitted.report.converged:
        return "The fit reached no optimum; its warning says why."
    if fitted.covariance is None:
        return _why_no_errors(fitted)
    if penalized is None:
        return f"This model's file does not say whether its fit had a penalty. {_FIT_AGAIN}"
    return "" if fitted.covariance.freedom > 0 else NO_FREEDOM


def _why_no_errors(fitted: Fitted) -> str:
    if isinstance(fitted.loss, Huber | Quantile):
        wider = ", or a larger threshold" * isinstance(fitted.loss, Huber)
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


def _notes_on_few_rows(fitted: Fitted, rows: float) -> list[str]:
    quantile = getattr(fitted.loss, "quantile", 0.5)
    for_each_term = _ROWS_BEYOND / min(quantile, 1 - quantile)
    if rows < (wanted := round(for_each_term * fitted.report.rank)):
        return [f"With under {wanted:,} rows, these intervals may well be too narrow."]
    if not isinstance(fitted.loss, Quantile):
        return []
    # The density of the noise at a level is measured on that level's rows alone.
    low, high, mean, deviation = fitted.domain[:4]
    share = np.minimum(mean - low, high - mean) / np.where(high > low, high - low, np.nan)
    rare = two_valued(low, high, mean, deviation) & (np.round(rows * share) < round(for_each_term))
    names = [fitted.schema.inputs[j] for j in np.flatnonzero(rare)]
    if not names:
        return []
    listed = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
    return [
        f"These inputs set under {for_each_term:,.0f} rows apart, so intervals and p-values that "
        f"rest on them may well be too small: {listed}."
    ]


def notes_on(fitted: Fitted, obstacle: str, r2: Array) -> list[str]:
    notes = [f"There are no p-values or intervals. {obstacle}"] if obstacle else []
    if isinstance(fitted.loss, Huber | Quantile) and fitted.statistics and not obstacle:
        notes += _notes_on_few_rows(fitted, fitted.statistics.observations)
    if fitted.deferred and not fitted.covariance:
        notes.append("A fit of this width computes standard errors only once `stderr` is read.")
    if fitted.statistics is None and (fitted.report.dropped or np.isnan(r2).all()):
        notes.append(f"This model's file is too old to hold R² or aliases. {_FIT_AGAIN}")
    return notes + [f"Warning: {message}" for message in fitted.report.warnings]
