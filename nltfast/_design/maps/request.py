"""The options `maps` and `missing`, checked against a table's columns before any pass."""

import datetime
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.maps.columns import ColumnMaps
from nltfast._sources.column_types import ColumnKind, ColumnType
from nltfast._sources.columns import column_label, column_position
from nltfast._sources.dates import seconds_of
from nltfast._sources.reader import Reader
from nltfast._support.errors import one_of

MISSING = ("error", "drop", "indicate")
NAMES = ("log", "rank", "clip", "category")
AUTO = "auto"
_FEWEST_SECONDS = 1000


class ColumnRequest(NamedTuple):
    """The map that one column is to get: None, AUTO, "cycle" or one of NAMES."""

    name: str | None
    period: float = 0.0
    dated: bool = False
    is_short_cycle: bool = False
    """Whether the period is a bare number that may have been meant as hours, days or months."""
    default_for: ColumnKind | None = None
    """The kind of the column, if that chose the map and the user did not."""


class Request(NamedTuple):
    by_column: tuple[ColumnRequest, ...]
    missing: str
    function: Callable[..., Any] | None = None

    @classmethod
    def of(cls, reader: Reader, maps: Any, missing: str, may_choose: bool) -> "Request | None":
        """None where the columns are the inputs. Only a learner that `may_choose` takes AUTO."""
        missing, kinds = one_of("missing", missing, MISSING), reader.kinds()
        dated = [kind == "date" for kind in kinds]
        if callable(maps):
            if missing == "indicate":
                raise ValueError(
                    'missing="indicate" does not go with a function as maps, which gets only '
                    'complete rows. Use missing="drop", or named maps.'
                )
            return cls(tuple(ColumnRequest(AUTO, dated=each) for each in dated), missing, maps)
        default = ColumnRequest(AUTO if may_choose and maps is not None else None)
        if missing == "error" and maps in (None, default.name) and {*kinds} <= _NUMBERS:
            return None
        if isinstance(maps, Mapping):
            given = _by_column(maps, reader, may_choose)
        else:
            wanted = _checked("maps", maps, may_choose)
            if wanted.name == "cycle" and any(dated):
                raise ValueError(
                    "One map for all columns leaves out the dates, such as column "
                    f"{column_label(reader.names, dated.index(True))}. Give maps a cycle for each "
                    "column that is to have one."
                )
            given = {j: wanted for j, kind in enumerate(kinds) if kind in _NUMBERS and wanted.name}
        by_column = []
        for j, kind in enumerate(kinds):
            wanted = given.get(j, default)
            if kind in ("category", "text") and (j not in given or wanted.name == AUTO):
                wanted = ColumnRequest("category", default_for=kind)
            if dated[j] and wanted.is_short_cycle:
                raise ValueError(
                    f"Column {column_label(reader.names, j)} holds times, so a period of "
                    f"{wanted.period:g} would be in seconds. Give it as a duration, such as "
                    "datetime.timedelta(hours=24)."
                )
            by_column.append(wanted._replace(dated=dated[j] and wanted.name != "category"))
        return cls(tuple(by_column), missing)

    @property
    def identity(self) -> Any:
        """What a checkpoint knows it by. A function is also known by the inputs of some rows."""
        code = getattr(self.function, "__code__", None)
        constants = [each for each in code.co_consts if type(each) in (int, float)] if code else []
        return self.by_column, self.missing, code and (code.co_code, code.co_names), constants

    def left_to_choose(self, inputs: Reader) -> dict[int, str | None] | str:
        """For each input, AUTO if the learner may still choose a map for it."""
        if not isinstance(maps := inputs.maps, ColumnMaps):
            return AUTO
        free = [self.by_column[column].name == AUTO for column in maps.owners.tolist()]
        indicators = set(maps.indicators)
        return {j: AUTO if free[j] and j not in indicators else None for j in range(len(free))}

    @property
    def types(self) -> tuple[ColumnType, ...]:
        return tuple(
            ColumnType(
                "category" if wanted.name == "category" else "date" if wanted.dated else "number",
                positive=wanted.name == "log",
                may_be_missing=self.missing == "indicate",
            )
            for wanted in self.by_column
        )


_NUMBERS = {"number", "unknown"}


def _by_column(
    maps: Mapping[Any, Any], reader: Reader, may_choose: bool
) -> dict[int, ColumnRequest]:
    given = {}
    for column, asked in maps.items():
        if column in (labels := reader.number_labels) and labels.index(column) != column:
            raise ValueError(
                f"maps has the key {column}, which may mean the column at that position or the one "
                "with that label. Give the columns text names, as with X.rename(columns=str)."
            )
        if (j := column_position("maps", column, reader.names, reader.width, "X")) in given:
            raise ValueError(f"maps names column {column_label(reader.names, j)} twice.")
        given[j] = _checked(f"maps[{column!r}]", asked, may_choose)
    return given


def _checked(label: str, asked: Any, may_choose: bool) -> ColumnRequest:
    names = NAMES + (AUTO,) * may_choose
    if asked is None or (isinstance(asked, str) and asked in names):
        return ColumnRequest(asked)
    if isinstance(asked, tuple | list) and len(asked) == 2 and str(asked[0]) == "cycle":
        period = asked[1]
        if isinstance(period, datetime.timedelta | np.timedelta64):
            period = seconds_of(period)
        if isinstance(period, numbers.Real) and 0 < float(period) < math.inf:
            is_short = period is asked[1] and float(period) < _FEWEST_SECONDS
            return ColumnRequest("cycle", float(period), is_short_cycle=is_short)
        raise ValueError(
            f"The period of {label} must be a number above 0, or a duration; got {asked[1]!r}."
        )
    remedy = ""
    if callable(asked):
        remedy = " A function takes whole rows, so pass it as maps itself."
    elif str(asked) == AUTO:
        remedy = " Only fit_sparse chooses maps."
    raise ValueError(
        f"{label} must be None, ('cycle', period) or one of {', '.join(map(repr, names))}; "
        f"got {asked!r}.{remedy}"
    )
