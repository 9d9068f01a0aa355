"""From text to rows of cells, each with the number of its line. Arrow's reader splits them."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nltfast._sources.arrow import arrow
from nltfast._support.arrays import Array

SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""

_REST_OF_QUOTED = r'[^"]*(?:""[^"]*)*"'
_QUOTED_AMONG_SPACES = re.compile(rf'"(?<!\S"){_REST_OF_QUOTED}'.encode())


class Rows(NamedTuple):
    """Rows that have the same number of fields."""

    table: Any
    lines: Array


class Record(NamedTuple):
    line: int
    cells: list[str]
    quoted: bool
    """Whether it starts with a quote."""

    @property
    def end(self) -> int:
        """The number of the next line: a quoted cell may span several."""
        return self.line + 1 + sum(cell.count("\n") for cell in self.cells)


def split_rows(text: str, line: int, delimiter: str, fields: int) -> tuple[list[Rows], int, str]:
    """The rows of whole lines that begin at `line`, the line at which they stop, and the rest.

    First come those of `fields` fields and the blank lines. They stop at a quote that is not
    closed, or else at the end.
    """
    data = _without_padding(text, delimiter)
    others = defaultdict(list)

    def set_aside(row: Any) -> str:
        others[row.actual_columns].append(row)
        return "skip"

    # One more blank line makes a row of its own, unless a quote is open.
    tables = [_parsed(data + b"\n", delimiter, fields, set_aside)]
    for count, rows in others.items():
        joined = "".join(row.text + "\n" for row in rows)
        tables.append(_parsed(joined.encode(), delimiter, count))
    total = sum(map(len, tables))
    numbers = [np.array([row.number - 1 for row in rows]) for rows in others.values()]
    numbers.insert(0, np.delete(np.arange(total), np.concatenate([np.empty(0, int), *numbers])))

    offsets = np.arange(total)
    stop = total - 1
    rest = ""
    if b'"' in data and np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")) != stop:
        offsets, stop = _offsets_of_rows(tables, numbers, data.decode().split("\n"))
        rest = text.split("\n", stop)[-1]
    found = []
    for table, its_numbers in zip(tables, numbers, strict=True):
        whole = np.searchsorted(offsets[its_numbers], stop)
        found.append(Rows(table.slice(0, whole), line + offsets[its_numbers[:whole]]))
    return found, line + stop, rest


def split_records(lines: list[str], line: int, delimiter: str) -> list[Record]:
    """The same for a few lines, as stripped cells in their order, and without empty rows."""
    if not lines:
        return []
    fields, records = lines[-1].count(delimiter) + 1, []
    for table, numbers in split_rows("".join(lines), line, delimiter, fields)[0]:
        rows = zip(*table.to_pydict().values(), strict=True)
        for number, row in zip(numbers.tolist(), rows, strict=True):
            quoted = lines[number - line].lstrip(" ").startswith('"')
            records.append(Record(number, [cell.strip() for cell in row], quoted))
    return sorted(record for record in records if any(record.cells))


def unclosed_quote(path: Path, line: int) -> ValueError:
    return ValueError(f"{path}, line {line}: a quote is not closed. Correct the line.")


def _parsed(data: bytes, delimiter: str, fields: int, on_other_length: Any = None) -> Any:
    pa = arrow()
    names = [str(i) for i in range(fields)]
    return pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pa.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_length,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )


def _without_padding(text: str, delimiter: str) -> bytes:
    """Arrow takes each space as a delimiter, and sees a quote only at the start of a field."""
    if delimiter == SPACES:
        return _single_spaced(text.encode().replace(b"\t", b" "))
    if '"' in text and ' "' in text:
        text = re.sub(rf'(?<![^{re.escape(delimiter)}\n]) *("{_REST_OF_QUOTED})', r"\1", text)
    return text.encode()


def _single_spaced(data: bytes) -> bytes:
    codes = np.frombuffer(data, np.uint8)
    apart = codes <= ord(" ")
    if not apart[0] and not (apart[1:] & apart[:-1]).any():
        return data
    # Keep the first space of each run, unless it starts a line. The last byte ends one.
    spare = np.roll(apart, 1) & (codes == ord(" "))
    for quoted in _QUOTED_AMONG_SPACES.finditer(data) if b'"' in data else ():
        spare[quoted.start() : quoted.end()] = False
    codes = codes[~spare]
    last = np.flatnonzero(codes == ord("\n")) - 1
    trailing = last[codes[last] == ord(" ")]
    return (np.delete(codes, trailing) if len(trailing) else codes).tobytes()


def _offsets_of_rows(
    tables: list[Any], numbers: list[Array], lines: list[str]
) -> tuple[Array, int]:
    """In lines, where cells hold line breaks; and that of the first row with a stray quote."""
    compute = arrow().compute
    cells: list[tuple[int, str]] = []
    for table, its_numbers in zip(tables, numbers, strict=True):
        for column in table.columns:
            broken = compute.match_substring(column, "\n").to_numpy()
            cells += zip(its_numbers[broken], column.filter(broken).to_pylist(), strict=True)
    spans = np.ones(sum(map(len, tables)), int)
    for row, cell in cells:
        spans[row] += cell.count("\n")
    offsets = spans.cumsum() - spans
    for row, cell in sorted(cells):
        # A stray quote would swallow the rows below it, so such a cell must be well formed.
        written = "\n".join(lines[offsets[row] : offsets[row] + spans[row]])
        if '"' + cell.replace('"', '""') + '"' not in written:
            return offsets, int(offsets[row])
    return offsets, len(lines) - 1
