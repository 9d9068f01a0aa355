"""NumPy's .npy files. Never mapped: a map grows with the file, and crashes if that is cut."""

import math
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from nltfast._sources.column_types import ColumnType
from nltfast._sources.files.table_file import Batch, Storage, TableFile, bounded_rows
from nltfast._support.arrays import Array

_STORAGE: dict[str, Storage] = {"f": "real", "i": "whole", "u": "whole", "b": "bool"}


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
        if len(shape) not in (1, 2) or self._dtype.kind not in _STORAGE:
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
        self.length, width = shape[0], math.prod(shape[1:])
        self.storage, self.types = [_STORAGE[self._dtype.kind]] * width, [self._dtype.name] * width

    def batches(self, positions: Sequence[int], rows: int = 4096, skip: int = 0) -> Iterator[Batch]:
        """Views of one buffer."""
        width, native = len(self.types), self._dtype.newbyteorder("=")
        rows = bounded_rows(rows, max(8, native.itemsize) * width)
        order: Any = "F" if self._by_column else "C"
        buffer = np.empty((min(rows, self.length), width), self._dtype, order)
        with self.path.open("rb") as file:
            for start in range(skip, self.length, rows):
                block = buffer[: self.length - start]
                if self._by_column:
                    for column in positions:
                        self._fill(block[:, column], file, column * self.length + start)
                else:
                    self._fill(block, file, start * width)
                places = np.arange(start, start + len(block))
                yield Batch(block.astype(native, copy=False).T, places)

    def _fill(self, values: Array, file: BufferedReader, first_item: int) -> None:
        file.seek(self._start + first_item * self._dtype.itemsize)
        if file.readinto(values.view(np.uint8).data) != values.nbytes:
            raise self.changed()

    def _numbers(self, batch: Batch, positions: Sequence[int]) -> Array:
        if self.na_values:
            return super()._numbers(batch, positions)
        run = range(positions[0], positions[-1] + 1)
        # A slice is copied several times faster than a list of columns.
        chosen = slice(run.start, run.stop) if list(run) == list(positions) else positions
        with np.errstate(over="ignore"):
            return np.array(batch.columns.T[:, chosen], dtype=np.float64, order="C")

    def _column(self, batch: Batch, position: int, wanted: ColumnType) -> Array:
        return batch.columns[position]

    def _labels(self, batch: Batch, position: int) -> Array:
        if self._dtype.kind == "f":
            return self._numbers(batch, [position])[:, 0]
        return batch.columns[position].copy()
