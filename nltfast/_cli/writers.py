"""Tables written a block at a time, as CSV, .npy or Parquet."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.lib import format as npy_format

from nltfast._sources.blocks import is_missing
from nltfast._sources.files.finding import PARQUET_SUFFIXES
from nltfast._sources.files.kept import KeptColumns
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
    kept: KeptColumns | None = None
    """Those of the input that go before them."""

    @property
    def all_names(self) -> list[str]:
        return [*(self.kept.names if self.kept else ()), *self.names]

    def beside(self, kept: KeptColumns | None) -> "OutputColumns":
        both = self._replace(kept=kept)
        for name in kept.names if kept else ():
            if both.all_names.count(name) > 1:
                raise ValueError(
                    f"With --keep, the output would have two columns named {name!r}. Keep it only "
                    "once, or rename it in the data."
                )
        return both


@contextmanager
def file_writer(path: Path, columns: OutputColumns) -> Iterator[Write]:
    npy_writer = _npy_label_writer if columns.dtype == object else _npy_writer
    writers = {".csv": csv_writer, ".npy": _npy_record_writer if columns.kept else npy_writer}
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
    return _quoted("'" + value if _FORMULA.match(value) else value)


def _quoted(text: str) -> str:
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else '"' + text.replace('"', '""') + '"'


def _texts(cells: Any) -> list[str]:
    """Of a kept column. A null is empty, and a float has Python's digits, as results do."""
    if str(cells.type) == "double":
        return ["" if cell is None else repr(cell) for cell in cells.to_pylist()]
    return cast(list[str], cells.cast("string").fill_null("").to_pylist())


@contextmanager
def csv_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    """A missing result is spelled out, since readers pass over an empty line."""
    labels = {} if columns.classes is None else {c: _cell(c) for c in columns.classes.tolist()}
    step = max(1, _CELLS_AT_ONCE // len(columns.names))
    # The names wait for the first rows, so that an early error leaves stdout empty.
    waiting = [",".join(map(_cell, columns.all_names))]

    def lines(values: Array) -> list[str]:
        if labels:
            return [labels.get(value, "nan") for value in values.tolist()]
        return [",".join(map(repr, row)) for row in values.reshape(len(values), -1).tolist()]

    def put(rows: list[str]) -> None:
        file.write("\n".join([*waiting, *rows, ""]).encode())
        waiting.clear()

    def write(values: Array) -> None:
        for first in range(0, len(values), step):
            rows = lines(values[first : first + step])
            if columns.kept:
                kept = [_texts(cells) for cells in columns.kept.take(len(rows)).columns]
                fields = [[text and _quoted(text) for text in texts] for texts in kept]
                rows = list(map(",".join, zip(*fields, rows, strict=True)))
            put(rows)

    yield write
    put([])
    file.flush()


@contextmanager
def _npy_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    dtype, rows = columns.dtype, 0

    def write_header() -> None:
        # NumPy pads the header so that its length does not depend on the number of rows.
        file.seek(0)
        described = npy_format.dtype_to_descr(dtype)
        header = {"descr": described, "fortran_order": False, "shape": (rows, *columns.shape)}
        npy_format.write_array_header_1_0(file, header)

    def write(values: Array) -> None:
        nonlocal rows
        file.write(np.ascontiguousarray(values, dtype).view(np.uint8).data)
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
def _npy_record_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    """Records, whose kept cells are text as wide as the longest, which takes a read of its own."""
    kept, kind = columns.kept, columns.dtype
    assert kept is not None
    widths = np.ones(len(kept.names), int)
    for batch in kept.batches():
        longest = [max(map(len, _texts(cells)), default=0) for cells in batch.columns]
        widths = np.maximum(widths, longest)
    if columns.classes is not None and kind.hasobject:
        kind = columns.classes.dtype if columns.classes.dtype.kind in "SU" else np.dtype(float)
    # The header of a .npy file is Latin-1.
    names = [
        name.encode("latin-1", "backslashreplace").decode("latin-1") for name in columns.all_names
    ]
    kinds = [*(f"U{width}" for width in widths), *[kind] * len(columns.names)]
    dtype = np.dtype({"names": names, "formats": kinds})

    def write(values: Array) -> None:
        if values.dtype == object and kind.kind in "SU":
            values = np.where(is_missing(values), "", values)
        fields = [*map(_texts, kept.take(len(values)).columns), *values.reshape(len(values), -1).T]
        write_records(np.rec.fromarrays(fields, dtype))

    with _npy_writer(file, OutputColumns(names, (), dtype)) as write_records:
        yield write


@contextmanager
def _parquet_writer(file: BinaryIO, columns: OutputColumns) -> Iterator[Write]:
    """A missing result is a null."""
    pa, parquet = import_extra("pyarrow", "files"), import_extra("pyarrow.parquet", "files")
    kind = pa.float64() if columns.classes is None else pa.array(columns.classes).type
    kinds = [*(columns.kept.types if columns.kept else ()), *[kind] * len(columns.names)]
    schema = pa.schema(zip(columns.all_names, kinds, strict=True))
    waiting: list[Any] = []

    def write_group() -> None:
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
        waiting.clear()

    def write(values: Array) -> None:
        by_column = np.ascontiguousarray(values.reshape(len(values), -1).T)
        arrays = [pa.array(column, from_pandas=True).cast(kind) for column in by_column]
        kept = columns.kept.take(len(values)).columns if columns.kept else []
        waiting.append(pa.table([*kept, *arrays], schema=schema))
        if len(waiting) * waiting[-1].nbytes >= _ROW_GROUP_BYTES:
            write_group()

    with parquet.ParquetWriter(file, schema, use_dictionary=columns.classes is not None) as writer:
        yield write
        write_group()
