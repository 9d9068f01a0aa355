"""What one file offers, whatever its format."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from nltfast._sources.column_types import (
    Cells,
    Coded,
    ColumnKind,
    ColumnType,
    Levels,
    as_floats,
    kind_of,
)
from nltfast._sources.columns import Columns, column_label
from nltfast._sources.dates import zone_of
from nltfast._sources.files.options import NaValues
from nltfast._sources.reader import Piece
from nltfast._sources.roles import ROLES
from nltfast._support.arrays import Array

Kind = Literal["real", "whole", "bool", "text", "unknown"]

PIECE_BYTES = 1 << 22
_HASHED_BYTES = 1 << 16


class Batch(NamedTuple):
    """Some rows in the format's own form, and the numbers that `locate` takes for them."""

    data: Any
    places: Array


class Contents(NamedTuple):
    """What a column holds as a feature."""

    kind: ColumnKind
    zone: str | None = None

    @classmethod
    def of(cls, cells: list[Any]) -> "Contents":
        kind = kind_of(cells)
        return cls(kind, zone_of(cells) if kind == "date" else None)


class TableFile(ABC):
    """The head of a file. It holds no open handle, so threads share it and it pickles."""

    width: int
    kinds: tuple[Kind, ...]
    names: tuple[str, ...] | None = None
    length: int | None = None
    index_columns: int = 0
    """How many leading columns only label the rows, as a frame's index does."""
    targets: tuple[int, ...] = ()
    """The columns that `scan` was given as the target."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.place = str(path)
        self.na_values: Mapping[int, NaValues] = {}
        self.constants: dict[int, Any] = {}
        """The value of each column that the file lacks, and its partition supplies."""
        self._contents: dict[int, Contents] = {}
        self.size, self._modified = self._stamp()

    @abstractmethod
    def batches(self, columns: Columns, rows: int, skip: int) -> Iterator[Batch]:
        """`skip` is 0 unless the table knows its length."""

    @abstractmethod
    def column(self, batch: Batch, position: int, wanted: ColumnType) -> Cells:
        """In a form from which `as_floats` makes the wanted type."""

    @abstractmethod
    def labels(self, batch: Batch, position: int) -> Array:
        """A column whose text, whole numbers and bools stay such."""

    @abstractmethod
    def stored(self, position: int) -> Iterator[list[Any]]:
        """Runs of a column's values as they are stored, before any becomes a float."""

    @abstractmethod
    def written(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        """Arrow arrays of these columns, with the cells untouched, for each row that is scored."""

    @abstractmethod
    def written_type(self, position: int) -> Any: ...

    def add_constant(self, name: str, value: Any, kind: Kind, contents: Contents) -> None:
        self.constants[self.width], self._contents[self.width] = value, contents
        self.names = self.names and (*self.names, name)
        self.kinds, self.width = (*self.kinds, kind), self.width + 1

    def read(self, columns: Columns, rows: int, skip: int) -> Iterator[tuple[Piece, Array]]:
        """Unchecked pieces, each with the places of its rows."""
        for batch in self.batches(columns, rows, skip):
            X, levels = self.floats(batch, columns.features, columns.types)
            roles = {role: self._role(batch, role, at) for role, at in columns.roles.items()}
            yield Piece.of(X, roles, levels if columns.types else ()), batch.places

    def floats(
        self, batch: Batch, positions: Sequence[int], types: Sequence[ColumnType] | None = None
    ) -> tuple[Array, Levels]:
        types, columns = types or [ColumnType()] * len(positions), []
        for position, wanted in zip(positions, types, strict=True):
            cells: Cells
            if position in self.constants:
                cells = Coded(np.zeros(len(batch.places), int), [self.constants[position]])
            else:
                cells = self.column(batch, position, wanted)
            columns.append(self._without_na_values(cells, position))
        return as_floats(columns, types, lambda i, j: self.locate(batch.places[i], positions[j]))

    def _role(self, batch: Batch, role: str, at: int | tuple[int, ...]) -> Array:
        if isinstance(at, tuple):
            return self.floats(batch, at)[0]
        if not ROLES[role].holds_labels:
            return self.floats(batch, [at])[0][:, 0]
        if at not in self.constants:
            return self._without_na_values(self.labels(batch, at), at)
        if self.kinds[at] not in ("whole", "real"):
            labels = np.full(len(batch.places), self.constants[at], object)
            return self._without_na_values(labels, at)
        values = self.floats(batch, [at])[0][:, 0]
        return (
            values.astype(int) if self.kinds[at] == "whole" and np.isfinite(values[0]) else values
        )

    def _without_na_values(self, cells: Any, position: int) -> Any:
        """With NaN, or None among text, for the values that the user called missing."""
        marks = self.na_values.get(position)
        if marks is None:
            return cells
        if isinstance(cells, Coded):
            kept = [None if str(cell).strip() in marks.words else cell for cell in cells.distinct]
            return cells._replace(distinct=kept)
        if cells.dtype == object:
            return np.where([cell in marks.words for cell in cells], np.array(None), cells)
        if cells.dtype.kind not in "biuf":
            return cells
        # A column of float32 holds -999.9 as another number.
        with np.errstate(over="ignore"):
            numbers = np.array(marks.numbers, cells.dtype if cells.dtype.kind == "f" else float)
        marked = np.isin(cells, numbers)
        return np.where(marked, np.nan, cells) if marked.any() else cells

    def contents(self, position: int) -> Contents:
        if position not in self._contents:
            if self.kinds[position] not in ("text", "unknown"):
                return Contents("number")
            # A column with many gaps may begin far down.
            runs = map(Contents.of, self.stored(position))
            found = next((each for each in runs if each.kind != "unknown"), Contents("unknown"))
            self._contents[position] = found
        return self._contents[position]

    def na_words(self, position: int) -> tuple[str, ...]:
        return self.na_values.get(position, NaValues()).words

    def if_not_numbers(self, position: int) -> str:
        if position in self.targets:
            return "For labels, use a classifier."
        return "Leave the column out with exclude=, or name the others with features=."

    def other_remedy(self, row: int, column: int) -> str:
        """What else may explain a missing cell, as sentences that each start with a space."""
        return ""

    def locate(self, row: int, column: int) -> str:
        return (
            f"{self.path}, row {row} (counting from 0), column {column_label(self.names, column)}"
        )

    def check_unchanged(self) -> None:
        if self._stamp() != (self.size, self._modified):
            raise self.changed() from None

    def changed(self) -> ValueError:
        return ValueError(
            f"{self.path} was changed, cut short or removed after it was opened. "
            "Scan it again once nothing is writing to it."
        )

    def fingerprint(self) -> str:
        self.check_unchanged()
        with self.path.open("rb") as file:
            digest = hashlib.sha256(file.read(_HASHED_BYTES))
            file.seek(max(0, self.size - _HASHED_BYTES))
            digest.update(file.read(_HASHED_BYTES))
        return f"{self.size} bytes, modified {self._modified}, hash {digest.hexdigest()[:16]}"

    def _stamp(self) -> tuple[int, int]:
        try:
            status = self.path.stat()
        except OSError:
            return -1, -1
        return status.st_size, status.st_mtime_ns


def bounded_rows(rows: int, row_bytes: int) -> int:
    return max(1, min(rows, PIECE_BYTES // row_bytes))


def as_tuple(at: int | tuple[int, ...]) -> tuple[int, ...]:
    return at if isinstance(at, tuple) else (at,)


def used_columns(columns: Columns) -> list[int]:
    return sorted(set(columns.features).union(*map(as_tuple, columns.roles.values())))


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
