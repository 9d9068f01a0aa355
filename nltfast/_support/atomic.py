"""Files that appear whole or not at all."""

import errno
import glob
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path` under a hidden name, and rename once all of it is on disk."""
    with _drafting(path) as (draft, target):
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def require_writable(path: PathLike) -> None:
    """Fail now where `atomic_write` would fail after the work."""
    with _drafting(path) as (draft, _):
        draft.touch(exist_ok=False)


def remove_drafts(path: PathLike) -> None:
    """Clear away what killed writers of `path` left behind."""
    target = followed(path)
    for draft in target.parent.glob(f"{glob.escape(_draft_prefix(target))}*.part"):
        draft.unlink(missing_ok=True)


def followed(path: PathLike) -> Path:
    """The file that a write to `path` reaches, through any links."""
    return Path(os.path.realpath(path))


def same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else followed(a) == followed(b)


def _draft_prefix(target: Path) -> str:
    """Short enough for any file system, and different for each name."""
    return f".{target.name[:50]}.{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def _drafting(path: PathLike) -> Iterator[tuple[Path, Path]]:
    target = followed(path)
    draft = target.parent / f"{_draft_prefix(target)}{secrets.token_hex(4)}.part"
    try:
        # A rename would replace a device, a pipe or a read-only file without complaint.
        if target.exists() and not target.is_file():
            raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "Not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "The file is read-only")
        yield draft, target
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft), str(target)):
            raise
        remedy = {
            errno.ENOENT: "Create its folder first",
            errno.ENOSPC: "Make room, or choose another disk",
        }.get(error.errno, "Choose another path")
        raise OSError(
            error.errno, f"Could not write {path}, which is unchanged: {error.strerror}. {remedy}."
        ) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
