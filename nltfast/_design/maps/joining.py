"""The maps that the rows of two summaries would have learned together."""

from collections import Counter
from typing import NamedTuple

from nltfast._algebra.moments import Extent
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._design.maps.learning import with_gaps_and_ends
from nltfast._features.feature import ColumnSummary
from nltfast._features.levels import Category


class Part(NamedTuple):
    """One column in some of the rows."""

    column: Column
    inputs: range
    weight: float
    gap_share: float
    is_empty: bool
    """Whether all its cells are gaps, so that its kind is not known yet."""


def parts_of(maps: ColumnMaps, extent: Extent) -> list[Part]:
    """A column's last input marks its gaps, if it has any."""
    parts = []
    for column, at in zip(maps.by_column, maps.inputs_by_column, strict=True):
        share = float(extent.mean[at[-1]]) if column.flagged else 0.0
        is_empty = column.flagged and bool(extent.low[at[-1]] == 1)
        parts.append(Part(column, at, float(extent.weight), share, is_empty))
    return parts


def joined_column(name: str, a: Part, b: Part) -> Column:
    filled = [part for part in (a, b) if not part.is_empty]
    if not filled:
        return a.column
    column = filled[0].column
    if _kind(column) != _kind(filled[-1].column):
        raise ValueError(
            f"These summaries differ in column {name!r}: it is {_kind(column)} in one, and "
            f"{_kind(b.column)} in the other. Summarize each part with the same map for it, and "
            "with dates in one time zone."
        )
    summary = ColumnSummary(gap_weight=a.weight * a.gap_share + b.weight * b.gap_share)
    if isinstance(column.map, Category):
        summary = summary._replace(levels=_level_weights(filled))
        baseline = column.map.levels[:1] if column.map.has_baseline else ()
        column = column._replace(map=Category.learn(summary, *baseline))
    else:
        summary = _with_range(summary, filled)
    return with_gaps_and_ends(column, summary, fills=True)


def _kind(column: Column) -> str:
    if isinstance(column.map, Category):
        baseline = f" from {column.map.levels[0]!r}" if column.map.has_baseline else ""
        return f"a category{baseline}"
    kind = "a date" if column.dated else "a number"
    return kind if column.map.are_powers else f"{kind} with the map {column.map}"


def _level_weights(parts: list[Part]) -> dict[str, float]:
    weights = Counter[str]()
    for part in parts:
        category = part.column.map
        assert isinstance(category, Category)
        for level, share in zip(category.levels, category.shares, strict=False):
            weights[level] += share * part.weight  # type: ignore[assignment]
    return dict(weights)


def _with_range(summary: ColumnSummary, parts: list[Part]) -> ColumnSummary:
    ends = [end for part in parts for end in part.column.ends or ()]
    first, last = (part.column.fill or 0.0 for part in (parts[0], parts[-1]))
    weights = [part.weight * (1 - part.gap_share) for part in parts]
    mean = first + (last - first) * weights[-1] / sum(weights)
    return summary._replace(low=min(ends), high=max(ends), mean=mean)
