"""Parquet files, a batch of rows at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nltfast._sources.arrow import columns_in_order
from nltfast._sources.column_types import Cells, Coded, ColumnType
from nltfast._sources.columns import Columns
from nltfast._sources.files.cells import arrow, to_numpy
from nltfast._sources.files.table_file import (
    Batch,
    Contents,
    Kind,
    TableFile,
    bounded_rows,
    one_line,
    used_columns,
)
from nltfast._sources.reader import match_names
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra

_TIMES = ("timestamp", "date", "duration")


class ParquetFile(TableFile):
    names: tuple[str, ...]
    length: int

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            schema, self.length = file.schema_arrow, file.metadata.num_rows
        described = (schema.pandas_metadata or {}).get("columns", [])
        # Parquet itself keeps only a dictionary of text.
        categorical = {
            c.get("field_name") for c in described if c.get("pandas_type") == "categorical"
        }
        kept, self.index_columns = columns_in_order(schema)
        fields = [schema.field(j) for j in kept]
        self.names, self.width = tuple(field.name for field in fields), len(fields)
        self._types = tuple(field.type for field in fields)
        self.kinds = tuple(map(_kind, self._types))
        for position, field in enumerate(fields):
            if str(field.type).startswith("dictionary") or field.name in categorical:
                self._contents[position] = Contents("category")
            elif str(field.type).startswith(_TIMES):
                self._contents[position] = Contents("date", getattr(field.type, "tz", None))

    def batches(self, columns: Columns, rows: int, skip: int) -> Iterator[Batch]:
        names = [self.names[i] for i in used_columns(columns) if i not in self.constants]
        match_names(names, self.names, self.place)  # Arrow picks columns by name: refuse twins.
        rows = bounded_rows(rows, 32 * max(1, len(names)))  # Arrow holds a few copies.
        return self._batches(names, rows, skip)

    def column(self, batch: Batch, position: int, wanted: ColumnType) -> Cells:
        pa, kind = arrow(), self.kinds[position]
        cells = batch.data.column(self.names[position])
        if wanted.kind == "number" and kind in ("text", "unknown"):
            is_words = kind == "text" and self.contents(position).kind in ("text", "category")
            if is_words or (kind == "unknown" and not pa.types.is_null(cells.type)):
                raise ValueError(
                    f"Column {self.names[position]!r} of {self.path} holds values of type "
                    f"{cells.type}, not numbers. {self.if_not_numbers(position)}"
                )
        if kind == "text" or (wanted.kind == "category" and kind in ("whole", "bool")):
            return Coded.of_arrow(cells)
        cells = _decoded(cells)
        if kind == "unknown" or pa.types.is_floating(cells.type):
            return to_numpy(cells)
        if pa.types.is_decimal(cells.type):
            cells = cells.cast(pa.string())  # The direct cast is not correctly rounded.
        return to_numpy(cells.cast(pa.float64(), safe=False))

    def labels(self, batch: Batch, position: int) -> Array:
        pa, cells = arrow(), _decoded(batch.data.column(self.names[position]))
        if self.kinds[position] in ("whole", "bool"):
            return to_numpy(cells)
        if self.kinds[position] != "text":
            return self.floats(batch, [position])[0][:, 0]
        try:
            # Parquet has nulls, so a word such as NA is a label like any other.
            return to_numpy(pa.compute.utf8_trim_whitespace(cells.cast(pa.string())))
        except pa.ArrowInvalid:
            raise ValueError(
                f"Column {self.names[position]!r} of {self.path} holds bytes that are not "
                "UTF-8 text. Decode the labels, and write it again."
            ) from None

    def stored(self, position: int) -> Iterator[list[Any]]:
        for batch, _ in self._batches([self.names[position]], 4096, 0):
            yield batch.column(0).to_pylist()

    def written(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        names = [self.names[position] for position in positions]
        for batch, _ in self._batches(names, 1 << 14, 0):
            yield [_decoded(batch.column(name)) for name in names]

    def written_type(self, position: int) -> Any:
        return self._types[position]

    def _batches(self, names: list[str], rows: int, skip: int) -> Iterator[Batch]:
        start = 0
        with self._opened() as file:
            for group in range(file.num_row_groups):
                count = file.metadata.row_group(group).num_rows
                if start + count <= skip or not count:
                    start += count
                    continue
                for batch in file.iter_batches(rows, [group], names, use_threads=False):
                    batch.validate(full=True)
                    first, stop = max(start, skip), start + len(batch)
                    if first < stop:
                        yield Batch(batch.slice(first - start), np.arange(first, stop))
                    start = stop
        if start != self.length:
            raise self._damaged(f"{start} of its {self.length} rows could be read")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        parquet = import_extra("pyarrow.parquet", "files")
        try:
            with parquet.ParquetFile(
                self.path,
                pre_buffer=False,  # Or memory grows to about the size of the file.
                buffer_size=1 << 20,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # Nanoseconds wrap around after the year 2262.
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


def _decoded(cells: Any) -> Any:
    return cells.dictionary_decode() if arrow().types.is_dictionary(cells.type) else cells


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
