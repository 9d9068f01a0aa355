"""Passes of residuals, which refine many iterates at once and prove their dropped terms."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.rank import probe
from nltfast._design.design import Design
from nltfast._design.residuals import NO_TARGET, Residuals, SumResiduals
from nltfast._solvers.iterate import Iterate
from nltfast._support.arrays import Array
from nltfast._support.double_double import as_dd


class Probe(NamedTuple):
    """A polynomial from `rank.probe`, and the iterates that rest on its dropped terms."""

    w: Array
    basis: Basis
    """Up to the degree of the last term in doubt, which is 2 for flags and levels."""
    iterates: list[Iterate]

    def fails(self, residuals: Residuals) -> bool:
        gradient = residuals.gradient.sum(axis=0).T[: len(self.w)]
        explained = np.sum(self.iterates[0].factorization.cholesky.forward(gradient) ** 2)
        return not abs(residuals.training[0] - explained) <= 1


def probes_for(iterates: list[Iterate]) -> list[Probe]:
    """At most one, for iterates that share a factorization and end with the highest degree."""
    deficient = [each for each in iterates if not each.kept.all()]
    if not deficient or deficient[0].systems.triangular:
        return []
    system, _, rounding, cholesky, _ = deficient[0].factorization
    w = probe(cholesky, deficient[-1].D, rounding, system.column_norms() == 0)
    if w is None:
        return []
    basis, last = deficient[-1].basis, int(np.flatnonzero(w)[-1])
    lower = basis.terms.up_to(basis.terms.degree_of(last))
    return [Probe(w[: lower.D], basis.over(lower), deficient)]


def needs_refinement(iterate: Iterate, goal: float) -> bool:
    return not iterate.exhausted and (iterate.losses_noisy or not iterate.error <= goal)


def _needs_double_double(iterate: Iterate, goal: float) -> bool:
    """What evaluation loses is measured in the last steps, and not while others must follow."""
    _, _, attainable, contraction, cancels = iterate.sensitivity
    far_from_goal = contraction < 0.1 and iterate.error * contraction > 4 * goal
    return iterate.stalled or attainable > goal or (cancels and not far_from_goal)


def refine(
    design: Design, iterates: list[Iterate], probes: list[Probe], goal: Callable[[Iterate], float]
) -> list[Iterate]:
    """Bring iterates to their goals. Those whose probe fails are left out."""
    latest = {each.problem: each for each in iterates}
    while True:
        active = [each for each in latest.values() if needs_refinement(each, goal(each))]
        if not (active or probes):
            return list(latest.values())
        double_double = any(_needs_double_double(each, goal(each)) for each in active)
        results = _residuals(design, active, probes, double_double)
        for iterate, residuals in zip(active, results, strict=False):
            latest[iterate.problem] = iterate.refined(residuals, double_double)
        for tested, residuals in zip(probes, results[len(active) :], strict=True):
            for iterate in tested.iterates if tested.fails(residuals) else ():
                del latest[iterate.problem]
        probes = []


def _residuals(
    design: Design, active: list[Iterate], probes: list[Probe], double_double: bool
) -> list[Residuals]:
    """One pass for all: first those of each iterate, then those of each probe."""
    owners = active + [each.iterates[-1] for each in probes]
    weights = [each.centred for each in active] + [as_dd(each.w[None]) for each in probes]
    bases = [each.basis for each in active] + [each.basis for each in probes]
    widest = max(bases, key=lambda each: each.terms.D)
    edges = [0, *itertools.accumulate(each.shape[1] for each in weights)]
    w = np.zeros((2, edges[-1], widest.terms.D))
    for each, first, stop in zip(weights, edges, edges[1:], strict=False):
        w[:, first:stop, : each.shape[2]] = each
    y_centre = owners[0].systems.y_centre
    target = np.array([*range(len(y_centre))] * len(active) + [NO_TARGET] * len(probes))
    fold = np.array([owner.problem.fold for owner in owners]).repeat(np.diff(edges))
    folds = None if (fold == NO_FOLD).all() else design.folds
    cancels = double_double and any(each.sensitivity.cancels for each in active)
    job = SumResiduals(widest, w, y_centre, target, fold, folds, double_double, cancels)
    sums = design.runner.run(job)
    return [
        Residuals(sums.gradient[:, rows], *(each[rows] for each in sums[1:]))
        for rows in map(slice, edges, edges[1:])
    ]
