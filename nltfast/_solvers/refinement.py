"""Second looks at the rows, which refine many iterates at once and prove their dropped terms.

See "Lost rank" in docs/numerics.md.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.rank import CHEAP_FACTOR_TERMS, independent_on, multiples_of, probe
from nltfast._design.design import Design
from nltfast._design.residuals import NO_TARGET, Residuals, SumResiduals
from nltfast._solvers.iterate import Iterate
from nltfast._support.arrays import Array
from nltfast._support.double_double import as_dd


class RankCheck:
    """A second opinion on dropped terms, from a sample."""

    def __init__(self, design: Design) -> None:
        self._terms = design.terms
        self._independent = functools.cache(functools.partial(_independent_in_sample, design))

    def contradicts(self, kept: Array) -> bool:
        """Ranks are compared, since either side may keep another of two equal terms.

        Multiples of dropped terms stand or fall with those, so their degrees need no look.
        """
        if kept.all():
            return False
        dropped = np.flatnonzero(~kept)
        last = int(np.setdiff1d(dropped, multiples_of(dropped, self._terms))[-1])
        independent = self._independent(self._terms.degree_of(last))[: len(kept)]
        return bool((np.cumsum(independent) > np.cumsum(kept)).any())

    def mended(self, kept: Array) -> Array:
        if not self.contradicts(kept):
            return kept
        return kept | self._independent(self._terms.Q)[: len(kept)]


def _independent_in_sample(design: Design, degree: int) -> Array:
    """Marks for all terms, of which none above the degree is set."""
    marks, terms = np.zeros(design.terms.D, bool), design.terms.within(CHEAP_FACTOR_TERMS, degree)
    if terms:
        size = 2 * (design.terms.within(CHEAP_FACTOR_TERMS) or terms).D + 256
        marks[: terms.D] = independent_on(design.sample(size), terms)
    return marks


class Probe(NamedTuple):
    """A polynomial from `rank.probe`, and the iterates that rest on its dropped terms."""

    w: Array
    basis: Basis
    """Up to the degree of the last term in doubt, which is 2 for flags and levels."""
    iterates: list[Iterate]

    def fails(self, residuals: Residuals) -> bool:
        gradient = residuals.gradient.sum(axis=0).T[: self.basis.terms.D]
        explained = np.sum(self.iterates[0].factorization.cholesky.forward(gradient) ** 2)
        return not abs(residuals.training[0] - explained) <= 1


def _probes(iterates: list[Iterate]) -> Iterator[Probe]:
    """At most one for each factorization, whose iterates end with the highest degree."""
    deficient = (each for each in iterates if not (each.kept.all() or each.systems.triangular))
    for cholesky, group in itertools.groupby(deficient, lambda each: each.factorization.cholesky):
        nested = list(group)
        system, _, rounding, _, _ = nested[-1].factorization
        basis = nested[-1].basis
        w = probe(cholesky, basis.terms.D, rounding, system.column_norms() == 0)
        if w is not None:
            lower = basis.terms.up_to(basis.terms.degree_of(int(np.flatnonzero(w)[-1])))
            yield Probe(as_dd(w[None, : lower.D]), basis.over(lower), nested)


def refined(design: Design, iterates: list[Iterate]) -> list[Iterate]:
    """Bring iterates to their goals. Those whose probe fails are left out."""
    probes = list(_probes(iterates))
    while True:
        active = [each for each in iterates if each.needs_refinement]
        if not (active or probes):
            return iterates
        double_double = any(each.needs_double_double for each in active)
        results = iter(_residuals(design, active, probes, double_double))
        for iterate in active:
            iterate.refine(next(results), double_double)
        wrong = {it for each in probes if each.fails(next(results)) for it in each.iterates}
        iterates, probes = [each for each in iterates if each not in wrong], []


def _residuals(
    design: Design, active: list[Iterate], probes: list[Probe], double_double: bool
) -> list[Residuals]:
    """One pass for all: first those of each iterate, then those of each probe."""
    polynomials: list[Iterate | Probe] = [*active, *probes]
    widest = max((each.basis for each in polynomials), key=lambda basis: basis.terms.D)
    edges = np.cumsum([0] + [each.w.shape[1] for each in polynomials])
    places = list(map(slice, edges, edges[1:]))
    w = np.zeros((2, edges[-1], widest.terms.D))
    for each, rows in zip(polynomials, places, strict=True):
        w[:, rows, : each.w.shape[2]] = each.w
    owners = active + [each.iterates[-1] for each in probes]
    y_centre = owners[0].systems.y_centre
    target = np.array([*range(len(y_centre))] * len(active) + [NO_TARGET] * len(probes))
    fold = np.repeat([owner.problem.fold for owner in owners], np.diff(edges))
    folds = None if (fold == NO_FOLD).all() else design.folds
    cancels = double_double and any(each.cancels for each in active)
    job = SumResiduals(widest, w, y_centre, target, fold, folds, double_double, cancels)
    gradient, *others = design.runner.run(job)
    return [Residuals(gradient[:, rows], *(each[rows] for each in others)) for rows in places]
