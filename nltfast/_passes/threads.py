"""The threads of one call."""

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
# More threads than this would run out of items while the caller computes one.
_FEW_THREADS = 2


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number("threads", threads, 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    affordable = (room_under_caps() or sys.maxsize) // _ROOM_FOR_A_THREAD
    return max(1, min(cores or 1, cpu_quota() or sys.maxsize, affordable))


class Workers:
    """Up to `count` threads for each `ordered_map`, which stay for the next until `close`.

    A new thread is slow to start, and often shares a core at first. Python's own pool takes no work
    once the main thread has ended, and fails for want of a thread.
    """

    def __init__(self, count: int) -> None:
        self.count, self._is_closed = count, False
        self._threads: list[tuple[threading.Thread, queue.SimpleQueue[Any]]] = []
        self._idle: list[queue.SimpleQueue[Any]] = []

    def start(self, work: Callable[[], None]) -> threading.Event | None:
        """Returns what is set once it is done. None if no thread can be had."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            thread = threading.Thread(target=self._serve, args=[inbox], name="nltfast", daemon=True)
            self._threads.append((thread, inbox))
            try:
                thread.start()
            except RuntimeError:  # A limit on memory or on processes leaves no room for another.
                return None
        done = threading.Event()
        inbox.put((work, done))
        return done

    def _serve(self, inbox: "queue.SimpleQueue[Any]") -> None:
        for work, done in iter(inbox.get, None):
            try:
                work()
                del work  # It may hold rows.
                if self._is_closed:
                    return
                self._idle.append(inbox)
            finally:
                done.set()

    def close(self) -> None:
        self._is_closed = True
        self._idle.clear()
        for _, inbox in self._threads:
            inbox.put(None)
        for thread, _ in self._threads:
            if thread.is_alive():
                thread.join()


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: Workers | int,
    at_hand: bool = False,
    calls_blas: bool = True,
) -> Generator[Result, None, None]:
    """Results in order. This thread reads ahead, by a few items at most, while others compute.

    Items that are `at_hand` take no time to read, so among few threads this one computes too.
    """
    if isinstance(threads, int):
        with closing(Workers(threads)) as workers:
            yield from ordered_map(function, items, workers, at_hand, calls_blas)
        return
    if at_hand and threads.count == 1:
        yield from map(function, items)
        return
    with closing(_Tasks(function, threads, at_hand, calls_blas)) as tasks:
        for item in items:
            tasks.submit(item)
            if len(tasks.flying) > tasks.most_flying:
                yield tasks.next_result()
        tasks.wind_down()
        while tasks.flying:
            yield tasks.next_result()


class _Tasks:
    """The first item wakes no thread: where items are few, the caller takes the place of one."""

    def __init__(
        self, function: Callable[[Any], Any], workers: Workers, at_hand: bool, calls_blas: bool
    ) -> None:
        self._function, self._workers = function, workers
        self._size = workers.count - (at_hand and workers.count <= _FEW_THREADS)
        # Some libraries keep a limit for each thread.
        self._limit = serial_blas if calls_blas else nullcontext
        self._started: list[threading.Event] = []
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stop = threading.Event()
        self.most_flying = workers.count + 1 + workers.count // 4
        self.flying: collections.deque[queue.SimpleQueue[Any]] = collections.deque()
        """For each item, where its outcome will be put."""

    def submit(self, item: Any) -> None:
        self.flying.append(queue.SimpleQueue())
        self._tasks.put((item, self.flying[-1]))
        if len(self.flying) > 1 and len(self._started) < self._size:
            done = self._workers.start(self._work)
            if done:
                self._started.append(done)
            else:
                self._size = len(self._started)

    def wind_down(self) -> None:
        """Each thread leaves once it finds no more items."""
        self._tasks.put(None)

    def next_result(self) -> Any:
        is_short_of_threads = len(self._started) < self._workers.count
        while is_short_of_threads and self.flying[0].empty():
            if not self._take_task(Exception, waits=False):
                break
        result, error = self.flying.popleft().get()
        if error is not None:
            raise error
        return result

    def _take_task(self, kept: type[BaseException], waits: bool) -> bool:
        """An error of the kind `kept` waits for its turn. False if there is no task."""
        try:
            task = self._tasks.get(waits)
        except queue.Empty:
            return False
        if task is None:
            self._tasks.put(None)
            return False
        item, outcome = task
        try:
            with self._limit():
                outcome.put((self._function(item), None))
        except kept as error:
            outcome.put((None, error))
        return True

    def _work(self) -> None:
        stop_signal.set(self._stop)
        while not self._stop.is_set() and self._take_task(BaseException, waits=True):
            pass

    def close(self) -> None:
        self._stop.set()
        self._tasks.put(None)
        for done in self._started:
            done.wait()
