"""Tables written a block at a time, as CSV, .npy or Parquet."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from nltfast._sources.files.finding import PARQUET_SUFFIXES
from nltfast._support.arrays import Array
from nltfast._support.atomic import atomic_write
from nltfast._support.errors import import_extra

Write = Callable[[Array], None]

_CELLS_AT_ONCE = 1 << 16
# The footer stays in memory and grows with each row group, so groups must not be small.
_ROW_GROUP_BYTES = 32 << 20
_FORMULA = re.compile(r"\s*(=|(?![-+][\d.]+\Z)[-+@].)", re.DOTALL)
_NEEDS_NO_QUOTES = re.compile(r"[\w^.+-]+( [\w^.+-]+)*")


class OutputColumns(NamedTuple):
    """The columns' names, the shape and type of one row, and a classifier's labels."""

    names: Sequence[str]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    classes: Array | None = None


@contextmanager
def file_writer(path: Path, columns: OutputColumns) -> Iterator[Write]:
    writers = {
        ".csv": csv_writer,
        ".npy": _npy_label_writer if columns.dtype == object else _npy_writer,
    }
    writers.update(dict.fromkeys(PARQUET_SUFFIXES, _parquet_writer))
    if path.suffix.lower() not in writers:
        raise ValueError(f"-o {path} must end in .csv, .npy or .parquet, which sets its format.")
    with atomic_write(path) as file, writers[path.suffix.lower()](file, columns) as write:
        yield write


def _cell(value: object) -> str:
    """A spreadsheet runs even quoted text as a formula, unless an apostrophe leads."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if not isinstance(value, str):
        return repr(value)
    text = "'" + value if _FORMULA.match(value) else value
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else '"' + text.replace('"', '""') + '"'


@contextmanager
def csv_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    """A missing result is spelled out, since readers pass over an empty line."""
    labels = {} if columns.classes is None else {c: _cell(c) for c in columns.classes.tolist()}
    step = max(1, _CELLS_AT_ONCE // len(columns.names))
    # The names wait for the first rows, so that an early error leaves stdout empty.
    waiting = [",".join(map(_cell, columns.names))]

    def lines(values: Array) -> list[str]:
        if labels:
            return [labels.get(value, "nan") for value in values.tolist()]
        return [",".join(map(repr, row)) for row in values.reshape(len(values), -1).tolist()]

    def put(rows: list[str]) -> None:
        file.write("\n".join([*waiting, *rows, ""]).encode())
        waiting.clear()

    def write(values: Array) -> None:
        for first in range(0, len(values), step):
            put(lines(values[first : first + step]))

    yield write
    put([])
    file.flush()


@contextmanager
def _npy_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    dtype, rows = columns.dtype, 0

    def write_header() -> None:
        # NumPy pads the header so that its length does not depend on the number of rows.
        file.seek(0)
        header = {"descr": dtype.str, "fortran_order": False, "shape": (rows, *columns.shape)}
        npy_format.write_array_header_1_0(file, header)

    def write(values: Array) -> None:
        nonlocal rows
        file.write(np.ascontiguousarray(values, dtype).data)
        rows += len(values)

    write_header()
    yield write
    write_header()


@contextmanager
def _npy_label_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    """Objects would need a pickle. So a gap is "" among text, and makes other labels floats."""
    assert columns.classes is not None
    labels, met_gap = columns.classes, False
    number_of = {label: number for number, label in enumerate(labels.tolist())}

    def write(values: Array) -> None:
        nonlocal met_gap
        numbers = [number_of.get(value, -1) for value in values.tolist()]
        met_gap |= -1 in numbers
        waiting.write(np.array(numbers, np.int16).data)

    with tempfile.TemporaryFile() as waiting:
        yield write
        if met_gap:
            labels = np.append(labels, labels.dtype.type() if labels.dtype.kind in "SU" else np.nan)
        waiting.seek(0)
        with _npy_writer(file, columns._replace(dtype=labels.dtype)) as write_labels:
            for numbers in iter(lambda: waiting.read(2 * _CELLS_AT_ONCE), b""):
                write_labels(labels.take(np.frombuffer(numbers, np.int16)))


@contextmanager
def _parquet_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    """A missing result is a null."""
    pa, parquet = import_extra("pyarrow", "files"), import_extra("pyarrow.parquet", "files")
    kind = pa.float64() if columns.classes is None else pa.array(columns.classes).type
    schema = pa.schema([(name, kind) for name in columns.names])
    waiting: list[Any] = []

    def write_group() -> None:
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting, schema))
        waiting.clear()

    def write(values: Array) -> None:
        by_column = np.ascontiguousarray(values.reshape(len(values), -1).T)
        arrays = [pa.array(column, from_pandas=True).cast(kind) for column in by_column]
        waiting.append(pa.record_batch(arrays, schema=schema))
        if len(waiting) * values.nbytes >= _ROW_GROUP_BYTES:
            write_group()

    with parquet.ParquetWriter(file, schema, use_dictionary=columns.classes is not None) as writer:
        yield write
        write_group()
