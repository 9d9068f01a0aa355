"""The threads of one pass."""

import collections

# Libraries that we load late import this, which fails once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
import os
import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, nullcontext
from typing import Any, TypeVar

from nltfast._support.blas import serial_blas
from nltfast._support.cgroups import cpu_quota
from nltfast._support.errors import whole_number
from nltfast._support.memory import room_under_caps
from nltfast._support.work import stop_signal

Item = TypeVar("Item")
Result = TypeVar("Result")

# Five times what a thread maps for its stack, its heap, its blocks and BLAS.
_ROOM_FOR_A_THREAD = 700_000_000


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number("threads", threads, 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    affordable = (room_under_caps() or sys.maxsize) // _ROOM_FOR_A_THREAD
    return max(1, min(cores or 1, cpu_quota() or sys.maxsize, affordable))


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    at_hand: bool = False,
    calls_blas: bool = True,
) -> Generator[Result, None, None]:
    """Results in order. This thread reads ahead, by a few items at most, while others compute.

    Items that are `at_hand` take no time to read, so one thread needs no other.
    """
    if at_hand and threads == 1:
        yield from map(function, items)
        return
    with closing(_Pool(function, threads, calls_blas)) as pool:
        for item in items:
            pool.submit(item)
            if len(pool.flying) > threads + 1 + threads // 4:
                yield pool.next_result()
        pool.wind_down()
        while pool.flying:
            yield pool.next_result()


class _Pool:
    """Python's own takes no work once the main thread has ended, and fails for want of a thread.

    A thread is slow to start. So the first item starts none: where items are few, the caller takes
    the place of one.
    """

    def __init__(self, function: Callable[[Any], Any], size: int, calls_blas: bool) -> None:
        self._function, self._size = function, size
        # Some libraries keep a limit for each thread.
        self._limit = serial_blas if calls_blas else nullcontext
        self._threads: list[threading.Thread] = []
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stop = threading.Event()
        self.flying: collections.deque[queue.SimpleQueue[Any]] = collections.deque()
        """For each item, where its outcome will be put."""

    def submit(self, item: Any) -> None:
        self.flying.append(queue.SimpleQueue())
        self._tasks.put((item, self.flying[-1]))
        if len(self.flying) > 1 and len(self._threads) < self._size:
            self._threads.append(threading.Thread(target=self._work, name="nltfast", daemon=True))
            try:
                self._threads[-1].start()
            except RuntimeError:  # A limit on memory or on processes leaves no room for another.
                self._threads.pop()
                self._size = len(self._threads)

    def wind_down(self) -> None:
        """Each thread ends once it finds no more items."""
        self._tasks.put(None)
        if len(self._threads) < self._size:
            self._take_task(Exception)

    def next_result(self) -> Any:
        if not self._threads and self.flying[0].empty():
            self._take_task(Exception)
        result, error = self.flying.popleft().get()
        if error is not None:
            raise error
        return result

    def _take_task(self, kept: type[BaseException], limit: Any = nullcontext) -> bool:
        """An error of the kind `kept` waits for its turn. False if there are no more tasks."""
        task = self._tasks.get()
        if task is None:
            self._tasks.put(None)
            return False
        item, outcome = task
        try:
            with limit():
                outcome.put((self._function(item), None))
        except kept as error:
            outcome.put((None, error))
        return True

    def _work(self) -> None:
        stop_signal.set(self._stop)
        while not self._stop.is_set() and self._take_task(BaseException, self._limit):
            pass

    def close(self) -> None:
        self._stop.set()
        self._tasks.put(None)
        for thread in self._threads:
            if thread.is_alive():
                thread.join()
