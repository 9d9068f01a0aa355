"""A reader of Dask collections: each partition becomes an ordinary reader, where it lies."""

import copy
import functools
import hashlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nltfast._sources.arrays import ArrayReader, check_shapes
from nltfast._sources.column_types import ColumnKind, ColumnType
from nltfast._sources.containers import as_table
from nltfast._sources.frames import column_names, warn_if_reordered
from nltfast._sources.reader import Piece, Reader, match_names, rounding_errors
from nltfast._sources.shuffles import require_paired_rows, shuffles_in
from nltfast._sources.tables import library_of
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra

_ROLES = ("X", "y", "sample_weight")


def is_dask(data: Any) -> bool:
    return library_of(data) == "dask"


def delayed(function: Any, *arguments: Any) -> Any:
    return import_extra("dask", "dask").delayed(function)(*arguments)


def compute(*tasks: Any) -> tuple[Any, ...]:
    return import_extra("dask", "dask").compute(*tasks)


class PartitionedReader(Reader):
    """`parts` are lazy readers, `sample` one with their columns, `lengths` their rows if known."""

    def __init__(self, parts: list[Any], sample: Reader, lengths: Sequence[int] | None) -> None:
        self.parts, self.lengths = parts, lengths
        self.length = None if lengths is None else sum(lengths)
        self._describe(sample)

    def _describe(self, sample: Reader) -> None:
        self._sample = sample
        self.width, self.names, self.paths = sample.width, sample.names, sample.paths
        self.target_shape, self.target_names = sample.target_shape, sample.target_names
        self.weighted, self.drops_missing = sample.weighted, sample.drops_missing
        self.number_labels = sample.number_labels
        self.exclusive, self.maps = sample.exclusive, sample.maps

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        assert not skip, "Passes over partitions resume by whole partitions."
        for part in self.parts:
            yield from compute(part)[0].read(rows)

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> Reader:
        chosen = copy.copy(self)
        chosen._describe(self._sample.select(names, with_target=with_target))
        chosen.parts = [part.select(names, with_target=with_target) for part in self.parts]
        return chosen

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
        return self._sample.zones()

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> Reader:
        return self.each(
            lambda part, number: part.typed(types, drops_missing, f" of partition {number}")
        )

    def each(self, change: Callable[[Reader, int], Reader]) -> "PartitionedReader":
        """With every partition's reader changed, where it lies. `change` also gets its number."""
        parts = [delayed(change, part, number) for number, part in enumerate(self.parts)]
        return PartitionedReader(parts, change(self._sample, 0), self.lengths)

    def rounding(self, role: str, column: int) -> set[float]:
        return set().union(*compute(*(part.rounding(role, column) for part in self.parts)))

    def fingerprint(self) -> dict[str, str]:
        parts = compute(*(part.fingerprint() for part in self.parts))
        prints = {**parts[0], "partitions": str(len(parts))}
        for role in prints.keys() & _ROLES:
            prints[role] = hashlib.sha256("".join(p[role] for p in parts).encode()).hexdigest()
        return prints


class FilesOnDask(PartitionedReader):
    """`files` are the readers of each file of `whole`."""

    def __init__(self, whole: Reader, files: Sequence[Reader]) -> None:
        lengths = [file.length for file in files if file.length is not None]
        parts = [delayed(_itself, file) for file in files]
        super().__init__(parts, whole, lengths if len(lengths) == len(files) else None)

    def fingerprint(self) -> dict[str, str]:
        # Passes resume by files here, and by blocks on threads.
        return {**self._sample.fingerprint(), "scheduler": "Dask"}


def _itself(reader: Reader) -> Reader:
    return reader


class DaskReader(PartitionedReader):
    """X, y and weights, of which at least one is a Dask array or frame."""

    def __init__(
        self, X: Any, y: Any, weight: Any, drops_missing: bool = False, whole: Any = None
    ) -> None:
        """`whole` is the collection that the three were chosen from."""
        self._whole = X if whole is None else whole
        self._given = given = {
            role: data
            for role, data in zip(_ROLES, (X, y, weight), strict=True)
            if data is not None
        }
        # What is cut to another's partitions arrives there as bare values.
        names = {role: _names(data, role) for role, data in given.items()}
        open_part = functools.partial(_open_part, names, drops_missing)
        sample = open_part(*(_no_rows(data, role) for role, data in given.items()))
        if len(given) > 1:
            require_paired_rows(given)
        partitions, lengths = _aligned(given)
        parts = zip(*(partitions[role] for role in given), strict=True)
        super().__init__([delayed(open_part, *part) for part in parts], sample, lengths)

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> Reader:
        X, y, weight = map(self._given.get, _ROLES)
        present = column_names(self._whole) if _is_frame(X) and self._whole.ndim == 2 else None
        if not names or not present or tuple(names) == self.names:
            return super().select(names, with_target=with_target)
        # Chosen here and not in each task, so that Dask reads no other column.
        X = self._whole.iloc[:, match_names(names, present, "X")]
        y, weight = (y, weight) if with_target else (None, None)
        return DaskReader(X, y, weight, self.drops_missing, self._whole)

    def rounding(self, role: str, column: int) -> set[float]:
        data = self._given[role]
        if not is_dask(data) and self._sample.names == _names(self._given["X"], "X"):
            return rounding_errors(as_table(data, role).cells(column))
        return super().rounding(role, column)


def _open_part(
    names: dict[str, tuple[str, ...] | None], drops_missing: bool, *parts: Any
) -> Reader:
    given = dict(zip(names, parts, strict=True))
    warn_if_reordered(given)
    tables = {role: as_table(part, role) for role, part in given.items()}
    for role, table in tables.items():
        if table.names is None:
            table.names, table.names_in_fingerprint = names[role], False
    y, weight = tables.get("y"), tables.get("sample_weight")
    return ArrayReader(tables["X"], y, weight, drops_missing=drops_missing)


def _names(data: Any, role: str) -> tuple[str, ...] | None:
    return as_table(_no_rows(data, role) if is_dask(data) else data, role).names


def _no_rows(data: Any, role: str) -> Any:
    if _is_frame(data):
        return data._meta
    if is_dask(data):
        return np.empty((0, *data.shape[1:]), data.dtype)
    return np.empty((0, *as_table(data, role).shape[1:]))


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
            arrays[role] = _joined(partitions[role], counted[role], _no_rows(data, role), role)
    shapes = {role: (sum(counted[role]), *_no_rows(lazy[role], role).shape[1:]) for role in lazy}
    shapes |= {role: array.shape for role, array in arrays.items()}
    check_shapes(shapes["X"], shapes.get("y"), shapes.get("sample_weight"))
    recut = _partitions({role: array.rechunk({0: lengths}) for role, array in arrays.items()})
    return partitions | recut, lengths


def _lazy_array(data: Any, role: str) -> Any:
    table = as_table(data, role)
    stays_on_disk = hasattr(data, "chunks") and not table.in_memory
    values = data if stays_on_disk else table.rows(slice(None))
    return import_extra("dask.array", "dask").from_array(values, chunks=-1)


def _joined(parts: list[Any], lengths: Sequence[int], no_rows: Any, role: str) -> Any:
    array, meta = import_extra("dask.array", "dask"), _values(no_rows, role)
    blocks = [
        array.from_delayed(delayed(_values, part, role), (length, *meta.shape[1:]), meta=meta)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return array.concatenate(blocks)


def _values(part: Any, role: str) -> Array:
    return as_table(part, role).rows(slice(None))
