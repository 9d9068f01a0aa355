"""Where a text table's titles end, whether it has names, and where its rows begin."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nltfast._sources.column_types import is_number
from nltfast._sources.files.dialect import Sample, column_kind, has_number, is_word
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.splitting import Record
from nltfast._sources.reader import is_whole


class Top(NamedTuple):
    header: Record | None
    rows: list[Record]
    """The sampled records of data, from the very first."""


def find_top(sample: Sample, comment: Record | None, options: FileOptions, path: Path) -> Top:
    """`comment` lies above the sample. It is where numpy.savetxt writes the names."""
    if options.header is False:
        return _split_top(sample, options, path)
    if not comment or not sample.fits(comment) or has_number(comment):
        return _split_top(_with_row_names(sample, options.header, path), options, path)
    header, rows = _split_top(sample, options._replace(header=None), path)
    return Top(header or comment, rows)


def _with_row_names(sample: Sample, header: bool | None, path: Path) -> Sample:
    """R writes no name above its row names. Give them an empty one, as pandas does."""
    records = sample.records
    at = next((i for i, record in enumerate(records) if sample.fits(record)), 0)
    names, first = records[at - 1], records[at]
    if not at or len(names.cells) != sample.width - 1 or not all(names.cells):
        return sample
    labels = [record.cells[0] for record in records[at:] if sample.fits(record)]
    if not has_number(first) or len(set(labels)) < len(labels):
        return sample
    kind = column_kind(labels)
    if not (names.quoted and first.quoted and (kind != "real" or not has_number(names))):
        # Without R's quotes, a title may happen to have as many words.
        if sample.width == 2 or kind == "real" or has_number(names) or names.end < first.line:
            return sample
        counts = any(labels == [str(i + start) for i in range(len(labels))] for start in (0, 1))
        if not (header or counts or kind == "text"):
            raise ValueError(
                f"{path}, line {names.line} has one field fewer than the rows below. Pass "
                f"header=True if they start with a row name, or skip_rows={first.line - 1} if it "
                "is not part of the table."
            )
    names = names._replace(cells=["", *names.cells])
    return sample._replace(records=[*records[: at - 1], names, *records[at:]])


def _split_top(sample: Sample, options: FileOptions, path: Path) -> Top:
    records, header = sample.records, options.header
    if header is None and any(map(has_number, records)):
        return _detect(sample, options, path)
    first = next((i for i, record in enumerate(records) if not _is_title(record, sample)), 0)
    if header is False:
        return Top(None, records[first:])
    if not sample.fits(records[first]):
        raise _misfit(records[first], sample, f"skip_rows={records[first].line}", path)
    if header is None:
        _refuse_names_that_recur(records[first], sample, range(sample.width), path)
    return Top(records[first], records[first + 1 :])


def _detect(sample: Sample, options: FileOptions, path: Path) -> Top:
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
        _check_header(header, records[at - 1] if at else None, sample, numeric, options, path)
        for record in above[at + 1 :]:
            if not sample.fits(record) and not has_number(record):
                either = f"{options.skipping(record.line)} or skip_rows={clean.line - 1}"
                raise _misfit(record, sample, either, path)
        return Top(header, records[at + 1 :])

    for record in reversed(above):
        if record in full:
            raise _doubt(record, f"has {words(record)[0]!r} above a column of numbers", path)
        # Titles end at a blank line; a lone word above 1,5 may name a column of fractions.
        set_apart = above[-1].line < clean.line - 1 and is_word(record.cells[0])
        one_fraction = sample.delimiter == "," and re.fullmatch(r"-?\d+,\d+", ",".join(clean.cells))
        lone_name = one_fraction and len(record.cells[0].split()) == 1 and record is above[-1]
        if not set_apart and (lone_name or not _is_title(record, sample)):
            raise _misfit(record, sample, f"skip_rows={clean.line - 1}", path)
    rows = records[len(above) :]
    if _counts_columns(rows):
        raise _doubt(clean, "counts as numbered columns do", path)
    return Top(None, rows)


def _is_title(record: Record, sample: Sample) -> bool:
    return sample.width > 1 and is_word(record.cells[0]) and not any(record.cells[1:])


def _check_header(
    header: Record,
    previous: Record | None,
    sample: Sample,
    numeric: list[int],
    options: FileOptions,
    path: Path,
) -> None:
    # One word above numbers may be a bad cell in a row of data. Several are names.
    if sum(is_word(header.cells[i]) for i in numeric) <= 1:
        _refuse_names_that_recur(header, sample, set(range(sample.width)) - set(numeric), path)
    if (
        previous is not None
        and sample.fits(previous)
        and (previous.end == header.line or has_number(previous))
        and sum(map(bool, previous.cells)) >= sum(map(bool, header.cells))
    ):
        raise ValueError(
            f"{path}: lines {previous.line} and {header.line} both look like column names. Pass "
            f"{options.skipping(header.line)} if the second holds units, "
            f"skip_rows={header.line - 1} to use it for the names, or skip_rows={header.line} to "
            "give columns by number."
        )


def _refuse_names_that_recur(
    header: Record, sample: Sample, columns: Iterable[int], path: Path
) -> None:
    below = [row.cells for row in sample.records if row.line > header.line and sample.fits(row)]
    if sample.width > 1:  # Files that were joined repeat their whole header.
        below = [cells for cells in below if cells != header.cells]
    for i in sorted(columns):
        name = header.cells[i]
        if is_word(name) and any(cells[i] == name for cells in below):
            raise _doubt(header, f"has no numbers, but its {name!r} comes again below", path)


def _counts_columns(rows: list[Record]) -> bool:
    """Whether the first row runs 0, 1, 2 ..., as pandas names columns, or rises like such names."""
    first = [cell for cell in rows[0].cells if is_number(cell)]
    if len(rows) < 2 or not first or not all(map(is_whole, first)):
        return False
    steps = {int(b) - int(a) for a, b in itertools.pairwise(first)}
    if steps == {1} and re.fullmatch(r"0|(19|20)\d\d", first[0]):
        return True
    if first == ["0"] and rows[0].cells[-1] == "0" and not any(rows[0].cells[:-1]):
        if len(rows[0].cells) > 1:
            return True  # A series with its index.
    elif len(first) < 3 or min(steps) <= 0:
        return False
    # Other numbers, such as wavelengths, stand out only where no cell below is written as they are.
    return len(rows) > 5 and not any(is_whole(cell) for row in rows[1:] for cell in row.cells)


def _doubt(record: Record, reason: str, path: Path) -> ValueError:
    return ValueError(
        f"{path}, line {record.line} may be column names or data: it {reason}. "
        "Pass header=True for names, or header=False for data."
    )


def _misfit(record: Record, sample: Sample, option: str, path: Path) -> ValueError:
    return ValueError(
        f"{path}, line {record.line} has {len(record.cells)} field(s), but the rows below have "
        f"{sample.width}. Correct it, pass {option} if it is not part of the table, "
        "or set delimiter= and decimal=."
    )
