"""A reader of X and the other roles, given as arrays or frames."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from nltfast._sources.blocks import BlockSpec
from nltfast._sources.column_types import as_floats
from nltfast._sources.columns import column_label
from nltfast._sources.csr import SparseTable
from nltfast._sources.reader import Piece, Reader, TableReader
from nltfast._support.arrays import Array


class ArrayReader(TableReader):
    length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.length = self.tables["X"].shape[0]
        self.paths = tuple(table.path for table in self.tables.values() if table.path)
        self.in_memory = all(table.in_memory for table in self.tables.values())

    @property
    def sparse(self) -> SparseTable | None:
        """Not where cells may be missing: NaN times a zero is NaN, which only dense rows show."""
        X = self.tables["X"]
        return X if isinstance(X, SparseTable) and not (self.drops_missing or self.types) else None

    def compressed(self) -> Reader:
        return CsrReader(self.tables, self.whole) if self.sparse else self

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        self._verify()
        for first in range(skip, self.length, rows):
            yield self.take(slice(first, min(first + rows, self.length)))
        self._verify()

    def take(self, which: slice | Array) -> Piece:
        """With types, only a slice."""
        roles = {role: self.tables[role].rows(which) for role in self.roles}
        if not self.types:
            return Piece(self._features(which), roles)
        assert isinstance(which, slice)

        def locate(row: int, column: int) -> str:
            label = column_label(self.names, column)
            return f"X, row {which.start + row}{self.place}, column {label}"

        X, levels = as_floats(self.tables["X"].by_column(which), self.types, locate)
        if not np.isfinite(X).all():
            gaps = self.drops_missing or self.fills_gaps
            spec = BlockSpec(self.names, gaps, "none", place=self.place)
            spec.require_finite(X, "X", which.start, gaps)
        return Piece(X, roles, levels)

    def _features(self, which: slice | Array) -> Any:
        X = self.tables["X"].rows(which)
        return X.reshape(len(X), self.width)

    def _verify(self) -> None:
        for table in self.tables.values():
            table.verify()

    def fingerprint(self) -> dict[str, str]:
        names = self.names if self.tables["X"].names_in_fingerprint else None
        prints = {"features": json.dumps(names), "missing": str(self.drops_missing)}
        for table in self.tables.values():
            digest = hashlib.sha256(repr(table.shape).encode())
            for part in table.contents(max(1, (1 << 19) // self.width)):
                digest.update(part)
            prints[table.role] = digest.hexdigest()
        return prints


class CsrReader(ArrayReader):
    def _features(self, which: slice | Array) -> Any:
        assert self.sparse
        return self.sparse.compressed[which]
