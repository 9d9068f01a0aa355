"""What every kind of data offers to the passes."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nltfast._sources.column_types import ColumnKind, ColumnType, Levels, rounding_errors
from nltfast._sources.columns import Labels, match_names
from nltfast._sources.csr import SparseTable
from nltfast._sources.dates import zone_of
from nltfast._sources.roles import offsets_among
from nltfast._sources.tables import Table
from nltfast._support.arrays import Array


class Piece(NamedTuple):
    """Consecutive rows as they were read. Missing cells are NaN, or None among text labels."""

    X: Array
    roles: Mapping[str, Array] = {}
    """All that the rows have beside X, by the names in `ROLES`."""
    levels: Levels = ()
    """Where the reader has types, the names that the values of each category stand for."""

    @property
    def extras(self) -> Mapping[str, Array]:
        return {role: own for role, own in self.roles.items() if role not in ("y", "weight")}

    def cut(self, rows: slice | Array) -> "Piece":
        roles = {name: values[rows] for name, values in self.roles.items()}
        return Piece(self.X[rows], roles, self.levels)


class Reader(ABC):
    """Rows that can be read again and again, always in the same order."""

    width: int
    """The number of features."""
    names: tuple[str, ...] | None = None
    """The features' names, where the data has any."""
    number_labels: Labels = ()
    """As those of a `Table`. With `maps`, those of the source's columns."""
    target_shape: tuple[int, ...] | None = None
    """The shape of one row's y: () for one target, (k,) for several, None for none."""
    target_names: tuple[str, ...] | None = None
    target_number_labels: Labels = ()
    target_is_whole: bool = False
    """Whether y is stored as integers, which a piece with a gap has as floats."""
    roles: tuple[str, ...] = ()
    """The names of those that its pieces have."""
    length: int | None = None
    """The number of rows, missing ones included, where it is known without reading them."""
    drops_missing: bool = False
    paths: tuple[Path, ...] = ()
    """The files read, which no output may replace."""
    date_formats: tuple[str | None, ...] = ()
    """That of each of the source's features, if any has one."""
    maps: Any = None
    """What made the features out of the source's columns, if they are not those columns."""

    def describe_rows_as(self, source: "Reader") -> None:
        """For a reader that gives the rows of `source`, though perhaps with other features."""
        for name in Reader.__annotations__.keys() - {"width", "names", "maps"}:
            setattr(self, name, getattr(source, name))

    @property
    def labels(self) -> Labels:
        return self.names or self.number_labels

    @property
    def targets(self) -> int:
        return (*(self.target_shape or ()), 1)[0]

    @property
    def weighted(self) -> bool:
        return "weight" in self.roles

    @property
    def has_offset(self) -> bool:
        """Whether its blocks have one, from an offset or an exposure."""
        return bool(offsets_among(self.roles))

    @property
    def sparse(self) -> SparseTable | None:
        """X, if its rows can be read without their zeros."""
        return None

    def compressed(self) -> "Reader":
        """The same rows, with X in pieces of `CsrRows` if it is `sparse`."""
        return self

    @abstractmethod
    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        """All rows after the first `skip`, in pieces of roughly `rows` that are never reused."""

    @abstractmethod
    def rounding(self, role: str, column: int) -> set[float]:
        """The `rounding_errors` of a column of "X" or "y", which may take a slow read."""

    @abstractmethod
    def fingerprint(self) -> dict[str, str]:
        """What identifies the data to a checkpoint, keyed by names that a user would know."""

    def require_fixed_order(self, what: str) -> None:
        """Refuse rows whose order the user cannot know. `what` would have to line up with them."""
        return None

    def require_numeric_target(self) -> None:
        """Refuse a target of text, where the reader can name its place better than a pass can."""
        return None

    # The rest is for a reader of the user's own columns, before they are mapped.

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> "Reader":
        """The same rows for scoring: the features that a model names, in its order.

        Where either side has no names the features stay as they are. Without `with_target`
        only X and the offsets are read.
        """
        raise NotImplementedError

    def with_targets(self, order: Sequence[int]) -> "Reader":
        """The same rows, with the columns of y in this order."""
        raise NotImplementedError

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> "Reader":
        """The same rows with the features read as these types, or with None as plain numbers.

        `place` follows the number of a row in messages.
        """
        raise NotImplementedError

    def kinds(self) -> tuple[ColumnKind, ...]:
        """What each feature holds, by its declared type or by its first cells."""
        raise NotImplementedError

    def zones(self) -> tuple[str | None, ...]:
        """Each feature's time zone, as "Europe/Paris" or "+05:30", or None if it has none."""
        raise NotImplementedError


@dataclasses.dataclass(eq=False, repr=False)
class TableReader(Reader):
    """All that readers of arrays, frames and files share, which is all but the reading."""

    tables: Mapping[str, Table]
    """By role, with X first."""
    whole: Table
    """The table that X was chosen from, where a model may find other columns."""
    drops_missing: bool = False
    types: Sequence[ColumnType] | None = None
    place: str = ""

    def __post_init__(self) -> None:
        X, y = self.tables["X"], self.tables.get("y")
        self.width, self.names, self.number_labels = X.width, X.names, X.number_labels
        self.roles = tuple(self.tables)[1:]
        self._kinds: tuple[ColumnKind, ...] = ()
        if y:
            self.target_shape, self.target_names = y.shape[1:], y.names
            self.target_number_labels, self.target_is_whole = y.number_labels, y.is_whole

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> "TableReader":
        kept = self.roles if with_target else offsets_among(self.roles)
        tables, whole = {role: self.tables[role] for role in ("X", *kept)}, self.whole
        if names and len(whole.shape) == 2 and tuple(names) != self.names:
            present = list(map(str, whole.labels))
            if whole.names or set(names) <= set(present):
                tables["X"] = whole.columns(match_names(names, present, whole.role), "X")
        return self if tables == self.tables else dataclasses.replace(self, tables=tables)

    def with_targets(self, order: Sequence[int]) -> "TableReader":
        y = self.tables["y"].columns(order, "y")
        return dataclasses.replace(self, tables={**self.tables, "y": y})

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> "TableReader":
        return dataclasses.replace(self, types=types, drops_missing=drops_missing, place=place)

    @property
    def fills_gaps(self) -> bool:
        return any(each.may_be_missing for each in self.types or ())

    def kinds(self) -> tuple[ColumnKind, ...]:
        self._kinds = self._kinds or self.tables["X"].kinds()
        return self._kinds

    def zones(self) -> tuple[str | None, ...]:
        def zone(column: int) -> str | None:
            return next(filter(None, self.tables["X"].examine(column, zone_of)), None)

        return tuple(zone(j) if kind == "date" else None for j, kind in enumerate(self.kinds()))

    def rounding(self, role: str, column: int) -> set[float]:
        table = self.tables.get(role)
        return set().union(*table.examine(column, rounding_errors)) if table else set()
