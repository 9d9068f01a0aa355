"""Refusal of jobs that cannot fit in memory."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nltfast._support.cgroups import memory_quota

# Less than the interpreter itself takes.
_ALWAYS_THERE = 1 << 16
# What Numba and BLAS map on first use.
_LIBRARY_BYTES = 250_000_000
_STATM = Path("/proc/self/statm")


class TooLarge(ValueError, MemoryError):
    """The tables or the output of a job exceed the memory of this process."""


@functools.cache
def _installed_memory() -> int:
    limits = [memory_quota() or sys.maxsize]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


def room_under_caps() -> int | None:
    """The bytes that `ulimit -v` and `ulimit -d` still allow. None if neither is set."""
    if sys.platform == "win32":
        return None
    import resource

    rooms = []
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        cap = resource.getrlimit(kind)[0]
        if cap > 0:
            pages = int(_STATM.read_text().split()[field]) if _STATM.exists() else 0
            rooms.append(max(cap - pages * resource.getpagesize(), 0))
    return min(rooms, default=None)


def memory_limit() -> int:
    room = room_under_caps()
    if room is None:
        return _installed_memory()
    # A cap also counts what is mapped and never used. Threads get a fifth of the room.
    return min(_installed_memory(), max(room * 4 // 5 - _LIBRARY_BYTES, room // 4))


@contextmanager
def refusing_too_much() -> Iterator[None]:
    """No estimate can foresee what the rest of the process takes meanwhile."""
    try:
        yield
    except TooLarge:
        raise
    except MemoryError as error:
        raise TooLarge(
            "This process ran out of memory. Lower Q, use fewer inputs or threads, or raise its "
            "limit on memory."
        ) from error


def format_count(count: int) -> str:
    if count < 10**15:
        return f"{count:,}"
    exponent = math.log10(count)
    return f"{10 ** (exponent % 1):.2f}e{int(exponent)}"


def format_bytes(count: int) -> str:
    for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB", "PB")):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"{format_count(count)} bytes"


def require_memory(needed: int, D: int, what: str, remedy: str) -> None:
    if needed <= _ALWAYS_THERE:
        return
    limit = memory_limit()
    if needed > limit:
        raise TooLarge(
            f"With D = {format_count(D)} terms, {what} would need {format_count(needed)} bytes "
            f"({format_bytes(needed)}), and this process has {format_bytes(limit)} of memory. "
            f"{remedy}"
        )
