"""The pieces of work that may run side by side. Each is a function of its fields and the data."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nltfast._algebra.orthonormal import Polynomials
from nltfast._solvers.growth.candidates import Limits
from nltfast._solvers.growth.equation import equations
from nltfast._solvers.growth.inputs import Inputs
from nltfast._solvers.growth.problem import Problem
from nltfast._solvers.growth.reweighted_equation import reweighted_equations
from nltfast._solvers.growth.reweighted_rounds import pruned, reweighted_fit, reweighted_rounds
from nltfast._solvers.growth.rounds import (
    EXACT,
    Fit,
    least_squares_fit,
    leave_one_out_error,
    linear_terms,
    ridge,
    rounds,
)
from nltfast._solvers.growth.sample import Sample
from nltfast._solvers.growth.selection import eliminated
from nltfast._support.arrays import Array

# Growth stops after this many rounds without progress, of which one at least has explored.
PATIENCE = 4
# A round makes progress if it takes the held-out error below this share of the least so far.
PROGRESS = 0.998
# With up to this many rows, the leave-one-out error is worth having, and cheap.
FEW_ROWS = 500


class Setting(NamedTuple):
    """What every task works on. `kinds` holds each input's kind of map."""

    problem: Problem
    target: int
    kinds: tuple[str | None, ...]
    sample: Sample
    limits: Limits

    @classmethod
    def of(cls, problem: Problem, inputs: Inputs, target: int, terms: int) -> "Setting":
        kinds, sample = inputs.maps.kinds, problem.sample(inputs.U, inputs.polynomials, target)
        return cls(problem, target, kinds, sample, problem.limits(len(kinds), terms))


@dataclass(frozen=True)
class _Task:
    """`key` tells the setting from all others of the same data."""

    setting: Setting = field(compare=False, repr=False)
    key: tuple[Any, ...] = field(init=False)

    def __post_init__(self) -> None:
        problem, target, kinds, _, limits = self.setting
        key = target, kinds, *limits, problem.options.cv, problem.options.seed
        object.__setattr__(self, "key", key)


class Path(NamedTuple):
    """Each round's size and held-out error, and the fit of the round with the least.

    Its `residuals` and `best_errors` are with the free inputs clipped, and with them left as they
    are. Outliers add `hopeless` to every error.
    """

    sizes: Array
    errors: Array
    terms: Array
    w: Array
    noise: Array
    residuals: Array
    best_errors: Array
    hopeless: Array
    leave_one_out: Array

    @property
    def fit(self) -> Fit:
        return Fit(self.terms, self.w, float(self.noise))


@dataclass(frozen=True)
class GrowFold(_Task):
    """Grow on a fold's training rows, from the best round of `start`, while that pays."""

    fold: int
    free: tuple[int, ...]
    start: Path | None
    result: ClassVar[Any] = Path

    @property
    def label(self) -> str:
        return f"growing terms, fold {self.fold + 1}"

    def run(self) -> Path:
        problem, _, _, sample, limits = self.setting
        train, held = problem.split(sample, self.fold)
        versions = self._held_out_versions(train, held)
        if self.start is None:
            path = self._grow(train, versions, None, [], [])
        else:
            sizes, errors = (each[: self.start.errors.argmin()].tolist() for each in self.start[:2])
            path = self._grow(train, versions, self.start.fit, sizes, errors)
        # Where many inputs each matter a little, no few of them lower the held-out error.
        if (terms := linear_terms(train, limits)) is not None:
            fit = least_squares_fit if problem.family.is_squared else reweighted_fit
            linear = fit(train, terms)
            if _is_progress(_validate(linear, versions), path.errors.min(), held):
                return self._grow(train, versions, linear, [1], [path.errors[0]])
        return path

    def _grow(
        self,
        train: Sample,
        versions: list[Sample],
        start: Fit | None,
        sizes: list[int],
        errors: list[float],
    ) -> Path:
        idle, least, squared = 0, np.inf, train.family.is_squared
        for fit in (rounds if squared else reweighted_rounds)(train, self.setting.limits, start):
            result = _validate(fit, versions)
            sizes, errors = [*sizes, fit.size], [*errors, result.errors.min()]
            idle = 0 if _is_progress(result, least, versions[0]) else idle + 1
            if errors[-1] < least:
                least, best, best_result = errors[-1], fit, result
            if idle >= PATIENCE:
                break
        few = squared and len(best.terms) < len(train.rows) <= FEW_ROWS
        leave_one_out = leave_one_out_error(train, best) if few else np.nan
        return Path(*map(np.asarray, (sizes, errors, *best, *best_result, leave_one_out)))

    def _held_out_versions(self, train: Sample, held: Sample) -> list[Sample]:
        """A map is flat beyond the rows that it saw, which must not include the held-out ones."""
        seen = np.zeros((len(train.U), 1), bool)
        seen[train.rows] = True
        low = train.U.min(axis=0, where=seen, initial=np.inf)
        high = train.U.max(axis=0, where=seen, initial=-np.inf)
        U, rows = held.U[held.rows], np.arange(len(held.rows), dtype=np.int32)
        weight = None if held.weight is None else held.weight[held.rows]
        mapped = np.array([kind is not None for kind in self.setting.kinds])
        bound = mapped & ~np.isin(np.arange(len(mapped)), self.free)
        versions = (np.where(clipped, np.clip(U, low, high), U) for clipped in (mapped, bound))
        return [
            held._replace(U=V, y=held.y[..., held.rows], weight=weight, rows=rows) for V in versions
        ]


class Validation(NamedTuple):
    """The residuals and the mean error on each version of the held-out rows."""

    residuals: Array
    errors: Array
    hopeless: float


def _validate(fit: Fit, versions: list[Sample]) -> Validation:
    held, scores = versions[0], np.array([each.scores(fit.terms, fit.w) for each in versions])
    by_row = held.errors(scores)
    errors = by_row.mean(axis=1)
    return Validation(held.y - scores, errors, held.family.hopeless(by_row[errors.argmin()]))


def _is_progress(result: Validation, least: float, held: Sample) -> bool:
    error = result.errors.min() + held.family.least_gain / len(held.rows)
    return bool(error - result.hopeless < PROGRESS * (least - result.hopeless))


class Refit(NamedTuple):
    terms: Array
    w: Array
    noise: Array
    leave_one_out: Array


@dataclass(frozen=True)
class GrowAllRows(_Task):
    """Grow on all rows, and take the round with the least leave-one-out error."""

    start: Fit
    result: ClassVar[Any] = Refit
    label: ClassVar[str] = "growing terms on all rows"

    def run(self) -> Refit:
        sample, fits, errors = self.setting.sample, [], []
        for fit in rounds(sample, self.setting.limits, self.start):
            fits.append(fit)
            errors.append(leave_one_out_error(sample, fit))
            if len(errors) - np.argmin(errors) > PATIENCE:
                break
        return Refit(*map(np.asarray, (*fits[np.argmin(errors)], min(errors))))


class Pruned(NamedTuple):
    terms: Array
    w: Array
    ridge: Array


@dataclass(frozen=True)
class Prune(_Task):
    """Drop each term without which the others give the same polynomial, to within `floor`.

    For a loss other than squares, that is a multiple of the noise.
    """

    fit: Fit
    floor: float
    result: ClassVar[Any] = Pruned
    label: ClassVar[str] = "dropping terms"

    def run(self) -> Pruned:
        (terms, w, noise), sample, most = self.fit, self.setting.sample, self.setting.limits.terms
        if not sample.family.is_squared:
            fit, ridges = pruned(sample, self.fit, self.floor, most)
            return Pruned(fit.terms, fit.w, ridges)
        gram, _ = sample.gram(terms, np.empty((0, 0)))
        ridges = ridge(terms, noise, gram.diagonal())
        stay, w = eliminated(gram, ridges, w, max(self.floor, EXACT * len(sample.rows)), most)
        return Pruned(terms[stay], w, ridges[stay])


class Subsets(NamedTuple):
    """Equations, and for each a line of held-out residuals and one of their errors."""

    terms: Array
    w: Array
    best: Array
    residuals: Array
    errors: Array


@dataclass(frozen=True)
class FindEquations(_Task):
    """The best monomials of each number, on a fold's training rows, or for fold -1 on all rows."""

    fold: int
    powers: Polynomials = field(compare=False, repr=False)
    result: ClassVar[Any] = Subsets

    @property
    def label(self) -> str:
        return "choosing monomials" + (f", fold {self.fold + 1}" if self.fold >= 0 else "")

    def run(self) -> Subsets:
        problem, _, _, sample, limits = self.setting
        raw = sample._replace(polynomials=self.powers)
        train, held = (raw, None) if self.fold < 0 else problem.split(raw, self.fold)
        find = equations if problem.family.is_squared else reweighted_equations
        terms, w, best = find(train, sample.polynomials, limits)
        if held is None:
            return Subsets(terms, w, np.asarray(best), w[:0], w[:0])
        scores = held.scores(terms, w)
        return Subsets(terms, w, np.asarray(best), held.y[held.rows] - scores, held.errors(scores))
