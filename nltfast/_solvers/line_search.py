"""Backtracking, for every solver that takes steps along a line."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from nltfast._support.arrays import Array

# The share of the expected gain that a step must bring.
_SUFFICIENT = 1e-4


class Measured(Protocol):
    @property
    def w(self) -> Array: ...

    @property
    def value(self) -> float: ...


At = TypeVar("At", bound=Measured)


def backtracked(
    measure: Callable[[Array], At],
    values: Callable[[Array], Array],
    start: At,
    step: Array,
    gain: float,
    slack: float,
) -> At | None:
    """The full step if it gains, or else the best of ever shorter ones, or None.

    `values` gives the objective at many w in one pass. A loss up to `slack` passes for rounding.
    """
    trial = measure(start.w + step)
    if trial.value <= start.value + slack - _SUFFICIENT * gain:
        return trial
    for halvings in np.arange(1, 129).reshape(-1, 8):
        found = values(w := start.w + np.multiply.outer(0.5**halvings, step))
        if (found := np.nan_to_num(found, nan=np.inf)).min() < start.value:
            return measure(w[found.argmin()])
    return None
