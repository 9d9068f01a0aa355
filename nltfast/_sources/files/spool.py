"""Parsed text, kept for later passes in a file that has no name and so outlives no process."""

import os
import pickle
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nltfast._sources.reader import Piece


class Spool:
    """Written by one pass, and shared only once that pass is complete."""

    def __init__(self, records: bool = False) -> None:
        self._records, self.is_complete = records, False
        self._entries: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._file: Any = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, ()

    def through(self, key: int, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """The pieces, which are taken from the spool once it is complete."""
        if self.is_complete:
            yield from (pickle.loads(self._bytes(*entry)) for entry in self._entries[key])
            return
        for piece in pieces:
            if self._records:
                self._write(key, pickle.dumps(piece, protocol=5))
            yield piece

    def finish(self) -> None:
        self.is_complete = self._records

    def _write(self, key: int, data: bytes) -> None:
        """Where the disk has no room, later passes parse again."""
        self._records = False
        with suppress(OSError):
            if self._file is None:
                # Unbuffered, or a forked child would flush its copy of the buffer into the file.
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._entries[key].append((self._file.tell(), len(data)))
            self._records = self._file.write(data) == len(data)
        if self._file and not self._records:
            self._file.close()

    def _bytes(self, start: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # A forked child shares the file's position, but not the lock.
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return bytes(self._file.read(size))
