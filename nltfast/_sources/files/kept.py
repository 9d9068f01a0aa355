"""Columns that go from the files to an output as they are written, beside the rows' results."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from nltfast._sources.arrow import arrow
from nltfast._sources.columns import Column
from nltfast._sources.files.table import Files
from nltfast._sources.files.table_file import TableFile


class KeptColumns:
    """They are read apart from the features, so that no cell is ever parsed as a number."""

    def __init__(self, whole: Files, columns: Sequence[Column]) -> None:
        positions = [whole.position("keep", column) for column in columns]
        self.names = [whole.names[j] if whole.names else f"x{j}" for j in positions]
        self._files = [(file, [whole.locate(file, j) for j in positions]) for file in whole.files]
        by_file = ([_type(file, j) for j in at] for file, at in self._files)
        self.types = [_common_type(types) for types in zip(*by_file, strict=True)]
        self._batches, self._waiting = self.batches(), None

    def batches(self) -> Iterator[Any]:
        """Arrow tables of all rows, from the start."""
        pa = arrow()
        for file, positions in self._files:
            constants = file.constants
            for columns, places, _ in file.batches(sorted(positions - constants.keys()), 1 << 14):
                # A copy, since the next batch may take the place of this one.
                cells = {j: copy.copy(columns[j]) for j in positions - constants.keys()}
                cells |= {j: pa.repeat(value, len(places)) for j, value in constants.items()}
                arrays = [cells[j] for j in positions]
                table = pa.table(arrays, self.names)
                yield table.cast(pa.schema(zip(self.names, self.types, strict=True)))

    def take(self, rows: int) -> Any:
        """The next rows."""
        parts: list[Any] = [] if self._waiting is None else [self._waiting]
        while sum(map(len, parts)) < rows:
            part = next(self._batches, None)
            if part is None:
                raise self._files[-1][0].changed()
            parts.append(part)
        joined = arrow().concat_tables(parts)
        self._waiting = joined.slice(rows)
        return joined.slice(0, rows)


def _type(file: TableFile, position: int) -> Any:
    pa = arrow()
    if position in file.constants:
        return pa.scalar(file.constants[position]).type
    kind = pa.field("", file.types[position]).type
    if pa.types.is_nested(kind):
        raise ValueError(
            f"Column {position} of {file.path} holds values of type {kind}, which cannot be "
            "kept. Keep a column of text, numbers or dates."
        )
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _common_type(types: Sequence[Any]) -> Any:
    """Text where the files differ, since it rounds nothing."""
    distinct = set(types) - {arrow().null()}
    return distinct.pop() if len(distinct) == 1 else arrow().string()
