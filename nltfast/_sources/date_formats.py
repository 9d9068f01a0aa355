"""Which columns the option `date_format` is for."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from nltfast._sources.column_types import MISSING_WORDS, ColumnType
from nltfast._sources.dates import date_in
from nltfast._sources.reader import Reader

_ROWS_AT_ONCE, _ROWS_TO_JUDGE = 200, 100_000


def with_date_format(reader: Reader, given: Any) -> Reader:
    """`given` is a format for all columns of dates, or a dict of them by column."""
    if given is None:
        return reader
    if isinstance(given, Mapping):
        position = reader.tables["X"].position
        formats = {position("date_format", column): _checked(own) for column, own in given.items()}
    else:
        formats = dict.fromkeys(_columns_in(_checked(given), reader), given)
    return reader.with_date_formats([formats.get(j) for j in range(reader.width)])


def _checked(date_format: Any) -> str:
    with suppress(ValueError, TypeError, AttributeError):
        example = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC).strftime(date_format)
        if example != date_format and date_in(example, date_format):
            return str(date_format)
    raise ValueError(
        'date_format takes the codes of strptime, as in "%d/%m/%Y" or "%d.%m.%Y %H:%M", or a dict '
        f"of such by column; got {date_format!r}."
    )


def _columns_in(date_format: str, reader: Reader) -> list[int]:
    """Those that look like dates, and those whose first cells are in this format."""
    found = []
    for j, (kind, cells) in enumerate(zip(reader.kinds(), _first_cells(reader), strict=True)):
        dates = []
        for cell in cells:
            with suppress(ValueError):
                dates.append(date_in(cell, date_format))
        if kind == "number":  # 2024131 would parse too, so numbers must have just this form.
            written = [date.strftime(date_format) for date in dates]
            matches = [each.lstrip("0") for each in written] == [c.lstrip("0") for c in cells]
        else:
            matches = 2 * len(dates) > len(cells)
        if kind == "date" or (dates and matches):
            found.append(j)
    if not found:
        raise ValueError(
            f"No feature holds dates in the date_format {date_format!r}. Correct it, or name its "
            "column in date_format= to see the first cell that differs."
        )
    return found


def _first_cells(reader: Reader) -> list[list[str]]:
    """Some of each column's values as text. A column with many gaps may begin far down."""
    as_text = [ColumnType("category", may_be_missing=True)] * reader.width
    texts = reader.select(reader.names, with_target=False).typed(as_text, True)
    cells: list[list[str]] = [[] for _ in as_text]
    rows = 0
    for piece in texts.read(_ROWS_AT_ONCE):
        for known, levels in zip(cells, piece.levels, strict=True):
            if not known:
                known += [c for c in levels[:_ROWS_AT_ONCE] if c.lower() not in MISSING_WORDS]
        rows += len(piece.X)
        if all(cells) or rows >= _ROWS_TO_JUDGE:
            break
    return cells
