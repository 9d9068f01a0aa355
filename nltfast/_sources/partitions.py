"""A reader of Dask collections: each partition becomes an ordinary reader, where it lies."""

import functools
import hashlib
import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nltfast._sources.arrays import ArrayReader, check_shapes
from nltfast._sources.column_types import ColumnKind, ColumnType
from nltfast._sources.containers import as_table
from nltfast._sources.frames import require_one_order
from nltfast._sources.reader import Piece, Reader, match_names, rounding_errors
from nltfast._sources.roles import ROLES, offsets_among
from nltfast._sources.shuffles import in_order_of_values, is_shuffled, shuffles_in
from nltfast._sources.tables import Table, library_of
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra


def _argument(role: str) -> str:
    return "X" if role == "X" else ROLES[role].argument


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


class PartitionedReader(Reader):
    """`parts` are lazy readers, `sample` one with their columns, `lengths` their rows if known."""

    shuffled = False
    """Whether the rows come from a shuffle, and so in an order that the user does not have."""

    def __init__(self, parts: list[Any], sample: Reader, lengths: Sequence[int] | None) -> None:
        self.describe_rows_as(sample)
        self.parts, self._sample, self.lengths = parts, sample, lengths
        self.length = None if lengths is None else sum(lengths)
        self.width, self.names = sample.width, sample.names
        self.maps = sample.maps

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        assert not skip, "Passes over partitions resume by whole partitions."
        for part in self.parts:
            yield from compute(part)[0].read(rows)

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> Reader:
        return self.each(lambda part, _: part.select(names, with_target=with_target))

    def with_targets(self, order: Sequence[int]) -> Reader:
        return self.each(lambda part, _: part.with_targets(order))

    def require_fixed_order(self, what: str) -> None:
        if self.shuffled:
            raise ValueError(
                "X comes from a Dask merge, sort or shuffle, whose rows may come in another order "
                f"each time, so {what} would not line up with them. persist() the frame first, "
                "and go on with the result."
            )

    def kinds(self) -> tuple[ColumnKind, ...]:
        """The declared type does not tell text from numbers or dates that are written as text."""
        kinds = self._sample.kinds()
        for part in self.parts:
            if "unknown" not in kinds:
                break
            both = zip(kinds, compute(part.kinds())[0], strict=True)
            kinds = tuple(found if kind == "unknown" else kind for kind, found in both)
        return kinds

    def zones(self) -> tuple[str | None, ...]:
        if self._sample.length != 0 or "date" not in self.kinds():
            return self._sample.zones()
        found = compute(*(part.zones() for part in self.parts))
        return tuple(next(filter(None, zones), None) for zones in zip(*found, strict=True))

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> Reader:
        return self.each(
            lambda part, number: part.typed(types, drops_missing, f" of partition {number}")
        )

    def each(self, change: Callable[[Reader, int], Reader]) -> "PartitionedReader":
        """With every partition's reader changed, where it lies. `change` also gets its number."""
        parts = [delayed(change, part, number) for number, part in enumerate(self.parts)]
        changed = PartitionedReader(parts, change(self._sample, 0), self.lengths)
        changed.shuffled, changed.date_formats = self.shuffled, self.date_formats
        return changed

    def rounding(self, role: str, column: int) -> set[float]:
        return set().union(*compute(*(part.rounding(role, column) for part in self.parts)))

    def fingerprint(self) -> dict[str, str]:
        parts = compute(*(part.fingerprint() for part in self.parts))
        prints = {**parts[0], "partitions": str(len(parts))}
        for role in prints.keys() & map(_argument, ("X", *self.roles)):
            prints[role] = hashlib.sha256("".join(p[role] for p in parts).encode()).hexdigest()
        return prints


class FilesOnDask(PartitionedReader):
    """`files` are the readers of each file of `whole`."""

    def __init__(self, whole: Reader, files: Sequence[Reader]) -> None:
        lengths = [file.length for file in files if file.length is not None]
        parts = [delayed(_itself, file) for file in files]
        super().__init__(parts, whole, lengths if len(lengths) == len(files) else None)

    def require_numeric_target(self) -> None:
        self._sample.require_numeric_target()

    def fingerprint(self) -> dict[str, str]:
        # Passes resume by files here, and by blocks on threads.
        return {**self._sample.fingerprint(), "scheduler": "Dask"}


def _itself(reader: Reader) -> Reader:
    return reader


class DaskReader(PartitionedReader):
    """`given` has X and the other roles, of which at least one is a Dask array or frame."""

    def __init__(
        self, given: dict[str, Any], drops_missing: bool = False, whole: Any = None
    ) -> None:
        """`whole` is the collection that X was chosen from."""
        self._given, self._whole = given, given["X"] if whole is None else whole
        for array in _stored_arrays(list(given.values())):
            as_table(array, "the array that Dask reads")  # It refuses absent chunks.
        empty = {role: without_rows(data, _argument(role)) for role, data in given.items()}
        self.shuffled = is_shuffled({_argument(role): data for role, data in given.items()})
        labels = {role: (table.names, table.number_labels) for role, table in empty.items()}
        open_part = functools.partial(_open_part, labels, drops_missing, self.shuffled)
        sample = ArrayReader(empty.pop("X"), empty, drops_missing=drops_missing)
        partitions, lengths = _aligned(given)
        parts = zip(*(partitions[role] for role in given), strict=True)
        super().__init__([delayed(open_part, *part) for part in parts], sample, lengths)

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> Reader:
        whole = self._whole
        present = without_rows(whole, "X").names if _is_frame(whole) and whole.ndim == 2 else None
        if not names or not present or tuple(names) == self.names:
            return super().select(names, with_target=with_target)
        # Chosen here and not in each task, so that Dask reads no other column.
        X = columns_of(whole, match_names(names, present, "X"))
        kept = self.roles if with_target else offsets_among(self.roles)
        return DaskReader(
            {"X": X, **{role: self._given[role] for role in kept}}, self.drops_missing, whole
        )

    def rounding(self, role: str, column: int) -> set[float]:
        data = self._given[role]
        if is_dask(data):
            return super().rounding(role, column)
        return rounding_errors(as_table(data, role).cells(column))


def _stored_arrays(collections: Sequence[Any]) -> Iterator[Any]:
    """The HDF5 and Zarr arrays that they read. One counts only if all its blocks are used."""
    arrays = [data for data in collections if is_dask(data) and not _is_frame(data)]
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


def _open_part(labels: dict[str, Any], drops_missing: bool, shuffled: bool, *parts: Any) -> Reader:
    require_one_order(dict(zip(map(_argument, labels), parts, strict=True)))
    tables = {}
    for role, part in zip(labels, in_order_of_values(parts) if shuffled else parts, strict=True):
        table = tables[role] = as_table(part, _argument(role))
        if not table.labels:  # What is cut to another's partitions arrives as bare values.
            table.names, table.number_labels = labels[role]
            table.names_in_fingerprint = False
    return ArrayReader(tables.pop("X"), tables, drops_missing=drops_missing)


def without_rows(data: Any, role: str) -> Table:
    """A table with the columns of `data`, which may be lazy."""
    if _is_frame(data):
        return as_table(data._meta, role)
    if is_dask(data):
        return as_table(np.empty((0, *data.shape[1:]), data.dtype), role)
    whole = as_table(data, role)
    table = Table(np.empty((0, *whole.shape[1:])), role)
    table.names, table.number_labels = whole.names, whole.number_labels
    return table


def columns_of(data: Any, which: int | Sequence[int]) -> Any:
    by_position = data.iloc if _is_frame(data) else data
    if not isinstance(which, int):
        return by_position[:, list(which)]
    if _is_frame(data) and data.columns.nlevels > 1:  # Dask takes such a label for a list.
        return data.map_partitions(_column, which)
    return by_position[:, which]


def _column(frame: Any, position: int) -> Any:
    return frame.iloc[:, position]


def _is_frame(data: Any) -> bool:
    return is_dask(data) and hasattr(type(data), "divisions")


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return None if _is_frame(data) or math.isnan(data.shape[0]) else data.chunks[0]


def _partitions(lazy: dict[str, Any]) -> dict[str, list[Any]]:
    """Graphs are not optimised apart, which would repeat the tasks that they share."""
    partitions, frames = {}, {role: data for role, data in lazy.items() if _is_frame(data)}
    for count in {frame.npartitions for frame in frames.values()}:
        roles = [role for role, frame in frames.items() if frame.npartitions == count]
        parts = _as_one_frame(*(frames[role] for role in roles)).to_delayed(optimize_graph=False)
        for position, role in enumerate(roles):
            partitions[role] = [delayed(operator.getitem, part, position) for part in parts]
    for role in lazy.keys() - frames.keys():
        whole_rows = lazy[role].rechunk({1: -1}) if lazy[role].ndim == 2 else lazy[role]
        partitions[role] = list(whole_rows.to_delayed(optimize_graph=False).ravel())
    return partitions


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
    if counts != {joint.npartitions} or len(shuffles_in(simple)) > len(shuffles_in(joint)):
        return joint
    return simple


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _aligned(given: dict[str, Any]) -> tuple[dict[str, list[Any]], tuple[int, ...] | None]:
    """Partitions with the same rows for each role, and how many if that is known."""
    lazy = {role: data for role, data in given.items() if is_dask(data)}
    partitions = _partitions(lazy)
    known = {role: _known_lengths(data) for role, data in lazy.items()}
    counts = {len(parts) for parts in partitions.values()}
    if len(lazy) == len(given) and len(counts) == len(set(known.values())) == 1:
        return partitions, known["X"]
    counted = {role: known[role] or [delayed(len, p) for p in partitions[role]] for role in lazy}
    if None in known.values():
        [counted] = compute(counted)
    lengths = tuple(counted[next(iter(lazy))])
    arrays = {}
    for role, data in given.items():
        if role not in lazy:
            arrays[role] = _lazy_array(data, role)
        elif tuple(counted[role]) != lengths:
            arrays[role] = _joined(partitions[role], counted[role], data, role)
    shapes = {
        role: (sum(counted[role]), *without_rows(lazy[role], role).shape[1:]) for role in lazy
    }
    shapes |= {role: array.shape for role, array in arrays.items()}
    check_shapes(shapes.pop("X"), shapes)
    recut = _partitions({role: array.rechunk({0: lengths}) for role, array in arrays.items()})
    return partitions | recut, lengths


def _lazy_array(data: Any, role: str) -> Any:
    table = as_table(data, role)
    stays_on_disk = hasattr(data, "chunks") and not table.in_memory
    values = data if stays_on_disk else table.rows(slice(None))
    return import_extra("dask.array", "dask").from_array(values, chunks=-1)


def _joined(parts: list[Any], lengths: Sequence[int], data: Any, role: str) -> Any:
    array, meta = import_extra("dask.array", "dask"), without_rows(data, role).rows(slice(None))
    blocks = [
        array.from_delayed(delayed(_values, part, role), (length, *meta.shape[1:]), meta=meta)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return array.concatenate(blocks)


def _values(part: Any, role: str) -> Array:
    return as_table(part, role).rows(slice(None))
