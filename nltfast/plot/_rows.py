"""The model and the rows that a picture is given, checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from nltfast._model.fitted import Fitted
from nltfast._model.model import Model
from nltfast._passes.classes import class_numbers
from nltfast._passes.engines import Threads, rows_for
from nltfast._sources.blocks import Block, BlockSpec
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array

_MOST_POINTS = 5000


def fitted_of(model: Model) -> Fitted:
    if not isinstance(model, Model):
        raise ValueError(
            f"model must be a Model, such as a learner's result or a sweep's best; "
            f"got {type(model).__name__}."
        )
    return model._fitted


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
        reader = schema.maps.with_types(reader, drops)
    target: Any = "numbers" if fitted.classes is None else "signs"
    spec = BlockSpec(reader.names, reader.drops_missing, target, fitted.classes)
    random, rows = np.random.default_rng(0), rows_for(reader, 1, 1)
    kept = np.empty((0, reader.width + 2))

    def with_lots(block: Block) -> Array:
        y = block.y if fitted.classes is None else class_numbers(block.y)
        return np.column_stack([block.X, y, random.random(len(y))])

    for block in Threads(reader, 1).blocks(spec, rows):
        # The rows with the lowest lots are a fair sample, however the source is sorted.
        kept = np.vstack([kept, with_lots(block)])
        if len(kept) > _MOST_POINTS:
            kept = kept[np.argpartition(kept[:, -1], _MOST_POINTS)[:_MOST_POINTS]]
    if not len(kept):
        raise ValueError("X has no rows to draw. Pass at least one.")
    return kept[:, :-2], kept[:, -2]


def target_name(fitted: Fitted) -> str:
    """With three or more classes, the targets' names are the labels."""
    names = fitted.schema.target_names or ()
    return names[0] if len(names) == 1 else "y"
