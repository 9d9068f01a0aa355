"""The type of an array, and what float64 can hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

EPS = float(np.finfo(np.float64).eps)

may_overflow = np.errstate(over="ignore", invalid="ignore")
"""Decorates a function whose infinities and NaN are expected, and checked by whoever calls it."""


def frozen(values: Any, dtype: Any = None) -> Array:
    """A read-only C-ordered view, copied only where the type or the layout demands."""
    view = np.asarray(values, dtype=dtype, order="C").view()
    view.setflags(write=False)
    return view


def all_finite(values: Array) -> bool:
    """On a few values, counting takes a third of the time of `all`."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)
