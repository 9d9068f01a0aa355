"""An orthonormal fit: choose the maps, grow on each fold, and make one polynomial of the folds'."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nltfast._algebra.maps import CLIP, Maps
from nltfast._algebra.orthonormal import Polynomials
from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.inputs import Inputs, Kinds, extrapolates_safely, maps_to_try
from nltfast._solvers.growth.interface import Execute, Expansion
from nltfast._solvers.growth.problem import Problem
from nltfast._solvers.growth.rounds import EXACT, Fit
from nltfast._solvers.growth.tasks import FEW_ROWS, GrowAllRows, GrowFold, Path, Prune, Terms
from nltfast._support.arrays import Array

# Of one fold's model, unless `max_terms` asks for more. The time grows with its square.
MOST_TERMS = 700
# With more terms than this share of the rows, the residual no longer tells which to add.
ROW_SHARE = 0.8
# Maps are compared on models whose rows × terms² is at most this: some tenths of a second.
TRIAL_WORK = 1 << 27
# And on folds that hold out this many rows between them.
TRIAL_ROWS = 2000
# No map must have less than this share of clip's held-out error, since clip is the safer.
CLEARLY_BETTER = 0.9
# The terms must beat the constant by this in rows × log(error): a likelihood ratio of 20.
EVIDENCE = 6.0
# The model of all rows replaces the folds' if its leave-one-out error is below this share of theirs.
ROWS_MATTER = 0.5
# It may have this many times the terms for each row that the folds had.
MORE_TERMS = 1.2
# A term stays if its loss, summed over all rows, is above this many rows' held-out error.
LEAST_LOSS = 0.5

Paths = list[list[Path]]


def fit_orthonormal(
    X: Array, problem: Problem, asked: Kinds, execute: Execute
) -> tuple[Maps, Polynomials, list[Expansion]]:
    weight = None if problem.weight is None else problem.weight * problem.mean_weight
    choices = [
        Inputs.of(X, weight, maps, problem.options.Q).without_copies()
        for maps in maps_to_try(X, weight, asked)
    ]
    inputs, paths = _grow_folds(problem, choices, asked, execute)
    free = _free_inputs(inputs, asked)
    versions = np.mean(
        [np.log(np.mean(p.residuals**2, axis=1) + EXACT) for own in paths for p in own], axis=0
    )
    unclipped = bool(versions[1] < versions[0] + math.log(CLEARLY_BETTER))
    residuals = [np.concatenate([path.residuals[int(unclipped)] for path in own]) for own in paths]
    errors = [float(np.mean(residual**2)) for residual in residuals]
    models = _combine(problem, inputs, paths, errors, execute)
    expansions = [
        _expansion(problem, inputs, t, paths[t], models[t], residuals[t]) for t in range(len(paths))
    ]
    kinds = list(inputs.maps.kinds)
    degree = tables.highest_degrees(np.vstack([model.terms for model in models]), len(kinds))
    for j in free if unclipped else ():
        if max(errors) <= math.sqrt(EXACT) ** 1.5 or extrapolates_safely(X[:, j], degree[j]):
            kinds[j] = None
    return Maps.fit(X, kinds, weight) if unclipped else inputs.maps, inputs.polynomials, expansions


def _free_inputs(inputs: Inputs, asked: Kinds) -> tuple[int, ...]:
    """Those that may do without their clip."""
    return tuple(
        j for j, kind in enumerate(asked) if kind == "auto" and inputs.maps.kind[j] == CLIP
    )


def _fields(problem: Problem, inputs: Inputs, target: int, terms: int) -> tuple[Any, ...]:
    """The fields that every task starts with."""
    sample, options = problem.sample(inputs.U, inputs.polynomials, target), problem.options
    limits = problem.limits(inputs.U.shape[1], terms)
    return (
        target,
        tuple(inputs.maps.kind.tolist()),
        limits,
        options.cv,
        options.seed,
        problem,
        sample,
    )


def _grow_folds(
    problem: Problem, choices: list[Inputs], asked: Kinds, execute: Execute
) -> tuple[Inputs, Paths]:
    """The best of the choices, and its path for each target and fold."""
    rows = len(problem.order) - int(np.diff(problem.fold_rows).max())
    most = max(1, min(problem.options.max_terms or MOST_TERMS, int(ROW_SHARE * rows)))
    trial = min(most, math.isqrt(TRIAL_WORK // rows))
    tried = min(problem.folds, math.ceil(TRIAL_ROWS / problem.fold_rows[1]))
    targets = range(len(problem.y))

    def task(inputs: Inputs, t: int, fold: int, terms: int, start: Path | None) -> GrowFold:
        return GrowFold(
            *_fields(problem, inputs, t, terms), fold, _free_inputs(inputs, asked), start
        )

    inputs, paths = choices[0], {}
    if len(choices) > 1:
        places = [(t, fold) for t in targets for fold in range(tried)]
        tasks = [task(each, *place, trial, None) for each in choices for place in places]
        results = _cut(execute(tasks), len(places))
        best = np.argmin([_log_error(_cut(each, tried), slice(None)) for each in results])
        inputs, paths = choices[best], dict(zip(places, results[best], strict=True))
    places = [(t, fold) for t in targets for fold in range(problem.folds)]
    left = [at for at in places if at not in paths or trial <= paths[at].sizes.max() < most]
    tasks = [task(inputs, *place, most, paths.get(place)) for place in left]
    paths.update(zip(left, execute(tasks) if tasks else [], strict=True))
    return inputs, _cut([paths[place] for place in places], problem.folds)


def _cut(items: Sequence[Any], size: int) -> list[list[Any]]:
    return [list(items[first : first + size]) for first in range(0, len(items), size)]


def _log_error(paths: Paths, version: int | slice) -> float:
    """The mean over the targets, so that their units and their noise do not matter."""
    errors = [np.mean(np.hstack([path.residuals for path in own]) ** 2, axis=1) for own in paths]
    return float(np.mean([np.log(np.min(error[version]) + EXACT) for error in errors]))


def _combine(
    problem: Problem, inputs: Inputs, paths: Paths, errors: list[float], execute: Execute
) -> list[Terms]:
    n, cap = len(problem.order), problem.options.max_terms
    models = [_mean_model(own) for own in paths]
    if n <= FEW_ROWS:
        tasks = []
        for t, own in enumerate(paths):
            best = min(own, key=lambda path: path.errors.min())
            share = max(len(path.terms) / (n - path.residuals.shape[1]) for path in own)
            most = min(cap or n, int(n * min(ROW_SHARE, MORE_TERMS * share)))
            tasks.append(
                GrowAllRows(
                    *_fields(problem, inputs, t, most), Fit(best.terms, best.w, float(best.noise))
                )
            )
        for t, refit in enumerate(execute(tasks)):
            ratio = refit.leave_one_out / np.exp(
                np.mean([np.log(p.leave_one_out) for p in paths[t]])
            )
            if ratio < ROWS_MATTER:
                models[t] = refit.terms, refit.w, 0.0
                errors[t] = min(errors[t], float(refit.leave_one_out))
    for t, own in enumerate(paths):
        constant = problem.mean_over_folds([path.errors[:1] for path in own])[0]
        if len(problem.held_out) * np.log((constant + EXACT) / (errors[t] + EXACT)) < EVIDENCE:
            models[t] = models[t][0][:1], np.zeros(1), 1.0
    return execute(
        [
            Prune(
                *_fields(problem, inputs, t, cap or len(w)), terms, w, noise, LEAST_LOSS * errors[t]
            )
            for t, (terms, w, noise) in enumerate(models)
        ]
    )


def _mean_model(paths: list[Path]) -> tuple[Array, Array, float]:
    terms = tables.distinct(*(path.terms for path in paths))
    w = np.zeros(len(terms))
    for path in paths:
        w[tables.places(path.terms, terms)] += path.w / len(paths)
    return terms, w, float(np.mean([path.noise for path in paths]))


def _expansion(
    problem: Problem, inputs: Inputs, target: int, paths: list[Path], model: Terms, residual: Array
) -> Expansion:
    sizes = problem.mean_over_folds([path.sizes for path in paths])
    errors = problem.mean_over_folds([path.errors for path in paths])
    chosen = int(np.median([path.errors.argmin() for path in paths])) if len(model.w) > 1 else 0
    curve = problem.curve(target, sizes, errors, chosen)
    return problem.expansion(target, *model, curve, residual)
