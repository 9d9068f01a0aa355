"""The user's own Φ: a function from a block of rows to a block of inputs."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._design.maps.inputs import InputMaps, Unseen
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.column_types import ColumnType
from nltfast._sources.containers import as_table
from nltfast._sources.reader import Piece, Reader
from nltfast._support.arrays import Array

_TRIAL_ROWS, _EXAMPLE_ROWS = 64, 8
# A value that so many rows share is a level, and tells of none of them.
_SHARED = 3
# The grid of made-up rows, as a share of a column's range. It is no round number, as data may be.
_STEP = 0.0537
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
    """Made-up rows and their inputs, as lists, by which `load` knows the function."""
    training_example: tuple[Any, ...] = ()
    """What a model of release 0.2 has in its place."""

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
            complete = _complete_rows(piece)
            if len(complete):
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
        return dataclasses.replace(self, names=names)._with_example(X)

    def without_training_rows(self) -> "FunctionMaps":
        if not self.training_example:
            return self
        return self._with_example(np.array(self.training_example[0]))

    def _with_example(self, X: Array) -> "FunctionMaps":
        """Of rows that are like those of X, and are none of them."""
        between = _made_up(X)
        on_levels = _on_levels(between, X)
        is_new = ~(on_levels[:, None] == np.vstack([X, between])).all(axis=2).any(axis=1)
        # A function that looks its inputs up may take nothing but levels that it knows.
        for rows in (np.vstack([between, on_levels[is_new]]), on_levels[is_new], on_levels):
            inputs = self._tried(rows)
            if not np.isnan(inputs).all():
                break
        example = rows.tolist(), inputs.tolist()
        return dataclasses.replace(self, example=example, training_example=())

    def _tried(self, X: Array) -> Array:
        """NaN where the function fails, as it may on rows that are made up."""
        inputs = np.full((len(X), len(self.names)), np.nan)
        if len(X):
            with contextlib.suppress(ValueError):
                inputs = self._call(X, np.arange(len(X)), "", finite=False)[0]
        return np.where(np.isfinite(inputs), inputs, np.nan)

    def require_same_function(self) -> None:
        X, inputs = map(np.array, self.training_example or self.example)
        if not _agree(self._tried(X), inputs):
            raise ValueError(
                "The maps function gives other inputs than it did in the fit. Pass the function "
                "that the model was fitted with."
            )

    def apply(self, piece: Piece, start: int, place: str, unseen: Unseen) -> Piece:
        inputs = np.full((len(piece.X), len(self.names)), np.nan)
        complete = _complete_rows(piece)
        if len(complete):
            inputs[complete] = self._call(piece.X[complete], start + complete, place)[0]
        return Piece(inputs, piece.roles)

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
            cells = table.rows(slice(None))
            inputs = BlockSpec(None, False, "none").numbers(cells, "The result", 0)
        except ValueError as error:
            raise ValueError(f"The maps function failed on {where}. {error} {_SHAPE}") from None
        shape, inputs = inputs.shape, inputs[:, None] if inputs.ndim == 1 else inputs
        if inputs.shape != (len(X), len(self.names) or max(inputs.shape[-1], 1)):
            wanted = f"({len(X)}, {len(self.names) or 'inputs'})"
            raise ValueError(
                f"The maps function returned shape {shape} for {where}, and not {wanted}. {_SHAPE}"
            )
        if finite and not np.isfinite(inputs).all():
            row, column = np.argwhere(~np.isfinite(inputs))[0]
            value = "NaN" if np.isnan(inputs[row, column]) else "infinity"
            raise ValueError(
                f"The maps function returned {value} for row {rows[row]}{place}, in its column "
                f"{column}. Make it finite for all rows, or remove such rows."
            )
        return inputs, table.names


def _made_up(X: Array) -> Array:
    """Rows about the middle of X. They lie on a coarse grid, so that no row can be worked out."""
    low, mean, high = X.min(axis=0), X.mean(axis=0), X.max(axis=0)
    shares = np.random.default_rng(0).uniform(-0.8, 0.8, (_EXAMPLE_ROWS, X.shape[1]))
    rows = mean + shares * np.where(shares < 0, mean - low, high - mean)
    width = np.where(high > low, high - low, np.abs(mean))
    step = np.ldexp(_STEP, np.frexp(width)[1])
    return (np.floor(rows / step) + 0.5) * step


def _on_levels(rows: Array, X: Array) -> Array:
    """The same, with levels or whole numbers in the columns where X has those."""
    rows = np.where((np.round(X) == X).all(axis=0), np.round(rows), rows)
    ordered = np.sort(X, axis=0)
    shared = ordered[_SHARED - 1 :] == ordered[: 1 - _SHARED]
    for j in np.flatnonzero(shared.any(axis=0)):
        levels = np.unique(ordered[_SHARED - 1 :, j][shared[:, j]])
        rows[:, j] = np.resize(levels, len(rows))
    return rows


def _agree(a: Array, b: Array) -> bool:
    tolerance = _SAME * np.abs(np.nan_to_num(b)).max(axis=0)
    return a.shape == b.shape and bool(np.isclose(a, b, 0, tolerance, equal_nan=True).all())


def _complete_rows(piece: Piece) -> Array:
    return np.flatnonzero(~np.isnan(piece.X).any(axis=1))
