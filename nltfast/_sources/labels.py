"""When columns are matched by their labels, and when by position."""

from collections.abc import Sequence
from typing import Any

from nltfast._sources.containers import as_table
from nltfast._sources.reader import match_names
from nltfast._sources.tables import Labels, are_positions


def positions_by_label(wanted: Labels, present: Labels, place: str) -> list[int] | None:
    """Where each wanted column is, or None if the labels do not say.

    Labels of one kind, text or numbers, must be found. Those of two kinds count only if all are
    found, and so do 0, 1, 2 and so on, which a frame has if nobody gave it labels.
    """
    if not wanted or not present or (are_positions(wanted) and are_positions(present)):
        return None
    names, others = list(map(str, wanted)), list(map(str, present))
    numbered = are_positions(wanted) or are_positions(present)
    alike = isinstance(wanted[0], str) == isinstance(present[0], str)
    if set(names) <= set(others) or (alike and not numbered):
        return match_names(names, others, place)
    return None


def terms_by_label(table: Any, source: Any) -> Any:
    """A frame given as `terms`, with its columns in the order of the inputs or of X's columns.

    `source` is a reader or a schema.
    """
    if not hasattr(table, "columns") and not isinstance(table, dict):
        return table
    given = as_table(table, "terms")
    choices = [source.labels]
    if source.maps:
        choices.append(source.maps.column_names or source.number_labels)
    fitting = [labels for labels in choices if len(labels) == given.shape[1]]
    wanted = max(fitting, key=lambda labels: _shared(labels, given.labels), default=())
    if _shared(wanted, given.labels):
        order = positions_by_label(wanted, given.labels, "terms")
        given = given.columns(order, "terms") if order else given
    return given.rows(slice(None))


def _shared(labels: Sequence[object], others: Sequence[object]) -> int:
    ours, theirs = ({str(label).casefold() for label in each} for each in (labels, others))
    return len(ours & theirs)
