"""The rows that a picture shows."""

from typing import Any

import numpy as np

from nltfast._model.fitted import Fitted
from nltfast._passes.classes import class_numbers
from nltfast._passes.engines import Threads
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array

_MOST_POINTS = 5000


def sample_rows(fitted: Fitted, X: Any, y: Any, mapped: bool = True) -> tuple[Array, Array]:
    """The inputs, or else the columns of complete rows, with labels as their classes' numbers."""
    schema, reader = fitted.schema, open_labelled(X, y)
    if fitted.classes is not None:  # Its y is one column, however many scores it has.
        schema = schema._replace(target_shape=(), target_names=None)
    if mapped or schema.maps is None:
        reader = schema.matched(reader, with_target=True)
    else:
        reader = schema.matched_columns(reader, with_target=True)
        drops = reader.drops_missing or schema.maps.missing != "error"
        reader = reader.typed(schema.maps.types, drops)
    target: Any = "numbers" if fitted.classes is None else "signs"
    spec = BlockSpec(reader.names, reader.drops_missing, target, fitted.classes)
    random, kept = np.random.default_rng(0), np.empty((0, reader.width + 2))
    for block in Threads(reader).blocks(spec):
        y = block.y if fitted.classes is None else class_numbers(block.y)
        # The rows with the lowest lots are a fair sample, however the source is sorted.
        kept = np.vstack([kept, np.column_stack([block.X, y, random.random(len(y))])])
        if len(kept) > _MOST_POINTS:
            kept = kept[np.argpartition(kept[:, -1], _MOST_POINTS)[:_MOST_POINTS]]
    if not len(kept):
        raise ValueError("X has no rows to draw. Pass at least one.")
    return np.ascontiguousarray(kept[:, :-2]), kept[:, -2]
