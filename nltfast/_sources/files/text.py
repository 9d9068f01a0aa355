"""Text tables. Arrow splits and parses them; the csv module takes the batches that it cannot."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from nltfast._sources.columns import Columns, column_label
from nltfast._sources.files.cells import arrow, assemble, tidied, to_numpy
from nltfast._sources.files.dialect import (
    TextOptions,
    column_kind,
    decimal_mark,
    has_number,
    is_number,
    split_sample,
)
from nltfast._sources.files.header import find_top
from nltfast._sources.files.records import SPACES, Record, open_text, split_records
from nltfast._sources.files.table_file import PIECE_BYTES, TableFile
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array

_SAMPLE_LINES = 200
_BATCH_CHARACTERS = 1 << 19
_COMMENT = re.compile(r"#+(\s|$)")


class TextFile(TableFile):
    def __init__(self, path: Path, options: TextOptions) -> None:
        super().__init__(path)
        self._encoding = options.encoding
        lines, first_line, comment = self._read_head(options.skip_rows)
        sample = split_sample(lines, first_line, options, path)
        self._shape = sample._replace(records=[])
        self.width = sample.width

        # numpy.savetxt writes the names as a comment.
        named = None if options.header is False else self._names_in(comment)
        header, rows = find_top(sample, None if named else options.header, path)
        if header := header or named:
            self.names = tuple(header.cells[: self.width])
            self.index_columns = int(not self.names[0])
        self._first_line = rows[0].line if rows else sample.records[-1].end

        rows = [row for row in rows if sample.fits(row)]
        self.kinds = tuple(column_kind(row.cells[i] for row in rows) for i in range(self.width))
        self._decimal = options.decimal or decimal_mark(rows, sample.delimiter, path)

    def read(self, columns: Columns, rows: int, skip: int) -> Iterator[tuple[Piece, Array]]:
        characters = min(max(_BATCH_CHARACTERS, 2000 * self.width), PIECE_BYTES)
        with open_text(self.path, self._encoding) as file:
            line = self._first_line
            _pass_over(file, line - 1)
            while lines := file.readlines(characters):
                if quick := self._split_quickly(lines):
                    cells, places = quick[0], line + quick[1]
                    line += len(lines)
                else:
                    cells, places, line = self._split_carefully(lines, line, file)
                if len(places):
                    yield self._convert(cells, places, columns), places

    def locate(self, row: int, column: int) -> str:
        return f"{self.path}, line {row}, column {column_label(self.names, column)}"

    def _read_head(self, skip_rows: int) -> tuple[list[str], int, str]:
        """The lines to judge by, the number of the first, and the last comment above them."""
        lines: list[str] = []
        first_line, comment, characters = skip_rows + 1, "", 0
        with open_text(self.path, self._encoding) as file:
            _pass_over(file, skip_rows)
            for line in file:
                if not lines and (line.isspace() or _COMMENT.match(line)):
                    first_line, comment = first_line + 1, line.lstrip("# ")
                    continue
                lines.append(line)
                characters += len(line)
                if len(lines) >= (_SAMPLE_LINES if characters < _BATCH_CHARACTERS else 10):
                    break
        if lines and lines[0].count("\0") * 4 > len(lines[0]):
            raise ValueError(
                f"{self.path} is binary, or text in another encoding. Pass that encoding, such as "
                'encoding="utf-16-le", or save the table as CSV, Parquet or .npy.'
            )
        return lines, first_line, comment

    def _names_in(self, comment: str) -> Record | None:
        for record in split_records(
            [comment.replace('"', "")], self._shape.delimiter, 0, self.path
        ):
            if self._shape.fits(record) and any(record.cells) and not has_number(record):
                return record
        return None

    def _split_quickly(self, lines: list[str]) -> tuple[list[Any], Array] | None:
        """Columns of text and the offsets of their lines, if each line is one whole row."""
        pa, (delimiter, _, fields, width) = arrow(), self._shape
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

        if (
            '"' in text
            and ' "' in text
            and re.search(rf'(^|{re.escape(delimiter)}) +"', text, re.M)
        ):
            return None  # Arrow sees a quote only at the very start of a field.
        names, encoded = [str(i) for i in range(fields)], text.encode()
        try:
            table = pa.csv.read_csv(
                pa.BufferReader(encoded),
                pa.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(encoded) + 1
                ),
                pa.csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
                ),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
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

    def _split_carefully(
        self, lines: list[str], line: int, rest: TextIO
    ) -> tuple[list[Any], Array, int]:
        """Columns of text, their lines and the next line. An open quote reads on into `rest`."""
        records, end = [], line + len(lines)
        for record in split_records(chain(lines, rest), self._shape.delimiter, line, self.path):
            if any(record.cells):
                if not self._shape.fits(record):
                    raise self._ragged(record)
                records.append(record)
            if record.end >= end:
                break
        pa = arrow()
        columns = zip(*(record.cells for record in records), strict=False)
        cells = [pa.array(column, pa.string()) for column in columns]
        return cells, np.array([record.line for record in records]), record.end

    def _ragged(self, record: Record) -> ValueError:
        count = len(record.cells)
        if count < self.width:
            where = f"it ends before column {column_label(self.names, count)}"
        else:
            where = f"it goes on after column {column_label(self.names, self.width - 1)}"
        return ValueError(
            f"{self.path}, line {record.line} has {count} field(s), not {self.width}: {where}. "
            "Correct or remove the line, or check delimiter= and skip_rows=."
        )

    def _convert(self, cells: list[Any], places: Array, columns: Columns) -> Piece:
        pa = arrow()

        def parse(position: int) -> Any:
            try:
                return self._parse(cells[position], position)
            except pa.ArrowInvalid:
                raise self._stray_word(cells[position], position, places) from None

        def numbers(position: int) -> Array:
            return to_numpy(parse(position).cast(pa.float64()))

        def labels(position: int) -> Array:
            if self.kinds[position] == "text":
                return to_numpy(tidied(cells[position]))
            values = to_numpy(parse(position))
            if self.kinds[position] == "whole" and _all_whole(values):
                return values.astype(np.int64)
            return values

        return assemble(columns, len(places), numbers, labels)

    def _parse(self, cells: Any, position: int) -> Any:
        """Correctly rounded numbers, or bools; ArrowInvalid for anything else."""
        pa = arrow()
        if self._decimal != ".":
            # No number has "!", so a mark that is not the file's own is refused.
            cells = pa.compute.replace_substring(cells, ".", "!")
        if self._decimal == ",":
            cells = pa.compute.replace_substring(cells, ",", ".")
        wanted = pa.bool_() if self.kinds[position] == "bool" else pa.float64()
        try:
            cells[:1].cast(wanted)  # A cast is slow to fail on many cells.
            return cells.cast(wanted)
        except pa.ArrowInvalid:
            return tidied(cells).cast(wanted)

    def _stray_word(self, cells: Any, position: int, places: Array) -> ValueError:
        good, bad = 0, len(cells)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                self._parse(cells[good:middle], position)
                good = middle
            except arrow().ArrowInvalid:
                bad = middle
        word, line = cells[good].as_py().strip()[:60], int(places[good])
        if self.kinds[position] == "text":
            return self.not_numbers(position, f"text ({word!r} on line {line})")
        remedy = "Correct it, or mark it as missing with NA."
        marks = re.findall(r"[.,'\s]", word)
        if is_number(word) and marks and marks != [self._decimal]:
            remedy = "Save the file without thousands separators."
            if marks in (["."], [","]):
                remedy += f' Or pass decimal="{marks[0]}", if that is its decimal mark throughout.'
        expected = "true or false" if self.kinds[position] == "bool" else "a number"
        return ValueError(f"{self.locate(line, position)}: {word!r} is not {expected}. {remedy}")


def _pass_over(file: TextIO, lines: int) -> None:
    next(islice(file, lines, lines), None)


def _empty_rows(cells: list[Any], rows: int) -> Array:
    compute, empty = arrow().compute, np.ones(rows, dtype=bool)
    for column in cells:
        empty &= to_numpy(compute.binary_length(compute.utf8_trim_whitespace(column))) == 0
        if not empty.any():
            break
    return empty


def _all_whole(values: Array) -> bool:
    return bool((np.abs(values) <= 2**53).all() and (values == np.rint(values)).all())
