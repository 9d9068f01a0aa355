"""From pieces as they were read to checked float64 blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._sources.column_types import AS_CATEGORY, Levels, on_shared_levels
from nltfast._sources.folds import Folds, Subset, sorted_into
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array, all_finite
from nltfast._support.csr import CsrRows

_NOTHING = np.empty((0, 0))
# Among objects NumPy casts these without complaint: a time to a count of its own unit.
_MISREAD = {np.datetime64, np.timedelta64, np.complex64, np.complex128}
_IF_MISSING = "Fill or remove it, or leave out such rows with missing='drop' in a fit or in scan."
_IF_GAP = {
    "X": " A fit with missing='indicate' keeps them.",
    "y": " To indicate gaps in X as well, give 'drop' to scan and 'indicate' to the fit.",
}


class Block(NamedTuple):
    """Rows start..stop of the data, or those of them that `kept` lists."""

    X: Array
    """`CsrRows` instead, for a job that `takes_csr`."""
    y: Array
    weight: Array | None
    ranges: Array
    """The sum, minimum and maximum of each column of X. For `CsrRows`, see `column_ranges`."""
    start: int
    stop: int
    y_ranges: Array | None = None
    """The same for y, where checking it found them."""
    kept: Array | None = None
    levels: Levels = ()
    """As in a `Piece`."""

    def column_ranges(self) -> Array:
        """Those of compressed rows cost too much to be found in every pass."""
        return self.X.ranges() if isinstance(self.X, CsrRows) else self.ranges

    def positions(self) -> Array:
        return np.arange(self.start, self.stop) if self.kept is None else self.start + self.kept

    def folds(self, folds: Folds) -> Array:
        numbers = folds.of(self.start, self.stop)
        return numbers if self.kept is None else numbers[self.kept]

    def rows_by_fold(self, folds: Folds | None) -> list[Array]:
        if folds is None:
            return [np.arange(len(self.X), dtype=np.int32)]
        if self.kept is None:
            return folds.rows_of_each(self.start, self.stop)
        return sorted_into(self.folds(folds), folds.count)

    def weight_or_ones(self) -> Array:
        return np.ones(len(self.X)) if self.weight is None else self.weight


@dataclass(frozen=True, eq=False)
class BlockSpec:
    """How a pass wants its blocks: y as numbers, as ±1 for `classes`, as it is, or not at all.

    Two classes give one column of signs. More give a column for each, with +1 on its own rows.
    """

    names: tuple[str, ...] | None
    drops_missing: bool
    target: Literal["numbers", "signs", "labels", "none"]
    classes: Array | None = None
    subset: Subset | None = None
    place: str = ""
    """Follows a row's number in messages."""

    def block(self, piece: Piece, start: int, measured: Array | None = None) -> Block | None:
        """None if no row is left. `measured` are the ranges of X, if they are known."""
        stop = start + len(piece.X)
        X, y, weight, ranges = piece.X, _NOTHING, None, _NOTHING
        dense = not isinstance(X, CsrRows)
        if isinstance(X, CsrRows):
            self.require_finite_cells(X, start)
        elif self.target != "labels":
            X = self.numbers(X, "X", start)
            ranges = _kernels.column_ranges(X) if measured is None else measured
            if not all_finite(ranges[0]):
                self.require_finite(X, "X", start, self.drops_missing and self.target == "none")
        keep = None if self.subset is None else self.subset.mask(start, stop)
        if piece.weight is not None:
            weight = self._weight(piece.weight, start)
            keep = weight > 0 if keep is None else keep & (weight > 0)
        y_ranges = None
        if piece.y is not None and self.target == "numbers":
            y = self.numbers(piece.y, "y", start)
            y_ranges = _kernels.column_ranges(y.reshape(len(y), -1))
            if not all_finite(y_ranges[0]):
                self.require_finite(y, "y", start)
            y = y.reshape(len(y), -1)
        elif piece.y is not None:
            y = self._labels(piece.y, start, keep)
        if keep is None or keep.all():
            return Block(X, y, weight, ranges, start, stop, y_ranges, levels=piece.levels)
        kept = np.flatnonzero(keep)
        if not len(kept):
            return None
        X = X.take(kept, axis=0) if dense else X[kept]
        y, weight = y[kept], None if weight is None else weight[kept]
        ranges = _kernels.column_ranges(X) if dense and self.target != "labels" else ranges
        return Block(X, y, weight, ranges, start, stop, kept=kept, levels=piece.levels)

    def numbers(self, values: Array, role: str, start: int) -> Array:
        if isinstance(values, CsrRows):
            return values
        if values.dtype == np.float64 and (flags := values.flags).c_contiguous and flags.aligned:
            return values
        if values.dtype.kind in "cmMV":
            raise ValueError(
                f"{role} holds {values.dtype} values. Convert them to real numbers first, "
                "such as seconds for times."
            )
        try:
            if values.dtype != object or not _MISREAD.intersection(map(type, values.flat)):
                return np.require(values, np.float64, ["C", "A"])
        except (TypeError, ValueError, OverflowError):
            pass
        for cell, value in np.ndenumerate(values):
            if not _is_number(value):
                advice = "; for labels use a classifier" if role == "y" else ", or leave it out"
                raise ValueError(
                    f"{role} has {str(value)[:60]!r}, which is not a number, in "
                    f"{self._where(cell, role, start)}. Encode the column as numbers{advice}."
                    + f" {AS_CATEGORY}"
                    * (role == "X" and isinstance(value, str))
                )
        return np.require(values, np.float64, ["C", "A"])

    def require_finite(
        self, values: Array, role: str, start: int, nan_allowed: bool = False
    ) -> None:
        wrong = np.isinf(values) if nan_allowed else ~np.isfinite(values)
        if wrong.any():
            cell = tuple(np.argwhere(wrong)[0])
            raise self._not_finite(values[cell], cell, role, start)

    def require_finite_cells(self, X: CsrRows, start: int) -> None:
        if not (finite := np.isfinite(X.values)).all():
            k = int(finite.argmin())
            raise self._not_finite(X.values[k], (X.row_of(k), X.columns[k]), "X", start)

    def _not_finite(self, value: float, cell: tuple[int, ...], role: str, start: int) -> ValueError:
        missing = np.isnan(value)
        return ValueError(
            f"{role} has {'NaN (a missing value)' if missing else 'infinity'} in "
            f"{self._where(cell, role, start)}. "
            + (self._remedy_for_gap(role) if missing else "Correct it, or remove the row.")
        )

    def _remedy_for_gap(self, role: str) -> str:
        return _IF_MISSING + _IF_GAP.get(role, "")

    def _where(self, cell: tuple[int, ...], role: str, start: int) -> str:
        where = f"row {start + cell[0]}{self.place}"
        if len(cell) == 2:
            where += f", column {cell[1]}"
            where += f" ({self.names[cell[1]]!r})" if role == "X" and self.names else ""
        return where

    def _labels(self, y: Array, start: int, keep: Array | None) -> Array:
        y = y.reshape(-1)
        if self.target == "labels":
            self._require_labels(y, start)
            return y
        assert self.classes is not None
        members = np.array([y == label for label in self.classes])
        unknown = ~members.any(axis=0)
        if len(rows := np.flatnonzero(unknown if keep is None else unknown & keep)):
            self._require_labels(y, start)
            raise ValueError(
                f"y has the label {y[rows[:1]].tolist()[0]!r} in row {start + rows[0]}"
                f"{self.place}, but the classes are {self.classes.tolist()}. Use the same labels."
            )
        signs = 2 * (members[1:] if len(members) == 2 else members).view(np.int8) - 1
        return signs.T.astype(np.float64, order="C")

    def _require_labels(self, y: Array, start: int) -> None:
        numeric = y if y.dtype.kind == "f" else np.where(is_missing(y), np.nan, 0.0)
        self.require_finite(numeric, "y", start)

    def _weight(self, weight: Array, start: int) -> Array:
        weight = self.numbers(weight, "sample_weight", start)
        self.require_finite(weight, "sample_weight", start)
        if weight.min() < 0:
            row = int(weight.argmin())
            raise ValueError(
                f"sample_weight is negative ({weight[row]}) in row {start + row}{self.place}; "
                "weights must be 0 or more."
            )
        return weight


def _is_number(value: Any) -> bool:
    try:
        return type(value) not in _MISREAD and np.ndim(np.float64(value)) == 0
    except (TypeError, ValueError, OverflowError):
        return False


def is_missing(values: Array) -> Array:
    absent = values != values
    return absent | (values == None) if values.dtype == object else absent  # noqa: E711


class CompletePieces:
    """A reader's rows in pieces of exactly `rows`, less those with missing cells if so asked.

    So the same rows make the same blocks, and the same bits, from any kind of source.
    """

    def __init__(self, pieces: Iterable[Piece], spec: BlockSpec, rows: int) -> None:
        self._pieces, self._spec, self._rows = pieces, spec, rows
        self.missing = 0

    def __iter__(self) -> Iterator[Piece]:
        waiting: list[Piece] = []
        count = 0
        for piece in self._without_missing():
            while len(piece.X):
                room = self._rows - count
                waiting.append(piece.cut(slice(room)))
                count, piece = count + len(waiting[-1].X), piece.cut(slice(room, None))
                if count == self._rows:
                    yield _join(waiting)
                    waiting, count = [], 0
        if waiting:
            yield _join(waiting)

    def _without_missing(self) -> Iterator[Piece]:
        spec, start = self._spec, 0
        for piece in self._pieces:
            rows = len(piece.X)
            if spec.drops_missing and spec.target != "none" and rows:
                piece = piece._replace(X=spec.numbers(piece.X, "X", start))
                spec.require_finite(piece.X, "X", start, nan_allowed=True)
                parts = [part for part in (piece.X, piece.y, piece.weight) if part is not None]
                gaps = [is_missing(part).reshape(rows, -1) for part in parts]
                if any(gap.any() for gap in gaps):
                    piece = piece.cut(np.flatnonzero(~np.hstack(gaps).any(axis=1)))
                    self.missing += rows - len(piece.X)
            start += rows
            yield piece


def _join(pieces: list[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    parts, *others, levels = zip(*(piece[:4] for piece in pieces), strict=True)
    X, shared = on_shared_levels(parts, levels)
    y, weight = (None if each[0] is None else np.concatenate(each) for each in others)
    return Piece(X, y, weight, shared)
