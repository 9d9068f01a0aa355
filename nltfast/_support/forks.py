"""A fork waits until no call of ours is compiling or importing.

A child has only the thread that forked. It would wait for ever on a lock that another one held,
such as that of LLVM or of a module, and could not use the half-done work behind that lock.
"""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

compiling = threading.RLock()
# An import that takes longer is likely to be waiting for the thread that forks.
_LONGEST_IMPORT_SECONDS = 60


def after_fork_in_child(function: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def _imports_for_us(innermost: FrameType) -> bool:
    """We import much on first use, and so do the libraries that we call."""
    importing = False
    for frame, _ in traceback.walk_stack(innermost):
        if importing and frame.f_globals.get("__name__", "").startswith("nltfast."):
            return True
        importing |= frame.f_code.co_filename.startswith("<frozen importlib")
    return False


def _before_fork() -> None:
    compiling.acquire()
    give_up = time.monotonic() + _LONGEST_IMPORT_SECONDS
    while time.monotonic() < give_up:
        others = sys._current_frames()
        del others[threading.get_ident()]
        if not any(map(_imports_for_us, others.values())):
            return
        time.sleep(0.01)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=compiling.release, after_in_child=compiling.release
    )
