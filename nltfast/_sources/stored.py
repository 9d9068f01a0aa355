"""Arrays on disk: memmaps, HDF5 datasets and Zarr arrays."""

import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from nltfast._sources.tables import Table
from nltfast._support.arrays import Array
from nltfast._support.errors import AccuracyWarning, warn


class _Stored(Table):
    """An array in a file, which may change or shrink while we read."""

    in_memory = False

    def __init__(self, data: Any, role: str, path: Any) -> None:
        super().__init__(data, role)
        self.path = Path(path).absolute() if path else None
        self._at_start = self._stamp()

    def _stamp(self) -> tuple[Any, ...]:
        if self.path is None or not self.path.is_file():
            return (self.data.shape,)
        status = self.path.stat()
        return self.data.shape, status.st_size, status.st_mtime_ns

    def verify(self) -> None:
        if self._stamp() != self._at_start:
            raise self._changed()

    def _changed(self) -> ValueError:
        return ValueError(
            f"{self.path or self.role} was changed or cut short after it was opened. "
            "Open it again once nothing writes to it."
        )


class MappedArray(_Stored):
    def rows(self, which: slice | Array) -> Array:
        mapping = self.data._mmap
        # Touching a page beyond the end of a shortened file would kill the process.
        if mapping.size() < self.data.offset // _PAGE_STEP * _PAGE_STEP + len(mapping):
            raise self._changed()
        values = np.array(self.data[which])
        release_pages(self.data[which])
        return values


_PAGE_STEP = mmap.ALLOCATIONGRANULARITY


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
        file = getattr(data, "_dset", data).file  # Views such as astype's have no file.
        if file.mode != "r":
            file.flush()
        # Its name may be relative to a folder that the process has left, so ask the open file.
        self._file = file if file.driver == "sec2" else None
        super().__init__(data, role, file.filename)
        if self._file and self._status().st_size < file.id.get_filesize():
            raise self._changed()

    def _status(self) -> os.stat_result:
        assert self._file is not None
        return os.fstat(self._file.id.get_vfd_handle())

    def _stamp(self) -> tuple[Any, ...]:
        if not self._file:
            return super()._stamp()
        status = self._status()
        return self.data.shape, status.st_size, status.st_mtime_ns


class ZarrArray(_Stored):
    def __init__(self, data: Any, role: str) -> None:
        super().__init__(data, role, getattr(data.store, "root", None))
        if (absent := data.nchunks - self._at_start[-1]) > 0 and self._seems_damaged():
            warn(
                f"{absent} of the {data.nchunks} chunks of {role} are not in its Zarr store and "
                f"read as {data.fill_value}. Unless they hold only that value, write it again.",
                AccuracyWarning,
            )

    def _seems_damaged(self) -> bool:
        """Zarr 3 writes no chunk that holds only the fill value, so absence alone proves little."""
        data = self.data
        if getattr(getattr(data, "config", data), "write_empty_chunks", False):
            return True
        # Zarr makes a folder only to put a chunk in it.
        if any(path.is_dir() and not any(path.iterdir()) for path in self._contents()):
            return True
        if len(self.shape) != 2 or self.shape[1] < 2:
            return False
        # A writer that stopped leaves a dense table that ends in blank rows.
        return bool((data[0] != data.fill_value).all() and (data[-1] == data.fill_value).all())

    def _contents(self) -> list[Path]:
        return list((self.path / self.data.path).rglob("*")) if self.path else []

    def _stamp(self) -> tuple[Any, ...]:
        changed = max((path.stat().st_mtime_ns for path in self._contents()), default=0)
        return self.data.shape, changed, self.data.nchunks_initialized
