"""Dask's arrays and frames, and partitions of them that have the same rows."""

import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nltfast._sources.column_types import ColumnKind, first_known
from nltfast._sources.containers import as_table
from nltfast._sources.tables import Positions, Table, library_of, require_equal_lengths
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra

# These leave the rows of a partition in another order each time. The shuffle by tasks does not.
_UNORDERED = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")


def is_dask(data: Any) -> bool:
    return library_of(data) == "dask"


def delayed(function: Any, *arguments: Any) -> Any:
    return import_extra("dask", "dask").delayed(function)(*arguments)


def compute(*tasks: Any) -> tuple[Any, ...]:
    dask = import_extra("dask", "dask")
    # Dask's own threads take no work once the main thread has ended.
    if not threading.main_thread().is_alive() and dask.base.get_scheduler() is None:
        return dask.compute(*tasks, scheduler="sync")
    return dask.compute(*tasks)


class Partitions(NamedTuple):
    parts: list[Any]
    """Lazy readers."""
    lengths: Sequence[int] | None
    shuffled: bool = False
    """Whether the rows come from a shuffle, and so in an order that the user does not have."""

    def each(self, change: Callable[[Any, int], Any]) -> "Partitions":
        """With every reader changed, where it lies. `change` also gets its number."""
        return self._replace(parts=[delayed(change, part, n) for n, part in enumerate(self.parts)])


class DaskTable(Table):
    """It has the collection's columns, and no rows at hand."""

    def __init__(self, data: Any, role: str) -> None:
        self.data, self.role, self.is_frame = data, role, hasattr(type(data), "divisions")
        meta = data._meta if self.is_frame else np.empty((0, *data.shape[1:]), data.dtype)
        self.empty = as_table(meta, role)
        self.names, self.number_labels = self.empty.names, self.empty.number_labels
        self.shape = self.empty.shape
        self.lengths = None if self.is_frame or math.isnan(data.shape[0]) else data.chunks[0]

    def columns(self, which: Positions, role: str) -> "DaskTable":
        by_position = self.data.iloc if self.is_frame else self.data
        if not isinstance(which, int):
            return DaskTable(by_position[:, list(which)], role)
        if self.is_frame and self.data.columns.nlevels > 1:  # Dask takes such a label for a list.
            return DaskTable(self.data.map_partitions(_column, which), role)
        return DaskTable(by_position[:, which], role)

    def kinds(self) -> tuple[ColumnKind, ...]:
        """The declared type does not tell text from numbers or dates that are written as text."""
        kinds = self.empty.kinds()
        for part in self._tables() if "unknown" in kinds else ():
            kinds = tuple(map(first_known, zip(kinds, compute(part.kinds())[0], strict=True)))
            if "unknown" not in kinds:
                break
        return kinds

    def examine(self, column: int, function: Callable[[Iterable[Any]], Any]) -> Sequence[Any]:
        return compute(*(part.examine(column, function)[0] for part in self._tables()))

    def _tables(self) -> list[Any]:
        return [delayed(as_table, part, self.role) for part in _partitions([self])[self]]


def _column(frame: Any, position: int) -> Any:
    return frame.iloc[:, position]


def aligned(tables: list[Table]) -> tuple[list[list[Any]], tuple[int, ...] | None]:
    """Partitions with the same rows for each table, and how many if that is known."""
    lazy = [table for table in tables if isinstance(table, DaskTable)]
    for array in _stored_arrays([table.data for table in lazy if not table.is_frame]):
        as_table(array, "the array that Dask reads")  # It refuses absent chunks.
    partitions = _partitions(lazy)
    layouts = {(len(partitions[table]), table.lengths) for table in lazy}
    if len(lazy) == len(tables) and len(layouts) == 1:
        return [partitions[table] for table in tables], lazy[0].lengths
    counts = [table.lengths or [delayed(len, p) for p in partitions[table]] for table in lazy]
    if not all(table.lengths for table in lazy):
        [counts] = compute(counts)
    lengths = tuple(counts[0])
    counted: dict[Table, Any] = dict(zip(lazy, map(tuple, counts), strict=True))
    require_equal_lengths({each.role: sum(counted.get(each, each.shape[:1])) for each in tables})
    for table in tables:
        if counted.get(table) != lengths:
            array = _as_array(table, partitions.get(table), counted.get(table))
            partitions[table] = _blocks_of_rows(array.rechunk({0: lengths}))
    return [partitions[table] for table in tables], lengths


def _partitions(lazy: list[DaskTable]) -> dict[Table, list[Any]]:
    """Graphs are not optimised apart, which would repeat the tasks that they share."""
    frames = [table for table in lazy if table.is_frame]
    partitions: dict[Table, list[Any]] = {
        table: _blocks_of_rows(table.data) for table in lazy if not table.is_frame
    }
    for count in {frame.data.npartitions for frame in frames}:
        alike = [frame for frame in frames if frame.data.npartitions == count]
        parts = _as_one_frame(*(frame.data for frame in alike)).to_delayed(optimize_graph=False)
        for position, frame in enumerate(alike):
            partitions[frame] = [delayed(operator.getitem, part, position) for part in parts]
    return partitions


def _blocks_of_rows(array: Any) -> list[Any]:
    whole_rows = array.rechunk({1: -1}) if array.ndim == 2 else array
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _as_one_frame(first: Any, *others: Any) -> Any:
    """Its partitions are tuples of theirs, and it reads only the columns that they need."""
    joint = first.map_partitions(
        _together, *others, meta=(None, object), enforce_metadata=False, clear_divisions=True
    )
    # Dask's projection confuses the levels of column names.
    if any(getattr(getattr(e._meta, "columns", 0), "nlevels", 1) > 1 for e in joint.expr.walk()):
        return joint
    # Full optimisation would also join small partitions, on which a checkpoint depends.
    simple = joint.simplify()
    counts = {frame.npartitions for frame in simple.expr.dependencies()}
    if counts != {joint.npartitions} or len(_shuffles_in(simple)) > len(_shuffles_in(joint)):
        return joint
    return simple


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _as_array(table: Table, parts: Any, lengths: Any) -> Any:
    """One of Dask's. A lazy table comes with its `parts`, and their `lengths`."""
    array = import_extra("dask.array", "dask")
    if not isinstance(table, DaskTable):
        stays_on_disk = not table.in_memory and hasattr(getattr(table, "data", None), "chunks")
        return array.from_array(table.data if stays_on_disk else table.rows(slice(None)), chunks=-1)
    meta = table.empty.rows(slice(None))
    blocks = [
        array.from_delayed(delayed(_values, part, table.role), (length, *meta.shape[1:]), meta=meta)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return array.concatenate(blocks)


def _values(part: Any, role: str) -> Array:
    return as_table(part, role).rows(slice(None))


def _stored_arrays(arrays: Sequence[Any]) -> Iterator[Any]:
    """The HDF5 and Zarr arrays that they read. One counts only if all its blocks are used."""
    layers = {name: layer for data in arrays for name, layer in data.dask.layers.items()}
    for name, layer in layers.items():
        source = layer.get(name) if name.startswith("original-") else None
        if library_of(source) in ("h5py", "zarr"):
            blocks = layers.get(name.removeprefix("original-"))
            if blocks is not None and blocks.get_output_keys() <= _used_keys(arrays):
                yield source


def _used_keys(arrays: Sequence[Any]) -> set[Any]:
    flatten = import_extra("dask.core", "dask").flatten
    graphs = [data.dask.cull(set(flatten(data.__dask_keys__()))) for data in arrays]
    return set().union(*(graph.get_all_external_keys() for graph in graphs))


def _shuffles_in(collection: Any) -> set[str]:
    """The names of those that computing it would run. A persisted one is over."""
    is_task = import_extra("dask.core", "dask").istask
    return {
        key[0]
        for key, task in collection.__dask_graph__().items()
        if isinstance(key, tuple) and str(key[0]).startswith(_UNORDERED) and is_task(task)
    }


def is_shuffled(tables: list[Table]) -> bool:
    """Refuses shuffled rows beside any but those from the same run of the same shuffle."""
    lazy: list[Table] = [table for table in tables if isinstance(table, DaskTable)]
    shuffles = {table: _shuffles_in(table.data) for table in lazy}
    unordered = [each for each in shuffles if shuffles[each] and not _is_in_index_order(each.data)]
    for table, other in itertools.product(unordered, tables):
        if shuffles[table] != shuffles.get(other) and not _is_constant(other):
            raise ValueError(
                f"{table.role} comes from a Dask merge, sort or shuffle, whose rows may come in "
                f"another order each time, so they cannot be paired with those of {other.role}. "
                "Make both columns of one Dask frame, and pass nltfast.scan(frame, target=..., "
                "weight=...); or persist() the frame, and take both from the result."
            )
    return bool(unordered)


def _is_constant(table: Table) -> bool:
    values = None if isinstance(table, DaskTable) else table.rows(slice(None))
    return values is not None and bool((values == values[:1]).all())


def _is_in_index_order(data: Any) -> bool:
    """As after set_index, which leaves nothing to chance where no label repeats."""
    if not getattr(data, "known_divisions", False):
        return False
    return bool(data.map_partitions(_rises_strictly, meta=(None, bool)).compute().all())


def _rises_strictly(part: Any) -> bool:
    return part.index.is_monotonic_increasing and part.index.is_unique


def in_order_of_values(parts: Sequence[Any]) -> list[Any]:
    """Partitions of the same rows, in an order that every pass finds again, as folds need."""
    pd = import_extra("pandas", "dask")
    hashes = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        own = pd.util.hash_pandas_object(pd.DataFrame(part), index=False)
        hashes = hashes * np.uint64(1_000_003) + own.to_numpy()
    order = np.argsort(hashes)
    return [part.take(order, axis=0) for part in parts]
