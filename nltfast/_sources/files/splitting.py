"""From lines to columns of text. Arrow splits them; the csv module takes what it cannot."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nltfast._sources.files.cells import arrow, to_numpy
from nltfast._sources.files.dialect import Sample
from nltfast._sources.files.records import SPACES, Record, split_records
from nltfast._support.arrays import Array


def split_quickly(lines: list[str], shape: Sample) -> tuple[list[Any], Array] | None:
    """Columns of text and the offsets of their lines, if each line is one whole row."""
    pa, (delimiter, _, fields, width) = arrow(), shape
    text = "".join(lines)
    if delimiter == SPACES:
        if '"' in text:
            return None
        trimmed = pa.compute.ascii_trim_whitespace(pa.array(lines, pa.string()))
        filled = to_numpy(pa.compute.binary_length(trimmed)) > 0
        words = pa.compute.ascii_split_whitespace(trimmed.filter(filled))
        if fields != width or (to_numpy(words.value_lengths()) != width).any():
            return None
        return [pa.compute.list_element(words, i) for i in range(width)], np.flatnonzero(filled)

    if '"' in text and ' "' in text and re.search(rf'(^|{re.escape(delimiter)}) +"', text, re.M):
        return None  # Arrow sees a quote only at the very start of a field.
    names, encoded = [str(i) for i in range(fields)], text.encode()
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(encoded),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded) + 1),
            pa.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    cells = [column.combine_chunks() for column in table.columns]
    if len(table) != len(lines) or "\n" in cells[-1][-1].as_py():
        return None
    if not _empty_rows(cells[width:], len(lines)).all():
        return None
    filled = ~_empty_rows(cells[:width], len(lines))
    if not filled.all():
        cells = [column.filter(filled) for column in cells]
    return cells, np.flatnonzero(filled)


def records_of(
    lines: list[str], line: int, rest: Iterable[str], delimiter: str, path: Path
) -> Iterator[Record]:
    """Those that start in `lines`, the first being `line`. An open quote reads on into `rest`."""
    for record in split_records(chain(lines, rest), delimiter, line, path):
        yield record
        if record.end >= line + len(lines):
            return


def as_columns(records: list[Record]) -> tuple[list[Any], Array]:
    """Columns of text, and their lines."""
    pa = arrow()
    columns = zip(*(record.cells for record in records), strict=False)
    cells = [pa.array(column, pa.string()) for column in columns]
    return cells, np.array([record.line for record in records])


def _empty_rows(cells: list[Any], rows: int) -> Array:
    compute, empty = arrow().compute, np.ones(rows, dtype=bool)
    for column in cells:
        empty &= to_numpy(compute.binary_length(compute.utf8_trim_whitespace(column))) == 0
        if not empty.any():
            break
    return empty
