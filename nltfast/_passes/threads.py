"""The threads of one pass."""

import collections
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from nltfast._support.errors import whole_number
from nltfast._support.work import stop_signal

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number("threads", threads, 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
            if len(flying) > threads + 1 + threads // 4:
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
