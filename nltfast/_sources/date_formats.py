"""Which columns the option `date_format` is for."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nltfast._sources.column_types import MISSING_WORDS, ColumnType
from nltfast._sources.dates import date_in
from nltfast._sources.reader import Reader

_ROWS_AT_ONCE, _ROWS_TO_JUDGE = 200, 100_000


def with_date_format(reader: Reader, given: Any) -> Reader:
    """`given` is a format for all columns of dates, or a dict of them by column."""
    if isinstance(given, Mapping):
        position = reader.tables["X"].position
        formats = {position("date_format", column): _checked(own) for column, own in given.items()}
        return reader.with_date_formats([formats.get(j) for j in range(reader.width)])
    date_format, kinds, cells = _checked(given), reader.kinds(), _first_cells(reader)
    dated = [_holds_dates(kind, cells.get(j, []), date_format) for j, kind in enumerate(kinds)]
    if not any(dated):
        raise ValueError(
            f"No feature holds dates in the date_format {date_format!r}. Correct it, or name its "
            "column in date_format= to see the first cell that differs."
        )
    return reader.with_date_formats([date_format if each else None for each in dated])


def _checked(date_format: Any) -> str:
    with suppress(ValueError, TypeError, AttributeError):
        example = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC).strftime(date_format)
        if example != date_format and date_in(example, date_format):
            return str(date_format)
    raise ValueError(
        'date_format takes the codes of strptime, as in "%d/%m/%Y" or "%d.%m.%Y %H:%M", or a dict '
        f"of such by column; got {date_format!r}."
    )


def _holds_dates(kind: str, cells: list[str], date_format: str) -> bool:
    """Whether the column looks so, or its first cells are in this format."""
    written = []
    for cell in cells:
        with suppress(ValueError):
            written.append(date_in(cell, date_format).strftime(date_format).lstrip("0"))
    if kind == "number":  # 2024131 would parse too, so numbers must have just this form.
        return bool(cells) and written == [cell.lstrip("0") for cell in cells]
    return kind == "date" or 2 * len(written) > len(cells)


def _first_cells(reader: Reader) -> dict[int, list[str]]:
    """Some values as text, of each column that is in doubt. One with gaps may begin far down."""
    cells: dict[int, list[str]] = {
        j: [] for j, kind in enumerate(reader.kinds()) if kind not in ("date", "unknown")
    }
    if not cells:
        return cells
    tables = {"X": reader.tables["X"].columns(list(cells), "X")}
    as_text, rows = [ColumnType("category", may_be_missing=True)] * len(cells), 0
    texts = replace(reader, tables=tables, partitions=None).typed(as_text, True)
    for piece in texts.read(_ROWS_AT_ONCE):
        for known, levels in zip(cells.values(), piece.levels, strict=True):
            if not known:
                known += [c for c in levels[:_ROWS_AT_ONCE] if c.lower() not in MISSING_WORDS]
        rows += len(piece.X)
        if all(cells.values()) or rows >= _ROWS_TO_JUDGE:
            break
    return cells
