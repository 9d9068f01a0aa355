"""The threads of one pass."""

import collections

# Libraries that we load late import this, which fails once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
import functools
import itertools
import os
import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import closing
from typing import TypeVar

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
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, at_hand: bool = False
) -> Generator[Result, None, None]:
    """Results in order. This thread reads ahead, by a few items at most, while others compute.

    Items that are `at_hand` take no time to read, so one thread needs no other.
    """
    if at_hand and threads == 1:
        yield from map(function, items)
        return
    items = iter(items)
    head = collections.deque(itertools.islice(items, 2))
    if len(head) < 2:
        yield from map(function, head)
        return
    flying: collections.deque[Future[Result]] = collections.deque()
    with closing(_Pool(threads)) as pool:
        while head:
            flying.append(pool.submit(function, head.popleft()))
        for item in items:
            flying.append(pool.submit(function, item))
            if len(flying) > threads + 1 + threads // 4:
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()


class _Pool:
    """Python's own takes no work once the main thread has ended, and fails for want of a thread."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads: list[threading.Thread] = []
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._stop = threading.Event()

    def submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        if len(self._threads) < self._size:
            self._add_thread()
        if self._threads:
            self._tasks.put(functools.partial(_settle, future, function, item))
        else:
            future.set_result(function(item))
        return future

    def _add_thread(self) -> None:
        self._threads.append(threading.Thread(target=self._work, name="nltfast", daemon=True))
        try:
            self._threads[-1].start()
        except RuntimeError:  # A limit on memory or on processes leaves no room for another.
            self._threads.pop()
            self._size = len(self._threads)

    def _work(self) -> None:
        stop_signal.set(self._stop)
        for task in iter(self._tasks.get, None):
            if not self._stop.is_set():
                task()
            del task  # It holds a block.

    def close(self) -> None:
        self._stop.set()
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            if thread.is_alive():
                thread.join()


def _settle(future: Future[Result], function: Callable[[Item], Result], item: Item) -> None:
    try:
        with serial_blas():  # Some libraries keep a limit for each thread.
            future.set_result(function(item))
    except BaseException as error:
        future.set_exception(error)
