"""Text tables: what their first lines say of them, and their columns as numbers or labels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nltfast._sources.column_types import (
    AS_CATEGORY,
    MISSING_WORDS,
    Cells,
    Coded,
    ColumnKind,
    ColumnType,
    kind_of,
)
from nltfast._sources.columns import Columns, column_label
from nltfast._sources.files.cells import arrow, tidied, to_numpy, without
from nltfast._sources.files.dialect import column_kind, has_number, split_sample
from nltfast._sources.files.header import find_top, with_row_names
from nltfast._sources.files.notation import Evidence, Notation, decimal_mark
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.records import Record, open_lines, split_records
from nltfast._sources.files.splitting import as_columns, records_of, split_quickly
from nltfast._sources.files.table_file import PIECE_BYTES, Kind, TableFile, used_columns
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array
from nltfast._support.errors import AccuracyWarning, warn

_SAMPLE_LINES = 200
_FOOTER_LINES = 20
_BATCH_CHARACTERS = 1 << 19
_COMMENT = re.compile(r"#+(\s|$)")
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)


class TextFile(TableFile):
    def __init__(self, path: Path, options: FileOptions) -> None:
        super().__init__(path)
        self._options = options
        lines, first_line, comment = self._read_head()
        sample = split_sample(lines, first_line, options, path)
        self._shape = sample._replace(records=[])
        self.width = sample.width

        # numpy.savetxt writes the names as a comment.
        named = None if options.header is False else self._names_in(comment)
        if named is None and options.header is not False:
            sample = with_row_names(sample, options.header, path)
        header, rows = find_top(sample, options._replace(header=None) if named else options, path)
        if header := header or named:
            self.names = tuple(header.cells[: self.width])
            self.index_columns = next((i for i, name in enumerate(self.names) if name), 0)
        self._first_line = rows[0].line if rows else sample.records[-1].end

        rows = [row for row in rows if sample.fits(row)]
        self.kinds = tuple(self._kind([row.cells[i] for row in rows]) for i in range(self.width))
        self._text_kinds = {
            i: kind_of(row.cells[i] for row in rows)
            for i, kind in enumerate(self.kinds)
            if kind == "text"
        }
        self._evidence = [
            Evidence.of(((row.line, row.cells[i]) for row in rows), sample.delimiter)
            for i in range(self.width)
        ]
        self._summaries = [row.line for row in rows if _SUMMARY.fullmatch(_first_cell(row.cells))]

    def read(self, columns: Columns, rows: int, skip: int) -> Iterator[tuple[Piece, Array]]:
        notation, last = self._notation(columns), None
        fills_gaps = any(each.may_be_missing for each in columns.types or ())
        for cells, places in self._batches():
            piece = self._convert(cells, places, columns, notation)
            if fills_gaps or np.isfinite(piece.X[-1]).all():
                last = [column[-1].as_py().strip() for column in cells], int(places[-1])
            else:
                last = None
            yield piece, places
        if last and self._options.skip_footer is None:
            self._warn_of_summary(*last)

    def cells(self, position: int) -> Iterator[object]:
        notation = Notation(self._options.decimal_mark or ".", self._options.thousands)
        for cells, _ in self._batches():
            column = without(cells[position], self.na_words(position))
            yield from notation.parse(column, arrow().string()).to_pylist()

    def feature_kind(self, position: int) -> ColumnKind:
        if self.kinds[position] == "text":
            found = self._text_kinds[position]
            return "text" if found == "unknown" else found
        if self.kinds[position] != "unknown":
            return "number"
        for cells, _ in self._batches():  # A column with many gaps may begin far down.
            present = tidied(without(cells[position], self.na_words(position))).drop_null()
            if words := present[:_SAMPLE_LINES].to_pylist():
                return kind_of(words)
        return "unknown"

    def locate(self, row: int, column: int) -> str:
        return f"{self.path}, line {row}, column {column_label(self.names, column)}"

    def other_remedy(self, row: int, column: int) -> str:
        advice = ""
        if self.kinds[column] == "text" and self._options.keep_default_na:
            advice = " If it is a label, such as NA, pass keep_default_na=False."
        return advice + self._footer_advice(row)

    def _footer_advice(self, line: int) -> str:
        """For a faulty line that no row follows."""
        with open_lines(self.path, self._options) as file:
            rest = list(islice(file, line - 1, line + _FOOTER_LINES))
        with suppress(ValueError):
            below = list(split_records(rest, self._shape.delimiter, line, self.path))[1:]
            if len(rest) <= _FOOTER_LINES and not any(map(self._is_row, below)):
                count = len(rest) + (self._options.skip_footer or 0)
                return f" If the table ends above this line, pass skip_footer={count}."
        return ""

    def _is_row(self, record: Record) -> bool:
        is_summary = _SUMMARY.fullmatch(_first_cell(record.cells))
        return self._shape.fits(record) and has_number(record) and not is_summary

    def _warn_of_summary(self, cells: list[str], line: int) -> None:
        """Its word lies in a column that is not used, so nothing else would notice it."""
        word = _first_cell(cells)
        is_a_level = any(above < line - 2 for above in self._summaries)
        if _SUMMARY.fullmatch(word) and not is_a_level:
            warn(
                f"{self.path}, line {line} starts with {word!r}, and was read as data."
                f"{self._footer_advice(line)} If it is data, pass skip_footer=0.",
                AccuracyWarning,
            )

    def _kind(self, cells: list[str]) -> Kind:
        kind = column_kind(cells)
        has_labels = kind == "unknown" and any(cells) and not self._options.keep_default_na
        return "text" if has_labels else kind

    def _notation(self, columns: Columns) -> Notation:
        """Only the columns in use have a say, and a target that scoring passes over."""
        positions = {*used_columns(columns), *self.targets}
        evidence = [self._evidence[i] for i in positions if self.kinds[i] != "text"]
        mark = self._options.decimal_mark
        mark = mark or decimal_mark(evidence, self._shape.delimiter, self.path)
        return Notation(mark, self._options.thousands)

    def _batches(self) -> Iterator[tuple[list[Any], Array]]:
        """Columns of text, and their lines."""
        characters = min(max(_BATCH_CHARACTERS, 2000 * self.width), PIECE_BYTES)
        with open_lines(self.path, self._options) as file:
            line = self._first_line
            next(islice(file, line - 1, line - 1), None)
            while lines := file.readlines(characters):
                if quick := split_quickly(lines, self._shape):
                    cells, places = quick[0], line + quick[1]
                    line += len(lines)
                else:
                    records = []
                    for record in records_of(lines, line, file, self._shape.delimiter, self.path):
                        if any(record.cells):
                            if not self._shape.fits(record):
                                raise self._ragged(record)
                            records.append(record)
                    (cells, places), line = as_columns(records), record.end
                if len(places):
                    yield cells, places

    def _read_head(self) -> tuple[list[str], int, str]:
        """The lines to judge by, the number of the first, and the last comment above them."""
        lines: list[str] = []
        first_line, comment, characters, count = 1, "", 0, 0
        with open_lines(self.path, self._options) as file:
            for line in file:
                if not lines and (line.isspace() or _COMMENT.match(line)):
                    if first_line - 1 not in self._options.skipped:
                        comment = line.lstrip("# ")
                    first_line += 1
                    continue
                lines.append(line)
                characters, count = characters + len(line), count + (line != "\n")
                if count >= (_SAMPLE_LINES if characters < _BATCH_CHARACTERS else 10):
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

    def _ragged(self, record: Record) -> ValueError:
        count = len(record.cells)
        if count < self.width:
            where = f"it ends before column {column_label(self.names, count)}"
        else:
            where = f"it goes on after column {column_label(self.names, self.width - 1)}"
        return ValueError(
            f"{self.path}, line {record.line} has {count} field(s), not {self.width}: {where}. "
            f"Correct the line, check delimiter=, or pass {self._options.skipping(record.line)} to "
            f"leave it out.{self._footer_advice(record.line)}"
        )

    def _convert(
        self, cells: list[Any], places: Array, columns: Columns, notation: Notation
    ) -> Piece:
        pa = arrow()

        def parse(position: int) -> Any:
            column = without(cells[position], self.na_words(position))
            wanted = pa.bool_() if self.kinds[position] == "bool" else pa.float64()
            try:
                return notation.parse(column, wanted)
            except pa.ArrowInvalid:
                row = _first_unparsed(column, wanted, notation)
                word = column[row].as_py().strip()[:60]
                raise self._stray_word(word, int(places[row]), position, notation) from None

        def numbers(position: int) -> Array:
            return to_numpy(parse(position).cast(pa.float64()))

        def text(position: int, levels: Sequence[str] = ()) -> Any:
            missing = set(MISSING_WORDS) - {level.lower() for level in levels}
            return tidied(
                cells[position], sorted(missing) if self._options.keep_default_na else [""]
            )

        def as_stored(position: int, wanted: ColumnType) -> Cells:
            if wanted.kind == "number":
                return numbers(position)
            return Coded.of_arrow(text(position, wanted.levels))

        def labels(position: int) -> Array:
            if self.kinds[position] == "text":
                return to_numpy(text(position))
            values = to_numpy(parse(position))
            if self.kinds[position] == "whole" and (values == np.rint(values)).all():
                if (np.abs(values) < 2**53).all():
                    return values.astype(np.int64)
                with suppress(pa.ArrowInvalid):  # As floats, two such labels might be one.
                    return to_numpy(notation.parse(cells[position], pa.int64()))
            return values

        return self.assemble(columns, places, numbers, labels, as_stored)

    def _stray_word(self, word: str, line: int, position: int, notation: Notation) -> ValueError:
        remedy = notation.remedy(word)
        if self._text_kinds.get(position, "number") != "number" and not remedy:
            error = self.not_numbers(position, f"text ({word!r} on line {line})")
            is_a_mark = not any(map(str.isalnum, word))
            return ValueError(f"{error} Or pass na_values={word!r}.") if is_a_mark else error
        if not remedy:
            remedy = f"Correct it, or pass na_values={word!r} if it marks a missing value."
            if line == self._first_line:
                remedy += f" If the line holds units, pass {self._options.skipping(line)}."
            remedy += self._footer_advice(line)
            remedy += f" {AS_CATEGORY}" * (position not in self.targets)
        expected = "true or false" if self.kinds[position] == "bool" else "a number"
        return ValueError(f"{self.locate(line, position)}: {word!r} is not {expected}. {remedy}")


def _first_cell(cells: list[str]) -> str:
    return next(filter(None, cells), "")


def _first_unparsed(cells: Any, wanted: Any, notation: Notation) -> int:
    good, bad = 0, len(cells)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            notation.parse(cells[good:middle], wanted)
            good = middle
        except arrow().ArrowInvalid:
            bad = middle
    return good
