"""From the user's paths and options to a reader, looking only at the head of each file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nltfast._sources.columns import Column, choose_columns
from nltfast._sources.files.dialect import NoRows
from nltfast._sources.files.finding import FOREIGN_SUFFIXES, PARQUET_SUFFIXES, find_files, is_part
from nltfast._sources.files.npy import NpyFile
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.parquet import ParquetFile
from nltfast._sources.files.reader import FileReader
from nltfast._sources.files.table_file import TableFile
from nltfast._sources.files.text import TextFile
from nltfast._support.atomic import PathLike
from nltfast._support.errors import one_of


def open_files(
    data: PathLike | Iterable[PathLike],
    *,
    target: Column | Iterable[Column] | None = None,
    features: Column | Iterable[Column] | None = None,
    weight: Column | None = None,
    missing: str = "error",
    **how: Any,
) -> FileReader:
    """Open a path, a list of paths, a folder or a glob; docs/reading-files.md has the options."""
    one_of("missing", missing, ("error", "drop"))
    options = FileOptions.checked(**how)
    tables = _open_tables(find_files(data), options)
    first = tables[0]
    columns = choose_columns(
        first.names, first.width, target=target, features=features, weight=weight, place=first.place
    )
    if features is None:
        inputs = tuple(i for i in columns.features if i >= first.index_columns)
        columns = columns._replace(features=inputs or columns.features)
    return FileReader(tables, first, columns, missing == "drop", options)


def _open_tables(paths: list[Path], options: FileOptions) -> list[TableFile]:
    tables: list[TableFile] = []
    for path in paths:
        try:
            table = _open_table(path, options)
        except NoRows:
            if is_part(path) and (tables or path != paths[-1]):
                continue
            raise
        table.na_values = options.na_values_by_column(table.names, table.width, table.place)
        tables.append(table)
    return tables


def _open_table(path: Path, options: FileOptions) -> TableFile:
    try:
        with path.open("rb") as file:
            magic = file.read(6)
    except OSError as error:
        raise ValueError(
            f"Could not read {path}: {error.strerror}. Check its permissions."
        ) from None
    suffix = path.suffix.lower()
    if not magic:
        raise NoRows(f"{path} is empty. Write it again, or leave it out.")
    if suffix == ".npy" or magic == b"\x93NUMPY":
        return NpyFile(path)
    if suffix in PARQUET_SUFFIXES or magic.startswith(b"PAR1\x15"):
        return ParquetFile(path)
    if suffix in FOREIGN_SUFFIXES:
        raise ValueError(
            f"{path} is a {suffix} file, which cannot be scanned. "
            "Save the table as CSV, Parquet or .npy."
        )
    return TextFile(path, options)
