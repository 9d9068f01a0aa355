"""Parsed text, kept for later passes in a file that has no name and so outlives no process."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator

from nltfast._sources.reader import Piece


class Spool:
    """Written by one pass, and shared only once that pass is complete."""

    def __init__(self) -> None:
        self._entries: dict[int, list[tuple[int, int, int]]] = {}
        self._end = 0
        self._lock = threading.Lock()
        self.usable = True
        try:
            # Unbuffered, or a forked child would flush its copy of the buffer into the file.
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self.close = weakref.finalize(self, self._file.close)
        except OSError:
            self.usable = False

    def append(self, table: int, piece: Piece) -> None:
        """Add to a table's pieces. Where the disk has no room, later passes parse again."""
        if not self.usable:
            return
        data = pickle.dumps(piece, protocol=5)
        try:
            self.usable = self._file.write(data) == len(data)
        except OSError:
            self.usable = False
        if not self.usable:
            self.close()
        self._entries.setdefault(table, []).append((self._end, len(data), len(piece.X)))
        self._end += len(data)

    def length(self, table: int) -> int:
        return sum(rows for _, _, rows in self._entries.get(table, ()))

    def read(self, table: int, skip: int) -> Iterator[Piece]:
        for offset, size, rows in self._entries.get(table, ()):
            if skip < rows:
                yield pickle.loads(self._bytes(offset, size)).cut(slice(skip, None))
            skip = max(0, skip - rows)

    def _bytes(self, offset: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # A forked child shares the file's position, but not the lock.
            return os.pread(self._file.fileno(), size, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)
