"""From the user's paths and options to a reader, looking only at the head of each file."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nltfast._sources.columns import as_list, choose_columns, is_several
from nltfast._sources.files.dialect import NoRows, column_kind, is_word
from nltfast._sources.files.finding import FOREIGN_TABLES, binary_format, find_files, is_part
from nltfast._sources.files.npy import NpyFile
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.parquet import ParquetFile
from nltfast._sources.files.partitions import Partitions, Values
from nltfast._sources.files.reader import FileReader, later_columns
from nltfast._sources.files.table_file import Contents, Kind, TableFile
from nltfast._sources.files.text import TextFile
from nltfast._support.atomic import PathLike
from nltfast._support.errors import one_of

_NO_TEXT = (*FOREIGN_TABLES, ".json", ".tar", ".tgz", ".h5", ".hdf5", ".mat", ".pkl")


def open_files(
    data: PathLike | Iterable[PathLike], *, missing: str = "error", **given: Any
) -> FileReader:
    """`given` are the fields of `FileOptions`, and the columns that `choose_columns` takes."""
    one_of("missing", missing, ("error", "drop"))
    how = {name: given.pop(name) for name in FileOptions._fields if name in given}
    options, partitions = FileOptions(**how).checked(), Partitions()
    tables = _open_tables(find_files(data, partitions), options)
    uniform = _add_partitions(tables, [partitions.values(table.path) for table in tables])
    for table in tables:
        table.na_values = options.na_values_by_column(table.names, table.width, table.place)

    first = tables[0]
    choice: dict[str, Any] = {"target": None, "features": None, **given}
    later = later_columns(first, tables)
    choice["exclude"] = _excluded_from_first(choice.get("exclude"), later)
    if first.constants:
        choice = {name: _among_own(chosen, len(first.constants)) for name, chosen in choice.items()}
    columns = choose_columns(
        first.names, first.width, place=first.place, index_columns=first.index_columns, **choice
    )
    named = choice["features"] is not None
    if not named:
        features = tuple(i for i in columns.features if i not in uniform)
        columns = columns._replace(features=features or columns.features)
    return FileReader(tables, first, columns, missing == "drop", options, named or not later)


def _excluded_from_first(exclude: Any, later: dict[str, str]) -> list[Any] | None:
    """Without the columns that only `later` files have, which are taken out of that dict."""
    if exclude is None:
        return None
    listed = as_list(exclude)
    return [column for column in listed if not later.pop(str(column).strip().casefold(), None)]


def _open_tables(paths: list[Path], options: FileOptions) -> list[TableFile]:
    tables: list[TableFile] = []
    for path in paths:
        try:
            tables.append(_open_table(path, options))
        except NoRows:
            if not is_part(path) or (not tables and path == paths[-1]):
                raise
    return tables


def _open_table(path: Path, options: FileOptions) -> TableFile:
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


def _add_partitions(tables: list[TableFile], values: list[Values]) -> set[int]:
    """Make them columns. Returns those of the first file that are the same in every file."""
    names = dict.fromkeys(name for each in values for name in each)
    uniform = set()
    for name in names:
        cells = [each.get(name) for each in values]
        kind, contents = _judged([cell for cell in dict.fromkeys(cells) if cell is not None])
        lacking = [name.casefold() not in map(str.casefold, table.names or ()) for table in tables]
        if all(lacking) and len(set(cells)) == 1:
            if tables[0].names is None:
                continue  # No name could ever choose it.
            uniform.add(tables[0].width)
        for table, cell, lacks in zip(tables, cells, lacking, strict=True):
            if lacks:
                table.add_constant(name, cell, kind, contents)
    return uniform


def _judged(values: list[Any]) -> tuple[Kind, Contents]:
    """A word among a partition's numbers is no slip, as it may be in a file."""
    words, contents = list(map(str, values)), Contents.of(values)
    if any(map(is_word, words)):
        return "text", contents if contents.kind == "date" else Contents("category")
    return column_kind(words), contents


def _among_own(chosen: Any, partitions: int) -> Any:
    """Partitions come last, but -1 is still the last column of the file itself."""
    if is_several(chosen):
        return tuple(_among_own(each, partitions) for each in chosen)
    return int(chosen) - partitions if re.fullmatch(r"-[0-9]+", str(chosen)) else chosen
