"""Which rows a sweep holds out: from its arguments `cv`, `groups` and `validation`."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.design import Design
from nltfast._passes.classes import class_numbers
from nltfast._passes.job import Job
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._sources.folds import (
    MOST_FOLDS,
    ConsecutiveFolds,
    Folds,
    GivenFolds,
    SeededFolds,
    Subset,
)
from nltfast._sources.frames import is_pandas
from nltfast._sources.reader import Reader
from nltfast._sources.source import Source, open_labelled
from nltfast._support.arrays import Array
from nltfast._support.errors import one_of, whole_number


class Split(NamedTuple):
    """The rows to fit on, and those to measure on."""

    train: Runner
    test: Runner

    @classmethod
    def of_fold(cls, runner: Runner, folds: Folds, fold: int) -> "Split":
        return cls(*(runner.with_spec(subset=Subset(folds, fold, held)) for held in (False, True)))


class Holdout(NamedTuple):
    """Folds, or separate rows, or splits that are not folds, or with none, leave-one-out."""

    folds: Folds | None = None
    rows: Runner | None = None
    splits: tuple[Split, ...] = ()

    def __str__(self) -> str:
        if self.folds is not None:
            return f"{self.folds.count}-fold cross-validation"
        if self.splits:
            return f"{len(self.splits)} split(s) into training and test rows"
        return "leave-one-out" if self.rows is None else "the validation rows"


def open_validation(validation: Any) -> Reader | None:
    if validation is None:
        return None
    if isinstance(validation, Source):
        validation = (validation, None)
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ValueError("validation must be a pair (X, y), or a Source from nltfast.scan.")
    return open_labelled(*validation)


class Splitter(NamedTuple):
    """An object with scikit-learn's method `split`, and the user's arguments for it."""

    splitter: Any
    X: Any
    y: Any
    groups: Any

    @property
    def identity(self) -> str:
        """For a checkpoint. Each pass is known by the rows that it takes."""
        return type(self.splitter).__name__

    def pairs(self, runner: Runner) -> list[tuple[Array, Array]]:
        X, y, rows = self.X, self.y, runner.rows()
        if self.groups is not None and len(self.groups) != rows:
            raise ValueError(
                f"groups has {len(self.groups)} entries, but the data has {rows} complete rows. "
                "Give one for each."
            )
        if not all(_is_at_hand(each, rows) for each in (X, y)):
            # scikit-learn's look at X for its length alone, so the rows can stay where they are.
            X, y = np.empty((rows, 0)), np.zeros(rows)
            positions, values = runner.run(ListTargets(runner.spec.classes is not None))
            y[positions.astype(np.intp)] = values
        return _listed_pairs(self.splitter.split(X, y, self.groups))


def _is_at_hand(values: Any, rows: int) -> bool:
    """Whether a splitter can have the user's own object, and so a frame's index and columns."""
    return (isinstance(values, np.ndarray) or is_pandas(values)) and len(values) == rows


@dataclass(frozen=True, eq=False)
class ListTargets(Job[Array]):
    """The position of each row that has some weight, above its class's number or first target."""

    classifies: bool

    label, cost, uses_positions, takes_csr = "targets", 1, True, True

    def step(self, block: Block) -> Array:
        values = class_numbers(block.y) if self.classifies else block.y[:, 0]
        return np.array([block.positions(), values], float)

    def merge(self, a: Array, b: Array) -> Array:
        return np.hstack([a, b])


Cv = int | str | Array | Splitter | list[tuple[Array, Array]]


def checked_cv(cv: Any, X: Any, y: Any, groups: Any) -> Cv:
    """A count of folds, "loo", each row's fold numbered from 0, a splitter, or its pairs."""
    if isinstance(cv, type):
        raise ValueError(
            f"cv is the class {cv.__name__}. Pass an instance, as in {cv.__name__}(5)."
        )
    if hasattr(cv, "split") and not isinstance(cv, str):
        return Splitter(cv, X, y, groups)
    if groups is not None:
        raise ValueError(
            "groups is for a splitter such as cv=GroupKFold(5). To hold out one group at a time, "
            "pass the groups as cv."
        )
    if isinstance(cv, str):
        return one_of("cv", cv, ("loo",))
    if isinstance(cv, Iterator) or (isinstance(cv, list | tuple) and any(map(_is_listing, cv[:1]))):
        return _listed_pairs(cv)
    if np.ndim(cv) == 0:
        count = cv = whole_number("cv", cv, 2)
    else:
        given = np.asarray(cv)
        if given.ndim != 1 or (given != given).any():
            raise ValueError("cv must hold one fold number for each row, with none missing.")
        labels, numbers = np.unique(given, return_inverse=True)
        count, cv = len(labels), numbers.astype(np.min_scalar_type(max(len(labels) - 1, 0)))
    if not 2 <= count <= MOST_FOLDS:
        raise ValueError(
            f"cv gives {count} fold(s), and a sweep takes 2 to {MOST_FOLDS}. Group the rows into "
            "that many, or for one fold a row pass cv='loo'."
        )
    return cv


def _is_listing(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _listed_pairs(given: Iterable[Any]) -> list[tuple[Array, Array]]:
    pairs: list[tuple[Array, Array]] = []
    for pair in itertools.islice(given, MOST_FOLDS + 1):
        if not _is_listing(pair) or len(pair) != 2:
            raise ValueError(f"Split {len(pairs)} of cv is not a pair (train, test) of rows.")
        pairs.append((np.asarray(pair[0]), np.asarray(pair[1])))
    if not pairs:
        raise ValueError("cv gives no split. A generator serves only once, so make it anew.")
    if len(pairs) > MOST_FOLDS:
        raise ValueError(
            f"cv gives over {MOST_FOLDS} splits, which is the limit. Use fewer, or for one split a "
            "row pass cv='loo'."
        )
    return pairs


def choose_holdout(runner: Runner, cv: Cv, shuffle: bool, seed: int) -> Holdout:
    if isinstance(cv, str):
        return Holdout()
    if isinstance(cv, int):
        return Holdout(SeededFolds(cv, seed) if shuffle else ConsecutiveFolds(cv, runner.rows()))
    if isinstance(cv, Splitter | list):
        return _of_pairs(runner, cv.pairs(runner) if isinstance(cv, Splitter) else cv)
    if len(cv) != runner.rows():
        raise ValueError(
            f"cv has {len(cv)} fold numbers, but the data has {runner.rows()} complete rows. "
            "Give one for each."
        )
    return Holdout(GivenFolds(int(cv.max()) + 1, cv))


def _of_pairs(runner: Runner, pairs: Sequence[tuple[Array, Array]]) -> Holdout:
    """Folds if the pairs are folds, since those can share their passes."""
    count, masks = len(pairs), []
    for number, pair in enumerate(pairs):
        places = (f"The {role} rows of split {number} of cv" for role in ("training", "test"))
        masks.append(tuple(map(_mask, pair, places, [runner.rows()] * 2)))
    times_held = sum(test.astype(np.int16) for _, test in masks)
    if np.all(times_held == 1) and all((train != test).all() for train, test in masks):
        numbers = np.empty(runner.rows(), np.min_scalar_type(count - 1))
        for fold, (_, test) in enumerate(masks):
            numbers[test] = fold
        return Holdout(GivenFolds(count, numbers))

    def within(mask: Array) -> Runner:
        return runner.with_spec(subset=Subset(GivenFolds(2, mask), 1, True))

    return Holdout(splits=tuple(Split(*map(within, pair)) for pair in masks))


def _mask(given: Array, place: str, rows: int) -> Array:
    if given.dtype == bool and given.shape == (rows,):
        given = np.flatnonzero(given)
    if not given.size:
        raise ValueError(f"{place} are none. Give at least one.")
    if given.ndim != 1 or given.dtype.kind not in "iu":
        raise ValueError(f"{place} must be row numbers, or a mask of all {rows} complete rows.")
    if len(outside := given[(given < 0) | (given >= rows)]):
        raise ValueError(
            f"{place} include {outside[0]}, but the data's complete rows are 0 to {rows - 1}."
        )
    mask = np.zeros(rows, bool)
    mask[given] = True
    if np.count_nonzero(mask) < len(given):
        raise ValueError(f"{place} repeat a row. List each once.")
    return mask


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
