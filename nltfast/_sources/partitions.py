"""A reader of Dask collections: each partition becomes an ordinary reader, where it lies."""

import copy
import functools
import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nltfast._sources.arrays import ArrayReader, check_shapes
from nltfast._sources.reader import Piece, Reader
from nltfast._sources.tables import as_table, library_of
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

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        assert not skip, "Passes over partitions resume by whole partitions."
        for part in self.parts:
            yield from compute(part)[0].read(rows)

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> Reader:
        chosen = copy.copy(self)
        chosen._describe(self._sample.select(names, with_target=with_target))
        chosen.parts = [part.select(names, with_target=with_target) for part in self.parts]
        return chosen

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

    def __init__(self, X: Any, y: Any, weight: Any, drops_missing: bool = False) -> None:
        given = {
            role: data
            for role, data in zip(_ROLES, (X, y, weight), strict=True)
            if data is not None
        }
        open_part = functools.partial(_open_part, tuple(given), drops_missing)
        sample = open_part(*map(_no_rows, given.values()))
        collections, lengths = _aligned(given)
        # Unoptimised graphs keep the tasks that X and y share, and their partitions, the same.
        parts = zip(*map(_partitions, collections), strict=True)
        super().__init__([delayed(open_part, *part) for part in parts], sample, lengths)


def _open_part(roles: tuple[str, ...], drops_missing: bool, *parts: Any) -> Reader:
    tables = {role: as_table(part, role) for role, part in zip(roles, parts, strict=True)}
    y, weight = tables.get("y"), tables.get("sample_weight")
    return ArrayReader(tables["X"], y, weight, drops_missing=drops_missing)


def _no_rows(data: Any) -> Any:
    if is_dask(data) and _is_frame(data):
        return data._meta
    return np.empty((0, *np.shape(data)[1:]))


def _is_frame(data: Any) -> bool:
    return hasattr(data, "divisions")


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return None if _is_frame(data) or math.isnan(data.shape[0]) else data.chunks[0]


def _partitions(data: Any) -> list[Any]:
    if _is_frame(data):
        return data.to_delayed(optimize_graph=False)
    whole_rows = data.rechunk({1: -1}) if data.ndim == 2 else data
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _aligned(given: dict[str, Any]) -> tuple[list[Any], tuple[int, ...] | None]:
    """The collections with the same rows in each partition, and how many if that is known."""
    lazy = [data for data in given.values() if is_dask(data)]
    counts = {data.npartitions if _is_frame(data) else data.numblocks[0] for data in lazy}
    known = {_known_lengths(data) for data in lazy}
    if len(lazy) == len(given) and len(counts) == len(known) == 1:
        return lazy, known.pop()
    lead = lazy[0]
    lengths = _known_lengths(lead) or compute(*(delayed(len, part) for part in _partitions(lead)))
    arrays = {role: data if data is lead else _as_array(data) for role, data in given.items()}
    shapes = {
        role: (sum(lengths), *_no_rows(lead).shape[1:]) if data is lead else data.shape
        for role, data in arrays.items()
    }
    check_shapes(shapes["X"], shapes.get("y"), shapes.get("sample_weight"))
    return [
        data if data is lead else data.rechunk({0: lengths}) for data in arrays.values()
    ], lengths


def _as_array(data: Any) -> Any:
    if not is_dask(data):
        values = data if hasattr(data, "chunks") else as_table(data, "y").rows(slice(None))
        return import_extra("dask.array", "dask").from_array(values, chunks=-1)
    if _is_frame(data):
        return data.to_dask_array(lengths=True)
    return data if _known_lengths(data) else data.copy().compute_chunk_sizes()
