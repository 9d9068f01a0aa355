"""What a fit leaves for `describe`, from sums that it has anyway."""

from typing import Any

import numpy as np

from nltfast._design.replicates import small_table
from nltfast._design.statistics import Statistics
from nltfast._learn.learners import Learner
from nltfast._model.fit_statistics import FitStatistics
from nltfast._passes.runner import Runner
from nltfast._passes.sample import Rows
from nltfast._solvers.solver import Solution
from nltfast._support.arrays import Array

# In an alias, a term this far below the largest is rounding.
_ROUNDING = 1e-9


def fit_statistics(
    learner: Learner, solution: Solution, statistics: Statistics, runner: Runner | None
) -> FitStatistics:
    """Without a runner, replicated runs are not looked for."""
    loss, penalized, marginals = learner.loss, learner.solver.is_penalized, statistics.marginals
    repeats = learner.repeats or loss.weighs_trials
    observations = marginals.weight if repeats else float(marginals.rows)
    of_y = statistics.y_mean, statistics.y_variance
    mean_weight = (
        1.0 if learner.repeats and not loss.weighs_trials else marginals.weight / marginals.rows
    )
    weights: dict[str, Any] = {"repeats": repeats, "mean_weight": mean_weight}
    own = FitStatistics(penalized, observations, *of_y, _alias_vectors(solution), **weights)
    own = own._replace(has_offsets=bool(runner and runner.has_offsets), bounds=solution.bounds)
    testable = loss.is_quadratic and not (
        loss.classifies or penalized or learner.solver.chooses_terms
    )
    return own._replace(rows=runner.remembered(small_table, Rows)) if runner and testable else own


def _alias_vectors(solution: Solution) -> Array | None:
    kept, factorization = solution.kept, solution.factorization
    if kept is None or factorization is None or solution.rank == len(kept):
        return None
    cholesky = factorization.cholesky
    if not np.array_equal(cholesky.kept[: len(kept)], kept):
        return None
    vectors = cholesky.null_vectors(len(kept))
    sizes = np.abs(vectors) * cholesky.norms[: len(kept), None]
    return np.where((sizes > _ROUNDING * sizes.max(axis=0)) | ~kept[:, None], vectors, 0.0)
