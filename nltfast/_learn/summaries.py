"""Least squares from a single pass: `summarize`, and the solution of a summary."""

import dataclasses
from typing import Any

import numpy as np

from nltfast._algebra.exponents import choose_terms
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.moments import Moments, reframed, split_sums, truncated
from nltfast._algebra.plans import gram_index
from nltfast._algebra.rank import Rounding, doubtful_drops
from nltfast._algebra.systems import Factorization
from nltfast._algebra.terms import AllTerms, Terms, all_terms, positions_in
from nltfast._design.design import require_gram_memory
from nltfast._design.statistics import Statistics
from nltfast._design.summary import Summarize
from nltfast._learn.fit_statistics import fit_statistics
from nltfast._learn.learners import Learner
from nltfast._learn.outcome import Outcome, assemble
from nltfast._learn.relations import domain_of
from nltfast._model.fitted import Schema
from nltfast._model.model import Model
from nltfast._model.summary import Summary
from nltfast._passes.runner import CHECKPOINT_SECONDS, Execution, running
from nltfast._solvers.iterate import Subproblem, first_iterates
from nltfast._solvers.lasso import Lasso
from nltfast._solvers.least_squares import (
    CHOLESKY_LIMIT,
    Accuracy,
    LeastSquares,
    as_solution,
    within,
)
from nltfast._sources.labels import terms_by_label
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.blas import serial_blas
from nltfast._support.options import configured

_REMEDY = "One pass cannot give more: fit the rows themselves, or lower Q."
_BLURRED = f"Moments cannot tell some terms apart, so the weights may be inexact. {_REMEDY}"


def summarize(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    sample_weight: Any = None,
    repeats: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Summary:
    """Reduce rows, in one pass, to the sums that least squares up to degree Q needs.

    Summaries can be added and saved, and `fit_linreg` takes one as X. The rows must be plain
    numbers, with no text or dates.

    Parameters
    ----------
    X, y, Q, sample_weight, threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.
    repeats : bool
        Whether every fit of this summary counts its weights as repeats, as `fit_linreg` can.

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
    reader.require_numeric_target()
    terms = choose_terms(reader.width, Q, None)
    summed_terms = all_terms(terms.d, max(terms.Q, 1))  # A penalty needs the deviations.
    require_gram_memory(summed_terms, reader.targets)
    execution = Execution(threads, progress, checkpoint, checkpoint_every)
    with running(reader, execution, {"learner": "summarize", "Q or terms": terms}) as runner:
        summed = runner.run(Summarize(summed_terms, reader.targets))
        statistics = Statistics.within(summed.moments, terms.d)  # Refuses sums that overflowed.
        runner.check_rounding(*statistics.ranges)
        return Summary(terms.Q, Schema.of(reader), summed, runner.missing, bool(repeats))


def fit_summary(
    learner: Learner, summary: Summary, y: Any, Q: int, table: Any, sample_weight: Any
) -> Model:
    """The first stage of least squares, with no pass."""
    if y is not None or sample_weight is not None or learner.loss.classifies:
        raise ValueError(
            "A Summary carries its own y and weights, and cannot count mistakes: leave out y, "
            "sample_weight and classify, and pass the degree by name, as in Q=2."
        )
    table = terms_by_label(table, summary._schema)
    terms, solver = choose_terms(summary._schema.width, Q, table), learner.solver
    if terms.Q > summary.Q:
        raise ValueError(
            f"This summary reaches degree {summary.Q}, and the fit needs {terms.Q}. "
            "Lower Q, or summarize the rows again."
        )
    assert isinstance(solver, LeastSquares)
    learner = learner._replace(repeats=learner.repeats or summary._repeats)
    with serial_blas():
        statistics = Statistics.within(moments := summary._summed.moments, terms.d)
        statistics.require_finite_powers(terms)
        systems, problem = (
            _pick(terms, statistics, moments, summary._terms),
            (terms.Q, solver.alpha),
        )
        doubts: tuple[str, ...]
        bounds = solver.bounds_on(terms, summary._schema.names, summary._schema.targets)
        if solver.l1:
            solution, sound = configured(Lasso, vars(solver)).from_systems(
                systems, statistics.marginals
            )
            doubts = (
                () if sound or _only_flags_depend(summary, systems, statistics) else (_BLURRED,)
            )
        else:
            [[iterate]] = first_iterates(
                statistics, systems, [Subproblem(*problem)], solver.penalty
            )
            solution = within(bounds, as_solution(iterate, Accuracy.FULL, _REMEDY))
            doubts = solution.doubts or _unproved(summary, iterate.factorization)
        solution = dataclasses.replace(solution, doubts=doubts)
        assert solution.training_loss is not None
        domain = domain_of(solution, statistics, systems, None)[0]
        if not terms.closed:  # Their own sums lack the means of their factors.
            whole = _pick(summary._terms, statistics, moments, summary._terms)
            assert domain.evidence is not None
            evidence = domain.evidence._replace(term_means=(whole.basis, whole.term_means()))
            domain = domain._replace(evidence=evidence)
        data = solution.training_loss, statistics.marginals, domain, summary._schema
        own = fit_statistics(learner, solution, statistics, None)
        fitted = assemble(learner, solution, own, *data, None, passes=0, missing=summary._missing)
    return Outcome(fitted, solution.warnings).model()


def _pick(terms: Terms, statistics: Statistics, moments: Moments, whole: AllTerms) -> FoldSystems:
    """The sums of some terms, out of those of Φ_Q."""
    basis, y_centre = statistics.basis(terms), statistics.y_centre(terms)
    if isinstance(terms, AllTerms):
        return FoldSystems(basis, y_centre, truncated(moments, whole, terms.Q).sums)
    scale = np.r_[1 / basis.gain, moments.scale[terms.d :]]
    moments = reframed(moments, whole, np.r_[basis.centre, y_centre], scale)
    entries, projections, squares = split_sums(moments.sums[0], whole, len(y_centre))
    places = positions_in(whole, terms)
    gram = entries[gram_index(whole, True)[np.ix_(places, places)][np.tril_indices(terms.D)]]
    return FoldSystems(basis, y_centre, np.r_[gram, projections[:, places].ravel(), squares][None])


def _only_flags_depend(summary: Summary, systems: FoldSystems, statistics: Statistics) -> bool:
    """Whether the moments are well conditioned, apart from what the columns' few values explain."""
    rounding = Rounding.of(systems.basis, statistics.marginals)
    factorization = systems.training().factorize(None, systems.offset(), rounding)
    condition = factorization.cholesky.inverse_norm(systems.basis.terms.D)
    few_rows = statistics.marginals.rows <= factorization.cholesky.kept.sum()
    return condition <= CHOLESKY_LIMIT and (few_rows or not _unproved(summary, factorization))


def _unproved(summary: Summary, factorization: Factorization) -> tuple[str, ...]:
    """The dropped terms that a fit on the rows would have checked with a second pass."""
    system, _, rounding, cholesky, _ = factorization
    terms = rounding.terms
    zero, levels = system.column_norms() == 0, summary._summed.level_counts()
    doubtful = doubtful_drops(cholesky, terms.D, rounding, zero)
    names = [
        terms.name(term, summary._schema.inputs)
        for term in cholesky.dropped[doubtful]
        if not (terms.closed and _follows_from_levels(terms.factors_of(term), levels))
    ]
    message = (
        f"{', '.join(names[:5])} got weight 0, but may differ from earlier terms in digits that "
        f"moments do not hold. {_REMEDY}"
    )
    return (message,) if names else ()


def _follows_from_levels(factors: list[tuple[int, int]], levels: Array) -> bool:
    """k values allow only k powers; and among two-valued columns, no dependence is near."""
    return any(k >= levels[j] for j, k in factors) or all(levels[j] <= 2 for j, _ in factors)
