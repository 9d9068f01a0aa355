"""A reader of X and the other roles, given as arrays or frames."""

import copy
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nltfast._sources.blocks import BlockSpec
from nltfast._sources.column_types import ColumnKind, ColumnType, as_floats
from nltfast._sources.columns import column_label
from nltfast._sources.csr import SparseTable
from nltfast._sources.reader import Piece, Reader, match_names, rounding_errors
from nltfast._sources.roles import OFFSETS, ROLES
from nltfast._sources.tables import Table
from nltfast._support.arrays import Array
from nltfast._support.csr import CsrRows


def check_shapes(X: tuple[int, ...], roles: Mapping[str, tuple[int, ...]]) -> None:
    if len(X) not in (1, 2) or X[1:] == (0,):
        raise ValueError(
            f"X has shape {X}; it must be (rows, features), with at least one feature."
        )
    for role, shape in roles.items():
        name = ROLES[role].argument
        if role == "y" and (len(shape) not in (1, 2) or shape[1:] == (0,)):
            raise ValueError(f"y has shape {shape}; it must be (rows,) or (rows, targets).")
        if role != "y" and len(shape) != 1:
            cell = "label" if ROLES[role].holds_labels else "number"
            raise ValueError(f"{name} has shape {shape}; it must hold one {cell} for each row.")
        if shape[0] != X[0]:
            raise ValueError(f"X has {X[0]} rows but {name} has {shape[0]}; they must be equal.")


class ArrayReader(Reader):
    length: int

    def __init__(
        self,
        X: Table,
        roles: Mapping[str, Table],
        *,
        drops_missing: bool = False,
        whole: Table | None = None,
    ) -> None:
        """`whole` is the table that X was chosen from, where a model may find other columns."""
        check_shapes(X.shape, {role: table.shape for role, table in roles.items()})
        self._X, self._roles, self._whole = X, roles, whole or X
        self._tables = [X, *roles.values()]
        self.length, self.width = X.shape[0], (*X.shape, 1)[1]
        self.names, self.number_labels = X.names, X.number_labels
        if "y" in roles:
            y = roles["y"]
            self.target_shape, self.target_names = y.shape[1:], y.names
            self.target_number_labels, self.target_is_whole = y.number_labels, y.is_whole
        self.roles, self.weighted = tuple(roles), "weight" in roles
        self.drops_missing = drops_missing
        self.paths = tuple(table.path for table in self._tables if table.path)

    @property
    def in_memory(self) -> bool:
        return all(table.in_memory for table in self._tables)

    @property
    def sparse(self) -> SparseTable | None:
        """Not where cells may be missing: NaN times a zero is NaN, which only dense rows show."""
        return self._X if isinstance(self._X, SparseTable) and not self.drops_missing else None

    def compressed(self) -> Reader:
        return CsrReader(self._X, self._roles) if self.sparse else self

    def take(self, which: slice | Array) -> Piece:
        return Piece.of(self._features(which), self._others(which))

    def _others(self, which: slice | Array) -> dict[str, Array]:
        return {role: table.rows(which) for role, table in self._roles.items()}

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
        if names and len(whole.shape) == 2 and tuple(names) != X.names:
            present = list(map(str, whole.labels))
            if whole.names or set(names) <= set(present):
                X = whole.columns(match_names(names, present, "X"), "X")
        roles = {role: own for role, own in self._roles.items() if with_target or role in OFFSETS}
        return ArrayReader(X, roles, drops_missing=self.drops_missing, whole=whole)

    def with_targets(self, order: Sequence[int]) -> "ArrayReader":
        roles = {**self._roles, "y": self._roles["y"].columns(order, "y")}
        return ArrayReader(self._X, roles, drops_missing=self.drops_missing, whole=self._whole)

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
        table = self._X if role == "X" else self._roles.get(role)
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
        super().__init__(plain._X, plain._roles)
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
        return Piece.of(X, self._others(which), levels)
