"""Time and memory, for figures that need two measurements in one process."""

import multiprocessing
import re
import statistics
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from .workloads import QUICK


def seconds(call, budget=2.0):
    """The median of the runs that fit in the budget, and of at least three."""
    time.sleep(0 if QUICK else 0.3)  # BLAS's threads keep spinning for a while after a call.
    times = []
    while not times or ((sum(times) < budget or len(times) < 3) and not QUICK):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def cpu_seconds(call, runs=1):
    """The least CPU time of some runs, with BLAS on one thread."""
    times = []
    with threadpool_limits(1):
        for _ in range(1 if QUICK else runs):
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
    return statistics.median(times)


def timed(call):
    """The result of one run, and its seconds."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def extra_megabytes(call):
    """The peak of resident memory during the call, above what it was before. Linux only."""

    def read(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    if not Path("/proc/self/clear_refs").exists():
        return float("nan")
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    call()
    return (read("VmHWM") - before) * 1024 / 1e6


def track(suite, name, *case):
    """One figure of an asv suite, without asv."""
    benchmark = suite()
    benchmark.setup(*case)
    return getattr(benchmark, f"track_{name}")(*case)


def in_a_new_process(function, *arguments):
    """Memory that an earlier call has freed would be used again, unseen."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)
