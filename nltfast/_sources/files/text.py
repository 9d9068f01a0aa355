"""Text tables: what their first lines say of them, and their columns as numbers or labels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nltfast._sources.column_types import (
    AS_CATEGORY,
    MISSING_WORDS,
    Cells,
    Coded,
    ColumnType,
    may_be_codes,
)
from nltfast._sources.columns import Columns, column_label
from nltfast._sources.dates import looks_like_date
from nltfast._sources.files.cells import arrow, tidied, to_numpy, without
from nltfast._sources.files.decoding import read_lines
from nltfast._sources.files.dialect import column_kind, split_sample
from nltfast._sources.files.header import find_top
from nltfast._sources.files.notation import Evidence, Notation, decimal_mark
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.splitting import Record, split_records
from nltfast._sources.files.table_file import Batch, Contents, Kind, TableFile, used_columns
from nltfast._sources.files.text_rows import TextRows, summary_word
from nltfast._support.arrays import Array

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1 << 19
_COMMENT = re.compile(r"#+(\s|$)")


class TextFile(TableFile):
    """The data of its batches are a table of text, and the notation of the numbers in it."""

    def __init__(self, path: Path, options: FileOptions) -> None:
        super().__init__(path)
        self._options = options
        above, lines = self._read_head()
        sample = split_sample(lines, len(above) + 1, options, path)
        header, rows = find_top(sample, self._comment(above, sample.delimiter), options, path)
        self.names = tuple(header.cells[: sample.width]) if header else None
        # Rows may be empty, so they start right below whatever is no row.
        titles = [row for row in sample.records if not rows or row.line < rows[0].line]
        comments = [number for number, line in enumerate(above, 1) if not line.isspace()]
        start = titles[-1].end if titles else max(comments, default=0) + 1
        self.width = sample.width
        self.index_columns = next((i for i, name in enumerate(self.names or ()) if name), 0)
        self._rows = TextRows(path, options, sample._replace(records=[]), self.names, start)

        rows = [row for row in rows if sample.fits(row)]
        by_column = [{row.line: row.cells[i] for row in rows} for i in range(self.width)]
        self.kinds = tuple(self._kind(list(cells.values())) for cells in by_column)
        self._evidence = [Evidence.of(cells, sample.delimiter) for cells in by_column]
        self._codes = {i for i, cells in enumerate(by_column) if may_be_codes(cells.values())}
        self._summaries = [row.line for row in rows if summary_word(row.cells)]
        for position, cells in enumerate(by_column):
            if self.kinds[position] == "text":
                found = Contents.of(list(cells.values()))
                self._contents[position] = Contents("text") if found.kind == "unknown" else found

    def batches(self, columns: Columns, rows: int, skip: int) -> Iterator[Batch]:
        notation, batch = self._notation(columns), None
        # A fit has no use for an empty row, but results must line up with the rows.
        for table, lines in self._rows.batches(keeps_empty=columns.target is None):
            batch = Batch((table, notation), lines)
            yield batch
        if batch and self._options.skip_footer is None:
            self._refuse_summary(batch, columns)

    def column(self, batch: Batch, position: int, wanted: ColumnType) -> Cells:
        if wanted.kind == "number":
            return np.asarray(self._parsed(batch, position).to_numpy(), float)
        return Coded.of_arrow(self._text(batch, position, wanted.levels))

    def labels(self, batch: Batch, position: int) -> Array:
        if self.kinds[position] == "text":
            return to_numpy(self._text(batch, position))
        values = to_numpy(self._parsed(batch, position))
        if self.kinds[position] == "whole" and (values == np.rint(values)).all():
            if (np.abs(values) < 2**53).all():
                return values.astype(np.int64)
            table, notation = batch.data
            with suppress(arrow().ArrowInvalid):  # As floats, two such labels might be one.
                return to_numpy(notation.parse(table[position], arrow().int64()))
        return values

    def stored(self, position: int) -> Iterator[list[Any]]:
        notation = Notation(self._options.decimal_mark or ".", self._options.thousands)
        for table, _ in self._rows.batches():
            cells = without(table[position], self.na_words(position))
            yield notation.parse(cells, arrow().string()).to_pylist()

    def written(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        for table, _ in self._rows.batches(keeps_empty=True):
            yield [table[position] for position in positions]

    def written_type(self, position: int) -> Any:
        return arrow().string()

    def locate(self, row: int, column: int) -> str:
        return f"{self.path}, line {row}, column {column_label(self.names, column)}"

    def other_remedy(self, row: int, column: int) -> str:
        advice = ""
        if self.kinds[column] == "text" and self._options.keep_default_na:
            advice = " If it is a label, such as NA, pass keep_default_na=False."
        return advice + self._rows.footer_advice(row)

    def _read_head(self) -> tuple[list[str], list[str]]:
        """The comments and blank lines at the top, and the lines to judge by."""
        above: list[str] = []
        lines: list[str] = []
        characters, count = 0, 0
        for line in read_lines(self.path, self._options):
            if not lines and (line.isspace() or _COMMENT.match(line)):
                above.append(line)
                continue
            lines.append(line)
            characters, count = characters + len(line), count + (line != "\n")
            if count >= (_SAMPLE_LINES if characters < _SAMPLE_CHARACTERS else 10):
                break
        if lines and lines[0].count("\0") * 4 > len(lines[0]):
            raise ValueError(
                f"{self.path} is binary, or text in another encoding. Pass that encoding, such as "
                'encoding="utf-16-le", or save the table as CSV in UTF-8, Parquet or .npy.'
            )
        return above, lines

    def _comment(self, above: list[str], delimiter: str) -> Record | None:
        kept = [line for n, line in enumerate(above) if n not in self._options.skipped]
        last = [line.lstrip("# ").replace('"', "") for line in kept[-1:]]
        return next(iter(split_records(last, 0, delimiter)), None)

    def _kind(self, cells: list[str]) -> Kind:
        kind = column_kind(cells)
        has_labels = kind == "unknown" and any(cells) and not self._options.keep_default_na
        has_dates = any(map(looks_like_date, cells[:3]))  # 31.01.2024 has the signs of a number.
        return "text" if has_labels or (has_dates and kind == "real") else kind

    def _notation(self, columns: Columns) -> Notation:
        """Only the columns in use have a say, and a target that scoring passes over."""
        positions = {*used_columns(columns), *self.targets} - self.constants.keys()
        evidence = [self._evidence[i] for i in positions if self.kinds[i] != "text"]
        mark = self._options.decimal_mark
        mark = mark or decimal_mark(evidence, self._rows.shape.delimiter, self.path)
        return Notation(mark, self._options.thousands)

    def _refuse_summary(self, batch: Batch, columns: Columns) -> None:
        """A last row of totals, whose word lies in a column that is unused or a category."""
        line, cells = int(batch.places[-1]), [each[-1].as_py().strip() for each in batch.data[0]]
        word = summary_word(cells)
        is_a_level = any(above < line - 2 for above in self._summaries)
        has_gap = any(not cell for i, cell in enumerate(cells) if i in columns.features)
        is_fitted = not has_gap or any(each.may_be_missing for each in columns.types or ())
        if word and is_fitted and not is_a_level and columns.target is not None:
            raise ValueError(
                f"{self.path}, line {line} starts with {word!r}, as a summary of the rows does."
                f"{self._rows.footer_advice(line)} If it is data, pass skip_footer=0."
            )

    def _text(self, batch: Batch, position: int, levels: Sequence[str] = ()) -> Any:
        missing = set(MISSING_WORDS) - {level.lower() for level in levels}
        words = sorted(missing) if self._options.keep_default_na else [""]
        return tidied(batch.data[0][position], words)

    def _parsed(self, batch: Batch, position: int) -> Any:
        pa, (table, notation) = arrow(), batch.data
        if position in self._codes and not self._options.decimal:
            raise ValueError(
                f"Column {column_label(self.names, position)} of {self.path} has cells such "
                f"as {table[position][0].as_py()!r}, which may be codes or numbers. {AS_CATEGORY} "
                'If they are numbers, pass decimal=".".'
            )
        cells = without(table[position], self.na_words(position))
        wanted = pa.bool_() if self.kinds[position] == "bool" else pa.float64()
        try:
            return notation.parse(cells, wanted)
        except pa.ArrowInvalid:
            row = notation.first_unparsed(cells, wanted)
        word, line = cells[row].as_py().strip()[:60], int(batch.places[row])
        expected = "true or false" if wanted == pa.bool_() else "a number"
        remedy = notation.remedy(word) or self._remedy_for_word(word, line, position)
        raise ValueError(f"{self.locate(line, position)}: {word!r} is not {expected}. {remedy}")

    def _remedy_for_word(self, word: str, line: int, position: int) -> str:
        remedy = f"Correct it, or pass na_values={word!r} if it marks a missing value."
        if self.contents(position).kind in ("text", "date"):
            return f"{remedy} {self.if_not_numbers(position)}"
        if line == self._rows.first_line:
            remedy += f" If the line holds units, pass {self._options.skipping(line)}."
        remedy += self._rows.footer_advice(line)
        return remedy if position in self.targets else f"{remedy} {AS_CATEGORY}"
