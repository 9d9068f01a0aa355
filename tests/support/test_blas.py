"""BLAS is serial while any caller works, and as it was afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from nltfast._algebra.systems import absorb
from nltfast._passes.threads import ordered_map
from nltfast._support import blas


def counts():
    return {each["num_threads"] for each in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture
def callers():
    """Two threads that stay alive, as those of a server do."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield [lambda f, *a, pool=pool: pool.submit(f, *a).result() for pool in (first, second)]


@pytest.fixture
def three_threads():
    absorb(np.eye(2), np.ones((1, 2)))
    with ThreadPoolExecutor(1) as pool:  # A thread that has ended owns nothing.
        limits = pool.submit(threadpool_limits, 3, "blas").result()
    if counts() != {3}:
        pytest.skip("this BLAS has no limit for the whole process")
    yield
    with limits:
        pass


def overlap(callers, look):
    """The first caller to come is the first to leave. Gives what the second then sees."""
    first, second = callers
    holds = blas.serial_blas(), blas.serial_blas()
    first(holds[0].__enter__)
    second(holds[1].__enter__)
    first(holds[0].__exit__, None, None, None)
    seen = second(look)
    second(holds[1].__exit__, None, None, None)
    return seen


def test_overlapping_callers(three_threads, callers):
    assert overlap(callers, counts) == {1}
    assert counts() == {3}
    with threadpool_limits(2, "blas"):
        assert counts() == {2}


class LimitForEachThread(threading.local):
    filepath, threads = "libmkl_rt.so", 4

    def get_num_threads(self):
        return self.threads

    def set_num_threads(self, threads):
        self.threads = threads


def test_a_library_with_a_limit_for_each_thread(callers, monkeypatch):
    library = LimitForEachThread()
    monkeypatch.setattr(blas._limit, "_libraries", [library])
    assert overlap(callers, library.get_num_threads) == 1
    assert [caller(library.get_num_threads) for caller in callers] == [4, 4]
    with blas.serial_blas():
        assert set(ordered_map(lambda _: library.threads, range(4), 2)) == {1}


def test_a_thread_that_cannot_limit_blas_reports_it(monkeypatch):
    def refuse():
        raise RuntimeError("no room for a thread")

    def call():
        try:
            list(ordered_map(abs, range(9), 3))
        except RuntimeError as error:
            errors.append(str(error))

    monkeypatch.setattr(blas._limit, "acquire", refuse)
    errors, caller = [], threading.Thread(target=call, daemon=True)
    caller.start()
    caller.join(10)
    assert errors == ["no room for a thread"]
