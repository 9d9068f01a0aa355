"""Where a text table's titles end, whether it has names, and where its rows begin."""

import re
from pathlib import Path
from typing import NamedTuple

from nltfast._sources.files.dialect import Sample, column_kind, has_number, is_number, is_word
from nltfast._sources.files.records import Record


class Top(NamedTuple):
    header: Record | None
    rows: list[Record]
    """The sampled records of data, from the very first."""


def find_top(sample: Sample, header: bool | None, path: Path) -> Top:
    records = sample.records
    if header is None and any(map(has_number, records)):
        return _detect(sample, path)
    first = next((i for i, record in enumerate(records) if not _is_title(record, sample)), 0)
    if header is False:
        return Top(None, records[first:])
    if not sample.fits(records[first]):
        raise _misfit(records[first], sample, records[first].line, path)
    return Top(records[first], records[first + 1 :])


def _detect(sample: Sample, path: Path) -> Top:
    """A header has words over the columns of numbers, and nothing that looks like data."""
    records = sample.records
    data = [record.cells for record in records if sample.fits(record) and has_number(record)]
    numeric = [i for i in range(sample.width) if column_kind(row[i] for row in data) != "text"]
    numeric = [i for i in numeric if any(is_number(row[i]) for row in data)]

    def words(record: Record) -> list[str]:
        return [record.cells[i] for i in numeric if is_word(record.cells[i])]

    full = [record for record in records if sample.fits(record) and not _is_title(record, sample)]
    clean = next((record for record in full if not words(record)), full[-1])
    above = records[: records.index(clean)]
    header = next((row for row in reversed(above) if row in full and not has_number(row)), None)
    if header is not None:
        at = records.index(header)
        _check_header(header, records[at - 1] if at else None, sample, numeric, path)
        for record in above[at + 1 :]:
            if not sample.fits(record) and not has_number(record):
                raise _misfit(record, sample, clean.line - 1, path)
        return Top(header, records[at + 1 :])

    for record in reversed(above):
        if record in full:
            raise _doubt(record, f"has {words(record)[0]!r} above a column of numbers", path)
        # Titles end at a blank line; a lone word above 1,5 may name a column of fractions.
        set_apart = above[-1].line < clean.line - 1 and is_word(record.cells[0])
        one_fraction = sample.delimiter == "," and re.fullmatch(r"-?\d+,\d+", ",".join(clean.cells))
        lone_name = one_fraction and len(record.cells[0].split()) == 1 and record is above[-1]
        if not set_apart and (lone_name or not _is_title(record, sample)):
            raise _misfit(record, sample, clean.line - 1, path)
    rows = records[len(above) :]
    if _counts_columns(rows):
        raise _doubt(clean, "counts upwards, as numbered columns do", path)
    return Top(None, rows)


def _is_title(record: Record, sample: Sample) -> bool:
    return sample.width > 1 and is_word(record.cells[0]) and not any(record.cells[1:])


def _check_header(
    header: Record, previous: Record | None, sample: Sample, numeric: list[int], path: Path
) -> None:
    below = [row.cells for row in sample.records if row.line > header.line and sample.fits(row)]
    below = [cells for cells in below if cells != header.cells]
    for i, name in enumerate(header.cells[: sample.width]):
        if i not in numeric and is_word(name) and any(cells[i] == name for cells in below):
            raise _doubt(header, f"has no numbers, but its {name!r} comes again below", path)
    if (
        previous is not None
        and sample.fits(previous)
        and (previous.end == header.line or has_number(previous))
        and sum(map(bool, previous.cells)) >= sum(map(bool, header.cells))
    ):
        raise ValueError(
            f"{path}: lines {previous.line} and {header.line} both look like column names. Pass "
            f"skip_rows={header.line - 1} to use the second. If it holds units, remove it, or pass "
            f"skip_rows={header.line} and give columns by number."
        )


def _counts_columns(rows: list[Record]) -> bool:
    """Whether the first row runs 0, 1, 2 ..., as pandas names columns, or through the years."""
    first = [cell for cell in rows[0].cells if is_number(cell)]
    if len(first) < 2 or len(rows) < 2 or not re.fullmatch(r"0|(19|20)\d\d", first[0]):
        return False
    if first != [str(int(first[0]) + i) for i in range(len(first))]:
        return False
    # A short run from 0 is common among whole numbers.
    numbers = (cell for row in rows for cell in row.cells if is_number(cell))
    return len(first) > 3 or first[0] != "0" or column_kind(numbers) != "whole"


def _doubt(record: Record, reason: str, path: Path) -> ValueError:
    return ValueError(
        f"{path}, line {record.line} may be column names or data: it {reason}. "
        "Pass header=True for names, or header=False for data."
    )


def _misfit(record: Record, sample: Sample, skip_rows: int, path: Path) -> ValueError:
    return ValueError(
        f"{path}, line {record.line} has {len(record.cells)} field(s), but the rows below have "
        f"{sample.width}. Correct it, pass skip_rows={skip_rows} if it is not part of the table, "
        "or set delimiter= and decimal=."
    )
