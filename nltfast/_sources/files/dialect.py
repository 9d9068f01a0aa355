"""How a text table is written, judged from its first lines. What is in doubt is refused."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nltfast._sources.column_types import MISSING_WORDS, is_number
from nltfast._sources.files.notation import ungrouped
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.splitting import SPACES, Record, split_records, split_rows
from nltfast._sources.files.table_file import Kind
from nltfast._sources.reader import is_whole

_DELIMITERS = ("\x01", "\t", ";", "|", ",", SPACES)  # The first is Hive's. Ties go to the earlier.


class NoRows(ValueError):
    """A file holds no table at all."""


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


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING_WORDS


def has_number(record: Record) -> bool:
    return any(map(is_number, record.cells))


def split_sample(lines: list[str], first_line: int, options: FileOptions, path: Path) -> Sample:
    """Split by the delimiter that gives the most even rows, and then the fewest words."""
    text = "".join(lines)
    candidates = [mark for mark in _DELIMITERS if mark in text or mark == SPACES]
    if options.decimal == "," and '"' not in text and "," in candidates:
        candidates.remove(",")
    if options.thousands == SPACES:
        candidates = [mark for mark in candidates if mark != SPACES] or ["\t"]
    if options.delimiter is not None:
        candidates = [options.delimiter]
    elif candidates == [SPACES]:
        candidates.insert(0, "\t")  # The name of a lone column may have spaces.
    samples = [_split(lines, first_line, mark, options) for mark in candidates]
    best = max(samples, key=_merit)
    if not best.records:
        _, stop, rest = split_rows("".join(lines) + "\n", first_line, best.delimiter, 1)
        if rest:
            raise unclosed_quote(path, stop)
        if options.skip_rows or options.skip_footer:
            raise NoRows(f"{path} has no rows. Lower skip_rows= or skip_footer=.")
        raise NoRows(f"{path} has no rows. Write it again, or leave it out.")
    return best


def unclosed_quote(path: Path, line: int) -> ValueError:
    return ValueError(f"{path}, line {line}: a quote is not closed. Correct the line.")


def _split(lines: list[str], first_line: int, delimiter: str, options: FileOptions) -> Sample:
    missing = {word for _, words in options.na_values for word in words if is_word(word)}

    def plain(cell: str) -> str:
        """As it would be written in a file that needed no options."""
        cell = ungrouped(cell, options.thousands) if options.thousands else cell
        return "?" if cell in missing else cell

    records = split_records(lines, first_line, delimiter)
    if missing or options.thousands:
        records = [record._replace(cells=list(map(plain, record.cells))) for record in records]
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
    present = [word for word in map(str.lower, cells) if word not in MISSING_WORDS]
    if not present:
        return "unknown"
    if 2 * (present.count("true") + present.count("false")) > len(present):
        return "bool"
    if 2 * sum(map(is_number, present)) < len(present):
        return "text"
    return "whole" if all(map(is_whole, present)) else "real"
