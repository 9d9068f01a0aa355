"""Readers whose parts are Dask's tasks: each becomes an ordinary reader, where it lies."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nltfast._sources.arrays import ArrayReader
from nltfast._sources.column_types import ColumnKind, ColumnType
from nltfast._sources.containers import as_table
from nltfast._sources.dask_tables import aligned, compute, delayed, is_dask, is_shuffled
from nltfast._sources.frames import require_one_order
from nltfast._sources.reader import Piece, Reader
from nltfast._sources.roles import ROLES
from nltfast._sources.tables import require_equal_lengths
from nltfast._support.errors import import_extra

__all__ = ["is_dask"]


class PartitionedReader(Reader):
    """`parts` are lazy readers, and `lengths` their rows if known. `local` knows their columns."""

    def __init__(
        self, local: Reader, parts: list[Any], lengths: Sequence[int] | None, shuffled: bool = False
    ) -> None:
        self.describe_rows_as(local)
        self.width, self.names, self.maps = local.width, local.names, local.maps
        self._local, self.parts, self.lengths, self._shuffled = local, parts, lengths, shuffled
        self.length = None if lengths is None else sum(lengths)

    def each(self, change: Callable[[Reader, int], Reader]) -> "PartitionedReader":
        """With every partition's reader changed, where it lies. `change` also gets its number."""
        parts = [delayed(change, part, number) for number, part in enumerate(self.parts)]
        changed = PartitionedReader(change(self._local, 0), parts, self.lengths, self._shuffled)
        changed.date_formats = self.date_formats
        return changed

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        assert not skip, "Passes over partitions resume by whole partitions."
        for part in self.parts:
            yield from compute(part)[0].read(rows)

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> Reader:
        return self._of(self._local.select(names, with_target=with_target))

    def with_targets(self, order: Sequence[int]) -> Reader:
        return self._of(self._local.with_targets(order))

    def _of(self, local: Any) -> Reader:
        """Columns are chosen here and not in each task, so that Dask reads no others."""
        return self if local is self._local else on_partitions(local)

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> Reader:
        return self.each(lambda part, n: part.typed(types, drops_missing, f" of partition {n}"))

    def kinds(self) -> tuple[ColumnKind, ...]:
        return self._local.kinds()

    def zones(self) -> tuple[str | None, ...]:
        return self._local.zones()

    def rounding(self, role: str, column: int) -> set[float]:
        return self._local.rounding(role, column)

    def require_numeric_target(self) -> None:
        self._local.require_numeric_target()

    def require_fixed_order(self, what: str) -> None:
        if self._shuffled:
            raise ValueError(
                "X comes from a Dask merge, sort or shuffle, whose rows may come in another order "
                f"each time, so {what} would not line up with them. persist() the frame first, "
                "and go on with the result."
            )

    def fingerprint(self) -> dict[str, str]:
        parts = compute(*(part.fingerprint() for part in self.parts))
        prints = {**parts[0], "partitions": str(len(parts))}
        for name in prints.keys() & {role.argument for role in ROLES.values()}:
            prints[name] = hashlib.sha256("".join(p[name] for p in parts).encode()).hexdigest()
        return prints


class _FilesOnDask(PartitionedReader):
    def fingerprint(self) -> dict[str, str]:
        # Passes resume by files here, and by blocks on threads.
        return {**self._local.fingerprint(), "scheduler": "Dask"}


def on_partitions(local: Any) -> PartitionedReader:
    """From a reader of files, or of tables of which at least one is Dask's."""
    if not isinstance(local, ArrayReader):
        files = local.split()
        lengths = [file.length for file in files]
        known = None if None in lengths else lengths
        return _FilesOnDask(local, [delayed(_itself, file) for file in files], known)
    shuffled = is_shuffled(list(local.tables.values()))
    labels = {role: (table.names, table.number_labels) for role, table in local.tables.items()}
    open_part = functools.partial(_open_part, labels, local.drops_missing, shuffled)
    partitions, counts = aligned(list(local.tables.values()))
    parts = [delayed(open_part, *part) for part in zip(*partitions, strict=True)]
    return PartitionedReader(local, parts, counts, shuffled)


def _itself(reader: Reader) -> Reader:
    return reader


def _open_part(labels: dict[str, Any], drops_missing: bool, shuffled: bool, *parts: Any) -> Reader:
    arguments = [ROLES[role].argument for role in labels]
    require_one_order(dict(zip(arguments, parts, strict=True)))
    values = _in_order_of_values(parts) if shuffled else parts
    tables = dict(zip(labels, map(as_table, values, arguments), strict=True))
    require_equal_lengths({table.role: table.shape[0] for table in tables.values()})
    for role, table in tables.items():
        if not table.labels:  # What is cut to another's partitions arrives as bare values.
            table.names, table.number_labels = labels[role]
            table.names_in_fingerprint = False
    return ArrayReader(tables, tables["X"], drops_missing)


def _in_order_of_values(parts: Sequence[Any]) -> list[Any]:
    """Partitions of the same rows, in an order that every pass finds again, as folds need."""
    pd = import_extra("pandas", "dask")
    hashes = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        own = pd.util.hash_pandas_object(pd.DataFrame(part), index=False)
        hashes = hashes * np.uint64(1_000_003) + own.to_numpy()
    order = np.argsort(hashes)
    return [part.take(order, axis=0) for part in parts]
