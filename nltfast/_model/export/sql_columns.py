"""A table's columns in SQL, in words that SQLite and DuckDB read alike."""

import math
import re
import sys
from collections.abc import Sequence
from typing import Any

from nltfast._design.maps.columns import Column
from nltfast._design.maps.named import Category, Cycle, Log, Rank
from nltfast._model.spellings import other_numbers, other_texts

_DIGITS = "'0123456789'"
# A fit strips these from a level. They stand as they are, since the two share no escape for them.
_BLANKS = " \t\n\r\N{NO-BREAK SPACE}"
# SQLite has no booleans.
_BITS = {"True": ["1"], "False": ["0"]}


def number(value: float) -> str:
    """With an exponent, without which DuckDB computes in decimals of fixed length."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def plus(value: float) -> str:
    """To stand after an operand. Two minus signs in a row would begin a comment."""
    return f" {'-' if value < 0 else '+'} {number(abs(value))}" if value else ""


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(
            f"SQL cannot hold the NUL character in {text!r}. Rename it, and fit again."
        )
    return mark + text.replace(mark, 2 * mark) + mark


def identifier(name: str) -> str:
    if not name:
        raise ValueError("SQL cannot name a column whose name is empty. Rename it, and fit again.")
    return _quoted(name, '"')


def literal(value: Any) -> str:
    if isinstance(value, bool | int):
        return str(value).upper()
    if isinstance(value, float):
        return number(value)
    return _quoted(value.decode() if isinstance(value, bytes) else value, "'")


def _has_value(x: str) -> str:
    """Neither NULL nor NaN, which DuckDB puts above every number."""
    return f"{x} <= {number(sys.float_info.max)}"


def broken_line(x: str, knots: Sequence[float], values: Sequence[float]) -> str:
    """Linear between the knots, and flat beyond. With no ELSE, a gap gives NULL."""
    cases = [f"WHEN {x} < {number(knots[0])} THEN {number(values[0])}"]
    for k in range(len(knots) - 1):
        slope = (values[k + 1] - values[k]) / (knots[k + 1] - knots[k])
        line = f"({x}{plus(-knots[k])}) * {number(slope)}{plus(values[k])}"
        cases.append(f"WHEN {x} < {number(knots[k + 1])} THEN {line}")
    return f"CASE {' '.join(cases)} WHEN {_has_value(x)} THEN {number(values[-1])} END"


def mapped(name: str, column: Column, place: int) -> str:
    """One of the inputs of a column that is no category."""
    own = column.map
    x = _seconds(name) if column.dated else _double(name)
    has_value = f"{name} IS NOT NULL" if column.dated else _has_value(x)
    if place == own.width:
        return f"CASE WHEN {has_value} THEN 0e0 ELSE 1e0 END"
    if column.mean is not None:
        x = f"CASE WHEN {has_value} THEN {x} ELSE {number(column.mean)} END"
    if isinstance(own, Rank):
        return broken_line(x, own.knots, own.heights)
    if isinstance(own, Cycle):
        angle = f"{number(math.tau / own.period)} * MOD({x}, {number(own.period)})"
        return f"{('SIN', 'COS')[place]}({angle})"
    return f"LN({x})" if isinstance(own, Log) else x


def _double(text: str) -> str:
    return f"CAST({text} AS DOUBLE)"


def _seconds(name: str) -> str:
    """From a date's ISO text, since the two share no function for it. A number stays as it is."""
    text = f"CAST({name} AS VARCHAR)"

    def field(source: str, start: int, length: int = 2) -> str:
        return _double(f"'0' || SUBSTR({source}, {start}, {length})")

    year, day = field(text, 1, 4), _double(f"STRFTIME('%j', DATE(SUBSTR({text}, 1, 10)))")
    leap_days = f"FLOOR(({year} - 1969) / 4) - FLOOR(({year} - 1901) / 100)"
    days = f"({year} - 1970) * 365 + {leap_days} + FLOOR(({year} - 1601) / 400) + {day} - 1"
    # What follows the minutes: seconds with their decimals, and then the zone.
    rest = f"LTRIM(SUBSTR({text}, 17), ':')"
    zone = f"LTRIM({rest}, '.' || {_DIGITS})"
    seconds = _double(f"'0' || SUBSTR({rest}, 1, LENGTH({rest}) - LENGTH({zone}))")
    offset = f"REPLACE(LTRIM({zone}, ' UTCZ'), ':', '')"
    sign = f"CASE SUBSTR({offset}, 1, 1) WHEN '-' THEN -60 ELSE 60 END"
    return (
        f"CASE WHEN {text} LIKE '____-__-__%' THEN ({days}) * 86400 + {field(text, 12)} * 3600 + "
        f"{field(text, 15)} * 60 - {sign} * ({field(offset, 2)} * 60 + {field(offset, 4)}) + "
        f"{seconds} ELSE {_double(name)} END"
    )


def _stripped(name: str) -> str:
    return f"TRIM(CAST({name} AS VARCHAR), '{_BLANKS}')"


def _has_numbers(category: Category) -> bool:
    return all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?", each) for each in category.levels)


def is_gap(name: str, category: Category) -> str:
    """Empty text is one too, and so is NaN among numbers."""
    nan = ", 'nan', '-nan'" * _has_numbers(category)
    return f"COALESCE({_stripped(name)}, '') IN (''{nan})"


def is_among(name: str, category: Category, positions: Sequence[int]) -> str:
    """Whether the column has one of these levels, whatever its type in the database."""
    levels = [category.levels[k] for k in positions]
    by_text = _is_text_among(_stripped(name), levels, set(category.levels))
    if not _has_numbers(category):
        return by_text
    # Each database has its own way to print a number, and SQLite casts any word to 0.
    is_text = f"SUBSTR(TYPEOF({name}), 1, 4) IN ('text', 'VARC', 'ENUM')"
    values = [value for each in levels for value in (float(each), *other_numbers(each))]
    by_number = f"{_double(name)} IN ({', '.join(map(number, values))})"
    return f"CASE WHEN {is_text} THEN {by_text} ELSE {by_number} END"


def _is_text_among(text: str, levels: list[str], taken: set[str]) -> str:
    spellings = [other for each in levels for other in other_texts(each) + _BITS.get(each, [])]
    others = [each for each in spellings if each not in taken]
    test = f"{text} IN ({', '.join(map(literal, levels + others))})"
    # As in a fit, 3.0 and 3.00 are the level 3.
    whole = [literal(f"{each}.") for each in levels if re.fullmatch(r"-?\d+", each)]
    with_zeros = f"{text} LIKE '%0' AND RTRIM({text}, '0') IN ({', '.join(whole)})"
    return f"({test} OR {with_zeros})" if whole else test
