"""The pieces of work that may run side by side. Each is a function of its fields and the data."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nltfast._algebra.orthonormal import Polynomials
from nltfast._solvers.growth.candidates import Limits
from nltfast._solvers.growth.equation import equations
from nltfast._solvers.growth.problem import Problem
from nltfast._solvers.growth.rounds import EXACT, Fit, leave_one_out_error, ridge, rounds
from nltfast._solvers.growth.sample import Sample
from nltfast._solvers.growth.selection import backward, inverse_factor
from nltfast._support.arrays import Array

# Growth stops after this many rounds without progress: one more than lie between explorations.
PATIENCE = 4
# A round makes progress if it takes the held-out error below this share of the least so far.
PROGRESS = 0.998
# With up to this many rows, the leave-one-out error is worth having, and cheap.
FEW_ROWS = 500
METRIC = 1.0
FLAT = 0.0


class Path(NamedTuple):
    """Each round's size and error, and the fit of the round with the least error.

    Its `residuals` are with the free inputs clipped, and with them left as they are.
    """

    sizes: Array
    errors: Array
    terms: Array
    w: Array
    noise: Array
    residuals: Array
    leave_one_out: Array


class Terms(NamedTuple):
    terms: Array
    w: Array
    ridge: Array


class Refit(NamedTuple):
    terms: Array
    w: Array
    ridge: Array
    leave_one_out: Array


class Subsets(NamedTuple):
    """Equations, and a column of held-out residuals for each."""

    terms: Array
    w: Array
    best: Array
    residuals: Array


@dataclass(frozen=True)
class _Work:
    """`maps` holds each input's kind of map, as a number."""

    target: int
    maps: tuple[int, ...]
    limits: Limits
    cv: int
    seed: int
    problem: Problem = field(compare=False, repr=False)
    sample: Sample = field(compare=False, repr=False)


@dataclass(frozen=True)
class GrowFold(_Work):
    """Grow on a fold's training rows until the error on its held-out rows stops falling."""

    fold: int
    free: tuple[int, ...]
    start: Path | None = None
    result: ClassVar[Any] = Path

    @property
    def label(self) -> str:
        return f"growing terms, fold {self.fold + 1}"

    def run(self) -> Path:
        train, held = self.problem.split(self.sample, self.fold)
        versions = self._held_out_versions(train, held)
        sizes: list[int] = []
        errors: list[float] = []
        start, idle = None, 0
        if (path := self.start) is not None:
            start, done = Fit(path.terms, path.w, float(path.noise)), path.errors.argmin()
            sizes, errors = path.sizes[:done].tolist(), path.errors[:done].tolist()
        for fit in rounds(train, self.limits, start):
            residuals = np.array([each.residual(fit.terms, fit.w) for each in versions])
            error, least = np.mean(residuals**2, axis=1).min(), min(errors, default=np.inf)
            if error < least:
                best, best_residuals = fit, residuals
            sizes.append(len(fit.terms))
            errors.append(error)
            idle = 0 if error < PROGRESS * least else idle + 1
            if idle >= PATIENCE:
                break
        few = len(best.terms) < len(train.rows) <= FEW_ROWS
        loo = leave_one_out_error(train, best) if few else np.nan
        return Path(*map(np.asarray, (sizes, errors, *best, best_residuals, loo)))

    def _held_out_versions(self, train: Sample, held: Sample) -> list[Sample]:
        """A map is flat beyond the rows that it saw, which must not include the held-out ones."""
        seen = np.zeros((len(train.U), 1), bool)
        seen[train.rows] = True
        low = train.U.min(axis=0, where=seen, initial=np.inf)
        high = train.U.max(axis=0, where=seen, initial=-np.inf)
        U, rows = held.U[held.rows], np.arange(len(held.rows), dtype=np.int32)
        weight = None if held.weight is None else held.weight[held.rows]
        mapped = np.array(self.maps) > 0
        bound = mapped & ~np.isin(np.arange(len(mapped)), self.free)
        versions = (np.where(clipped, np.clip(U, low, high), U) for clipped in (mapped, bound))
        return [Sample(V, held.y[held.rows], weight, held.polynomials, rows) for V in versions]


@dataclass(frozen=True)
class GrowAllRows(_Work):
    """Grow on all rows, and take the round with the least leave-one-out error."""

    start: Fit
    result: ClassVar[Any] = Refit
    label: ClassVar[str] = "growing terms on all rows"

    def run(self) -> Refit:
        fits, errors = [], []
        for fit in rounds(self.sample, self.limits, self.start):
            fits.append(fit)
            errors.append(leave_one_out_error(self.sample, fit))
            if len(errors) - np.argmin(errors) > PATIENCE:
                break
        terms, w, noise = fits[np.argmin(errors)]
        squares = sum(np.sum(Z**2, axis=0) for _, Z in self.sample.blocks(terms))
        return Refit(terms, w, ridge(terms, noise, squares), np.asarray(min(errors)))


@dataclass(frozen=True)
class Prune(_Work):
    """Drop the terms without which the others can give nearly the same polynomial."""

    terms: Array
    w: Array
    noise: float
    floor: float
    result: ClassVar[Any] = Terms
    label: ClassVar[str] = "dropping terms"

    def run(self) -> Terms:
        gram, _ = self.sample.gram(self.terms, np.empty((0, 0)))
        ridges = ridge(self.terms, self.noise, gram.diagonal())
        gram[np.diag_indices_from(gram)] += METRIC * ridges + FLAT * (ridges > 0)
        factor, price = inverse_factor(gram), np.ones(len(self.w))
        floor = max(self.floor, EXACT * len(self.sample.rows))
        stay, w = backward(factor.T @ factor, self.w, price, floor, 1, self.limits.terms)
        return Terms(self.terms[stay], w, ridges[stay])


@dataclass(frozen=True)
class FindEquations(_Work):
    """The best monomials of each number, on a fold's training rows, or for fold -1 on all rows."""

    fold: int
    orthonormal: Polynomials = field(compare=False, repr=False)
    result: ClassVar[Any] = Subsets

    @property
    def label(self) -> str:
        return "choosing monomials" + (f", fold {self.fold + 1}" if self.fold >= 0 else "")

    def run(self) -> Subsets:
        if self.fold < 0:
            terms, w, best = equations(self.sample, self.orthonormal, self.limits)
            return Subsets(terms, w, np.asarray(best), w[:0])
        train, held = self.problem.split(self.sample, self.fold)
        terms, w, best = equations(train, self.orthonormal, self.limits)
        return Subsets(terms, w, np.asarray(best), held.residual(terms, w))
