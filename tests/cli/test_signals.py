"""SIGTERM stops a command, wherever it finds it."""

import importlib
import sys
import time

import pytest

from nltfast._cli.signals import sigterm_interrupts

SWALLOWS = """
import signal
try:
    signal.raise_signal(signal.SIGTERM)
    whole = True
except BaseException:
    whole = False
"""


def test_an_import_ends_before_the_interrupt(tmp_path, monkeypatch):
    (tmp_path / "told_to_stop.py").write_text(SWALLOWS)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt), sigterm_interrupts():
        importlib.import_module("told_to_stop")
        time.sleep(5)
    assert sys.modules.pop("told_to_stop").whole
