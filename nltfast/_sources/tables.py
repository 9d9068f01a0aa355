"""One way to slice rows out of arrays, frames and arrays on disk."""

import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from nltfast._support.arrays import Array
from nltfast._support.errors import AccuracyWarning, warn


def library_of(data: Any) -> str:
    """The package that an object comes from, which tells its kind without importing any."""
    packages = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    known = ("dask", "pandas", "polars", "h5py", "zarr")
    return next((package for package in packages if package in known), "")


def column_names(frame: Any) -> tuple[str, ...] | None:
    labels = list(frame.columns) if hasattr(frame, "columns") else [frame.name]
    named = any(isinstance(label, str) and label for label in labels)
    return tuple(map(str, labels)) if named else None


class Table:
    """A NumPy array in memory, or anything that slices like one."""

    names: tuple[str, ...] | None = None
    path: Path | None = None

    def __init__(self, data: Any, role: str) -> None:
        self.data, self.role = data, role
        self.shape: tuple[int, ...] = tuple(data.shape)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.data, np.ndarray)

    def rows(self, which: slice | Array) -> Array:
        values = self.data[which]
        if np.ma.is_masked(values):
            kind = float if values.dtype.kind in "biuf" else object
            return np.where(values.mask, np.nan, values.data.astype(kind))
        return np.asarray(values)

    def columns(self, which: int | Sequence[int], role: str) -> "Table":
        return _SomeColumns(self, which, role)

    def verify(self) -> None:
        """Raise if the data behind this table has changed."""


class _SomeColumns(Table):
    def __init__(self, whole: Table, which: int | Sequence[int], role: str) -> None:
        self._whole, self.role, self.path = whole, role, whole.path
        self._which = which if isinstance(which, int) else list(which)
        self.shape = (whole.shape[0], *np.shape(which))

    @property
    def in_memory(self) -> bool:
        return self._whole.in_memory

    def rows(self, which: slice | Array) -> Array:
        return self._whole.rows(which)[:, self._which]

    def verify(self) -> None:
        self._whole.verify()


class _Frame(Table):
    in_memory = True

    def __init__(self, data: Any, role: str) -> None:
        super().__init__(data, role)
        self.names = column_names(data)


class _PandasFrame(_Frame):
    def rows(self, which: slice | Array) -> Array:
        part = self.data.iloc[which]
        kinds = list(part.dtypes) if part.ndim == 2 else [part.dtype]
        if part.ndim == 1 and isinstance(kinds[0], np.dtype) and kinds[0].kind != "O":
            return part.to_numpy()
        if part.ndim == 2 and all(kind.kind in "biuf" for kind in kinds):
            return part.to_numpy(np.float64, na_value=np.nan)
        return part.astype(object).to_numpy(object, na_value=None)

    def columns(self, which: int | Sequence[int], role: str) -> Table:
        return _PandasFrame(
            self.data.iloc[:, which if isinstance(which, int) else list(which)], role
        )


class _PolarsFrame(_Frame):
    def rows(self, which: slice | Array) -> Array:
        part = self.data[which]
        if len(self.shape) == 1:
            return part.to_numpy()
        plain = all(kind.is_numeric() or kind.to_python() is bool for kind in part.dtypes)
        return part.cast(float).to_numpy() if plain else np.array(part.rows(), object)

    def columns(self, which: int | Sequence[int], role: str) -> Table:
        return _PolarsFrame(self.data[:, which if isinstance(which, int) else list(which)], role)


class _Stored(Table):
    """An array in a file, which may change or shrink while we read."""

    in_memory = False

    def __init__(self, data: Any, role: str, path: Any) -> None:
        super().__init__(data, role)
        self.path = Path(path) if path else None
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


class _Mapped(_Stored):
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


class _Hdf5(_Stored):
    def __init__(self, data: Any, role: str) -> None:
        if data.file.mode != "r":
            data.file.flush()
        super().__init__(data, role, data.file.filename)
        if data.file.driver == "sec2" and self._at_start[1:2] < (data.file.id.get_filesize(),):
            raise self._changed()


class _Zarr(_Stored):
    def __init__(self, data: Any, role: str) -> None:
        super().__init__(data, role, getattr(data.store, "root", None))
        if (absent := data.nchunks - self._at_start[-1]) > 0:
            warn(
                f"{absent} of the {data.nchunks} chunks of {role} are not in its Zarr store and "
                f"read as {data.fill_value}. Unless they hold only that value, write it again.",
                AccuracyWarning,
            )

    def _stamp(self) -> tuple[Any, ...]:
        folder = self.path / self.data.path if self.path else None
        changed = max((f.stat().st_mtime_ns for f in folder.rglob("*")), default=0) if folder else 0
        return self.data.shape, changed, self.data.nchunks_initialized


def as_table(data: Any, role: str) -> Table:
    """`role` is the argument's name, for messages."""
    kinds = {"pandas": _PandasFrame, "polars": _PolarsFrame, "h5py": _Hdf5, "zarr": _Zarr}
    library = library_of(data)
    if (
        library in kinds
        and hasattr(data, "shape")
        and (library != "pandas" or hasattr(data, "iloc"))
    ):
        return kinds[library](data, role)
    if isinstance(data, np.memmap) and getattr(data, "_mmap", None) is not None:
        return _Mapped(data, role, data.filename)
    if isinstance(data, str | os.PathLike):
        raise ValueError(
            f"{role} is text or a path, not values. To read a file, or to name a frame's columns, "
            "pass nltfast.scan(data, target=..., weight=...) as X."
        )
    if hasattr(data, "toarray"):
        raise ValueError(f"{role} is a sparse matrix; pass {role}.toarray().")
    if library == "pandas" or not all(hasattr(data, n) for n in ("shape", "dtype", "__getitem__")):
        try:
            data = np.asarray(data)
        except ValueError as error:
            raise ValueError(f"The rows of {role} differ in length; make them equal.") from error
        if not data.ndim:
            raise ValueError(
                f"{role} is a single {type(data.item()).__name__}, not an array or a frame. "
                "Put one value in a list, and pass the degree by name, as in Q=2."
            )
    return Table(data, role)
