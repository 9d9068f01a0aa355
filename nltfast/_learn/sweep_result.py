"""Pickles of sweeps from release 0.1 look for their class here."""

from typing import Any

from nltfast._learn.sweep import result


class Sweep:
    def __new__(cls) -> Any:
        sweep = object.__new__(result.Sweep)
        vars(sweep).update(_measure="error", _fields=result.FIELDS, best_l1=0.0)
        return sweep
