"""Learning the maps that were asked for, from all rows."""

import unicodedata
from typing import Any

import numpy as np

from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._design.maps.function import FunctionMaps
from nltfast._design.maps.request import AUTO, ColumnRequest, Request
from nltfast._design.maps.survey import (
    FEWER_LEVELS,
    SampleCells,
    Survey,
    SurveyColumns,
    Unmapped,
    WeighAroundKnots,
    present_cells,
)
from nltfast._design.statistics import require_finite_sums
from nltfast._features.calendar import Hour, Month, Weekday
from nltfast._features.feature import ColumnSummary
from nltfast._features.levels import UNSEEN, Category, Code
from nltfast._features.rank import rank_knots, tie_margin
from nltfast._passes.runner import Runner
from nltfast._sources.column_types import AS_CATEGORY, looks_like_number
from nltfast._sources.date_formats import column_zones
from nltfast._sources.reader import Reader
from nltfast._support.errors import AccuracyWarning, warn

# Text with more levels than this share of its rows names them, once there are enough to tell.
_NEARLY_ALL, _ENOUGH_ROWS = 0.8, 10
# Text with more distinct numbers than this, and than words, is a column of numbers with faults.
_FEW_NUMBERS = 4
# A level with this many times fewer rows than one that is spelled almost alike may be a slip.
_RARER = 5
# A rank map is exact at its knots, which are chosen on a sample until this near on all of that.
_RANK_SAMPLE, _RANK_TOLERANCE, _MOST_KNOTS = 20_000, 1 / 500, 256
# Dates that span fewer steps of float64 than this have lost digits that may have mattered.
_FEWEST_STEPS = 1e6


def with_maps(
    runner: Runner, request: Request | None, has_labels: bool, coded: bool = False
) -> Runner:
    """The same rows, with the inputs in place of the columns.

    `coded` is for a learner that chooses its terms. A category is then one input, its level's
    position, and a date whose map is left to choose also gives its hour, weekday and month.
    """
    if request is None:
        return runner
    reader, missing = runner.reader, request.missing
    if request.function:
        dated = tuple(wanted.dated for wanted in request.by_column)
        own = FunctionMaps(request.function, dated, reader.names, missing)
        typed = own.typed(reader)
        own = own.tried_on(typed)
        return runner.on(own.inputs_of(typed), role=repr(own.example))
    columns, typed = learn_columns(runner, request, has_labels, missing == "indicate")
    if coded:
        columns = tuple(map(_coded, columns, column_zones(reader)))
    return runner.on(ColumnMaps(columns, reader.names, missing).inputs_of(typed))


def learn_columns(
    runner: Runner, request: Request, has_labels: bool, fills: bool
) -> tuple[tuple[Column, ...], Reader]:
    """And the reader of the columns that they take. With `fills`, each has its fill."""
    reader = runner.reader
    unmapped = Unmapped(request.types, reader.names, request.missing)
    typed = unmapped.typed(reader)
    surveyor = runner.on(unmapped.inputs_of(typed))
    surveyor = surveyor.with_spec(target="labels") if has_labels else surveyor
    return _learn_columns(surveyor, request, unmapped.columns, column_zones(reader), fills), typed


def _learn_columns(
    runner: Runner,
    request: Request,
    names: tuple[str, ...],
    zones: tuple[str | None, ...],
    fills: bool,
) -> tuple[Column, ...]:
    needs_data = any(each.dated or each.kind.learns_from != "nothing" for each in request.by_column)
    if not (fills or needs_data):
        return tuple(_learned(wanted, ColumnSummary()) for wanted in request.by_column)
    survey = runner.run(SurveyColumns(names))
    ranks, columns = _ranks(runner, request, survey), []
    for j, wanted in enumerate(request.by_column):
        summary = _summary(survey, j)._replace(zone=zones[j], **ranks.get(j, {}))
        if wanted.default_for:
            levels = survey.levels(j, survey.level_rows)
            _check_levels(names[j], levels, int(survey.present[j]), wanted.default_for)
        if wanted.kind is Category:
            _require_levels(names[j], wanted.arguments, summary)
        if wanted.dated:
            _warn_if_blurred(names[j], summary.low, summary.high)
        columns.append(with_gaps_and_ends(_learned(wanted, summary), summary, fills))
    return tuple(columns)


def with_gaps_and_ends(column: Column, summary: ColumnSummary, fills: bool) -> Column:
    column = column._replace(flagged=summary.gap_weight > 0)
    if column.levels is None:
        column, fill = column._replace(ends=(summary.low, summary.high)), summary.mean
    else:
        fill = len(column.levels) if column.flagged else UNSEEN
    return column._replace(fill=float(fill)) if fills else column


def _learned(wanted: ColumnRequest, summary: ColumnSummary) -> Column:
    named = wanted.name != AUTO and not wanted.default_for
    return Column(wanted.kind.learn(summary, *wanted.arguments), wanted.dated, named=named)


def _summary(survey: Survey, j: int) -> ColumnSummary:
    """A column with no value at all gets one that every map takes."""
    gaps = ColumnSummary(gap_weight=float(survey.gap_weight[j]))
    if not survey.present[j]:
        return gaps._replace(knots=(gaps.mean,), ranks=(0.5,))
    low, high = float(survey.low[j]), float(survey.high[j])
    mean = min(max(float(survey.total[j] / survey.weight[j]), low), high)
    return gaps._replace(
        low=low, high=high, mean=mean, levels=survey.levels(j, survey.level_weight)
    )


def _coded(column: Column, zone: str | None) -> Column:
    if isinstance(column.map, Category):
        return column._replace(map=Code(column.map.levels, column.map.shares))
    if column.dated and not column.named:
        return column._replace(further=(Hour(zone), Weekday(zone), Month(zone)))
    return column


def _require_levels(name: str, baselines: tuple[str, ...], column: ColumnSummary) -> None:
    for level in set(baselines) - column.levels.keys():
        some = ", ".join(map(repr, sorted(column.levels)[:8]))
        raise ValueError(
            f"Column {name!r} has no level {level!r} to be its baseline. Choose one of its "
            f"{len(column.levels)} levels, such as {some}."
        )


def _check_levels(name: str, levels: dict[str, int], rows: int, default_for: str) -> None:
    """Of a column that is a category only by default. `levels` has the rows of each."""
    words = [level for level in levels if not looks_like_number(level)]
    numbers = len(levels) - len(words)
    if default_for == "text" and words and numbers > max(len(words), _FEW_NUMBERS):
        word = max(words, key=levels.__getitem__)
        raise ValueError(
            f"Column {name!r} has {numbers} different numbers, and {word[:60]!r} in {levels[word]} "
            f"row(s), which is not one. Correct it, or make it a missing value. {AS_CATEGORY}"
        )
    if rows >= _ENOUGH_ROWS and len(levels) > _NEARLY_ALL * rows:
        as_numbers = " To fit its values as numbers, give it the map None."
        raise ValueError(
            f"Column {name!r} has {len(levels)} levels in {rows} rows, such as "
            f"{min(levels)[:60]!r}, so it tells the rows apart as an ID does, and cannot predict "
            f"new ones. {FEWER_LEVELS}{'' if words else as_numbers}"
        )
    _warn_of_misspelling(name, levels)


def _warn_of_misspelling(name: str, levels: dict[str, int]) -> None:
    """A rare level that differs from a common one only in case, width or a full stop."""
    commonest: dict[str, str] = {}
    for level in sorted(levels, key=lambda each: (-levels[each], each)):
        twin = commonest.setdefault(
            unicodedata.normalize("NFKC", level).casefold().rstrip("."), level
        )
        if _RARER * levels[level] <= levels[twin]:
            warn(
                f"Column {name!r} has {level[:60]!r} in {levels[level]} row(s) and {twin[:60]!r} "
                f"in {levels[twin]}, which are fitted as two levels. Spell them alike, or if they "
                'do differ, give the column the map "category".',
                AccuracyWarning,
            )
            return


def _ranks(runner: Runner, request: Request, survey: Survey) -> dict[int, dict[str, Any]]:
    """Those fields of each summary. The sample, and so the knots, do not depend on the blocks."""
    width = len(request.by_column)
    wanted = [each.kind.learns_from == "ranks" for each in request.by_column]
    ranked = [j for j in range(width) if wanted[j] and survey.present[j]]
    if not ranked:
        return {}
    require_finite_sums(survey.weight)
    sample = runner.run(SampleCells(min(1.0, _RANK_SAMPLE / int(survey.rows)), 0))
    X, weight = sample.X, sample.weight
    all_knots = []
    for j in ranked:
        rows, ends = present_cells(X, width, j), [survey.low[j], survey.high[j]]
        knots, x = np.array(ends), X[rows, j]
        if len(x):
            knots = np.r_[knots, rank_knots(x, weight[rows], _RANK_TOLERANCE, _MOST_KNOTS)[0]]
        knots = np.unique(knots)
        apart = np.diff(knots, prepend=-np.inf) > 2 * tie_margin(knots)
        all_knots.append(knots[apart])
    weights = runner.run(WeighAroundKnots(width, tuple(ranked), tuple(all_knots)))
    parts = np.split(weights, np.cumsum([2 * len(knots) + 1 for knots in all_knots])[:-1])
    ranks = {}
    for j, knots, around in zip(ranked, all_knots, parts, strict=True):
        mid_ranks = (around.cumsum() - around / 2)[1::2] / around.sum()
        ranks[j] = {"knots": tuple(knots.tolist()), "ranks": tuple(mid_ranks.tolist())}
    return ranks


def _warn_if_blurred(name: str, low: float, high: float) -> None:
    step = float(np.spacing(max(-low, high)))
    if 0 < high - low < _FEWEST_STEPS * step:
        warn(
            f"The dates in column {name!r} span only {high - low:.3g} s, and as float64 they are "
            f"rounded to {step:.1g} s. Subtract the first date from them.",
            AccuracyWarning,
        )
