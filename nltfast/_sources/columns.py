"""Which columns of a table are the features, the target and the weight."""

import numbers
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nltfast._sources.column_types import ColumnType
from nltfast._sources.reader import match_names
from nltfast._sources.tables import label_name

Column = str | int
"""A column's name, or its number from 0; negative numbers count from the end."""


class Columns(NamedTuple):
    """Positions in the table. A target that was given as a list stays a tuple."""

    features: tuple[int, ...]
    target: int | tuple[int, ...] | None
    weight: int | None
    types: Sequence[ColumnType] | None = None
    """Of the features, unless all are plain numbers."""

    @property
    def targets(self) -> tuple[int, ...]:
        """The target's positions as a tuple, however many there are."""
        if self.target is None:
            return ()
        return self.target if isinstance(self.target, tuple) else (self.target,)


def choose_columns(
    names: Sequence[str] | None,
    count: int,
    *,
    target: Column | Iterable[Column] | None,
    features: Column | Iterable[Column] | None,
    weight: Column | None,
    place: str,
) -> Columns:
    """Resolve the user's choice against a table of `count` columns, called `place` in messages."""

    def is_list(chosen: object) -> bool:
        is_label = isinstance(chosen, tuple) and label_name(chosen) in (names or ())
        return isinstance(chosen, Iterable) and not isinstance(chosen, str | bytes) and not is_label

    def positions(option: str, chosen: object) -> tuple[int, ...]:
        listed = chosen if is_list(chosen) and isinstance(chosen, Iterable) else [chosen]
        found = tuple(column_position(option, column, names, count, place) for column in listed)
        if not found:
            raise ValueError(f"{option}= is empty. Name at least one column of {place}.")
        if len(set(found)) < len(found):
            raise ValueError(f"{option}= names a column of {place} twice. Name each one once.")
        return found

    targets = () if target is None else positions("target", target)
    weighting = None if weight is None else column_position("weight", weight, names, count, place)
    if features is None:
        inputs = tuple(i for i in range(count) if i not in targets and i != weighting)
    else:
        inputs = positions("features", features)
    if not inputs:
        raise ValueError(
            f"No column of {place} is left as a feature: it has {count} in all. "
            "Check target= and weight=, and that the columns were split as you meant."
        )
    for position in targets:
        if position in inputs:
            raise ValueError(
                f"Column {column_label(names, position)} of {place} is both the target and a "
                "feature. Leave it out of features=."
            )
    if target is None:
        return Columns(inputs, None, weighting)
    return Columns(inputs, targets if is_list(target) else targets[0], weighting)


def column_label(names: Sequence[str] | None, position: int) -> str:
    """A column as a message calls it: by its name, or else by the number that would choose it."""
    if names is not None and names[position]:
        return repr(names[position])
    return f"{position} (counting from 0)"


def column_position(
    option: str, column: object, names: Sequence[str] | None, count: int, place: str
) -> int:
    if isinstance(column, tuple):
        column = label_name(column)
    if isinstance(column, str):
        if re.fullmatch(r"-?[0-9]+", column) and column not in (names or ()):
            column = int(column)
        elif names is None:
            raise ValueError(
                f"{place} has no column names, so {option}={column!r} picks nothing. "
                "Give the column's number: 0 is the first, -1 the last."
            )
        else:
            return match_names([column], names, place)[0]
    if isinstance(column, bool) or not isinstance(column, numbers.Integral):
        raise ValueError(
            f"{option}= takes a column's name or number; got a {type(column).__name__}."
        )
    if not -count <= int(column) < count:
        raise ValueError(
            f"{option}={int(column)} is outside the {count} column(s) of {place}. "
            f"Columns are numbered 0 to {count - 1}, and -1 is the last."
        )
    return int(column) % count
