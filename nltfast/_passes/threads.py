"""The threads of one pass."""

import collections
import itertools
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from nltfast._support.blas import serial_blas
from nltfast._support.cgroups import cpu_quota
from nltfast._support.errors import whole_number
from nltfast._support.work import stop_signal

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number("threads", threads, 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or sys.maxsize)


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
    stop = threading.Event()

    def work(item: Item) -> Result:
        with serial_blas():  # Some libraries keep a limit for each thread.
            return function(item)

    pool = ThreadPoolExecutor(threads, "nltfast", stop_signal.set, (stop,))
    flying: collections.deque[Future[Result]] = collections.deque()
    try:
        while head:
            flying.append(pool.submit(work, head.popleft()))
        for item in items:
            flying.append(pool.submit(work, item))
            if len(flying) > threads + 1 + threads // 4:
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
