"""Maps as JSON. See docs/file-formats.md."""

from collections.abc import Callable, Mapping
from typing import Any

from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._design.maps.function import FunctionMaps
from nltfast._design.maps.inputs import InputMaps
from nltfast._features.feature import decode_feature, encode_feature


def encode_maps(maps: InputMaps | None) -> dict[str, Any] | None:
    if isinstance(maps, FunctionMaps):
        own = {"dated": maps.dated, "names": maps.names, "example": maps.example}
        return {"missing": maps.missing, "function": own}
    if isinstance(maps, ColumnMaps):
        columns = [
            {name: encode_feature(value) for name, value in column._asdict().items()}
            for column in maps.by_column
        ]
        return {"missing": maps.missing, "columns": columns}
    return None


def needs_function(stored: Mapping[str, Any] | None) -> bool:
    return stored is not None and "function" in stored


def decode_maps(
    stored: Mapping[str, Any] | None,
    column_names: tuple[str, ...] | None,
    function: Callable[..., Any] | None,
) -> InputMaps | None:
    if stored is None:
        return None
    if function is not None:
        own = {name: tuple(value) for name, value in stored["function"].items()}
        return FunctionMaps(function, column_names=column_names, missing=stored["missing"], **own)
    return ColumnMaps(tuple(map(_column, stored["columns"])), column_names, stored["missing"])


def _column(stored: Mapping[str, Any]) -> Column:
    return Column(**{name: decode_feature(value) for name, value in stored.items()})
