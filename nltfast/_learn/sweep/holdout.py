"""Which rows a sweep holds out, and the runners of those and of the others."""

from typing import Any, NamedTuple

import numpy as np

from nltfast._design.design import Design
from nltfast._passes.runner import Runner
from nltfast._passes.splits import CrossValidation, Split
from nltfast._sources.folds import Folds
from nltfast._sources.reader import Reader
from nltfast._sources.roles import offsets_among
from nltfast._sources.source import Source, open_labelled


class Holdout(NamedTuple):
    """Folds, or separate rows, or splits that are not folds, or with none, leave-one-out."""

    folds: Folds | None = None
    rows: Runner | None = None
    splits: tuple[Split, ...] = ()

    @classmethod
    def of(cls, scheme: CrossValidation, runner: Runner) -> "Holdout":
        splits = scheme.splits(runner)
        return cls(splits=tuple(splits)) if isinstance(splits, list) else cls(splits)

    @property
    def leaves_one_out(self) -> bool:
        return self == Holdout()

    def __str__(self) -> str:
        if self.folds is not None:
            return f"{self.folds.count}-fold cross-validation"
        if self.splits:
            return f"{len(self.splits)} split(s) into training and test rows"
        return "leave-one-out" if self.rows is None else "the validation rows"


def open_validation(validation: Any, training: Reader) -> Reader | None:
    if validation is None:
        return None
    if isinstance(validation, Source):
        validation = (validation, None)
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ValueError("validation must be a pair (X, y), or a Source from nltfast.scan.")
    X, y = validation
    reader = open_labelled(X, y, offset=None, exposure=None)
    if bool(offsets_among(reader.roles)) != bool(offsets_among(training.roles)):
        raise ValueError(
            "The training and the validation rows must both have an offset or an exposure, or "
            "neither. Name its column with validation=scan(..., offset=, exposure=)."
        )
    return reader


def filled_folds(design: Design) -> list[int]:
    """The folds that have rows of some weight."""
    if design.folds is None:
        return []
    filled, rows = np.flatnonzero(design.statistics.fold_rows).tolist(), design.runner.rows()
    if rows < design.folds.count or len(filled) < 2:
        raise ValueError(
            f"{rows} row(s), in {len(filled)} fold(s), are too few for {design.folds.count}-fold "
            "cross-validation. Use a lower cv, or more rows."
        )
    return filled
