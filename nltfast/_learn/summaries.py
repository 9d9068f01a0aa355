"""Least squares from a single pass: `summarize`, and the solution of a summary."""

from typing import Any

import numpy as np

from nltfast._algebra.exponents import choose_terms
from nltfast._algebra.moments import reframed, split_sums
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.plans import gram_index
from nltfast._algebra.rank import doubtful_drops
from nltfast._algebra.reduction import Reduction
from nltfast._algebra.terms import AllTerms, Terms, positions_in
from nltfast._learn.ladder import solve_all
from nltfast._learn.results import Origin, least_squares_model, with_warnings
from nltfast._learn.solution import Solution, Task
from nltfast._learn.survey import Survey, moment_terms, require_room
from nltfast._model.fitted import Fitted, Schema
from nltfast._model.summary import Summary
from nltfast._passes.levels import Summarize
from nltfast._passes.runner import CHECKPOINT_SECONDS, Execution, running
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.blas import serial_blas

_REMEDY = "One pass cannot give more: fit the rows themselves, or lower Q."


def summarize(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    sample_weight: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Summary:
    """Reduce rows, in one pass, to the moments that least squares up to degree Q needs.

    Parameters
    ----------
    X, y, Q, sample_weight, threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.

    Returns
    -------
    Summary
        Its size does not depend on the number of rows.

    Examples
    --------
    >>> monday = nlt.summarize([0, 1, 2], [1, 3, 4], 2)
    >>> tuesday = nlt.summarize([3, 4], [7, 9], 2)
    >>> nlt.fit_linreg(monday + tuesday, Q=1).w.round(6)
    array([0.8, 2. ])
    """
    reader = open_labelled(X, y, sample_weight)
    terms = choose_terms(reader.width, Q, None)
    require_room(terms, reader.targets)
    execution = Execution(threads, progress, checkpoint, checkpoint_every)
    with running(reader, execution, {"learner": "summarize", "Q or terms": terms}) as runner:
        summed = runner.run(Summarize(moment_terms(terms), reader.targets))
        Survey(summed.moments, moment_terms(terms))  # Refuses sums that overflowed.
        return Summary(terms.Q, Schema.of(reader), summed, runner.missing)


def solve_summary(summary: Summary, Q: int, table: Any, alpha: float, penalty: Penalty) -> Fitted:
    terms = choose_terms(summary._schema.width, Q, table)
    if terms.Q > summary.Q:
        raise ValueError(
            f"This summary reaches degree {summary.Q}, and the fit needs {terms.Q}. "
            "Lower Q, or summarize the rows again."
        )
    with serial_blas():
        survey = Survey(summary._summed.moments, summary._terms)
        survey.require_finite_powers(terms)
        reduction = survey.reduction(terms) if isinstance(terms, AllTerms) else _pick(survey, terms)
        [[solution]] = solve_all(survey, reduction, [Task(terms.Q, alpha)], penalty)
        origin = Origin(summary._schema, survey, None, summary._missing, passes=0)
        fitted = least_squares_model(origin, solution, solution.training / survey.weight(), _REMEDY)
        doubts = [] if fitted.report.warnings else _unproved(summary, solution)
        return with_warnings(fitted, doubts)


def _pick(survey: Survey, terms: Terms) -> Reduction:
    """The sums of chosen terms, out of those of Φ_Q."""
    basis, y_centre, whole = survey.basis(terms), survey.y_centre(terms), survey.terms
    scale = np.r_[1 / basis.gain, survey.moments.scale[terms.d :]]
    moments = reframed(survey.moments, whole, np.r_[basis.centre, y_centre], scale)
    entries, projections, squares = split_sums(moments.sums[0], whole, len(y_centre))
    places = positions_in(whole, terms)
    gram = entries[gram_index(whole, True)[np.ix_(places, places)][np.tril_indices(terms.D)]]
    return Reduction(basis, y_centre, np.r_[gram, projections[:, places].ravel(), squares][None])


def _unproved(summary: Summary, solution: Solution) -> list[str]:
    """The dropped terms that a fit on the rows would have checked with a second pass."""
    equations, terms = solution.equations, solution.basis.terms
    zero, levels = equations.system.column_norms() == 0, summary._summed.level_counts()
    doubtful = doubtful_drops(equations.factor, terms.D, equations.resolution, zero)
    names = [
        terms.name(term, summary._schema.inputs)
        for term in equations.factor.dropped[doubtful]
        if not (terms.closed and _follows_from_levels(terms.factors_of(term), levels))
    ]
    message = (
        f"{', '.join(names[:5])} got weight 0, but may differ from earlier terms in digits that "
        f"moments do not hold. {_REMEDY}"
    )
    return [message] if names else []


def _follows_from_levels(factors: list[tuple[int, int]], levels: Array) -> bool:
    """k values allow only k powers; and among two-valued columns, no dependence is near."""
    return any(k >= levels[j] for j, k in factors) or all(levels[j] <= 2 for j, _ in factors)
