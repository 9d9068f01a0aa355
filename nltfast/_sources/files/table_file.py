"""What one file offers, whatever its format."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nltfast._sources.column_types import Cells, Coded, ColumnKind, ColumnType, as_floats
from nltfast._sources.columns import Columns, column_label
from nltfast._sources.files.options import NaValues
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array

Kind = Literal["real", "whole", "bool", "text", "unknown"]

PIECE_BYTES = 1 << 22
_HASHED_BYTES = 1 << 16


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
        self.size, self._modified = self._stamp()

    @abstractmethod
    def read(self, columns: Columns, rows: int, skip: int) -> Iterator[tuple[Piece, Array]]:
        """Unchecked pieces, each with the numbers that `locate` takes for its rows.

        `skip` is 0 unless the table knows its length.
        """

    @abstractmethod
    def cells(self, position: int) -> Iterator[object]:
        """A column's values as they are stored, before any becomes a float."""

    def feature_kind(self, position: int) -> ColumnKind:
        return "number"

    def assemble(
        self,
        columns: Columns,
        places: Array,
        numbers: Callable[[int], Array],
        labels: Callable[[int], Array],
        cells: Callable[[int, ColumnType], Cells],
    ) -> Piece:
        """Gather a piece, from functions that convert the column at a position."""

        def matrix(positions: Sequence[int]) -> Array:
            values = np.empty((len(positions), len(places)))
            for i, position in enumerate(positions):
                values[i] = numbers(position)
            return np.ascontiguousarray(values.T)

        if columns.types is None:
            X, levels = matrix(columns.features), ()
        else:
            X, levels = self.typed_features(columns, places, cells)
        y, target = None, columns.target
        if target is not None:
            y = matrix(target) if isinstance(target, tuple) else labels(target)
        return Piece(X, y, None if columns.weight is None else numbers(columns.weight), levels)

    def typed_features(
        self, columns: Columns, places: Array, cells: Callable[[int, ColumnType], Cells]
    ) -> tuple[Array, Any]:
        features, types = columns.features, columns.types or ()
        present = [
            _without_marked(self, cells(position, wanted), position)
            for position, wanted in zip(features, types, strict=True)
        ]
        return as_floats(present, types, lambda row, j: self.locate(int(places[row]), features[j]))

    def float_type(self, position: int) -> Any:
        """The precision in which a column is stored."""
        return np.float64

    def na_words(self, position: int) -> tuple[str, ...]:
        return self.na_values.get(position, NaValues()).words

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

    def not_numbers(self, column: int, content: str) -> ValueError:
        return ValueError(
            f"Column {column_label(self.names, column)} of {self.path} holds {content}, not "
            "numbers. Pass features= to name the columns to use."
        )

    def _stamp(self) -> tuple[int, int]:
        try:
            status = self.path.stat()
        except OSError:
            return -1, -1
        return status.st_size, status.st_mtime_ns


def bounded_rows(rows: int, row_bytes: int) -> int:
    return max(1, min(rows, PIECE_BYTES // row_bytes))


def used_columns(columns: Columns) -> list[int]:
    weight = () if columns.weight is None else (columns.weight,)
    return sorted({*columns.features, *columns.targets, *weight})


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


def without_na_values(table: TableFile, columns: Columns, piece: Piece) -> Piece:
    """The piece with NaN, or None among text, for the values that the user called missing."""
    parts: list[Any] = []
    for values, positions in _by_role(piece, columns):
        if values is not None and not (values is piece.X and columns.types):
            cells = values.reshape(len(values), -1).T
            marked = [_marked(table, *each) for each in zip(cells, positions, strict=True)]
            if (mask := np.transpose(marked).reshape(values.shape)).any():
                values = np.where(
                    mask, np.array(None if values.dtype == object else np.nan), values
                )
        parts.append(values)
    return piece._replace(X=parts[0], y=parts[1], weight=parts[2])


def _without_marked(table: TableFile, cells: Cells, position: int) -> Cells:
    """The same for one feature, before it is converted."""
    if not (words := table.na_words(position)):
        return cells
    if isinstance(cells, Coded):
        distinct = [None if str(cell).strip() in words else cell for cell in cells.distinct]
        return cells._replace(distinct=distinct)
    is_numeric = cells.dtype.kind in "biuf"
    return np.where(_marked(table, cells, position), np.nan, cells) if is_numeric else cells


def _marked(table: TableFile, values: Array, position: int) -> Array:
    marks = table.na_values.get(position, NaValues())
    if values.dtype == object:
        return np.array([value in marks.words for value in values])
    # A column of float32 holds -999.9 as another number.
    with np.errstate(over="ignore"):
        return np.isin(values, np.array(marks.numbers, table.float_type(position)))


def _by_role(piece: Piece, columns: Columns) -> Iterator[tuple[Array | None, tuple[int, ...]]]:
    positions = columns.features, columns.targets, (columns.weight or 0,)
    return zip((piece.X, piece.y, piece.weight), positions, strict=True)


def check_values(
    table: TableFile, columns: Columns, piece: Piece, places: Array, drops_missing: bool
) -> None:
    """Refuse the first infinity, negative weight or unwanted missing cell, by its place."""
    faults: list[tuple[int, int, object]] = []
    fills_gaps = any(each.may_be_missing for each in columns.types or ())
    for values, positions in _by_role(piece, columns):
        if values is None:
            continue
        gaps = drops_missing or (fills_gaps and values is piece.X)
        if values.dtype == object:
            bad = (values == None) & (not gaps)  # noqa: E711
        else:
            bad = np.isinf(values) if gaps else ~np.isfinite(values)
        if values is piece.weight:
            bad |= values < 0
        if bad.any():
            row, at = divmod(int(bad.argmax()), len(positions))
            faults.append((row, positions[at], values.reshape(len(values), -1)[row, at]))
    if not faults:
        return
    row, column, value = min(faults, key=lambda fault: fault[:2])
    if value is None or value != value:
        problem = 'the value is missing. Fill it in, or pass missing="drop" to leave out such rows.'
        problem += ' A fit with missing="indicate" keeps them.' * (column in columns.features)
        problem += table.other_remedy(int(places[row]), column)
    elif value in (np.inf, -np.inf):
        problem = "the value is infinite. Correct it, or remove the row."
    else:
        problem = f"the weight {value} is negative. Weights must be 0 or more."
    raise ValueError(f"{table.locate(int(places[row]), column)}: {problem}")
