"""The user's own Φ: a function from a block of rows to a block of inputs."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._design.maps.inputs import InputMaps, Unseen, with_inputs
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.column_types import ColumnType
from nltfast._sources.containers import as_table
from nltfast._sources.reader import Piece, Reader
from nltfast._support.arrays import Array

_TRIAL_ROWS, _KEPT_ROWS = 64, 3
# Two calls on the same rows may differ by this share of an input's size, as float32 might.
_SAME = 1e-5
_SHAPE = "It must return an array of numbers with a row for each row that it gets."


@dataclass(frozen=True, eq=False)
class FunctionMaps(InputMaps):
    function: Callable[[Array], Any]
    dated: tuple[bool, ...]
    column_names: tuple[str, ...] | None
    missing: str
    names: tuple[str, ...] = ()
    example: tuple[Any, Any] = ((), ())
    """A few training rows and their inputs, as lists, by which `load` knows the function."""

    @property
    def types(self) -> tuple[ColumnType, ...]:
        return tuple(ColumnType("date" if dated else "number") for dated in self.dated)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.names

    def tried_on(self, typed: Reader) -> "FunctionMaps":
        """With the inputs that the first complete rows show it to have."""
        start = 0
        for piece in typed.read(_TRIAL_ROWS):
            if len(complete := _complete_rows(piece)):
                break
            start += len(piece.X)
        else:
            raise ValueError("The data has no complete rows. At least one is needed.")
        X, rows = piece.X[complete], start + complete
        inputs, names = self._call(X, rows, "")
        half = max(len(X) // 2, min(len(X), 2))
        if not _agree(self._call(X[:half], rows[:half], "")[0], inputs[:half]):
            raise ValueError(
                "The maps function gives other inputs for the same rows in another block, so no "
                "model could score new rows. Make each row's result depend on that row alone: "
                "compute a mean or a scale beforehand, and draw nothing at random."
            )
        names = names or tuple(f"z{j}" for j in range(inputs.shape[1]))
        example = X[:_KEPT_ROWS].tolist(), inputs[:_KEPT_ROWS].tolist()
        return dataclasses.replace(self, names=names, example=example)

    def require_same_function(self) -> None:
        X, inputs = map(np.array, self.example)
        if not _agree(self._call(X, np.arange(len(X)), " of the training data")[0], inputs):
            raise ValueError(
                "The maps function gives other inputs than it did in the fit. Pass the function "
                "that the model was fitted with."
            )

    def apply(self, piece: Piece, start: int, place: str, unseen: Unseen) -> Piece:
        inputs = np.full((len(piece.X), len(self.names)), np.nan)
        if len(complete := _complete_rows(piece)):
            inputs[complete] = self._call(piece.X[complete], start + complete, place)[0]
        return with_inputs(piece, inputs)

    def on_grid(self, X: Array) -> Array:
        return self._call(X, np.arange(len(X)), " of the picture's grid", finite=False)[0]

    def typed(self, reader: Reader) -> Reader:
        """Always with types, so that a gap is refused by its column before the function runs."""
        return reader.typed(self.types, reader.drops_missing or self.missing == "drop")

    def _call(
        self, X: Array, rows: Array, place: str, finite: bool = True
    ) -> tuple[Array, tuple[str, ...] | None]:
        """The inputs of X, and their names if it gives any. `rows` number X for messages."""
        where = f"rows {rows[0]} to {rows[-1]}{place}"
        try:
            with np.errstate(all="ignore"):  # What is not finite is reported below, by its row.
                result = self.function(X.copy())
        except Exception as error:
            raise ValueError(
                f"The maps function failed on {where}, with {type(error).__name__}: {error}. "
                f"It gets them as a float64 array of shape {X.shape}."
            ) from error
        if result is None or getattr(result, "shape", None) == ():
            raise ValueError(f"The maps function returned {result} for {where}. {_SHAPE}")
        try:
            table = as_table(result, "The result")
            inputs = BlockSpec(None, False, "none").numbers(
                table.rows(slice(None)), "The result", 0
            )
        except ValueError as error:
            raise ValueError(f"The maps function failed on {where}. {error} {_SHAPE}") from None
        shape, inputs = inputs.shape, inputs[:, None] if inputs.ndim == 1 else inputs
        if inputs.shape != (len(X), len(self.names) or max(inputs.shape[-1], 1)):
            wanted = f"({len(X)}, {len(self.names) or 'inputs'})"
            raise ValueError(
                f"The maps function returned shape {shape} for {where}, and not {wanted}. {_SHAPE}"
            )
        for row, column in np.argwhere(~np.isfinite(inputs))[:1] if finite else ():
            value = "NaN" if np.isnan(inputs[row, column]) else "infinity"
            raise ValueError(
                f"The maps function returned {value} for row {rows[row]}{place}, in its column "
                f"{column}. Make it finite for all rows, or remove such rows."
            )
        return inputs, table.names


def _agree(a: Array, b: Array) -> bool:
    return a.shape == b.shape and bool((np.abs(a - b) <= _SAME * np.abs(b).max(axis=0)).all())


def _complete_rows(piece: Piece) -> Array:
    return np.flatnonzero(~np.isnan(piece.X).any(axis=1))
