"""An orthonormal fit: grow on each fold, and make one polynomial of the folds' models."""

import numpy as np

from nltfast._algebra.orthonormal import Polynomials
from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.folds import ROW_SHARE, grow_folds
from nltfast._solvers.growth.inputs import Inputs, extrapolates_safely, inputs_to_try
from nltfast._solvers.growth.interface import Execute, Expansion
from nltfast._solvers.growth.maps import Maps
from nltfast._solvers.growth.problem import Problem
from nltfast._solvers.growth.reweighted_rounds import constant_fit
from nltfast._solvers.growth.rounds import EXACT, Fit
from nltfast._solvers.growth.tasks import FEW_ROWS, GrowAllRows, Path, Prune, Pruned, Setting
from nltfast._support.arrays import Array

# No map must have less than this share of the clip's held-out error, since the clip is safer.
CLEARLY_BETTER = 0.9
# Below this held-out error the target is a polynomial, which may be followed however far.
POLYNOMIAL = 1e-15
# A fold with this many times the median fold's error has lost its way, and would spoil the mean.
ASTRAY = 10.0
# So has one that fits its own rows this much worse, and met its few held-out rows by luck.
LUCKY = 1e6
# Below this held-out error, what is missing may be rows and not noise, and all rows are tried.
PRECISE = 1e-3
# That model replaces the folds' if it has less than this share of their leave-one-out error.
ROWS_MATTER = 0.5
# It may have this many times the terms with which the best fold came within twice its least
# error. Far more would fit the noise, which the leave-one-out error of chosen terms cannot see.
MORE_TERMS = 1.5
# A term stays if its loss, summed over all rows, exceeds this share of one row's error.
LEAST_LOSS = 0.5
# With another loss it is this share, since saturated rows make terms seem cheaper to lose.
LEAST_WORKING_LOSS = 0.1


def fit_orthonormal(
    X: Array, problem: Problem, execute: Execute
) -> tuple[Maps, Polynomials, list[Expansion]]:
    weight = problem.sample_weight
    choices = inputs_to_try(X, weight, problem.levels, problem.options)
    inputs, paths = grow_folds(problem, choices, execute)
    errors = [path.best_errors for own in paths for path in own]
    clipped, unclipped = np.exp(np.log(np.add(errors, EXACT)).mean(axis=0))
    drop_clips = bool(unclipped < CLEARLY_BETTER * clipped)
    models = _combine(problem, inputs, paths, execute)
    expansions = [
        expansion
        for t, own in enumerate(paths)
        for expansion in _expansions(problem, t, own, models[t], drop_clips)
    ]
    if not drop_clips:
        return inputs.maps, inputs.polynomials, expansions
    kinds = list(inputs.maps.kinds)
    degree = tables.highest_degrees(np.vstack([model.terms for model in models]), len(kinds))
    for j in inputs.free:
        if unclipped <= POLYNOMIAL or extrapolates_safely(X[:, j], degree[j]):
            kinds[j] = None
    return Maps.fit(X, kinds, weight), inputs.polynomials, expansions


def _combine(
    problem: Problem, inputs: Inputs, paths: list[list[Path]], execute: Execute
) -> list[Pruned]:
    squared = problem.family.is_squared
    fits = [_mean_fit(_sound(own) if squared else own) for own in paths]
    errors = [float(np.median([path.errors.min() for path in own])) for own in paths]
    precise = [t for t, error in enumerate(errors) if error < PRECISE]
    if precise and squared and len(problem.order) <= FEW_ROWS:
        refits = execute([_on_all_rows(problem, inputs, t, paths[t]) for t in precise])
        for t, refit in zip(precise, refits, strict=True):
            if refit.leave_one_out < ROWS_MATTER * np.median([p.leave_one_out for p in paths[t]]):
                fits[t] = Fit(refit.terms, refit.w, float(refit.noise))
                # The one is too low by selection, and the other too high by its correction.
                errors[t] = float(np.sqrt(refit.noise * refit.leave_one_out))
    tasks = []
    for t, fit in enumerate(fits):
        setting = Setting.of(problem, inputs, t, problem.options.max_terms or len(fit.w))
        if not _beats_the_constant(problem, paths[t]):
            fit = constant_fit(setting.sample, setting.limits.inputs)
        floor = LEAST_LOSS * errors[t] if squared else LEAST_WORKING_LOSS
        tasks.append(Prune(setting, fit, floor))
    return execute(tasks)


def _sound(paths: list[Path]) -> list[Path]:
    usual = np.median([path.errors.min() for path in paths])
    paths = [path for path in paths if path.errors.min() <= ASTRAY * usual]
    usual_noise = np.median([path.noise for path in paths]) + EXACT
    return [path for path in paths if path.noise <= LUCKY * usual_noise]


def _mean_fit(paths: list[Path]) -> Fit:
    terms = tables.distinct(*(path.terms for path in paths))
    w = np.zeros((len(terms), *paths[0].w.shape[1:]))
    for path in paths:
        w[tables.places(path.terms, terms)] += path.w / len(paths)
    return Fit(terms, w, float(np.mean([path.noise for path in paths])))


def _on_all_rows(problem: Problem, inputs: Inputs, target: int, paths: list[Path]) -> GrowAllRows:
    n, best = len(problem.order), min(paths, key=lambda path: path.errors.min())
    needed = best.sizes[np.argmax(best.errors <= 2 * best.errors.min())]
    most = min(problem.options.max_terms or n, int(min(ROW_SHARE * n, MORE_TERMS * needed)))
    return GrowAllRows(Setting.of(problem, inputs, target, most), best.fit)


def _beats_the_constant(problem: Problem, paths: list[Path]) -> bool:
    """At one round for all folds, or at each fold's own best, which takes more evidence."""
    by_fold = [np.maximum(path.errors - path.hopeless, 0) + EXACT for path in paths]
    errors = _mean_by_round(by_fold)
    least = errors.min(), np.mean([each.min() for each in by_fold])
    common, own = np.log(errors[0] / np.array(least)) / problem.least_evidence
    return common >= 1 or own >= len(paths)


def _expansions(
    problem: Problem, target: int, paths: list[Path], model: Pruned, unclipped: bool
) -> list[Expansion]:
    """One, or one for each of three or more classes."""
    sizes = _mean_by_round([path.sizes for path in paths])
    errors = _mean_by_round([path.errors for path in paths])
    chosen = int(np.median([path.errors.argmin() for path in paths])) if len(model.w) > 1 else 0
    residual = np.concatenate([path.residuals[int(unclipped)] for path in paths], axis=-1)
    curve, expansions = problem.curve(target, sizes, errors, chosen), []
    for w, ridge, residuals in zip(
        *map(np.atleast_2d, (model.w.T, model.ridge.T, residual)), strict=True
    ):
        own = (w != 0) | ~model.terms.any(axis=1)
        expansions.append(
            problem.expansion(target, model.terms[own], w[own], ridge[own], curve, residuals)
        )
    return expansions


def _mean_by_round(series: list[Array]) -> Array:
    """A fold that stopped early stays at its last round."""
    length = max(map(len, series))
    return np.mean([np.pad(each, (0, length - len(each)), "edge") for each in series], axis=0)
