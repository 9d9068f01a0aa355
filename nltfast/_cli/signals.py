"""A job that is told to stop saves its checkpoint and clears its drafts, as on Ctrl-C."""

import inspect
import os
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.05


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Within an import the interrupt waits. There it could be lost, or keep the import lock."""
    already = _import_depth(inspect.currentframe())

    def interrupt(number: int, frame: FrameType | None) -> None:
        if _import_depth(frame) <= already:
            raise KeyboardInterrupt
        threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), number)).start()

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _import_depth(frame: FrameType | None) -> int:
    """The calls of the import system that lead to a frame."""
    files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    return sum("importlib._bootstrap" in file for file in files)
