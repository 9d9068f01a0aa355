"""Long work is cut into short stretches, between which it can be stopped."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar

import numpy as np

from nltfast._support.arrays import Array

# Multiply-adds that take some tens of milliseconds.
STRETCH = 500_000_000

stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


def stretches(rows: int, cost_per_row: int, most: int = 1 << 30) -> Iterator[slice]:
    """Consecutive slices of `rows`. A worker thread leaves here once its pass is abandoned."""
    step = min(most, max(128, STRETCH // max(cost_per_row, 1) // 256 * 256))
    stop = stop_signal.get()
    for first in range(0, rows, step):
        if stop is not None and stop.is_set():
            raise CancelledError
        yield slice(first, min(first + step, rows))


def tiles(rows: int, width: int, cost_per_row: int) -> Iterator[slice]:
    """Stretches so short that `width` numbers for each row stay in the second-level cache."""
    return stretches(rows, cost_per_row, most=max(256, (1 << 16) // width))


def matmul(A: Array, B: Array) -> Array:
    """A @ B, for matrices so large that one call of BLAS would keep Ctrl-C waiting."""
    if len(A) * B.size <= STRETCH:
        return A @ B
    product = np.empty((len(A), B.shape[1]))
    for rows in stretches(len(A), B.size // 4):  # BLAS is slow on a few rows.
        np.matmul(A[rows], B, out=product[rows])
    return product
