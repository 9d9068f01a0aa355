"""A raw fit: the folds say how many monomials, and all rows say which."""

import numpy as np

from nltfast._algebra.orthonormal import HIGHEST_DEGREE, SMOOTH_DEGREE, Polynomials
from nltfast._solvers.growth.families import root_mean_square
from nltfast._solvers.growth.inputs import Inputs
from nltfast._solvers.growth.interface import Execute, Expansion, Options
from nltfast._solvers.growth.maps import Maps
from nltfast._solvers.growth.problem import Problem
from nltfast._solvers.growth.tasks import FindEquations, Setting, Subsets
from nltfast._solvers.growth.terms import STRIDE
from nltfast._support.arrays import Array, frozen
from nltfast._support.errors import Overflow

# Without `max_terms`. Nobody reads a longer equation, and the other basis predicts better.
MOST_TERMS = 64
# An equation that is cut short may still end a few terms below the limit.
NEARLY_FULL = 0.9
# With more terms than this share of the rows, some subset fits by chance.
ROW_SHARE = 0.5
# Fewer terms win if their error is within a standard error, but never if it is this share higher:
# a single far row can make the standard error as large as the difference.
MOST_EXCESS = 0.1


def fit_raw(
    X: Array, problem: Problem, execute: Execute
) -> tuple[Maps, Polynomials, list[Expansion]]:
    options, weight = problem.options, problem.sample_weight
    maps = Maps.fit(X, [None] * X.shape[1], weight)
    inputs = Inputs.of(X, weight, maps, options.Q)
    powers = _powers(inputs, options.Q)
    most = min(options.max_terms or MOST_TERMS, int(ROW_SHARE * len(X)))
    settings = [Setting.of(problem, inputs, t, most) for t in range(len(problem.y))]
    folds = range(-1, problem.folds)
    tasks = [FindEquations(setting, fold, powers) for setting in settings for fold in folds]
    results = iter(execute(tasks))
    expansions = [
        _choose(problem, t, powers.gain, *[next(results) for _ in folds])
        for t in range(len(settings))
    ]
    return maps, powers._replace(gain=frozen(np.ones(X.shape[1]))), expansions


def size_doubts(targets: list[Expansion], options: Options) -> tuple[str, ...]:
    size = max(len(target.terms) for target in targets)
    if options.max_terms or size < NEARLY_FULL * MOST_TERMS:
        return ()
    return (
        f"The equation has {size} terms and may need more, but a raw fit stops at {MOST_TERMS} by "
        'default. Raise max_terms, or to predict use basis="orthonormal".',
    )


def _powers(inputs: Inputs, Q: int | None) -> Polynomials:
    """Of the inputs over a power of two near their size, which costs no digits."""
    gain = np.exp2(-np.round(np.log2([root_mean_square(u) for u in inputs.U.T])))
    highest = SMOOTH_DEGREE if Q is None else min(Q, HIGHEST_DEGREE)
    degree = np.array([min(highest, len(np.unique(u)) - 1) for u in inputs.U.T])
    scored = inputs.polynomials.degree
    return Polynomials.powers(gain, np.where(scored > 0, np.maximum(degree, scored), 0))


def _choose(
    problem: Problem, target: int, gain: Array, whole: Subsets, *folds: Subsets
) -> Expansion:
    """The equation of all rows that has the size which the folds support."""
    count = whole.w.shape[1]
    sizes = [np.minimum(np.arange(count), fold.w.shape[1] - 1) for fold in folds]
    residuals = np.hstack([fold.residuals[own] for fold, own in zip(folds, sizes, strict=True)])
    by_row = np.hstack([fold.errors[own] for fold, own in zip(folds, sizes, strict=True)])
    errors, rows = by_row.mean(axis=1), by_row.shape[1]
    least = errors[: whole.best + 1].argmin()
    standard_error = (by_row - by_row[least]).std(axis=1) / np.sqrt(rows)
    usual = errors[least] - problem.family.hopeless(by_row[least])
    near = errors <= errors[least] + np.minimum(standard_error, MOST_EXCESS * usual)
    beats_the_constant = errors[0] - errors[least] > usual * np.expm1(problem.least_evidence)
    chosen = int(near.argmax()) if beats_the_constant else 0
    stay = np.flatnonzero(whole.w[:, chosen]) if whole.w[:, chosen].any() else np.arange(1)
    inputs, degrees = np.divmod(whole.terms[stay], STRIDE)
    units = np.prod(gain[inputs] ** degrees, axis=1)
    if not np.all(np.isfinite(units) & (units > 0)):
        raise Overflow("The chosen powers of the inputs overflow. Give the inputs in other units.")
    curve = problem.curve(target, np.maximum(np.arange(count), 1.0), errors, chosen)
    w, ridge = whole.w[stay, chosen] * units, np.zeros(len(stay))
    return problem.expansion(target, whole.terms[stay], w, ridge, curve, residuals[chosen])
