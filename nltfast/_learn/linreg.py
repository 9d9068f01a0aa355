"""Least squares."""

from typing import Any

import numpy as np

from nltfast._algebra.exponents import choose_terms
from nltfast._algebra.penalty import Penalty
from nltfast._learn.ladder import Care, Ladder
from nltfast._learn.results import Origin, delivered, least_squares_model
from nltfast._learn.solution import Task
from nltfast._learn.summaries import solve_summary
from nltfast._learn.survey import require_room, take_survey
from nltfast._model.model import Model
from nltfast._model.summary import Summary
from nltfast._passes.errors import SumErrors
from nltfast._passes.labels import with_classes
from nltfast._passes.runner import CHECKPOINT_SECONDS, Execution, running
from nltfast._sources.source import open_labelled
from nltfast._support.atomic import PathLike
from nltfast._support.errors import non_negative


def fit_linreg(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    alpha: float = 0.0,
    penalize_intercept: bool = False,
    standardize: bool = True,
    sample_weight: Any = None,
    terms: Any = None,
    classify: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Model:
    """Minimise Σ weight·(w·Φ_Q(x) - y)² + alpha·‖w‖², without building the matrix.

    At alpha=0, a term that depends on earlier ones gets weight 0 and is named in the report.

    Parameters
    ----------
    X : array, frame, Dask collection, Source or Summary, of shape (N, d)
        One-dimensional X is one feature. A Source or a Summary carries its own y and weights.
    y : array of shape (N,) or (N, k)
    Q : int
        The degree.
    alpha : float
        The ridge penalty.
    penalize_intercept : bool
        Whether the penalty covers the constant term.
    standardize : bool
        Whether the penalty is measured on inputs of mean 0 and variance 1, or on raw ones.
        It has no effect on accuracy.
    sample_weight : array of shape (N,), optional
        A weight of 2 is a repeated row, and 0 a dropped one.
    terms : array of shape (D, d), optional
        A table of exponents, which replaces Q. See `exponents`.
    classify : bool
        Take y as two labels, fit ±1, and predict labels by the sign.
    threads : int, optional
        By default, the cores that this process may use. The result is the same for any number.
    progress : bool, optional
        By default, a bar appears on a terminal or in a notebook once the work is slow.
    checkpoint : path, optional
        A file from which the same call resumes after it was killed. It is removed at the end.
    checkpoint_every : float
        The seconds between two writes of the checkpoint.

    Returns
    -------
    Model

    Warns
    -----
    AccuracyWarning
        Where the fitted values have under ten correct digits, or the rows are too few.

    Examples
    --------
    >>> x = np.arange(2000, 2021)
    >>> nlt.fit_linreg(x, (x - 2010) ** 2, 2).w.tolist()
    [4040100.0, -4020.0, 1.0]
    """
    alpha = non_negative("alpha", alpha)
    penalty = Penalty(bool(penalize_intercept), bool(standardize))
    if isinstance(X, Summary):
        if y is not None or sample_weight is not None or classify:
            raise ValueError(
                "A Summary carries its own y and weights, and cannot count mistakes: leave out y, "
                "sample_weight and classify, and pass the degree by name, as in Q=2."
            )
        return delivered(solve_summary(X, Q, terms, alpha, penalty))
    reader = open_labelled(X, y, sample_weight)
    chosen = choose_terms(reader.width, Q, terms)
    require_room(chosen, reader.targets)
    options = {"alpha": alpha, "classify": bool(classify), **penalty._asdict()}
    execution = Execution(threads, progress, checkpoint, checkpoint_every)
    with running(
        reader, execution, {"learner": "linreg", "Q or terms": chosen, **options}
    ) as runner:
        runner = with_classes(runner) if classify else runner
        survey, task = take_survey(runner, chosen), Task(chosen.Q, alpha)
        solution = Ladder(runner, survey, penalty, Care.FULL).solve(chosen, [task])[task]
        E_in = solution.training / survey.weight()
        if classify:
            E_in = runner.run(SumErrors(solution.basis, solution.weights[:1], "mistakes")).mean()[0]
        fitted = least_squares_model(Origin.of(runner, survey), solution, np.asarray(E_in))
    return delivered(fitted)
