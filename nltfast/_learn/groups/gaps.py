"""With missing="indicate", each group fills a gap with its own mean, as its own fit would."""

import dataclasses

import numpy as np

from nltfast._algebra.terms import Terms
from nltfast._design.maps.columns import ColumnMaps
from nltfast._learn.groups.batch import Batch
from nltfast._model.fitted import Schema
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


def fill_by_group(block: Block, places: Array, maps: ColumnMaps) -> None:
    """In place. A group that has only gaps keeps the mean of all rows."""
    count = int(places.max()) + 1
    for column, at in zip(maps.by_column, maps.inputs_by_column, strict=True):
        if not column.has_flag:
            continue
        x, is_gap = block.X[:, at[0]], block.X[:, at[-1]] == 1
        own, weight = places[~is_gap], block.weight_or_ones()[~is_gap]
        # About one of the group's values, so that a constant column stays constant.
        origin = np.full(count, column.fill)
        origin[own] = x[~is_gap]
        sums = np.bincount(own, weight * (x[~is_gap] - origin[own]), count)
        weights = np.bincount(own, weight, count)
        x[is_gap] = (origin + sums / np.where(weights > 0, weights, 1.0))[places[is_gap]]


def schema_of_group(schema: Schema, group: Batch) -> Schema:
    """Filling a column with its mean leaves that mean as it is."""
    maps = schema.column_maps
    if maps is None:
        return schema
    columns = []
    for column, at in zip(maps.by_column, maps.inputs_by_column, strict=True):
        mean, low, high = (float(each[at[0]]) for each in (group.mean, group.low, group.high))
        columns.append(
            column._replace(fill=None if column.fill is None else mean, ends=(low, high))
        )
    return schema._replace(maps=dataclasses.replace(maps, by_column=tuple(columns)))


def unused_terms(schema: Schema, terms: Terms, batch: Batch) -> Array:
    """For each group, how many have the flag of a column in which it has no gap."""
    flags = list(schema.column_maps.indicators) if schema.column_maps else []
    is_unused = (terms.table[:, flags] > 0) @ (batch.high[flags] == 0)
    return np.count_nonzero(is_unused, axis=0)
