"""From a text file's bytes to rows of cells, each with the number of its line."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from nltfast._sources.files.cells import arrow
from nltfast._sources.files.finding import is_hidden
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.table_file import one_line

SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""

_DAMAGE = (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class Record(NamedTuple):
    line: int
    cells: list[str]
    end: int
    """The number of the next line: a quoted cell may span several."""
    quoted: bool
    """Whether it starts with a quote."""


class _KeptLines(io.TextIOBase):
    """A file without its footer. Skipped lines are blank, so that the others keep their numbers."""

    def __init__(self, file: Iterator[str], options: FileOptions) -> None:
        skipped = options.skipped if isinstance(options.skip_rows, int) else set(options.skipped)
        top = enumerate(islice(file, options.skipped[-1] + 1 if skipped else 0))
        lines = chain(("\n" if number in skipped else line for number, line in top), file)
        self._lines = _all_but_last(lines, options.skip_footer) if options.skip_footer else lines

    def __iter__(self) -> Any:
        return self._lines


def _all_but_last(lines: Iterator[str], count: int) -> Iterator[str]:
    held = deque(islice(lines, count))
    for line in lines:
        held.append(line)
        yield held.popleft()


@contextmanager
def open_lines(path: Path, options: FileOptions) -> Iterator[io.TextIOBase]:
    """The decoded file. Faults in its bytes, met at any time, become messages."""
    encoding = options.encoding
    try:
        with ExitStack() as stack:
            file = stack.enter_context(io.TextIOWrapper(_unpacked(path, stack), encoding=encoding))
            yield _KeptLines(file, options) if options.skip_rows or options.skip_footer else file
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Pass its encoding, such as "
            'encoding="cp1252" or encoding="utf-16", or save it as UTF-8.'
        ) from None
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is damaged or cut short ({one_line(error)}). Write it again."
        ) from None


def _unpacked(path: Path, stack: ExitStack) -> Any:
    match path.suffix.lower():
        case ".gz":
            return gzip.open(path)
        case ".bz2":
            return bz2.open(path)
        case ".xz":
            return lzma.open(path)
        case ".zst":
            return arrow().input_stream(path, compression="zstd")
        case ".zip":
            return _only_member(stack.enter_context(zipfile.ZipFile(path)))
    return path.open("rb")


def _only_member(archive: zipfile.ZipFile) -> Any:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not is_hidden(Path(member.filename).name)
    ]
    problem = f"it holds {len(members)} files, not one"
    if len(members) == 1:
        try:
            return archive.open(members[0])
        except RuntimeError:
            problem = "it is encrypted, or packed by a rare method"
    raise ValueError(f"{archive.filename} cannot be read as it is: {problem}. Unpack it first.")


def split_records(
    lines: Iterable[str], delimiter: str, first_line: int, path: Path
) -> Iterator[Record]:
    """Records of stripped cells. No line is taken before it is needed."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line.replace("\t", " ").strip() + "\n" if delimiter == SPACES else line)
            yield taken[-1]

    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    line = first_line
    try:
        for cells in csv.reader(feed(), **dialect):
            if len(taken) > 1 or (cells and cells[-1].endswith("\n")):
                # A stray quote would swallow the rows below it, so these must be well formed.
                list(csv.reader(taken, strict=True, **dialect))
            stripped = [cell.strip() for cell in cells]
            yield Record(line, stripped, line + len(taken), taken[0].startswith('"'))
            line += len(taken)
            taken.clear()
    except csv.Error:
        raise ValueError(
            f"{path}, line {line}: a quote is not closed, or a field is far too long. "
            "Correct the line."
        ) from None
