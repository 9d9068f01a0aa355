"""A model's columns as the user knows them, with or without maps."""

import numpy as np

from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._design.maps.named import Category, Clip, Cycle, Log, Map, Rank
from nltfast._losses import LogLink, Loss
from nltfast._model.fitted import Fitted

# Equations, exports and Sobol indices have a case for each of these.
_WITH_FORMULAS = (Map, Log, Rank, Clip, Cycle, Category)


def require_formulas(maps: ColumnMaps, purpose: str) -> None:
    for column in maps.by_column:
        if type(column.map) not in _WITH_FORMULAS:
            raise ValueError(
                f"{purpose} has no formula for the map {column.map.name!r}. Apply that map "
                "yourself, and fit to its results."
            )


def named_maps(fitted: Fitted, purpose: str) -> ColumnMaps:
    """`purpose` is what needs them, for the refusal of a user's function."""
    schema = fitted.schema
    if schema.maps and not schema.column_maps:
        raise ValueError(
            f"{purpose} cannot see into the maps function of this model. Fit with named maps, or "
            "apply the function yourself and fit to its results."
        )
    maps = schema.column_maps or ColumnMaps((Column(),) * schema.width, schema.names)
    require_formulas(maps, purpose)
    return maps


def link_of(loss: Loss) -> str | None:
    """ "identity", "log", or None for any other."""
    if type(loss).inverse_link is Loss.inverse_link:
        return "identity"
    return "log" if isinstance(loss, LogLink) else None


def fitted_range(fitted: Fitted, maps: ColumnMaps, column: int) -> tuple[float, float]:
    """Of a column that is no category, in its own units."""
    own, j = maps.by_column[column].map, maps.inputs_by_column[column].start
    if isinstance(own, Rank):
        return own.knots[0], own.knots[-1]
    if isinstance(own, Cycle):
        return own.low, own.high
    ends = fitted.domain.low[j], fitted.domain.high[j]
    low, high = map(float, np.exp(ends) if isinstance(own, Log) else ends)
    return low, high
