"""Values that no fit takes, refused here because only a file can name their line."""

import numpy as np

from nltfast._sources.columns import Columns
from nltfast._sources.files.table_file import TableFile, as_tuple
from nltfast._sources.reader import Piece
from nltfast._sources.roles import ROLES
from nltfast._support.arrays import Array


def check_values(
    table: TableFile, columns: Columns, piece: Piece, places: Array, drops_missing: bool
) -> None:
    """Refuse the first infinity, wrong sign or unwanted missing cell, by its place."""
    faults: list[tuple[int, int, object]] = []
    fills_gaps = any(each.may_be_missing for each in columns.types or ())
    for role, values in {"X": piece.X, **piece.roles}.items():
        positions = columns.features if role == "X" else as_tuple(columns.roles[role])
        takes_gaps = drops_missing or (fills_gaps and role == "X")
        if values.dtype == object:
            bad = (values == None) & (not takes_gaps)  # noqa: E711
        else:
            bad = np.isinf(values) if takes_gaps else ~np.isfinite(values)
        if role == "weight":
            bad |= values < 0
        elif role != "X" and ROLES[role].is_positive:
            bad |= values <= 0
        if bad.any():
            row, at = divmod(int(bad.argmax()), len(positions))
            faults.append((row, positions[at], values.reshape(len(values), -1)[row, at]))
    if not faults:
        return
    row, column, value = min(faults, key=lambda fault: fault[:2])
    if value is None or value != value:
        problem = 'the value is missing. Fill it in, or pass missing="drop" to leave out such rows.'
        if column in columns.features:
            problem += ' A fit with missing="indicate" keeps them.'
        problem += table.other_remedy(int(places[row]), column)
    elif value in (np.inf, -np.inf):
        problem = "the value is infinite. Correct it, or remove the row."
    elif column == columns.roles.get("exposure"):
        problem = f"the exposure {value} is not positive. Correct it, or remove the row."
    else:
        problem = f"the weight {value} is negative. Weights must be 0 or more."
    raise ValueError(f"{table.locate(int(places[row]), column)}: {problem}")
