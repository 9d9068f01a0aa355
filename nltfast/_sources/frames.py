"""Tables whose columns have names, and types of their own."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nltfast._sources.column_types import Cells, Coded, ColumnKind
from nltfast._sources.tables import Table, library_of, names_of, plain
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.errors import AccuracyWarning, warn


def column_names(frame: Any) -> tuple[str, ...] | None:
    return names_of(frame.columns if hasattr(frame, "columns") else [frame.name])


def is_pandas(data: Any) -> bool:
    """Whether it is a frame or a series, and so has an index."""
    return hasattr(data, "iloc") and library_of(data) == "pandas"


def warn_if_reordered(given: Mapping[str, Any]) -> None:
    """pandas would pair these rows by their labels, and we pair them by position."""
    indexes = [(role, data.index) for role, data in given.items() if is_pandas(data)]
    for (role, index), (other_role, other) in itertools.combinations(indexes, 2):
        if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
            continue
        if index.isin(other).all() and other.isin(index).all():
            warn(
                f"{role} and {other_role} have the same index in different orders, and their rows "
                f"are paired by position. To pair them by label, reindex {other_role} like {role}; "
                "if the positions are right, pass its .to_numpy().",
                AccuracyWarning,
            )
            return


def _whole_with_gaps(floats: Array, as_list: Callable[[], list[Any]]) -> Array:
    """NumPy makes floats of them, in which two large codes may be one."""
    return np.array(as_list(), object) if (np.abs(floats.astype(float)) >= 2**53).any() else floats


class _Frame(Table):
    in_memory = True

    def __init__(self, data: Any, role: str) -> None:
        super().__init__(data, role)
        self.names = column_names(data)

    def cells(self, column: int) -> Iterator[object]:
        return iter((self.columns(column, self.role) if self.shape[1:] else self).data)

    def kinds(self) -> tuple[ColumnKind, ...]:
        dtypes = list(self.data.dtypes) if self.shape[1:] else [self.data.dtype]
        declared = {dtype: self._declared_kind(dtype) for dtype in set(dtypes)}
        return tuple(
            declared[dtype] or Table.kinds(self._series[j])[0] for j, dtype in enumerate(dtypes)
        )

    def _declared_kind(self, dtype: Any) -> ColumnKind | None:
        """None where only the cells can tell."""
        raise NotImplementedError

    def _type_letter(self) -> str:
        return "O"

    def by_column(self, which: slice) -> list[Cells]:
        return [series._own_cells(which) for series in self._series]

    def _own_cells(self, which: slice) -> Cells:
        return self.rows(which)

    @cached_property
    def _series(self) -> list[Any]:
        if not self.shape[1:]:
            return [type(self)(self.data, self.role)]
        return [self.columns(j, self.role) for j in range(self.shape[1])]


class PandasFrame(_Frame):
    def __init__(self, data: Any, role: str) -> None:
        super().__init__(data, role)
        if data.ndim == 2:
            self.names_in_fingerprint = data.columns.nlevels == 1
            self.number_labels = () if self.names else tuple(data.columns)
        else:
            self.names_in_fingerprint = not isinstance(data.name, tuple)

    def rows(self, which: slice | Array) -> Array:
        part = self.data.iloc[which]
        kinds = list(part.dtypes) if part.ndim == 2 else [part.dtype]
        if part.ndim == 1 and isinstance(kinds[0], np.dtype) and kinds[0].kind != "O":
            return part.to_numpy()
        if part.ndim == 2 and all(kind.kind in "biuf" for kind in kinds):
            return part.to_numpy(np.float64, na_value=np.nan)
        return part.astype(object).to_numpy(object, na_value=None)

    def _declared_kind(self, dtype: Any) -> ColumnKind | None:
        if dtype.name == "category" or dtype.name.startswith("dictionary"):
            return "category"
        if dtype.name.startswith("period"):
            return "date"
        return "number" if dtype.kind in "biufc" else "date" if dtype.kind in "mM" else None

    def _own_cells(self, which: slice) -> Cells:
        part = self.data.iloc[which]
        if part.dtype.name.startswith("period"):
            part = part.dt.to_timestamp()
        if hasattr(part.dtype, "tz"):
            part = part.dt.tz_convert(None)
        if isinstance(part.dtype, np.dtype):
            return plain(part.to_numpy())
        if part.dtype.kind in "iuf" and part.dtype.itemsize == 8 and not part.hasnans:
            return part.to_numpy(part.dtype.numpy_dtype)
        codes, distinct = part.factorize()
        return Coded(codes, list(distinct))

    def columns(self, which: int | Sequence[int], role: str) -> Table:
        return PandasFrame(
            self.data.iloc[:, which if isinstance(which, int) else list(which)], role
        )


class PolarsFrame(_Frame):
    def rows(self, which: slice | Array) -> Array:
        part = self.data[which]
        if len(self.shape) == 1:
            too_wide = str(part.dtype) in ("Int128", "UInt128")  # NumPy has no such type.
            return np.array(part.to_list(), object) if too_wide else part.to_numpy()
        numeric = all(kind.is_numeric() or kind.to_python() is bool for kind in part.dtypes)
        return part.cast(float).to_numpy() if numeric else np.array(part.rows(), object)

    def _declared_kind(self, dtype: Any) -> ColumnKind | None:
        if str(dtype).startswith(("Categorical", "Enum")):
            return "category"
        return "number" if dtype.is_numeric() or dtype.to_python() is bool else None

    def _own_cells(self, which: slice) -> Cells:
        if self.data.dtype.is_integer() and self.data.has_nulls():
            return _whole_with_gaps(self.rows(which), lambda: self.data[which].to_list())
        if self.data.dtype.to_python() is not str:
            return self.rows(which)
        text = self.data[which].cast(str)
        distinct = text.drop_nulls().unique(maintain_order=True).to_list()
        codes = text.replace_strict(distinct, range(len(distinct)), default=-1, return_dtype=int)
        return Coded(codes.to_numpy(), distinct)

    def columns(self, which: int | Sequence[int], role: str) -> Table:
        return PolarsFrame(self.data[:, which if isinstance(which, int) else list(which)], role)


class ArrowColumn(Table):
    in_memory = True

    def __init__(self, data: Any, role: str) -> None:
        self.data, self.role, self.shape = data, role, (len(data),)

    def rows(self, which: slice | Array) -> Array:
        part = self.data[which] if isinstance(which, slice) else self.data.take(which)
        if hasattr(part.type, "index_type"):  # NumPy's view of a dictionary would lose its nulls.
            part = part.cast(part.type.value_type)
        return np.asarray(part)

    def kinds(self) -> tuple[ColumnKind, ...]:
        return ("category",) if hasattr(self.data.type, "index_type") else super().kinds()

    def by_column(self, which: slice) -> list[Cells]:
        if str(self.data.type).startswith(("dictionary", "string", "large_string")):
            return [Coded.of_arrow(self.data[which])]
        if "int" in str(self.data.type) and self.data.null_count:
            return [_whole_with_gaps(self.rows(which), lambda: self.data[which].to_pylist())]
        return super().by_column(which)

    def cells(self, column: int) -> Iterator[object]:
        return (cell.as_py() for cell in self.data)


class Field(Table):
    """One column of a structured array."""

    def __init__(self, records: Table, name: str) -> None:
        self._records, self._name = records, name
        self.role, self.path = records.role, records.path
        self.shape = (*records.shape, *records.data.dtype[name].shape)

    @property
    def in_memory(self) -> bool:
        return self._records.in_memory

    def rows(self, which: slice | Array) -> Array:
        return plain(self._stored(which))

    def _stored(self, rows: slice | Array) -> Array:
        records = self._records
        # `rows` guards a file, but drops a mask.
        return (records.data[rows] if self.in_memory else records.rows(rows))[self._name]

    def verify(self) -> None:
        self._records.verify()


class SeparateColumns(Table):
    """A table of one-dimensional ones, as a dict, an Arrow table or a structured array has."""

    names_in_fingerprint = False

    def __init__(self, labels: Sequence[object], members: Sequence[Table], role: str) -> None:
        if not members:
            raise ValueError(f"{role} has no columns. Give it at least one.")
        for label, member in zip(labels, members, strict=True):
            if len(member.shape) != 1 or member.shape != members[0].shape:
                raise ValueError(
                    f"Column {label!r} of {role} has shape {member.shape}, not "
                    f"{members[0].shape[:1]}. Give each column one value for each row."
                )
        self._labels, self._members, self.role = labels, members, role
        self.names, self.path = names_of(labels), members[0].path
        self.shape = (*members[0].shape, len(members))

    @property
    def in_memory(self) -> bool:
        return all(member.in_memory for member in self._members)

    def rows(self, which: slice | Array) -> Array:
        columns = [member.rows(which) for member in self._members]
        if all(column.dtype.kind in "biuf" for column in columns):
            return np.column_stack(columns)
        values = np.empty((len(columns[0]), len(columns)), object)
        for position, column in enumerate(columns):
            # A cast would turn nanoseconds into plain integers.
            values[:, position] = list(column) if column.dtype.kind in "mM" else column
        return plain(values)

    def columns(self, which: int | Sequence[int], role: str) -> Table:
        if isinstance(which, int):
            return _OneColumn(self._labels[which], self._members[which], role)
        labels, members = [self._labels[i] for i in which], [self._members[i] for i in which]
        return SeparateColumns(labels, members, role)

    def kinds(self) -> tuple[ColumnKind, ...]:
        return tuple(member.kinds()[0] for member in self._members)

    def by_column(self, which: slice) -> list[Cells]:
        return [member.by_column(which)[0] for member in self._members]

    def cells(self, column: int) -> Iterator[object]:
        return self._members[column].cells(0)

    def verify(self) -> None:
        for member in self._members:
            member.verify()


class _OneColumn(SeparateColumns):
    def __init__(self, label: object, member: Table, role: str) -> None:
        super().__init__([label], [member], role)
        self.shape = member.shape

    def rows(self, which: slice | Array) -> Array:
        return self._members[0].rows(which)
