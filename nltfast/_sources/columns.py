"""Which columns of a table are the features, and which play the other roles."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nltfast._sources.column_types import ColumnType
from nltfast._sources.reader import match_names
from nltfast._sources.roles import ROLES
from nltfast._sources.tables import Labels, label_name

Column = str | int
"""A column's name, or its number from 0; negative numbers count from the end."""


class Columns(NamedTuple):
    """Positions in the table."""

    features: tuple[int, ...]
    roles: Mapping[str, Any]
    """By their names in `ROLES`. A target that was given as a list stays a tuple."""
    types: Sequence[ColumnType] | None = None
    """Of the features, unless all are plain numbers."""

    @property
    def target(self) -> int | tuple[int, ...] | None:
        return self.roles.get("y")

    @property
    def targets(self) -> tuple[int, ...]:
        """The target's positions as a tuple, however many there are."""
        if self.target is None:
            return ()
        return self.target if isinstance(self.target, tuple) else (self.target,)


def is_several(given: Any) -> bool:
    """For an option that takes one value, which may be text, or a list of them."""
    return isinstance(given, Iterable) and not isinstance(given, str | bytes)


def as_list(given: Any) -> list[Any]:
    return list(given) if is_several(given) else [given]


def choose_columns(
    names: Sequence[str] | None,
    count: int,
    *,
    target: Column | Iterable[Column] | None,
    features: Column | Iterable[Column] | None,
    place: str,
    exclude: Column | Iterable[Column] | None = None,
    index_columns: int = 0,
    number_labels: Labels = (),
    **others: Column | None,
) -> Columns:
    """Resolve the user's choice against a table of `count` columns, called `place` in messages.

    `others` are the columns of further roles. The two other options are those of a `Table`.
    """

    def is_list(chosen: object) -> bool:
        is_label = isinstance(chosen, tuple) and label_name(chosen) in (names or ())
        return is_several(chosen) and not is_label

    def listed(chosen: Any) -> Iterable[Any]:
        return chosen if is_list(chosen) else [chosen]

    def position(option: str, column: Any) -> int:
        return column_position(option, column, names, count, place, number_labels)

    def positions(option: str, chosen: Any) -> tuple[int, ...]:
        found = tuple(position(option, each) for each in listed(chosen))
        if not found:
            raise ValueError(f"{option}= is empty. Name at least one column of {place}.")
        if len(set(found)) < len(found):
            raise ValueError(f"{option}= names a column of {place} twice. Name each one once.")
        return found

    targets = () if target is None else positions("target", target)
    given = {role: column for role, column in others.items() if column is not None}
    roles = {role: position(ROLES[role].option, column) for role, column in given.items()}
    excluded = set() if exclude is None else {position("exclude", each) for each in listed(exclude)}
    if features is None:
        taken = {*targets, *roles.values(), *excluded}
        unused = tuple(i for i in range(count) if i not in taken)
        inputs = tuple(i for i in unused if i >= index_columns) or unused
    else:
        inputs = tuple(i for i in positions("features", features) if i not in excluded)
    if not inputs:
        raise ValueError(
            f"No column of {place} is left as a feature: it has {count} in all. "
            "Check target=, weight= and exclude=, and that the columns were split as you meant."
        )
    for both in set(targets) & set(inputs):
        raise ValueError(
            f"Column {column_label(names, both)} of {place} is both the target and a "
            "feature. Leave it out of features=."
        )
    if target is None:
        return Columns(inputs, roles)
    return Columns(inputs, {"y": targets if is_list(target) else targets[0], **roles})


def column_label(names: Sequence[str] | None, position: int) -> str:
    """A column as a message calls it: by its name, or else by the number that would choose it."""
    if names is not None and names[position]:
        return repr(names[position])
    return f"{position} (counting from 0)"


def column_position(
    option: str,
    column: object,
    names: Sequence[str] | None,
    count: int,
    place: str,
    number_labels: Labels = (),
) -> int:
    if (
        isinstance(column, numbers.Real)
        and column in number_labels
        and number_labels.index(column) != column
    ):
        if column in range(-count, count):
            raise ValueError(
                f"{option}={column} may mean the column at that position or the one with that "
                "label. Give the columns text names, as with .rename(columns=str)."
            )
        return number_labels.index(column)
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
