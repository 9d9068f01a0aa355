"""What folders say of their files: Hive's partitions by their names, a Delta table by its log."""

from pathlib import Path
from typing import Any

from nltfast._sources.files.cells import arrow
from nltfast._sources.files.table_file import one_line
from nltfast._support.errors import import_extra

Values = dict[str, Any]


class Partitions:
    """It reads each log once, so that one `scan` sees one version of a table."""

    def __init__(self) -> None:
        self._logs: dict[Path, dict[Path, Values] | None] = {}

    def in_log(self, folder: Path) -> dict[Path, Values] | None:
        """The current files, if the folder is a Delta table."""
        if folder not in self._logs:
            _refuse_other_logs(folder)
            self._logs[folder] = _read_log(folder) if (folder / "_delta_log").is_dir() else None
        return self._logs[folder]

    def is_current(self, file: Path) -> bool:
        log = self._log_of(file)
        return log is None or file in log

    def values(self, file: Path) -> Values:
        """Those of the columns that are the same in all the file's rows, by name."""
        log = self._log_of(file)
        if log is not None:
            return log[file]
        keys = [part.partition("=")[0] for part in file.parent.parts if "=" in part[1:]]
        if not keys or file.suffix.lower() == ".npy":
            return {}
        pa, dataset = arrow(), import_extra("pyarrow.dataset", "files")
        hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
        found = dataset.get_partition_keys(hive.parse(file.as_posix()))
        return {key: found.get(key) for key in keys}

    def _log_of(self, file: Path) -> dict[Path, Values] | None:
        return next((log for log in map(self.in_log, file.parents) if log is not None), None)


def _read_log(folder: Path) -> dict[Path, Values]:
    """A column that was added after a file was written is missing in it."""
    try:
        deltalake = import_extra("deltalake", "delta")
    except ImportError as error:
        raise ValueError(f"{folder} is a Delta table. {error}") from error
    dataset = import_extra("pyarrow.dataset", "files")
    try:
        table = deltalake.DeltaTable(folder).to_pyarrow_dataset()
    except deltalake.exceptions.DeltaError as error:
        raise ValueError(
            f"The Delta table {folder} cannot be read from its files ({one_line(error)}). Write "
            "its rows to plain Parquet, or to a table with no deletion vectors or column mapping."
        ) from None
    gaps = dict.fromkeys(table.schema.names)
    return {
        folder / fragment.path: gaps | dataset.get_partition_keys(fragment.partition_expression)
        for fragment in table.get_fragments()
    }


def _refuse_other_logs(folder: Path) -> None:
    is_iceberg = any(folder.glob("metadata/*.metadata.json"))
    if is_iceberg or (folder / ".hoodie").is_dir():
        raise ValueError(
            f"{folder} is an {'Iceberg' if is_iceberg else 'Apache Hudi'} table, whose files also "
            "hold rows that were deleted. Write its rows to plain Parquet."
        )
