"""From a text file's bytes to whole lines of text."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nltfast._sources.arrow import arrow
from nltfast._sources.files.finding import is_hidden
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.table_file import one_line
from nltfast._support.errors import import_extra

_DAMAGE = (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_text(path: Path, options: FileOptions, start: int, size: int) -> Iterator[str]:
    """The lines from `start` to the footer, about `size` bytes at a time.

    Skipped lines are blank, so that the others keep their numbers.
    """
    line, held = 1, ""
    skipped, footer = options.skipped, options.skip_footer or 0
    for decoded in _decoded(path, options.encoding, size):
        held += decoded
        if not decoded and held and not held.endswith("\n"):
            held += "\n"
        text, *last_lines = held.rsplit("\n", footer + 1)
        if len(last_lines) <= footer:
            continue
        held = "\n".join(last_lines)
        if line < start or (skipped and line - 1 <= skipped[-1]):
            numbered = enumerate(text.split("\n"), line)
            kept = ["" if n - 1 in skipped else each for n, each in numbered if n >= start]
            line += text.count("\n") + 1
            if not kept:
                continue
            text = "\n".join(kept)
        yield text + "\n"


def read_lines(path: Path, options: FileOptions, start: int = 1) -> Iterator[str]:
    for text in read_text(path, options, start, 1 << 16):
        yield from io.StringIO(text)


def _decoded(path: Path, encoding: str, size: int) -> Iterator[str]:
    """With every kind of line end as \\n. The last text, and no other, is empty."""
    webencodings = import_extra("webencodings", "files")
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        with _OPENERS.get(path.suffix.lower(), _open_plain)(path) as file:
            blocks = iter(lambda: file.read(size), b"")
            texts, _ = webencodings.iter_decode(blocks, codec, errors="strict")
            yield from filter(None, map(newlines.decode, texts))
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {getattr(error, 'encoding', encoding)} text. Pass its encoding, such "
            'as encoding="cp1252" for a CSV file of Excel on Windows, or save it as UTF-8.'
        ) from None
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is damaged or cut short ({one_line(error)}). Write it again."
        ) from None
    yield from newlines.decode("", final=True)
    yield ""


def _open_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:  # The member outlives it.
        files = [member for member in archive.infolist() if not member.is_dir()]
        members = [member for member in files if not is_hidden(Path(member.filename).name)]
        problem = f"it holds {len(members)} files, not one"
        if len(members) == 1:
            try:
                return archive.open(members[0])
            except RuntimeError:
                problem = "it is encrypted, or packed by a rare method"
    raise ValueError(f"{path} cannot be read as it is: {problem}. Unpack it first.")


def _open_plain(path: Path) -> Any:
    """Arrow also unpacks .zst and .lz4."""
    return arrow().input_stream(path)


_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}
