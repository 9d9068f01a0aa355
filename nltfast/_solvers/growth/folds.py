"""Growing on each fold, with the maps that a short trial finds best."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nltfast._solvers.growth.inputs import Inputs
from nltfast._solvers.growth.interface import Execute
from nltfast._solvers.growth.problem import Problem
from nltfast._solvers.growth.rounds import EXACT
from nltfast._solvers.growth.tasks import GrowFold, Path, Setting

# Of one fold's model, unless `max_terms` is given. The time grows with its square.
MOST_TERMS = 700
# With more terms than this share of the rows, the residual no longer tells which to add.
ROW_SHARE = 0.8
# Maps are compared on models whose rows × terms² is at most this: some tenths of a second.
TRIAL_WORK = 1 << 27
# And on as many folds as hold out this many rows, which tell errors apart that differ by 5%.
TRIAL_ROWS = 2000
# A trial that was cut short has not met the rare rows on which a large model of clipped inputs
# goes wrong. There "clip" must have less than this share of the error of "rank".
CLIP_MARGIN = 0.8


def grow_folds(
    problem: Problem, choices: list[Inputs], execute: Execute
) -> tuple[Inputs, list[list[Path]]]:
    """The best of the choices, and its path for each target and fold."""
    rows = len(problem.order) - int(np.diff(problem.fold_bounds).max())
    most = max(1, min(problem.options.max_terms or MOST_TERMS, int(ROW_SHARE * rows)))
    classes = len(np.atleast_2d(problem.y[0]))
    trial = min(most, max(2, math.isqrt(TRIAL_WORK // (rows * classes))))
    inputs, paths = (
        (choices[0], {}) if len(choices) == 1 else _try(problem, choices, trial, most, execute)
    )
    places = [(t, fold) for t in range(len(problem.y)) for fold in range(problem.folds)]
    left = [at for at in places if at not in paths or trial <= paths[at].sizes.max() < most]
    tasks = [
        GrowFold(Setting.of(problem, inputs, t, most), fold, inputs.free, paths.get((t, fold)))
        for t, fold in left
    ]
    paths.update(zip(left, execute(tasks) if tasks else [], strict=True))
    return inputs, _cut([paths[at] for at in places], problem.folds)


def _try(
    problem: Problem, choices: list[Inputs], terms: int, most: int, execute: Execute
) -> tuple[Inputs, dict[tuple[int, int], Path]]:
    """The better of the clipped and the ranked inputs, and its paths by target and fold."""
    folds = min(problem.folds, math.ceil(TRIAL_ROWS / problem.fold_bounds[1]))
    places = [(t, fold) for t in range(len(problem.y)) for fold in range(folds)]
    tasks = [
        GrowFold(Setting.of(problem, inputs, t, terms), fold, inputs.free, None)
        for inputs in choices
        for t, fold in places
    ]
    results = _cut(execute(tasks), len(places))
    errors = np.array([[path.errors.min() for path in paths] for paths in results])
    # Logarithms, so that no target counts for more because it is noisier.
    clip, rank = np.log(errors.reshape(2, -1, folds).mean(axis=2) + EXACT).mean(axis=1)
    cut_short = terms < most and any(_may_grow_on(path, terms) for path in results[0])
    best = int(clip > rank + math.log(CLIP_MARGIN if cut_short else 1))
    return choices[best], dict(zip(places, results[best], strict=True))


def _may_grow_on(path: Path, limit: int) -> bool:
    """It reached the limit, and had not been at its best with half as many terms."""
    return bool(path.sizes.max() >= limit and path.sizes[path.errors.argmin()] > limit / 2)


def _cut(items: Sequence[Any], size: int) -> list[list[Any]]:
    return [list(items[first : first + size]) for first in range(0, len(items), size)]
