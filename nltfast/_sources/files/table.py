"""Several files as one table. Opening it looks only at the head of each."""

import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nltfast._sources.column_types import ColumnKind, first_known, kind_of
from nltfast._sources.columns import as_list, column_position, loose_name, match_names
from nltfast._sources.files.dialect import NoRows, is_word, storage_of
from nltfast._sources.files.finding import (
    FOREIGN_TABLES,
    Partition,
    binary_format,
    find_files,
    is_part,
)
from nltfast._sources.files.npy import NpyFile
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.parquet import ParquetFile
from nltfast._sources.files.table_file import TableFile
from nltfast._sources.files.text import TextFile
from nltfast._sources.tables import Table
from nltfast._support.atomic import PathLike

_NO_TEXT = (*FOREIGN_TABLES, ".json", ".tar", ".tgz", ".h5", ".hdf5", ".mat", ".pkl")


class Files(Table):
    """It has the first file's columns, then its partitions', then those of only later files."""

    spools = True
    """Whether parsed text is kept for later passes."""

    def __init__(self, entries: Sequence[PathLike], options: FileOptions) -> None:
        self.options, found = options, find_files(entries)
        self.files: list[TableFile] = []
        for path, _ in found:
            try:
                self.files.append(_open(path, options))
            except NoRows:
                if not is_part(path) or (not self.files and path == found[-1][0]):
                    raise
        self.first = first = self.files[0]
        self.role = str(first.path)
        self.spare_columns = set(range(first.index_columns))
        self._add_partitions(dict(found))
        for file in self.files:
            for column, words in options.na_values:
                given = ("na_values", column, file.names, file.width, str(file.path))
                marked = range(file.width) if column is None else [column_position(*given)]
                file.na_values |= dict.fromkeys(marked, words)
        known = set(map(loose_name, first.names or ()))
        self._later = {
            loose_name(name): (name, file.path)
            for file in reversed(self.files if first.names else [])
            for name in (file.names or ())[file.index_columns :]
            if loose_name(name) not in known
        }
        self.names = first.names and (*first.names, *(name for name, _ in self._later.values()))
        self.shape = (0, first.width + len(self._later))

    def _add_partitions(self, partitions: dict[Path, Partition]) -> None:
        by_file = [partitions[file.path] for file in self.files]
        for name in dict.fromkeys(itertools.chain(*by_file)):
            cells = [partition.get(name) for partition in by_file]
            values = [cell for cell in dict.fromkeys(cells) if cell is not None]
            words = list(map(str, values))
            storage, kind = storage_of(words), kind_of(values)
            if any(map(is_word, words)):  # A word among numbers is no slip, as it may be in a file.
                storage, kind = "text", "date" if kind == "date" else "category"
            lacking = [
                (file, cell)
                for file, cell in zip(self.files, cells, strict=True)
                if name.casefold() not in map(str.casefold, file.names or ())
            ]
            if len(lacking) == len(cells) and len(set(cells)) == 1:
                if self.first.names is None:
                    continue  # No name could ever choose it.
                self.spare_columns = {*self.spare_columns, self.first.width}
            for file, cell in lacking:
                file.add_constant(name, cell, storage, kind)

    def position(self, option: str, column: Any) -> int:
        """-1 is the last column of the first file itself."""
        added = self.width - len(self.first.types)
        if added and re.fullmatch(r"-[0-9]+", str(column)):
            column = int(column) - added
        return super().position(option, column)

    def locate(self, file: TableFile, which: Any) -> Any:
        """The same column or columns in one file: by name, or by position where none has names."""
        first, positions = self.first, as_list(which)
        if max(positions, default=0) >= first.width:
            name, path = list(self._later.values())[max(positions) - first.width]
            raise ValueError(
                f"{path} has the column {name!r}, which {first.path} lacks. Add it there, leave "
                "it out with exclude=, or name the others with features=."
            )
        if (file.names, file.width) == (first.names, first.width):
            return which
        if first.names and file.names:
            found = match_names([first.names[j] for j in positions], file.names, str(file.path))
            return found[0] if isinstance(which, int) else found
        if first.names or file.names:
            named, bare = (first, file) if first.names else (file, first)
            raise ValueError(
                f"{named.path} has column names, but {bare.path} has none. Give all files a "
                "header, or none; header= settles it where the first line was misjudged."
            )
        raise ValueError(
            f"{file.path} has {file.width} column(s), but {first.path} has {first.width}. "
            "Files without column names must have the same columns."
        )

    def kind(self, column: int) -> ColumnKind:
        files = self.files if column < self.first.width else []
        return first_known(file.kind(self.locate(file, column)) for file in files)

    def cells(self, column: int) -> Iterator[object]:
        for file in self.files:
            yield from itertools.chain.from_iterable(file.runs(self.locate(file, column)))

    def split(self) -> Iterator["Files"]:
        """Each file alone, with the same columns. A worker keeps nothing between passes."""
        for file in self.files:
            part = copy.copy(self)
            part.files, part.spools = [file], False
            yield part


def _open(path: Path, options: FileOptions) -> TableFile:
    binary, suffix = binary_format(path), path.suffix.lower()
    if not path.stat().st_size:
        raise NoRows(f"{path} is empty. Write it again, or leave it out.")
    if binary:
        return NpyFile(path) if binary == "npy" else ParquetFile(path)
    if suffix == ".npz":
        raise ValueError(
            f"{path} is a .npz file, which cannot be scanned. Save a table as CSV, Parquet or "
            ".npy. A summary is fitted with no target."
        )
    if suffix in _NO_TEXT:
        raise ValueError(
            f"{path} is a {suffix} file, which cannot be scanned. Save the table as CSV, Parquet "
            f"or .npy, or leave it out with a glob such as {path.with_name('*.csv')}."
        )
    return TextFile(path, options)
