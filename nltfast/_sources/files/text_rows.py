"""The rows of a text table below its header, a batch at a time."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nltfast._sources.columns import column_label
from nltfast._sources.files.cells import arrow
from nltfast._sources.files.decoding import read_lines, read_text
from nltfast._sources.files.dialect import Sample, has_number, unclosed_quote
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.splitting import Rows, split_records, split_rows
from nltfast._sources.files.table_file import PIECE_BYTES

_BATCH_BYTES = 1 << 20
_FOOTER_LINES = 20
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)


def summary_word(cells: list[str]) -> str | None:
    """A word such as Total, if the row starts with one."""
    word = next(filter(None, cells), "")
    return word if _SUMMARY.fullmatch(word) else None


class TextRows(NamedTuple):
    path: Path
    options: FileOptions
    shape: Sample
    names: tuple[str, ...] | None
    first_line: int

    def batches(self, keeps_empty: bool = False) -> Iterator[Rows]:
        """With `keeps_empty`, a row whose cells are all empty is one too, if others follow."""
        delimiter, _, fields, width = self.shape
        size = min(max(_BATCH_BYTES, 2000 * width), PIECE_BYTES)
        line, rest = self.first_line, ""
        empty: list[int] = []
        for text in read_text(self.path, self.options, line, size):
            text = rest + text
            groups, stop, rest = split_rows(text, line, delimiter, fields)
            parts = self._filled(groups)
            last = max((part.lines[-1] for part in parts), default=0)
            if keeps_empty and sum(len(part.lines) for part in parts) < stop - line:
                written = dict(enumerate(text.split("\n"), line))
                blank = np.setdiff1d(groups[0].lines, parts[0].lines if parts else ()).tolist()
                empty += [n for n in blank if self._is_empty_row(n, written[n])]
                # That is how pandas writes a gap in a lone column, even as its last row.
                last = max([last, *(n for n in blank if written[n] == '""')])
            if empty and empty[0] <= last:
                due = [n for n in empty if n <= last]
                cells = {str(i): arrow().repeat("", len(due)) for i in range(width)}
                parts.append(Rows(arrow().table(cells), np.array(due)))
                empty = empty[len(due) :]
            if parts:
                yield _in_order(parts)
            line = stop
            if len(rest) > PIECE_BYTES:
                break
        if rest:
            raise unclosed_quote(self.path, line)

    def footer_advice(self, line: int) -> str:
        """For a faulty line that no row follows."""
        rest = list(islice(read_lines(self.path, self.options, line), _FOOTER_LINES + 1))
        if len(rest) > _FOOTER_LINES:
            return ""
        for below in split_records(rest, line, self.shape.delimiter)[1:]:
            if self.shape.fits(below) and has_number(below) and not summary_word(below.cells):
                return ""
        count = len(rest) + (self.options.skip_footer or 0)
        return f" If the table ends above this line, pass skip_footer={count}."

    def _filled(self, groups: list[Rows]) -> list[Rows]:
        """Those that have a value, cut to the table's width, which they must all fit."""
        width, parts, misfits = self.shape.width, [], []
        for table, lines in groups:
            count = table.num_columns
            fits = width <= count <= self.shape.fields
            beyond = _have_values(table.columns[width:] if fits else table.columns, len(lines))
            misfits += [(line, count) for line in lines[beyond][:1].tolist()]
            filled = _have_values(table.columns[:width], len(lines))
            if fits and filled.any():
                table = table.select(range(width))
                parts.append(Rows(table if filled.all() else table.filter(filled), lines[filled]))
        if misfits:
            raise self._ragged(*min(misfits))
        return parts

    def _is_empty_row(self, line: int, written: str) -> bool:
        """A blank line is a row only in a table of one column."""
        if self.shape.fields > 1:
            return bool(written.strip(" "))
        return line - 1 not in self.options.skipped

    def _ragged(self, line: int, count: int) -> ValueError:
        width = self.shape.width
        if count < width:
            where = f"it ends before column {column_label(self.names, count)}"
        else:
            where = f"it goes on after column {column_label(self.names, width - 1)}"
        return ValueError(
            f"{self.path}, line {line} has {count} field(s), not {width}: {where}. "
            f"Correct the line, check delimiter=, or pass {self.options.skipping(line)} to "
            f"leave it out.{self.footer_advice(line)}"
        )


def _have_values(columns: list[Any], rows: int) -> Any:
    compute, found = arrow().compute, np.zeros(rows, bool)
    for column in columns:
        if found.all():
            break
        found |= compute.binary_length(compute.utf8_trim_whitespace(column)).to_numpy() > 0
    return found


def _in_order(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    lines = np.concatenate([part.lines for part in parts])
    order = lines.argsort()
    return Rows(arrow().concat_tables(part.table for part in parts).take(order), lines[order])
