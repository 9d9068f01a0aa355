"""Passes of residuals, which refine many solutions at once and prove their dropped terms."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nltfast._algebra.reduction import NO_FOLD
from nltfast._learn.solution import Solution
from nltfast._passes.residuals import NO_TARGET, Residuals, SumResiduals
from nltfast._passes.runner import Runner
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array
from nltfast._support.pairs import as_pair


class Probe(NamedTuple):
    """A polynomial from `rank.probe`, and the solutions that rest on its dropped terms."""

    weights: Array
    solutions: list[Solution]

    def fails(self, residuals: Residuals) -> bool:
        gradient = residuals.gradient.sum(axis=0).T[: len(self.weights)]
        explained = np.sum(self.solutions[0].equations.factor.project(gradient) ** 2)
        return not abs(residuals.training[0] - explained) <= 1


def unsettled(solution: Solution, goal: float) -> bool:
    return not solution.exhausted and (solution.unmeasured or not solution.error <= goal)


def refine(
    runner: Runner,
    folds: Folds | None,
    solutions: list[Solution],
    probes: list[Probe],
    goal: Callable[[Solution], float],
) -> list[Solution]:
    """Bring solutions of one reduction to their goals. Returns those whose probe holds."""
    while (active := [each for each in solutions if unsettled(each, goal(each))]) or probes:
        precise = any(each.stalled or each.delicate or each.floor > goal(each) for each in active)
        results = _measure(runner, folds, active, probes, precise)
        for solution, residuals in zip(active, results, strict=False):
            solution.correct(residuals, precise)
        for probe, residuals in zip(probes, results[len(active) :], strict=True):
            if probe.fails(residuals):
                solutions = [each for each in solutions if each not in probe.solutions]
        probes = []
    return solutions


def _measure(
    runner: Runner, folds: Folds | None, active: list[Solution], probes: list[Probe], precise: bool
) -> list[Residuals]:
    owners = active + [probe.solutions[0] for probe in probes]
    pairs = [each.centred for each in active] + [as_pair(probe.weights[None]) for probe in probes]
    widest = max(active + [probe.solutions[-1] for probe in probes], key=lambda each: each.D)
    edges = [0, *itertools.accumulate(pair.shape[1] for pair in pairs)]
    weights = np.zeros((2, edges[-1], widest.D))
    for pair, first, stop in zip(pairs, edges, edges[1:], strict=False):
        weights[:, first:stop, : pair.shape[2]] = pair
    y_centre = widest.reduction.y_centre
    target = np.array([*range(len(y_centre))] * len(active) + [NO_TARGET] * len(probes))
    fold = np.array([owner.task.fold for owner in owners]).repeat([p.shape[1] for p in pairs])
    folds = None if (fold == NO_FOLD).all() else folds
    delicate = any(each.delicate for each in active)
    job = SumResiduals(widest.basis, weights, y_centre, target, fold, folds, precise, delicate)
    sums = runner.run(job)
    return [
        Residuals(sums.gradient[:, rows], *(each[rows] for each in sums[1:]))
        for rows in map(slice, edges, edges[1:])
    ]
