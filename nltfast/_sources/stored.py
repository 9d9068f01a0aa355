"""Arrays on disk: memmaps, HDF5 datasets and Zarr arrays."""

import math
import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from nltfast._sources.tables import Table
from nltfast._support.arrays import Array

# So many rows at the end of an array show whether its writing stopped early.
_LAST_ROWS = 256
_PAGE_STEP = mmap.ALLOCATIONGRANULARITY


class _Stored(Table):
    """An array in a file, which may change or shrink while we read."""

    _attributes = "array.attrs"

    def __init__(self, data: Any, role: str, path: Any) -> None:
        super().__init__(data, role)
        self.in_memory = False
        self.path = Path(path).absolute() if path else None
        self._at_start = self._stamp()

    def _status(self) -> os.stat_result | None:
        return self.path.stat() if self.path and self.path.is_file() else None

    def _stamp(self) -> tuple[Any, ...]:
        status = self._status()
        return self.data.shape, status and status.st_size, status and status.st_mtime_ns

    def verify(self) -> None:
        if self._stamp() != self._at_start:
            raise self._changed()

    def _changed(self) -> ValueError:
        return ValueError(
            f"{self.path or self.role} was changed or cut short after it was opened. "
            "Open it again once nothing writes to it."
        )

    def _require_chunks(self, array: Any, stored: int, fill: Any) -> None:
        """A chunk that was lost or never written reads as the fill value, as one that is meant."""
        chunks = array.chunks or array.shape
        count = math.prod(_grid(array.shape, chunks)) if array.size else 0
        # NaN is a gap, which a fit refuses or counts.
        if fill != fill or array.attrs.get("absent_chunks") == "fill":
            return
        first = None if stored < count else _first_unwritten_row(array, fill)
        if stored < count:
            fault = f"{count - stored} of the {count} chunks of {self.role} are not stored, and "
            fault += f"would read as {fill}{_first_blank(array, chunks, fill)}"
        elif first is not None:
            fault = f"From row {first} on, {self.role} has only the fill value {fill}, as rows "
            fault += "and chunks that were never written have"
        else:
            return
        raise ValueError(
            f"{fault}. Write the array again. If they are meant to hold that value, "
            f'set {self._attributes}["absent_chunks"] = "fill", or pass array[:].'
        )


def _grid(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-length // size) for length, size in zip(shape, chunks, strict=True))


def _first_blank(array: Any, chunks: tuple[int, ...], fill: Any) -> str:
    for chunk in np.ndindex(_grid(array.shape, chunks)):
        cells = tuple(slice(k * n, (k + 1) * n) for k, n in zip(chunk, chunks, strict=True))
        if (array[cells] == fill).all():
            return f", as chunk {list(chunk)} does from row {cells[0].start}"
    return ""


def _first_unwritten_row(array: Any, fill: Any) -> int | None:
    """A file does not record which cells of a chunk were written.

    But two measurements whose values all differ do not end in rows of just the fill value.
    """
    if array.ndim != 2 or array.dtype.kind != "f" or not (array[-2:] == fill).all():
        return None
    step = max((array.chunks or (0,))[0], 16 * _LAST_ROWS)
    for start in reversed(range(0, array.shape[0], step)):
        written = np.flatnonzero((array[start : start + step] != fill).any(axis=1))
        if len(written):
            end = start + int(written[-1]) + 1
            ordered = np.sort(array[max(end - _LAST_ROWS, 0) : end], axis=0)
            all_differ = (ordered[1:] != ordered[:-1]).all(axis=0)
            return end if end > 10 and all_differ.sum() >= 2 else None
    return None


class MappedArray(_Stored):
    def rows(self, which: slice | Array) -> Array:
        mapping = self.data._mmap
        # Touching a page beyond the end of a shortened file would kill the process.
        if mapping.size() < self.data.offset // _PAGE_STEP * _PAGE_STEP + len(mapping):
            raise self._changed()
        values = np.array(self.data[which])
        release_pages(self.data[which])
        return values


class Field(Table):
    """One column of a structured array in a file."""

    def __init__(self, records: Table, name: str) -> None:
        self._records, self._name = records, name
        self.role, self.path = records.role, records.path
        self.shape = (*records.shape, *records.data.dtype[name].shape)

    def rows(self, which: slice | Array) -> Array:
        return self._records.rows(which)[self._name]

    def verify(self) -> None:
        self._records.verify()


def release_pages(view: Array) -> None:
    """Keep a pass over a memmap from growing the process by the size of the file."""
    mapping = getattr(view, "_mmap", None)
    # Pages that are copied on write hold the only copy of their changes.
    if mapping is None or getattr(view, "mode", "c") == "c" or os.name != "posix" or not view.size:
        return
    base = byte_bounds(np.frombuffer(mapping, np.uint8))[0]
    low, high = (bound - base for bound in byte_bounds(view))
    # The system maps pages in large runs, which reach back over what was released before.
    low = max(0, low - (2 << 20)) // _PAGE_STEP * _PAGE_STEP
    mapping.madvise(mmap.MADV_DONTNEED, low, high - low)


class Hdf5Dataset(_Stored):
    def __init__(self, data: Any, role: str) -> None:
        dataset = getattr(data, "_dset", data)  # Views such as astype's have no file.
        file = dataset.file
        if file.mode != "r":
            file.flush()
        self._file = file if file.driver == "sec2" else None
        super().__init__(data, role, file.filename)
        if self._file and self._at_start[1] < file.id.get_filesize():
            raise self._changed()
        if not dataset.is_virtual:
            id_ = dataset.id
            stored = id_.get_num_chunks() if dataset.chunks else min(id_.get_storage_size(), 1)
            self._require_chunks(dataset, stored, dataset.fillvalue)

    def _status(self) -> os.stat_result | None:
        """Its name may be relative to a folder that the process has left, so ask the open file."""
        return os.fstat(self._file.id.get_vfd_handle()) if self._file else super()._status()


class ZarrArray(_Stored):
    def __init__(self, data: Any, role: str) -> None:
        super().__init__(data, role, getattr(data.store, "root", None))
        if data.read_only and hasattr(data, "metadata"):
            self._attributes = "array.metadata.attributes"
        stored = _chunks_in_shards(data) if getattr(data, "shards", None) else self._at_start[-1]
        self._require_chunks(data, stored, data.fill_value)

    def _stamp(self) -> tuple[Any, ...]:
        files = (self.path / self.data.path).rglob("*") if self.path else ()
        changed = max((path.stat().st_mtime_ns for path in files), default=0)
        return self.data.shape, changed, self.data.nchunks_initialized


def _chunks_in_shards(array: Any) -> int:
    """Zarr counts a shard as full. Its index has an offset of all ones for each absent chunk."""
    from zarr.abc.store import RangeByteRequest, SuffixByteRequest
    from zarr.core.sync import sync

    codec, per_shard = array.metadata.codecs[0], math.prod(_grid(array.shards, array.chunks))
    size = 16 * per_shard + 4 * (len(codec.index_codecs) - 1)  # A checksum may follow.
    at_start = codec.index_location.value == "start"
    where = RangeByteRequest(0, size) if at_start else SuffixByteRequest(size)
    stored = 0
    for shard in np.ndindex(_grid(array.shape, array.shards)):
        index = sync((array.store_path / array.metadata.encode_chunk_key(shard)).get(None, where))
        if index is not None:
            offsets = np.frombuffer(index.to_bytes(), np.int64, 2 * per_shard)[::2]
            stored += int(np.count_nonzero(offsets != -1))
    return stored
