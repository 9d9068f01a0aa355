"""A reader of X, y and weights that are given as arrays or frames."""

import copy
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nltfast._sources.blocks import BlockSpec
from nltfast._sources.column_types import ColumnKind, ColumnType, as_floats
from nltfast._sources.columns import column_label
from nltfast._sources.csr import SparseTable
from nltfast._sources.reader import Piece, Reader, match_names, rounding_errors
from nltfast._sources.tables import Table
from nltfast._support.arrays import Array
from nltfast._support.csr import CsrRows


def check_shapes(
    X: tuple[int, ...], y: tuple[int, ...] | None, weight: tuple[int, ...] | None
) -> None:
    if len(X) not in (1, 2) or X[1:] == (0,):
        raise ValueError(
            f"X has shape {X}; it must be (rows, features), with at least one feature."
        )
    if y is not None and (len(y) not in (1, 2) or y[1:] == (0,)):
        raise ValueError(f"y has shape {y}; it must be (rows,) or (rows, targets).")
    if weight is not None and len(weight) != 1:
        raise ValueError(f"sample_weight has shape {weight}; it must hold one number for each row.")
    for role, shape in (("y", y), ("sample_weight", weight)):
        if shape is not None and shape[0] != X[0]:
            raise ValueError(f"X has {X[0]} rows but {role} has {shape[0]}; they must be equal.")


class ArrayReader(Reader):
    length: int

    def __init__(
        self,
        X: Table,
        y: Table | None = None,
        weight: Table | None = None,
        *,
        drops_missing: bool = False,
        whole: Table | None = None,
    ) -> None:
        """`whole` is the table that the three were chosen from, where a model may find others."""
        check_shapes(X.shape, y.shape if y else None, weight.shape if weight else None)
        self._X, self._y, self._weight, self._whole = X, y, weight, whole or X
        self._tables = [table for table in (X, y, weight) if table]
        self.length, self.width = X.shape[0], (*X.shape, 1)[1]
        self.names, self.target_names = X.names, y.names if y else None
        self.number_labels = X.number_labels
        self.target_shape = y.shape[1:] if y else None
        self.weighted, self.drops_missing = weight is not None, drops_missing
        self.paths = tuple(table.path for table in self._tables if table.path)

    @property
    def in_memory(self) -> bool:
        return all(table.in_memory for table in self._tables)

    @property
    def sparse(self) -> SparseTable | None:
        """Not where cells may be missing: NaN times a zero is NaN, which only dense rows show."""
        return self._X if isinstance(self._X, SparseTable) and not self.drops_missing else None

    def compressed(self) -> Reader:
        return CsrReader(self._X, self._y, self._weight) if self.sparse else self

    def take(self, which: slice | Array) -> Piece:
        return Piece(self._features(which), *self._target_and_weight(which))

    def _target_and_weight(self, which: slice | Array) -> tuple[Array | None, Array | None]:
        y, weight = (table.rows(which) if table else None for table in (self._y, self._weight))
        return y, weight

    def _features(self, which: slice | Array) -> Any:
        X = self._X.rows(which)
        return X.reshape(len(X), self.width)

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        self._verify()
        for first in range(skip, self.length, rows):
            yield self.take(slice(first, min(first + rows, self.length)))
        self._verify()

    def _verify(self) -> None:
        for table in self._tables:
            table.verify()

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> "ArrayReader":
        X, whole = self._X, self._whole
        if names and whole.names and len(whole.shape) == 2 and tuple(names) != X.names:
            X = whole.columns(match_names(names, whole.names, "X"), "X")
        y, weight = (self._y, self._weight) if with_target else (None, None)
        return ArrayReader(X, y, weight, drops_missing=self.drops_missing, whole=whole)

    def kinds(self) -> tuple[ColumnKind, ...]:
        return self._X.kinds()

    def zones(self) -> tuple[str | None, ...]:
        return self._X.zones()

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> Reader:
        reader = copy.copy(self) if types is None else TypedReader(self, types, place)
        reader.drops_missing = drops_missing
        return reader

    def rounding(self, role: str, column: int) -> set[float]:
        table = self._X if role == "X" else self._y
        return rounding_errors(table.cells(column)) if table else set()

    def fingerprint(self) -> dict[str, str]:
        names = self.names if self._X.names_in_fingerprint else None
        prints = {"features": json.dumps(names), "missing": str(self.drops_missing)}
        step = max(1, (1 << 19) // self.width)
        for table in self._tables:
            digest = hashlib.sha256(repr(table.shape).encode())
            for part in table.contents(step):
                digest.update(part)
            prints[table.role] = digest.hexdigest()
        return prints


class CsrReader(ArrayReader):
    _X: SparseTable

    def _features(self, which: slice | Array) -> CsrRows:
        return self._X.compressed[which]


class TypedReader(ArrayReader):
    def __init__(self, plain: ArrayReader, types: Sequence[ColumnType], place: str) -> None:
        super().__init__(plain._X, plain._y, plain._weight)
        self._types, self._place = types, place

    def take(self, which: slice | Array) -> Piece:
        assert isinstance(which, slice)

        def locate(row: int, column: int) -> str:
            label = column_label(self.names, column)
            return f"X, row {which.start + row}{self._place}, column {label}"

        X, levels = as_floats(self._X.by_column(which), self._types, locate)
        if not np.isfinite(X).all():
            gaps = self.drops_missing or any(each.may_be_missing for each in self._types)
            spec = BlockSpec(self.names, gaps, "none", place=self._place)
            spec.require_finite(X, "X", which.start, gaps)
        return Piece(X, *self._target_and_weight(which), levels)
