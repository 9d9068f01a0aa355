"""Pickles of sweeps from release 0.1 look for their rows' classes here."""

import dataclasses
from typing import Any

from nltfast._algebra.terms import AllTerms
from nltfast._learn.outcome import Outcome
from nltfast._learn.sweep import validation
from nltfast._learn.sweep.validation import Estimate
from nltfast._model.formats import decode_model
from nltfast._support.errors import AccuracyWarning, ConvergenceWarning


class Candidate:
    def __new__(cls, Q: int, alpha: float, D: int, old: Any, error: Estimate, problem: str) -> Any:
        return validation.Candidate(Q, alpha, D, old and _outcome(old), error, error, problem)


def _outcome(old: Any) -> Outcome:
    """`old` is a `Fitted` with the fields of model format 1."""
    terms, report = old.basis.terms, dataclasses.asdict(old.report)
    header = {"version": 1, "learner": old.learner, "Q": terms.Q, "schema": old.schema._asdict()}
    arrays = {
        **vars(old),
        **vars(old.basis),
        **(old.uncertainty._asdict() if old.uncertainty else {}),
    }
    arrays["terms"] = None if isinstance(terms, AllTerms) else terms.identity
    present = {name: value for name, value in arrays.items() if value is not None}
    unsolved = old.learner == "logreg" and not old.report.converged
    warnings = tuple(map(ConvergenceWarning if unsolved else AccuracyWarning, old.report.warnings))
    return Outcome(decode_model({**header, "report": report}, present), warnings)
