"""Threads of ours and of the caller's, forks, and Ctrl-C."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import nltfast as nlt

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def results(threads=None):
    random = np.random.default_rng(0)
    X = random.normal(size=(120_000, 12))
    y = X[:, 0] * X[:, 1] + random.normal(size=len(X))
    model = nlt.fit_linreg(X, y, 2, threads=threads)
    parts = [
        model.w,
        model.predict(X, threads=threads),
        nlt.fit_linreg(np.exp(X[:, :1]), y, 12, threads=threads).w,
        nlt.fit_logreg(X, y > 0, 2, threads=threads).w,
        nlt.fit_pocket(X, y > 0, 2, max_updates=150, threads=threads).w,
        nlt.sweep_Q(X, y, 2, threads=threads).table,
        nlt.transform(X, 2, threads=threads)[::100],
    ]
    return b"".join(part.tobytes() for part in parts)


@pytest.fixture(scope="module")
def expected():
    return results(1)


@pytest.mark.parametrize("threads", [2, 7])
def test_any_number_of_threads_gives_the_same_bits(expected, threads):
    assert results(threads) == expected


def test_calls_from_several_threads_leave_blas_as_it_was(expected):
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(results, [1, 2, 3])) == [expected] * 3
    assert threadpool_info() == before


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(results, [2]).get(timeout=120) == expected


ENDLESS = """
import threading, numpy as np, nltfast as nlt
X = np.random.default_rng(0).normal(size=(999, 10))
nlt.fit_linreg(X, X[:, 0], 3)
try:
    threading.Timer(0.3, print, ["running"], {"flush": True}).start()
    nlt.fit_linreg(np.broadcast_to(X[0], (10**13, 10)), np.broadcast_to(1.0, 10**13), 3)
except KeyboardInterrupt:
    print("stopped with", threading.active_count(), "thread")
"""


@posix_only
def test_ctrl_c_ends_a_fit_and_its_threads():
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "stopped with 1 thread\n"
        finally:
            child.kill()


def test_progress_goes_to_stderr_when_asked_for(capsys):
    nlt.fit_linreg([1, 2, 3], [1, 2, 4])
    assert capsys.readouterr() == ("", "")
    nlt.fit_linreg([1, 2, 3], [1, 2, 4], progress=True)
    out, err = capsys.readouterr()
    assert not out and "moments" in err
