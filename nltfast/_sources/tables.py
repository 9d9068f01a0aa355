"""One way to slice rows out of arrays, frames and arrays on disk."""

import functools
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nltfast._sources.column_types import Cells, ColumnKind, kind_of
from nltfast._sources.dates import zone_of
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property

Labels = tuple[str | float, ...]
"""Those of a table's columns. Empty if it has none."""

_ROWS_OF_CELLS, _ROWS_TO_JUDGE = 1 << 16, 1000
_MAY_BE_MISSING = {"NAType", "NaTType", "MaskedConstant", "datetime64", "timedelta64"}


def library_of(data: Any) -> str:
    """The package that an object comes from, which tells its kind without importing any."""
    kind: type = type(data)
    return _library_of_type(kind)


@functools.lru_cache(maxsize=64)
def _library_of_type(kind: type) -> str:
    packages = [each.__module__.partition(".")[0] for each in kind.__mro__]
    known = ("dask", "pandas", "polars", "pyarrow", "h5py", "zarr", "scipy")
    return next((package for package in packages if package in known), "")


def label_name(label: object) -> str:
    """A label of several levels is spelled as Parquet stores it."""
    return str(tuple(map(str, label)) if isinstance(label, tuple) else label)


def names_of(labels: Iterable[object]) -> tuple[str, ...] | None:
    """None where the labels only number the columns."""
    labels = list(labels)
    named = any(isinstance(label, str | tuple) and label for label in labels)
    return tuple(map(label_name, labels)) if named else None


def number_labels_of(labels: Sequence[object]) -> Labels:
    """Labels that are no names, as JSON can hold them. Those that repeat tell nothing apart."""
    if any(isinstance(label, str | tuple) for label in labels):
        return ()
    simple = tuple(map(_number_label, labels))
    return simple if len(set(simple)) == len(simple) else ()


def _number_label(label: Any) -> Any:
    if type(label) is int:
        return label
    if not isinstance(label, numbers.Real) or not math.isfinite(label):
        return str(label)
    return float(label) if label % 1 else math.floor(label)


def are_positions(labels: Labels) -> bool:
    return labels == tuple(range(len(labels)))


def plain(values: Any) -> Array:
    """An ordinary array, with NaN or None for whatever marks a cell as missing."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "mM":
        return values.filled(values.dtype.type("NaT"))
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind != "V":
        if not values.mask.any():
            return plain(values.data)
        kind = float if values.dtype.kind in "biuf" else object
        values = np.where(values.mask, np.nan, values.data.astype(kind))
    values = np.asarray(values)
    if values.dtype.kind == "T" and hasattr(values.dtype, "na_object"):
        values = values.astype(object)
    if values.dtype == object:
        kinds = {kind for kind in set(map(type, values.flat)) if kind.__name__ in _MAY_BE_MISSING}
        if kinds:
            missing = [type(cell) in kinds and _is_missing(cell) for cell in values.flat]
            values = np.where(np.reshape(missing, values.shape), np.array(None), values)
    return values


def _is_missing(cell: object) -> bool:
    return bool(np.isnat(cell)) if isinstance(cell, np.datetime64 | np.timedelta64) else True


class Table:
    """A NumPy array in memory, or anything that slices like one."""

    names: tuple[str, ...] | None = None
    number_labels: Labels = ()
    """The labels of a frame that has no names, such as years."""
    index_columns = 0
    """How many of the first columns hold an index. They are features only if asked for."""
    names_in_fingerprint = True
    """False for tables that checkpoints of the first release know by their values alone."""
    path: Path | None = None
    in_memory = False
    is_whole = False
    """For a column of integers that `rows` gives as floats where it has a gap."""

    def __init__(self, data: Any, role: str) -> None:
        self.data, self.role = data, role
        self.shape: tuple[int, ...] = tuple(data.shape)
        self.in_memory = isinstance(data, np.ndarray)

    @property
    def labels(self) -> Labels:
        return self.names or self.number_labels

    def rows(self, which: slice | Array) -> Array:
        return plain(self.data[which])

    def columns(self, which: int | Sequence[int], role: str) -> "Table":
        return _SomeColumns(self, which, role)

    def kinds(self) -> tuple[ColumnKind, ...]:
        """What each column holds."""
        width, letter = (*self.shape, 1)[1], self._type_letter()
        if letter in "biufcV":
            kinds: tuple[ColumnKind, ...] = ("number",)
            return kinds * width
        if len(self.shape) == 2:
            return tuple(self.columns(j, self.role).kinds()[0] for j in range(width))
        if letter in "mM":
            return ("date",)
        return (self._kind_of_cells,)

    @cached_property
    def _kind_of_cells(self) -> ColumnKind:
        for first in range(0, self.shape[0], _ROWS_TO_JUDGE):
            kind = kind_of(self.rows(slice(first, first + _ROWS_TO_JUDGE)))
            if kind != "unknown":
                return kind
        return "unknown"

    def zones(self) -> tuple[str | None, ...]:
        """Each column's time zone."""
        return tuple(
            zone_of(self.cells(j)) if kind == "date" else None
            for j, kind in enumerate(self.kinds())
        )

    def _type_letter(self) -> str:
        """NumPy's kind of the values."""
        dtype = getattr(getattr(self, "data", None), "dtype", None)
        return (dtype if isinstance(dtype, np.dtype) else self.rows(slice(1)).dtype).kind

    def by_column(self, which: slice) -> list[Cells]:
        """Some rows, with each column in its own type."""
        values = self.rows(which)
        return list(values.reshape(len(values), -1).T)

    def cells(self, column: int) -> Iterator[object]:
        """A column's values as they are stored, before any becomes a float."""
        for first in range(0, self.shape[0], _ROWS_OF_CELLS):
            values = self._stored(slice(first, first + _ROWS_OF_CELLS))
            yield from values.reshape(len(values), -1)[:, column].tolist()

    def _stored(self, rows: slice) -> Array:
        return np.asanyarray(self.data[rows])

    def contents(self, step: int) -> Iterator[bytes]:
        """What a checkpoint knows the values by, `step` rows at a time."""
        for first in range(0, self.shape[0], step):
            values = self.rows(slice(first, min(first + step, self.shape[0])))
            yield (values.astype(str) if values.dtype == object else values).tobytes()

    def verify(self) -> None:
        """Raise if the data behind this table has changed."""


class ListedRows(Table):
    """Python's lists. NumPy gives all their cells one type, which can lose what they were."""

    def __init__(self, rows: Sequence[Any], values: Array, role: str) -> None:
        if rows and isinstance(rows[0], np.ma.MaskedArray):
            values = np.ma.array(rows)
        elif values.dtype.kind == "U" and (values == "nan").any():
            values = np.array(rows, object)
        super().__init__(values, role)
        self._rows = rows

    def _stored(self, rows: slice) -> Array:
        return np.array(self._rows[rows], object)


class _SomeColumns(Table):
    def __init__(self, whole: Table, which: int | Sequence[int], role: str) -> None:
        self._whole, self.role, self.path = whole, role, whole.path
        self._which = which if isinstance(which, int) else list(which)
        self._positions = np.ravel(which).tolist()
        self.shape = (whole.shape[0], *np.shape(which))
        self.in_memory = whole.in_memory
        if whole.names:
            self.names = tuple(whole.names[position] for position in self._positions)

    def rows(self, which: slice | Array) -> Array:
        return self._whole.rows(which)[:, self._which]

    def cells(self, column: int) -> Iterator[object]:
        return self._whole.cells(self._positions[column])

    def verify(self) -> None:
        self._whole.verify()
