"""How a text table is written, judged from its first lines. What is in doubt is refused."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nltfast._sources.files.cells import MISSING_WORDS
from nltfast._sources.files.records import SPACES, Record, split_records
from nltfast._sources.files.table_file import Kind
from nltfast._support.errors import one_of, whole_number

_DELIMITERS = ("\t", ";", "|", ",", SPACES)  # A tie goes to the earlier.
# Wider than what parses, so that 1,234.5 is refused as a bad number and never taken for a name.
_NUMBER = re.compile(
    r"[-+−]?((\d[\d.,'\xa0\u202f]*\d|\d+\.?|[.,]\d+)([ed][-+]?\d+)?|inf|infinity)", re.IGNORECASE
)
_WHOLE = re.compile(r"[-+]?\d+")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)
_FRACTION_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class TextOptions(NamedTuple):
    """What the user said about text files; None leaves it to detection."""

    header: bool | None
    skip_rows: int
    delimiter: str | None
    decimal: str | None
    encoding: str

    @classmethod
    def checked(
        cls,
        header: bool | None,
        skip_rows: int | None,
        delimiter: str | None,
        decimal: str | None,
        encoding: str,
    ) -> "TextOptions":
        if not isinstance(header, bool | None):
            raise ValueError(
                f"header must be True, False or None; got {header!r}. "
                "To pass over lines above the table, use skip_rows=."
            )
        delimiter = "\t" if delimiter == r"\t" else delimiter
        if delimiter is not None and not re.fullmatch(r"[\x01-\t\x1f !#-~]", str(delimiter)):
            raise ValueError(
                f'delimiter must be one ASCII character, or " " for spaces; got {delimiter!r}.'
            )
        if decimal is not None:
            one_of("decimal", decimal, (".", ","))
        try:
            "".encode(encoding)
        except (LookupError, TypeError):
            raise ValueError(
                f'encoding={encoding!r} is unknown. Try "utf-8" or "cp1252".'
            ) from None
        if codecs.lookup(encoding).name == "utf-8":
            encoding = "utf-8-sig"
        skip_rows = 0 if skip_rows is None else whole_number("skip_rows", skip_rows)
        return cls(header, skip_rows, delimiter, decimal, encoding)


class Sample(NamedTuple):
    """The first records that are not empty, as one delimiter splits them."""

    delimiter: str
    records: list[Record]
    fields: int
    """The usual number of fields in a record."""
    width: int
    """The same, without the empty ones that delimiters at the ends of lines leave."""

    def fits(self, record: Record) -> bool:
        cells = record.cells
        return self.width <= len(cells) <= self.fields and not any(cells[self.width :])


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING_WORDS


def has_number(record: Record) -> bool:
    return any(map(is_number, record.cells))


def split_sample(lines: list[str], first_line: int, options: TextOptions, path: Path) -> Sample:
    """Split by the delimiter that gives the most even rows, and then the fewest words."""
    text = "".join(lines)
    candidates = [mark for mark in _DELIMITERS if mark in text or mark == SPACES]
    if options.decimal == "," and '"' not in text and "," in candidates:
        candidates.remove(",")
    if options.delimiter is not None:
        candidates = [options.delimiter]
    elif candidates == [SPACES]:
        candidates.insert(0, "\t")  # The name of a lone column may have spaces.
    samples = [_split(lines, first_line, mark, path) for mark in candidates]
    best = max(samples, key=_merit)
    if not best.records:
        list(split_records(lines, best.delimiter, first_line, path))  # A bad quote explains it.
        remedy = "Lower skip_rows=." if options.skip_rows else "Write it again, or leave it out."
        raise ValueError(f"{path} has no rows. {remedy}")
    return best


def _split(lines: list[str], first_line: int, delimiter: str, path: Path) -> Sample:
    records = []
    try:
        for record in split_records(lines, delimiter, first_line, path):
            if any(record.cells):
                records.append(record)
    except ValueError:
        pass  # The sample may end within quotes. A true fault is met again when the file is read.
    overall = Counter(len(record.cells) for record in records)
    in_data = Counter(len(record.cells) for record in records if has_number(record))
    fields = max(overall, key=lambda count: (in_data[count], overall[count], count), default=0)
    usual = [record.cells for record in records if len(record.cells) == fields]
    width = max((i + 1 for cells in usual for i, cell in enumerate(cells) if cell), default=0)
    return Sample(delimiter, records, fields, width)


def _merit(sample: Sample) -> tuple[bool, bool, int, int]:
    data = [record for record in sample.records if sample.fits(record) and has_number(record)]
    if not data:
        return False, sample.fields > 1, sum(map(sample.fits, sample.records)), 0
    from_header = sample.records[max(0, sample.records.index(data[0]) - 1) :]
    words = sum(is_word(cell) for record in data for cell in record.cells)
    return True, sample.fields > 1, sum(map(sample.fits, from_header)), -words


def column_kind(cells: Iterable[str]) -> Kind:
    """What most of a column's cells are. The others are refused when they are read."""
    present = [cell for cell in cells if cell.lower() not in MISSING_WORDS]
    if not present:
        return "unknown"
    if 2 * sum(cell.lower() in ("true", "false") for cell in present) > len(present):
        return "bool"
    if 2 * sum(map(is_number, present)) < len(present):
        return "text"
    return "whole" if all(map(_WHOLE.fullmatch, present)) else "real"


def decimal_mark(rows: list[Record], delimiter: str, path: Path) -> str | None:
    """The point or the comma; None where either may come and the rows show neither."""
    clear: Counter[str] = Counter()
    doubtful = []
    for line, cells, _ in rows:
        for cell in cells:
            if not (fraction := _FRACTION.fullmatch(cell)):
                continue
            if not _FRACTION_OR_THOUSANDS.fullmatch(cell):
                clear[fraction[1]] += 1
            elif fraction[1] == "," or delimiter == ";":
                doubtful.append((line, cell, fraction[1]))
    if clear:
        return max(".,", key=clear.__getitem__)
    if doubtful:
        line, cell, mark = doubtful[0]
        raise ValueError(
            f"{path}, line {line}: {cell!r} may be a fraction or a number of thousands. Pass "
            f'decimal="{mark}" for a fraction, or save the file without thousands separators.'
        )
    return None if delimiter == ";" else "."
