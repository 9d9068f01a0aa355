"""NumPy's .npy files. Never mapped: a map grows with the file, and crashes if that is cut."""

import math
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from nltfast._sources.columns import Columns
from nltfast._sources.files.table_file import Kind, TableFile, bounded_rows, used_columns
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array

_KINDS: dict[str, Kind] = {"f": "real", "i": "whole", "u": "whole", "b": "bool"}


class NpyFile(TableFile):
    length: int

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            with path.open("rb") as file:
                if npy_format.read_magic(file) == (1, 0):
                    head = npy_format.read_array_header_1_0(file)
                else:
                    head = npy_format.read_array_header_2_0(file)
                self._start = file.tell()
        except (ValueError, TypeError, SyntaxError, TokenError):
            raise ValueError(
                f"{path} is damaged, or is no .npy file. Write it again with numpy.save."
            ) from None
        shape, self._by_column, self._dtype = head
        if len(shape) not in (1, 2) or self._dtype.kind not in _KINDS:
            raise ValueError(
                f"{path} holds an array of shape {shape} and type {self._dtype}. "
                "Save real numbers, in one or two dimensions."
            )
        expected = self._start + math.prod(shape) * self._dtype.itemsize
        if self.size != expected:
            cause = "is cut short" if self.size < expected else "holds more than one array"
            raise ValueError(
                f"{path} {cause}: it has {self.size} bytes, and its header promises {expected}. "
                "Write it again."
            )
        self.length, self.width = shape[0], math.prod(shape[1:])
        self.kinds = (_KINDS[self._dtype.kind],) * self.width

    def read(self, columns: Columns, rows: int, skip: int) -> Iterator[tuple[Piece, Array]]:
        for block, start in self._blocks(used_columns(columns), rows, skip):
            places = np.arange(start, start + len(block))
            yield self._convert(block, columns, places), places

    def _convert(self, block: Array, columns: Columns, places: Array) -> Piece:
        if columns.types is None:
            return _cut(block, columns)
        X, levels = self.typed_features(columns, places, lambda position, _: block[:, position])
        return _cut(block, columns)._replace(X=X, levels=levels)

    def cells(self, position: int) -> Iterator[object]:
        if self.kinds[position] == "whole":
            for block, _ in self._blocks([position], self.length, 0):
                yield from block[:, position].tolist()

    def float_type(self, position: int) -> Any:
        return self._dtype if self._dtype.kind == "f" and self._dtype.itemsize < 8 else np.float64

    def _blocks(self, used: list[int], rows: int, skip: int) -> Iterator[tuple[Array, int]]:
        """Views of one buffer, each with the number of its first row."""
        rows = bounded_rows(rows, max(8, self._dtype.itemsize) * self.width)
        shape = (min(rows, self.length), self.width)
        buffer = np.empty(shape, self._dtype, order="F" if self._by_column else "C")
        with self.path.open("rb") as file:
            for start in range(skip, self.length, rows):
                block = buffer[: self.length - start]
                if self._by_column:
                    for column in used:
                        self._fill(block[:, column], file, column * self.length + start)
                else:
                    self._fill(block, file, start * self.width)
                yield block, start

    def _fill(self, values: Array, file: BufferedReader, first_item: int) -> None:
        file.seek(self._start + first_item * self._dtype.itemsize)
        if file.readinto(values.view(np.uint8).data) != values.nbytes:
            raise self.changed()


def _cut(block: Array, columns: Columns) -> Piece:
    y = None
    if isinstance(columns.target, tuple):
        y = _floats(block, columns.target)
    elif columns.target is not None and block.dtype.kind == "f":
        y = _floats(block, columns.targets)[:, 0]
    elif columns.target is not None:
        y = block[:, columns.target].astype(block.dtype.newbyteorder("="))
    weight = None if columns.weight is None else _floats(block, [columns.weight])[:, 0]
    return Piece(_floats(block, columns.features), y, weight)


def _floats(block: Array, positions: Sequence[int]) -> Array:
    run = range(positions[0], positions[-1] + 1)
    # A slice is copied several times faster than a list of columns.
    chosen = block[:, run.start : run.stop] if list(run) == list(positions) else block[:, positions]
    with np.errstate(over="ignore"):
        return np.array(chosen, dtype=np.float64, order="C")
