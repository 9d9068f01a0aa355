"""Which files a path, a list, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from nltfast._support.atomic import PathLike

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
FOREIGN_SUFFIXES = (
    *(".xlsx", ".xls", ".ods", ".json", ".jsonl", ".tar", ".tgz"),
    *(".npz", ".h5", ".hdf5", ".feather", ".arrow", ".mat", ".pkl"),
)
_PACKED = r"(\.(gz|bz2|xz|zip|zst))?"
# As Spark and Hadoop, Dask and Hive name the parts of one table.
_PART = r"part-[^.]*(\.(c\d+|csv|tsv|txt))?|\d+\.part|\d{6}_\d+(_copy_\d+)?"
_TABLE_NAME = re.compile(
    rf"(.*\.(npy|parquet|parq|pq|csv|tsv|psv|tab|txt|dat|data)|{_PART}){_PACKED}", re.IGNORECASE
)


def find_files(data: PathLike | Iterable[PathLike]) -> list[Path]:
    """Absolute paths, since workers and later passes may have another working directory."""
    entries = list(data) if isinstance(data, Iterable) and not isinstance(data, str) else [data]
    if not entries or not all(isinstance(entry, str | os.PathLike) and entry for entry in entries):
        raise ValueError("The data must be a path, a list of paths, a folder or a glob.")
    return [path.absolute() for entry in entries for path in _expand(Path(entry).expanduser())]


def is_hidden(name: str) -> bool:
    """Dot files, markers such as _SUCCESS, and the lock files of spreadsheets."""
    return name.startswith((".", "_", "~$"))


def is_part(path: Path) -> bool:
    """Whether it is named as one of a job's outputs, which is empty if its task had no rows."""
    return re.fullmatch(f"({_PART}){_PACKED}", path.name, re.IGNORECASE) is not None


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        found = sorted(_tables_under(path), key=_natural_order)
        if not found:
            raise FileNotFoundError(
                f"The folder {path} holds no .npy, Parquet or text table. "
                f"For files with other endings give a glob, such as {path / '*.out'}."
            )
        return found
    if path.exists():
        raise ValueError(
            f"{path} is a pipe or a device, which cannot be read twice. Save it first."
        )
    found = []
    for match in map(Path, glob.glob(str(path), recursive=True)):  # noqa: PTH207
        named_parts = set(path.parts)
        if not any(is_hidden(part) for part in match.parts if part not in named_parts):
            found += _tables_under(match) if match.is_dir() else [match]
    if not found:
        raise FileNotFoundError(f"No file matches {path}. Check the path and the working folder.")
    return sorted(set(found), key=_natural_order)


def _tables_under(folder: Path) -> Iterator[Path]:
    try:
        visible = [path for path in folder.iterdir() if not is_hidden(path.name)]
    except OSError as error:
        raise ValueError(f"Could not list {folder}: {error.strerror}. Leave it out.") from None
    for path in visible:
        if path.is_dir():
            yield from _tables_under(path)
        elif _TABLE_NAME.fullmatch(path.name):
            yield path


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    runs = re.split(r"([0-9]+)", str(path).casefold())
    return [int(run) if i % 2 else run for i, run in enumerate(runs)], str(path)
