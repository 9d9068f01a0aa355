"""What every kind of data offers to the passes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nltfast._sources.column_types import ColumnKind, ColumnType, Levels
from nltfast._sources.csr import SparseTable
from nltfast._sources.tables import Labels
from nltfast._support.arrays import Array


class Piece(NamedTuple):
    """Consecutive rows as they were read. Missing cells are NaN, or None among text labels."""

    X: Array
    y: Array | None = None
    weight: Array | None = None
    levels: Levels = ()
    """Where the reader has types, the names that the values of each category stand for."""
    extras: Mapping[str, Array] = {}
    """The values of each further role that the data has, by its name in `ROLES`."""

    @classmethod
    def of(cls, X: Array, roles: Mapping[str, Array], levels: Levels = ()) -> "Piece":
        extras = dict(roles)
        return cls(X, extras.pop("y", None), extras.pop("weight", None), levels, extras)

    @property
    def roles(self) -> dict[str, Array]:
        """All that the rows have beside X."""
        roles = {"y": self.y, "weight": self.weight, **self.extras}
        return {name: values for name, values in roles.items() if values is not None}

    def cut(self, rows: slice | Array) -> "Piece":
        roles = {name: values[rows] for name, values in self.roles.items()}
        return Piece.of(self.X[rows], roles, self.levels)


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
    weighted: bool = False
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
        self.target_shape, self.target_names = source.target_shape, source.target_names
        self.target_number_labels = source.target_number_labels
        self.target_is_whole = source.target_is_whole
        self.roles, self.weighted = source.roles, source.weighted
        self.number_labels, self.drops_missing = source.number_labels, source.drops_missing
        self.length, self.paths = source.length, source.paths
        self.date_formats = source.date_formats

    @property
    def labels(self) -> Labels:
        return self.names or self.number_labels

    @property
    def sparse(self) -> SparseTable | None:
        """X, if its rows can be read without their zeros."""
        return None

    def compressed(self) -> "Reader":
        """The same rows, with X in pieces of `CsrRows` if it is `sparse`."""
        return self

    @property
    def targets(self) -> int:
        return (*(self.target_shape or ()), 1)[0]

    @abstractmethod
    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        """All rows after the first `skip`, in pieces of roughly `rows` that are never reused."""

    @abstractmethod
    def select(self, names: Sequence[str] | None, *, with_target: bool) -> "Reader":
        """The same rows for scoring: the features that a model names, in its order.

        Where either side has no names the features stay as they are. Without `with_target`
        only X and the offsets are read.
        """

    def with_targets(self, order: Sequence[int]) -> "Reader":
        """The same rows, with the columns of y in this order."""
        raise ValueError("y has the model's targets in another order. Reorder them.")

    def require_fixed_order(self, what: str) -> None:
        """Refuse rows whose order the user cannot know. `what` would have to line up with them."""
        return None

    @abstractmethod
    def kinds(self) -> tuple[ColumnKind, ...]:
        """What each feature holds, by its declared type or by its first cells."""

    def require_numeric_target(self) -> None:
        """Refuse a target of text, where the reader can name its place better than a pass can."""
        return None

    def zones(self) -> tuple[str | None, ...]:
        """Each feature's time zone, as "Europe/Paris" or "+05:30", or None if it has none."""
        return (None,) * self.width

    @abstractmethod
    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> "Reader":
        """The same rows with the features read as these types, or with None as plain numbers.

        `place` follows the number of a row in messages.
        """

    @abstractmethod
    def rounding(self, role: str, column: int) -> set[float]:
        """The `rounding_errors` of a column of "X" or "y", which may take a slow read."""

    @abstractmethod
    def fingerprint(self) -> dict[str, str]:
        """What identifies the data to a checkpoint, keyed by names that a user would know."""


def is_whole(text: str) -> bool:
    return re.fullmatch(r"[-+]?[0-9]+", text) is not None


def rounding_errors(cells: Iterable[object]) -> set[float]:
    """What float64 takes from the integers among them: none, one error for all, or two of many."""
    errors = set()
    for cell in cells:
        if isinstance(cell, np.integer) or (isinstance(cell, str) and is_whole(cell.strip())):
            cell = int(cell)
        if isinstance(cell, int) or (isinstance(cell, Decimal) and cell.is_finite()):
            errors.add(float(cell - int(float(cell))))
            if len(errors) > 1:
                break
    return errors


def match_names(wanted: Sequence[str], present: Sequence[str], place: str) -> list[int]:
    """The position of each wanted column: by its exact name, or else in any letter case."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(present):
        exact.setdefault(name, []).append(position)
        loose.setdefault(name.strip().casefold(), []).append(position)
    positions = []
    for name in wanted:
        found = exact.get(name) or loose.get(name.strip().casefold(), [])
        if not found:
            raise ValueError(
                f"{place} has no column {name!r}; its columns are {_listed(present)}. "
                "Check the spelling, or add the column."
            )
        if len(found) > 1 or found[0] in positions:
            raise ValueError(
                f"The name {name!r} does not pick out one column of {place}. "
                "Give each column a name of its own."
            )
        positions.append(found[0])
    return positions


def _listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")
