"""The options `maps` and `missing`, checked against a table's columns before any pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.maps.columns import column_type
from nltfast._design.maps.inputs import InputMaps, Unseen
from nltfast._features.elementary import Identity
from nltfast._features.feature import FEATURES, Feature
from nltfast._sources.column_types import ColumnKind, ColumnType, level_name
from nltfast._sources.columns import column_label, column_position
from nltfast._sources.reader import Piece, Reader
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.errors import one_of

MISSING = ("error", "drop", "indicate")
AUTO = "auto"
_NUMBERS = {"number", "unknown"}

Kinds = tuple[ColumnKind, ...]


def named_maps() -> dict[str, type[Feature]]:
    return {name: kind for name, kind in FEATURES.items() if kind.is_map}


class ColumnRequest(NamedTuple):
    """The map that one column is to get: None, AUTO or one of the named maps."""

    name: str | None
    arguments: tuple[Any, ...] = ()
    dated: bool = False
    default_for: ColumnKind | None = None
    """The kind of the column, if that chose the map and the user did not."""

    @property
    def kind(self) -> type[Feature]:
        return Identity if self.name in (None, AUTO) else FEATURES[str(self.name)]

    @property
    def identity(self) -> tuple[Any, ...]:
        """As the checkpoints of release 0.2 have it, where a cycle's period is the one argument."""
        is_short_cycle = self.name == "cycle" and self.arguments[0] < 1000
        return self.name, *(self.arguments or [0.0]), self.dated, is_short_cycle, self.default_for


@dataclass(frozen=True, eq=False)
class Request(InputMaps):
    """Until the maps are learned, the inputs are the columns as they were read."""

    by_column: tuple[ColumnRequest, ...]
    column_names: tuple[str, ...] | None
    missing: str
    function: Callable[..., Any] | None = None

    @classmethod
    def of(cls, reader: Reader, maps: Any, missing: str, may_choose: bool) -> "Request | None":
        """None where the columns are the inputs. Only a learner that `may_choose` takes AUTO."""
        missing, kinds = one_of("missing", missing, MISSING), reader.kinds()
        dated = [kind == "date" for kind in kinds]
        if callable(maps):
            if missing == "indicate" and may_choose:  # Its default, which cannot apply here.
                missing = "error"
            if missing == "indicate":
                raise ValueError(
                    'missing="indicate" does not go with a function as maps, which gets only '
                    'complete rows. Use missing="drop", or named maps.'
                )
            by_column = [ColumnRequest(AUTO, dated=each) for each in dated]
            return cls(tuple(by_column), reader.names, missing, maps)
        default = ColumnRequest(AUTO if may_choose and maps is not None else None)
        if missing == "error" and maps in (None, default.name) and {*kinds} <= _NUMBERS:
            return None
        if isinstance(maps, Mapping):
            given = _by_column(maps, reader, kinds, may_choose)
        else:
            given = _for_all(maps, reader, kinds, may_choose)
        by_column = []
        for j, kind in enumerate(kinds):
            wanted = given.get(j, default)
            if kind in ("category", "text") and (j not in given or wanted.name == AUTO):
                wanted = ColumnRequest("category", default_for=kind)
            if wanted.kind.reads == "date" and not dated[j]:
                raise ValueError(
                    f"The map {wanted.name!r} is for dates, and column "
                    f"{column_label(reader.names, j)} holds none. Convert it to dates."
                )
            by_column.append(wanted._replace(dated=dated[j] and wanted.kind.reads != "level"))
        return cls(tuple(by_column), reader.names, missing)

    @property
    def identity(self) -> Any:
        """What a checkpoint knows it by. A function is also known by the inputs of some rows."""
        code = getattr(self.function, "__code__", None)
        constants = [each for each in code.co_consts if type(each) in (int, float)] if code else []
        return self.by_column, self.missing, code and (code.co_code, code.co_names), constants

    @cached_property
    def types(self) -> tuple[ColumnType, ...]:
        fills = self.missing == "indicate"
        return tuple(column_type(wanted.kind, wanted.dated, fills) for wanted in self.by_column)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.columns * (2 if self.missing == "indicate" else 1)

    def apply(self, piece: Piece, start: int, place: str, unseen: Unseen) -> Piece:
        """A block holds no NaN, so gaps are marked in further columns."""
        if self.missing != "indicate":
            return piece
        gaps = np.isnan(piece.X)
        return piece._replace(X=np.hstack([np.where(gaps, 0.0, piece.X), gaps]))


def present_cells(X: Array, weight: Array, j: int, width: int) -> tuple[Array, Array]:
    """The values of column j in such a block, and their weights."""
    rows: Any = X[:, width + j] == 0 if X.shape[1] > width else slice(None)
    return X[rows, j], weight[rows]


def _for_all(
    asked: Any, reader: Reader, kinds: Kinds, may_choose: bool
) -> dict[int, ColumnRequest]:
    """One map is for all numbers, or if it reads dates, for all of those."""
    wanted = _checked("maps", asked, may_choose, False)
    if wanted.kind.reads == "date":
        if "date" not in kinds:
            raise ValueError(f"The map {wanted.name!r} is for dates, and X has none. Convert them.")
        return {j: wanted for j, kind in enumerate(kinds) if kind == "date"}
    if wanted.arguments and "date" in kinds:
        raise ValueError(
            "One map for all columns leaves out the dates, such as column "
            f"{column_label(reader.names, kinds.index('date'))}. Give maps a {wanted.name} for "
            "each column that is to have one."
        )
    return {j: wanted for j, kind in enumerate(kinds) if kind in _NUMBERS and wanted.name}


def _by_column(
    maps: Mapping[Any, Any], reader: Reader, kinds: Kinds, may_choose: bool
) -> dict[int, ColumnRequest]:
    given, labels = {}, reader.number_labels
    for column, asked in maps.items():
        j = column_position("maps", column, reader.names, reader.width, "X", labels)
        if j in given:
            raise ValueError(f"maps names column {column_label(reader.names, j)} twice.")
        given[j] = _checked(f"maps[{column!r}]", asked, may_choose, kinds[j] == "date")
    return given


def _checked(label: str, asked: Any, may_choose: bool, dated: bool) -> ColumnRequest:
    kinds = named_maps()
    if asked is None or (may_choose and isinstance(asked, str) and asked == AUTO):
        return ColumnRequest(asked)
    name, *arguments = asked if isinstance(asked, tuple | list) and asked else [asked]
    if isinstance(name, str) and name in kinds and kinds[name].takes(len(arguments)):
        if kinds[name].reads == "level":
            arguments = list(map(level_name, arguments))
        return ColumnRequest(name, kinds[name].checked(label, dated, *arguments))
    choices = [repr(name) for name, kind in kinds.items() if kind.takes(0)]
    choices += [
        f"({n!r}, {', '.join(kind.parameters)})" for n, kind in kinds.items() if kind.parameters
    ]
    if may_choose:
        choices.append(repr(AUTO))
    remedy = ""
    if callable(asked):
        remedy = " A function takes whole rows, so pass it as maps itself."
    elif str(asked) == AUTO:
        remedy = " Only fit_sparse chooses maps."
    raise ValueError(
        f"{label} must be None, or one of {', '.join(choices)}; got {asked!r}.{remedy}"
    )
