"""Calls beside a fork, after the main thread has ended, and under a cap on memory."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import nltfast as nlt
from nltfast._passes.threads import ordered_map
from nltfast._sources.blocks import BlockSpec
from nltfast._support.memory import TooLarge

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def output(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


# Another thread stops within a fit, in the step that is named, and this one forks meanwhile.
FORK = """
import os, signal, sys, threading, time, numpy as np, nltfast as nlt
reached, forked = threading.Event(), threading.Event()
def stop_there(frame, event, _):
    if (frame.f_globals.get("__name__"), frame.f_code.co_name) == tuple(sys.argv[1:3]):
        sys.settrace(None)
        reached.set()
        forked.wait(float(sys.argv[3]))
def fit():
    x = np.linspace(0, 1, 5000)
    return nlt.fit_linreg(x, 3 * x**2, terms=[[0], [2]], threads=1).w[1].round(6)
thread = threading.Thread(target=lambda: (sys.settrace(stop_there), fit()))
thread.start()
assert reached.wait(200)
if (child := os.fork()) == 0:
    signal.alarm(100)
    os._exit(int(fit()))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), fit(), thread.is_alive())
forked.set()
"""


@linux_only
@pytest.mark.parametrize("step", [("numba", "<module>"), ("nltfast._kernels.jit", "_compile")])
def test_a_fork_beside_an_import_or_a_compile(step):
    assert output(FORK, *step, "0.5")[:2] == ["3", "3.0"]


@linux_only
def test_neither_a_fork_nor_another_fit_waits_for_a_pass():
    assert output(FORK, "nltfast._passes.runner", "_total", "250") == ["3", "3.0", "True"]


LATE = """
import threading, numpy as np, nltfast as nlt
def fit():
    threading.main_thread().join()
    x = np.linspace(0, 1, 2_000_000)
    print(nlt.fit_linreg(x, 3 * x, threads=2).w[1].round(6))
    print(nlt.fit_linreg(np.exp(9 * x[::99]), x[::99], 12).report.rows)  # This loads SciPy.
threading.Thread(target=fit).start()
"""


def test_a_thread_outlives_the_main_one():
    assert output(LATE) == ["3.0", "20203"]


def test_work_goes_on_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(ordered_map(abs, range(-9, 0), 3)) == list(range(9, 0, -1))


CAPPED = """
import resource, sys, numpy as np, nltfast as nlt
from nltfast._support.memory import TooLarge
kind, field = {"AS": (resource.RLIMIT_AS, 0), "DATA": (resource.RLIMIT_DATA, 5)}[sys.argv[1]]
used = int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
resource.setrlimit(kind, (used + 1_340_000_000, resource.getrlimit(kind)[1]))
X = np.random.default_rng(0).normal(size=(2000, 30))
try:
    nlt.fit_linreg(X, X[:, 0], 3)
except TooLarge:
    print("at-once" if "numba" not in sys.modules else "late")
print(nlt.fit_linreg(X, X[:, 0], 2).w[1].round(6))
"""


@linux_only
@pytest.mark.parametrize("cap", ["AS", "DATA"])
def test_a_cap_on_memory_gives_a_fit_or_a_refusal_at_once(cap):
    assert output(CAPPED, cap) == ["at-once", "1.0"]


def test_memory_that_runs_out_all_the_same_is_too_large(monkeypatch):
    monkeypatch.setattr(BlockSpec, "block", lambda *_: np.empty(1 << 55))
    with pytest.raises(TooLarge, match="ran out of memory"):
        nlt.fit_logreg(np.arange(9.0), np.arange(9) % 2)
