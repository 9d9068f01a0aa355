"""Which files a path, a list, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from nltfast._sources.columns import as_list
from nltfast._sources.files.partitions import Partitions
from nltfast._support.atomic import PathLike

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
FOREIGN_TABLES = (".xlsx", ".xls", ".ods", ".jsonl", ".feather", ".arrow", ".orc", ".avro")
_TABLES = {*PARQUET_SUFFIXES, ".npy", ".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ".data"}
_PACKED = r"(\.(gz|gzip|bz2|xz|zip|zst|lz4))?"
# As Spark and Hadoop, Dask, Hive and Trino name the parts of one table.
_PART = r"part-[^.]*(\.(c\d+|csv|tsv|txt))?|\d+\.part|\d{6}_\d+(_copy_\d+)?|\d{8}_\d{6}_[^.]*"
_NO_DATA = r"readme[^.]*|licen[cs]e|notes|makefile|.*(~|\.(bak|old|orig|tmp|crc|md5|sha256))"


def find_files(data: PathLike | Iterable[PathLike], partitions: Partitions) -> list[Path]:
    """Absolute paths, since workers and later passes may have another working directory."""
    entries = as_list(data)
    if not entries or not all(isinstance(entry, str | os.PathLike) and entry for entry in entries):
        raise ValueError("The data must be a path, a list of paths, a folder or a glob.")
    return [file for entry in entries for file in _expand(Path(entry).expanduser(), partitions)]


def is_hidden(name: str) -> bool:
    """Dot files, markers such as _SUCCESS, and the lock files of spreadsheets."""
    is_partition = name.startswith("_") and "=" in name
    return name.startswith((".", "_", "~$")) and not is_partition


def is_part(path: Path) -> bool:
    """Whether it is named as one of a job's outputs, which is empty if its task had no rows."""
    return re.fullmatch(f"({_PART}){_PACKED}", path.name, re.IGNORECASE) is not None


def binary_format(path: Path) -> str | None:
    """Which of "npy" and "parquet" it is, by the file's ending or its first bytes."""
    try:
        with path.open("rb") as file:
            magic = file.read(6)
    except OSError as error:
        raise ValueError(f"Could not read {path}: {error.strerror}. Check that file.") from None
    if path.suffix.lower() == ".npy" or magic == b"\x93NUMPY":
        return "npy"
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES or magic.startswith(b"PAR1\x15")
    return "parquet" if is_parquet else None


def _expand(path: Path, partitions: Partitions) -> list[Path]:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(
            f"{path} is a pipe or a device, which cannot be read twice. Save it first."
        )
    found: set[Path] = set()
    for match in map(Path.absolute, matching(path)):
        found.update(_tables_under(match, partitions) if match.is_dir() else [match])
    if not found:
        raise FileNotFoundError(
            f"{path} holds no .npy, Parquet or text table. "
            f"For files with other endings give a glob, such as {path / '*.out'}."
        )
    current = [file for file in found if partitions.is_current(file)]
    if not current:
        raise ValueError(f"{path} was removed from its Delta table. Give the table's folder.")
    return sorted(current, key=_natural_order)


def matching(pattern: Path) -> list[Path]:
    """Brackets stand for themselves where a name has them, and else for a set of characters."""
    if pattern.exists():
        return [pattern]
    folder = next(parent for parent in pattern.parents if parent.is_dir())
    rest = pattern.relative_to(folder)
    for spelling in (str(rest).replace("[", "[[]"), str(rest)):
        matches = map(Path, glob.glob(spelling, root_dir=folder, recursive=True))  # noqa: PTH207
        visible = [m for m in matches if not any(map(is_hidden, {*m.parts} - {*rest.parts}))]
        if visible:
            return [folder / match for match in visible]
    raise FileNotFoundError(f"No file matches {pattern}. Check the path and the working folder.")


def _tables_under(folder: Path, partitions: Partitions) -> Iterator[Path]:
    logged = partitions.in_log(folder)
    if logged is not None:
        yield from logged
        return
    try:
        visible = [path for path in folder.iterdir() if not is_hidden(path.name)]
    except OSError as error:
        raise ValueError(f"Could not list {folder}: {error.strerror}. Leave it out.") from None
    tables = [path for path in visible if path.is_file() and _is_table(path)]
    yield from tables
    for path in visible:
        if path.is_dir():
            yield from _tables_under(path, partitions)
        elif path.suffix.lower() in FOREIGN_TABLES and all(t.stem != path.stem for t in tables):
            yield path  # It is refused when it is opened, so that no rows are lost in silence.


def _is_table(path: Path) -> bool:
    name = path.name.lower()
    if re.fullmatch(_NO_DATA, name):
        return False
    ending = Path(re.sub(rf"(\.\d+)?{_PACKED}$", "", name)).suffix
    if ending in _TABLES or is_part(path):
        return True
    # An empty file with no ending is a marker, such as DONE.
    return binary_format(path) is not None if ending else path.stat().st_size > 0


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    runs = re.split(r"([0-9]+)", str(path).casefold())
    return [int(run) if i % 2 else run for i, run in enumerate(runs)], str(path)
