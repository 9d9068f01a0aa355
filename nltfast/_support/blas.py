"""BLAS on one thread while we work: its bits never vary, and our own threads have the cores."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


class _Limit:
    """Overlapping limits would restore each other's, so all callers share one."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._libraries: list[Any] | None = None
        self._before: list[tuple[Any, int]] = []

    def acquire(self) -> None:
        with self._lock:
            if not self._users:
                self._apply()
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore()

    def cover_new_libraries(self) -> None:
        with self._lock:
            self._libraries = None
            if self._users:
                self._apply()

    def after_fork(self) -> None:
        """The threads that held the limit are gone in the child."""
        self._restore()
        self._lock, self._users = threading.Lock(), 0

    def _apply(self) -> None:
        if self._libraries is None:
            self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        for library in self._libraries:
            self._before.append((library, library.get_num_threads()))
            library.set_num_threads(1)

    def _restore(self) -> None:
        while self._before:
            library, threads = self._before.pop()
            library.set_num_threads(threads)


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.after_fork)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Serial BLAS, and no NumPy warnings: we check results ourselves."""
    _limit.acquire()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _limit.release()


@functools.cache
def lapack() -> Any:
    """SciPy's, which brings its own BLAS. It is slow to import, and only the QR needs it."""
    from scipy.linalg import lapack

    _limit.cover_new_libraries()
    return lapack
