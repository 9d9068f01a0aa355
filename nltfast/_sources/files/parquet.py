"""Parquet files, a batch of rows at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nltfast._sources.column_types import Cells, Coded, ColumnKind, ColumnType, kind_of
from nltfast._sources.columns import Columns
from nltfast._sources.files.cells import arrow, to_numpy
from nltfast._sources.files.table_file import Kind, TableFile, bounded_rows, one_line, used_columns
from nltfast._sources.reader import Piece, match_names
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra


class ParquetFile(TableFile):
    names: tuple[str, ...]
    length: int

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            schema, self.length = file.schema_arrow, file.metadata.num_rows
        from_pandas = schema.pandas_metadata or {}
        index, described = from_pandas.get("index_columns", []), from_pandas.get("columns", [])
        # Parquet itself keeps only a dictionary of text.
        self._categorical = {
            c.get("field_name") for c in described if c.get("pandas_type") == "categorical"
        }
        # pandas stores its index last, where target=-1 would pick it.
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        fields.sort(key=lambda field: field.name not in index)
        self.index_columns = sum(field.name in index for field in fields)
        self.names, self.width = tuple(field.name for field in fields), len(fields)
        self.kinds = tuple(_kind(field.type) for field in fields)
        self._types = tuple(str(field.type) for field in fields)

    def read(self, columns: Columns, rows: int, skip: int) -> Iterator[tuple[Piece, Array]]:
        names = [self.names[position] for position in used_columns(columns)]
        match_names(names, self.names, self.place)  # Arrow picks columns by name: refuse twins.
        rows = bounded_rows(rows, 32 * len(names))  # Arrow holds a few copies while it decodes.
        for batch, start in self._batches(names, rows, skip):
            places = np.arange(start, start + len(batch))
            yield self._convert(batch, columns, places), places

    def feature_kind(self, position: int) -> ColumnKind:
        declared = self._types[position]
        if declared.startswith("dictionary") or self.names[position] in self._categorical:
            return "category"
        if declared.startswith(("timestamp", "date", "duration")):
            return "date"
        if self.kinds[position] != "text":
            return "unknown" if declared == "null" else "number"
        for batch, _ in self._batches([self.names[position]], 1000, 0):
            if (kind := kind_of(batch.column(0).to_pylist())) != "unknown":
                return kind
        return "unknown"

    def cells(self, position: int) -> Iterator[object]:
        for batch, _ in self._batches([self.names[position]], 1 << 16, 0):
            yield from batch.column(0).to_pylist()

    def float_type(self, position: int) -> Any:
        return {"halffloat": np.float16, "float": np.float32}.get(self._types[position], np.float64)

    def _batches(self, names: list[str], rows: int, skip: int) -> Iterator[tuple[Any, int]]:
        start = 0
        with self._opened() as file:
            for group in range(file.num_row_groups):
                count = file.metadata.row_group(group).num_rows
                if start + count <= skip or not count:
                    start += count
                    continue
                for batch in file.iter_batches(rows, [group], names, use_threads=False):
                    batch.validate(full=True)
                    if start + len(batch) > skip:
                        yield batch.slice(max(0, skip - start)), max(start, skip)
                    start += len(batch)
        if start != self.length:
            raise self._damaged(f"{start} of its {self.length} rows could be read")

    def _convert(self, batch: Any, columns: Columns, places: Array) -> Piece:
        pa = arrow()

        def cells(position: int) -> Any:
            column = batch.column(self.names[position])
            return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

        # If `numbers` called `as_stored`, their cycle would keep the batch until a collection.
        def coded(position: int, wanted: ColumnType) -> Cells:
            return Coded.of_arrow(batch.column(self.names[position]))

        def numbers(position: int) -> Array:
            column = cells(position)
            if self.kinds[position] == "text" and self.feature_kind(position) == "number":
                only = Columns((position,), {}, [ColumnType()])
                return self.typed_features(only, places, coded)[0][:, 0]
            if self.kinds[position] in ("text", "unknown") and not pa.types.is_null(column.type):
                raise self.not_numbers(position, f"values of type {self._types[position]}")
            if pa.types.is_decimal(column.type):
                column = column.cast(pa.string())  # The direct cast is not correctly rounded.
            return to_numpy(column.cast(pa.float64(), safe=False))

        def labels(position: int) -> Array:
            if self.kinds[position] == "text":
                try:
                    text = cells(position).cast(pa.string())
                except pa.ArrowInvalid:
                    raise ValueError(
                        f"Column {self.names[position]!r} of {self.path} holds bytes that are not "
                        "UTF-8 text. Decode the labels, and write it again."
                    ) from None
                # Parquet has nulls, so a word such as NA is a label like any other.
                return to_numpy(pa.compute.utf8_trim_whitespace(text))
            if self.kinds[position] in ("whole", "bool"):
                return to_numpy(cells(position))
            return numbers(position)

        def as_stored(position: int, wanted: ColumnType) -> Cells:
            column = batch.column(self.names[position])
            if self._types[position].startswith(("timestamp", "date", "duration")):
                return to_numpy(column)
            is_exact = wanted.kind == "category" and self.kinds[position] in ("whole", "bool")
            if self.kinds[position] == "text" or is_exact:
                return coded(position, wanted)
            return numbers(position).astype(self.float_type(position), copy=False)

        return self.assemble(columns, places, numbers, labels, as_stored)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        parquet = import_extra("pyarrow.parquet", "files")
        try:
            # With the default buffering, memory grows to about the size of the file.
            with parquet.ParquetFile(
                self.path, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
            ) as file:
                yield file
        except arrow().ArrowNotImplementedError as error:
            raise ValueError(
                f"{self.path} uses something that PyArrow cannot read ({one_line(error)}). Write "
                "it again with plain types, such as Int64 or Float64 for Int128."
            ) from None
        except (arrow().ArrowException, OSError, ValueError) as error:
            raise self._damaged(one_line(error)) from None

    def _damaged(self, detail: str) -> ValueError:
        return ValueError(
            f"{self.path} is damaged, cut short or no Parquet file ({detail}). Write it again."
        )


def _kind(column_type: Any) -> Kind:
    types = arrow().types
    if types.is_dictionary(column_type):
        return _kind(column_type.value_type)
    if types.is_floating(column_type) or types.is_decimal(column_type):
        return "real"
    if types.is_integer(column_type):
        return "whole"
    if types.is_boolean(column_type):
        return "bool"
    # Hive and Impala store text as binary.
    is_text = re.fullmatch(r"(large_)?(string|binary)(_view)?", str(column_type))
    return "text" if is_text else "unknown"
