"""The threads of one pass, and the limit on BLAS's own while they run."""

import collections
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded before the controller looks.)
from threadpoolctl import ThreadpoolController

from nltfast._support.errors import whole_number
from nltfast._support.work import stop_signal

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number("threads", threads, 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _BlasLimit:
    """Overlapping limits would restore each other's, so all callers share one."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._controller: Any = None
        self._limiter: Any = None

    def acquire(self) -> None:
        with self._lock:
            if not self._users:
                self._controller = self._controller or ThreadpoolController().select(
                    user_api="blas"
                )
                self._limiter = self._controller.limit(limits=1)
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limiter.restore_original_limits()

    def after_fork(self) -> None:
        """The threads that held the limit are gone in the child."""
        if self._users:
            self._limiter.restore_original_limits()
        self._lock, self._users = threading.Lock(), 0


_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.after_fork)


@contextmanager
def own_arithmetic() -> Iterator[None]:
    """Serial BLAS, whose bits do not vary, and no NumPy warnings: we check results ourselves."""
    _blas.acquire()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _blas.release()


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Results in order. This thread reads ahead, by a few items at most, while others compute."""
    items = iter(items)
    head = collections.deque(itertools.islice(items, 2))
    if len(head) < 2:
        yield from map(function, head)
        return
    stop = threading.Event()

    def prepare_worker() -> None:
        stop_signal.set(stop)
        np.seterr(all="ignore")

    pool = ThreadPoolExecutor(threads, "nltfast", prepare_worker)
    flying: collections.deque[Future[Result]] = collections.deque()
    try:
        while head:
            flying.append(pool.submit(function, head.popleft()))
        for item in items:
            flying.append(pool.submit(function, item))
            if len(flying) > threads + (threads + 1) // 2:
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
