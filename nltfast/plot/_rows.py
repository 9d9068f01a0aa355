"""The rows that a picture shows."""

from typing import Any

from nltfast._model.fitted import Fitted
from nltfast._passes.classes import class_numbers, with_signs
from nltfast._passes.runner import Execution, running
from nltfast._passes.sample import SampleRows, thinned
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array

_MOST_POINTS = 5000


def sample_rows(fitted: Fitted, X: Any, y: Any, mapped: bool = True) -> tuple[Array, Array]:
    """The inputs, or else the columns of complete rows, with labels as their classes' numbers."""
    schema, reader = fitted.schema_of_rows, open_labelled(X, y)
    if mapped or schema.maps is None:
        reader = schema.matched(reader, with_target=True)
    else:
        reader = schema.matched_columns(reader, with_target=True)
        drops = reader.drops_missing or schema.maps.missing != "error"
        reader = reader.typed(schema.maps.types, drops)
    with running(reader, Execution(progress=False)) as runner:
        if not runner.rows():
            raise ValueError("X has no rows to draw. Pass at least one.")
        if fitted.classes is not None:
            runner = with_signs(runner, fitted.classes)
        # With a tenth more than are shown, chance does not leave too few.
        rows = runner.run(SampleRows(1.1 * _MOST_POINTS / runner.rows(), 0))
    y = rows.y[:, 0] if fitted.classes is None else class_numbers(rows.y)
    return thinned(rows.X, _MOST_POINTS), thinned(y, _MOST_POINTS)
