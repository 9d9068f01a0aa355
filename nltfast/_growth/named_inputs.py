"""The inputs that an option means when it names columns."""

from collections.abc import Sequence

import numpy as np

from nltfast._design.maps.columns import ColumnMaps
from nltfast._sources.columns import column_label, column_position
from nltfast._sources.reader import Reader


def first_inputs(option: str, columns: Sequence[object], reader: Reader) -> list[int]:
    """The first input of each column, which must rise with the number in its cells."""
    maps = reader.maps
    if columns and maps is not None and not isinstance(maps, ColumnMaps):
        raise ValueError(
            f"{option} names columns, and a function as maps mixes them. Give maps by name, or "
            "apply the function to X before the fit."
        )
    names, count = reader.names, reader.width
    if isinstance(maps, ColumnMaps):
        names, count = maps.column_names, len(maps.by_column)
    inputs = []
    for column in columns:
        j = column_position(option, column, names, count, "X", reader.number_labels)
        label = column_label(names, j)
        if isinstance(maps, ColumnMaps):
            _require_order(option, label, maps, j)
            j = maps.inputs_by_column[j].start
        if j in inputs:
            raise ValueError(f"{option} names column {label} twice.")
        inputs.append(j)
    return inputs


def _require_order(option: str, label: str, maps: ColumnMaps, j: int) -> None:
    column = maps.by_column[j]
    if column.levels is not None:
        raise ValueError(
            f"{option} names column {label}, a category, whose levels have no order. Leave it "
            "out, or give its levels as numbers."
        )
    if column.map.inverse(np.zeros(0)) is None:
        raise ValueError(
            f"{option} names column {label}, whose map {column.map.name!r} does not keep the "
            "order of its values. Leave out one of the two."
        )
