"""Least squares from sums alone: `summarize`, and the solution of a summary."""

import dataclasses
from typing import Any

import numpy as np

from nltfast._algebra.exponents import choose_terms
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.moments import truncated
from nltfast._algebra.rank import Rounding, doubtful_drops
from nltfast._algebra.systems import Factorization
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._design.design import require_gram_memory
from nltfast._design.maps.columns import ColumnMaps
from nltfast._design.maps.learning import learn_columns
from nltfast._design.maps.request import ColumnRequest, Request
from nltfast._design.maps.terms import every_term, terms_for
from nltfast._design.statistics import Statistics
from nltfast._design.summary import summed_over
from nltfast._features.feature import ColumnSummary
from nltfast._learn.learners import Learner
from nltfast._learn.outcome import Outcome, assemble
from nltfast._learn.relations import domain_of
from nltfast._model.fitted import Schema
from nltfast._model.model import Model
from nltfast._model.summary import Summary
from nltfast._passes.runner import CHECKPOINT_SECONDS, Execution, running
from nltfast._solvers.bounds import Bounds
from nltfast._solvers.iterate import Subproblem, first_iterates
from nltfast._solvers.lasso import Lasso
from nltfast._solvers.least_squares import CHOLESKY_LIMIT, LeastSquares, as_solution
from nltfast._solvers.solver import Solution
from nltfast._sources.columns import column_label
from nltfast._sources.reader import Reader
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.blas import serial_blas
from nltfast._support.options import configured

_REMEDY = "Sums cannot give more: fit the rows themselves, or lower Q."
_BLURRED = f"Moments cannot tell some terms apart, so the weights may be inexact. {_REMEDY}"


def summarize(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    sample_weight: Any = None,
    repeats: bool = False,
    maps: Any = None,
    missing: str = "error",
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Summary:
    """Reduce rows to the sums that least squares up to degree Q needs.

    Summaries can be added and saved, and `fit_linreg` takes one as X. The result is that of one
    fit of all their rows, also where a level or a gap occurs in only some of them.

    Parameters
    ----------
    X, y, Q, sample_weight, missing, threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.
    maps : map or dict of maps, optional
        Likewise, but not "rank", "clip" or a function.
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
    Q = choose_terms(reader.width, Q, None).Q
    request = Request.of(reader, maps, missing, may_choose=False)
    options = {"learner": "summarize", "Q or terms": all_terms(reader.width, Q)}
    options |= {"maps or missing": _without_passes(request, reader) if request else None}
    execution = Execution(threads, progress, checkpoint, checkpoint_every)
    schema = Schema.of(reader)
    with running(reader, execution, options) as runner:
        terms: Terms = all_terms(reader.width, max(Q, 1))  # A penalty needs the deviations.
        if request:
            columns, typed = learn_columns(runner, request, has_labels=False, fills=True)
            learned = ColumnMaps(columns, reader.names, missing)
            schema, terms = schema._replace(maps=learned), every_term(learned, terms.Q)
            runner = runner.on(_as_fitted(learned).inputs_of(typed))
        require_gram_memory(terms, reader.targets)
        summed = summed_over(runner, terms)
        statistics = Statistics.within(summed.moments, terms)  # Refuses sums that overflowed.
        runner.check_rounding(*statistics.ranges)
        return Summary(Q, schema, summed, runner.missing, bool(repeats))


def _without_passes(request: Request, reader: Reader) -> Request:
    """Refuse a map that other rows would have made another function."""
    if request.function:
        raise ValueError("A summary cannot keep a function as its maps. Apply it to X first.")
    for j, wanted in enumerate(request.by_column):
        if not _summaries_add(wanted):
            raise ValueError(
                f"The map {wanted.name!r} of column {column_label(reader.names, j)} is learned "
                'from all rows, so its summaries would not add. Use one such as "log", or fit rows.'
            )
    return request


def _summaries_add(wanted: ColumnRequest) -> bool:
    kind = wanted.kind
    if kind.learns_from in ("levels", "ranks"):
        return kind.learns_from == "levels"
    some, others = ColumnSummary(), ColumnSummary(low=2.0, high=4.0, mean=3.0)
    return kind.learn(some, *wanted.arguments) == kind.learn(others, *wanted.arguments)


def _as_fitted(maps: ColumnMaps) -> ColumnMaps:
    """A summary knows each column's fill, which only missing="indicate" may use."""
    if maps.missing == "indicate":
        return maps
    columns = tuple(column._replace(fill=None) for column in maps.by_column)
    return dataclasses.replace(maps, by_column=columns)


def fit_summary(learner: Learner, summary: Summary, Q: int, table: Any, missing: str) -> Model:
    """The first stage of least squares, with no pass."""
    if missing not in ("error", summary._maps.missing):
        raise ValueError(
            f"Give missing={missing!r} to summarize: these sums were taken without it."
        )
    schema, solver = summary._schema, learner.solver
    schema = schema._replace(maps=schema.column_maps and _as_fitted(schema.column_maps))
    terms = terms_for(schema, Q, table, solver.is_penalized)
    if terms.Q > summary.Q:
        raise ValueError(
            f"This summary reaches degree {summary.Q}, and the fit needs {terms.Q}. "
            "Lower Q, or summarize the rows again."
        )
    assert isinstance(solver, LeastSquares)
    learner = learner._replace(repeats=learner.repeats or summary._repeats)
    with serial_blas():
        statistics = Statistics.within(summary._summed.moments, summary._terms)
        statistics.require_finite_powers(terms)
        systems = _systems(summary, terms, statistics)
        solution = _solve(summary, solver, statistics, systems)
        domain = domain_of(solution, statistics, systems, None)[0]
        if not terms.closed:  # Their own sums lack the means of their factors.
            whole = _systems(summary, summary._terms, statistics)
            assert domain.evidence is not None
            evidence = domain.evidence._replace(term_means=(whole.basis, whole.term_means()))
            domain = domain._replace(evidence=evidence)
        fitted = assemble(learner, solution, statistics, domain, schema, 0, summary._missing)
    return Outcome(fitted, solution.warnings).model()


def _solve(
    summary: Summary, solver: LeastSquares, statistics: Statistics, systems: FoldSystems
) -> Solution:
    terms, schema = systems.basis.terms, summary._schema
    bounds = Bounds.of(solver, terms, schema.inputs, schema.targets)
    if solver.l1:
        lasso = configured(Lasso, vars(solver))
        solution, is_sound = lasso.from_systems(systems, statistics.marginals)
        is_sound = is_sound or _only_flags_depend(summary, systems, statistics)
        return dataclasses.replace(solution, doubts=() if is_sound else (_BLURRED,))
    problem = Subproblem(terms.Q, solver.alpha)
    [iterate] = first_iterates(statistics, systems, [problem], solver.penalty)
    solution = as_solution(iterate, _REMEDY)
    solution = bounds.least_squares(solution, _REMEDY) if bounds else solution
    doubts = solution.doubts or _unproved(summary, iterate.factorization)
    return dataclasses.replace(solution, doubts=doubts)


def _systems(summary: Summary, terms: Terms, statistics: Statistics) -> FoldSystems:
    """The sums of some terms, out of those of all."""
    basis, y_centre = statistics.basis(terms), statistics.y_centre(terms)
    if isinstance(terms, AllTerms) and isinstance(summary._terms, AllTerms):
        sums = truncated(summary._summed.moments.sums, summary._terms, terms.Q)
    else:
        sums = summary._conversion(summary._maps).sums(basis, y_centre)
    return FoldSystems(basis, y_centre, sums)


def _only_flags_depend(summary: Summary, systems: FoldSystems, statistics: Statistics) -> bool:
    """Whether the moments are well conditioned, apart from what the columns' few values explain."""
    rounding = Rounding.of(systems.basis, statistics.marginals)
    factorization = systems.training().factorize(None, systems.origin(), rounding)
    condition = factorization.cholesky.inverse_norm(systems.basis.terms.D)
    few_rows = statistics.marginals.rows <= factorization.cholesky.kept.sum()
    return condition <= CHOLESKY_LIMIT and (few_rows or not _unproved(summary, factorization))


def _unproved(summary: Summary, factorization: Factorization) -> tuple[str, ...]:
    """The dropped terms that a fit on the rows would have checked with a second pass."""
    system, _, rounding, cholesky, _ = factorization
    terms = rounding.terms
    zero, levels = system.column_norms() == 0, summary._summed.level_counts()
    doubtful = doubtful_drops(cholesky, terms.D, rounding, zero)
    levels_that_depend = _dependent_levels(summary, terms)
    names = [
        terms.name(term, summary._schema.inputs)
        for term in cholesky.dropped[doubtful]
        if not (terms.closed and _follows_from_levels(terms.factors_of(term), levels))
        and levels_that_depend.isdisjoint(j for j, _ in terms.factors_of(term))
    ]
    message = (
        f"{', '.join(names[:5])} got weight 0, but may differ from earlier terms in digits that "
        f"moments do not hold. {_REMEDY}"
    )
    return (message,) if names else ()


def _dependent_levels(summary: Summary, terms: Terms) -> set[int]:
    """The last of a full set of levels, and all of a column where one has fewer rows than terms."""
    if not terms.indicators:
        return set()
    owners, rows = summary._maps.owners, summary.rows * summary._summed.moments.extent.mean
    uses = np.bincount([j for k in range(terms.D) for j, _ in terms.factors_of(k)], None, terms.d)
    rare = [owners[j] for j in terms.indicators if rows[j] < uses[owners == owners[j]].max()]
    columns = zip(summary._maps.by_column, summary._maps.inputs_by_column, strict=True)
    last = {at[-1] for column, at in columns if column.levels is not None and uses[at].all()}
    return last | {j for j in terms.indicators if owners[j] in rare}


def _follows_from_levels(factors: list[tuple[int, int]], levels: Array) -> bool:
    """k values allow only k powers; and among two-valued columns, no dependence is near."""
    return any(k >= levels[j] for j, k in factors) or all(levels[j] <= 2 for j, _ in factors)
