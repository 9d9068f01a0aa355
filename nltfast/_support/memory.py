"""Refusal of jobs that cannot fit in memory."""

import functools
import math
import os
import sys

from nltfast._support.cgroups import memory_quota

# Less than the interpreter itself takes.
_ALWAYS_THERE = 1 << 16


class TooLarge(ValueError, MemoryError):
    """The tables or the output of a job exceed the memory of this process."""


@functools.cache
def _installed_memory() -> int:
    limits = [memory_quota() or sys.maxsize]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


def memory_limit() -> int:
    if sys.platform == "win32":
        return _installed_memory()
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(_installed_memory(), allowed) if allowed > 0 else _installed_memory()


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
    if needed > _ALWAYS_THERE and needed > (limit := memory_limit()):
        raise TooLarge(
            f"With D = {format_count(D)} terms, {what} would need {format_count(needed)} bytes "
            f"({format_bytes(needed)}), and this process has {format_bytes(limit)} of memory. "
            f"{remedy}"
        )
