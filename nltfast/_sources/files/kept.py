"""Columns that go from the files to an output as they are written, beside the rows' results."""

from collections.abc import Iterator, Sequence
from typing import Any

from nltfast._sources.columns import Column, column_position
from nltfast._sources.files.cells import arrow
from nltfast._sources.files.table_file import TableFile


class KeptColumns:
    """They are read apart from the features, so that no cell is ever parsed as a number."""

    def __init__(self, tables: Sequence[TableFile], columns: Sequence[Column]) -> None:
        first = tables[0]
        positions = [
            column_position("keep", c, first.names, first.width, first.place) for c in columns
        ]
        self.names = [first.names[j] if first.names else f"x{j}" for j in positions]
        wanted: Sequence[Column] = self.names if first.names else positions
        self._files = [
            (
                table,
                [column_position("keep", c, table.names, table.width, table.place) for c in wanted],
            )
            for table in tables
        ]
        by_file = ([self._type(table, j) for j in at] for table, at in self._files)
        self.types = [_common_type(types) for types in zip(*by_file, strict=True)]
        self._batches, self._waiting = self.batches(), None

    def batches(self) -> Iterator[Any]:
        """Arrow tables of all rows, from the start."""
        pa = arrow()
        for table, positions in self._files:
            own = [j for j in positions if j not in table.constants] or [0]
            for arrays in table.written(own):
                cells = dict(zip(own, arrays, strict=True))
                for j in table.constants.keys() & positions:
                    cells[j] = pa.repeat(table.constants[j], len(arrays[0]))
                both = zip(positions, self.types, strict=True)
                yield pa.table([cells[j].cast(kind) for j, kind in both], self.names)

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

    @staticmethod
    def _type(table: TableFile, position: int) -> Any:
        pa = arrow()
        if position in table.constants:
            return pa.scalar(table.constants[position]).type
        kind = table.written_type(position)
        if pa.types.is_nested(kind):
            raise ValueError(
                f"Column {position} of {table.path} holds values of type {kind}, which cannot be "
                "kept. Keep a column of text, numbers or dates."
            )
        return kind.value_type if pa.types.is_dictionary(kind) else kind


def _common_type(types: Sequence[Any]) -> Any:
    """Text where the files differ, since it rounds nothing."""
    distinct = set(types) - {arrow().null()}
    return distinct.pop() if len(distinct) == 1 else arrow().string()
