"""Warnings, and the checks of arguments that many functions share."""

import importlib
import math
import numbers
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, ModuleType


class AccuracyWarning(UserWarning):
    """A result has fewer correct digits than usual, or the rows do not determine it."""


class ConvergenceWarning(UserWarning):
    """A fit reached no optimum: its steps ran out, or there is none, as with separable classes."""


class ExtrapolationWarning(UserWarning):
    """A row lies far outside the fitted data, or has a level or a gap that the fit never saw."""


class Overflow(ValueError):
    """Powers of the inputs leave the range of floating-point numbers."""


# With the modules of the wrappers that stand between our frames. NumPy's is that of `errstate`.
_OURS = ("nltfast.", "contextlib", "functools", "numpy._core._ufunc_config")
_SUBSTITUTE = ContextVar[tuple[type[Warning], type[Warning]] | None]("substitute", default=None)


@contextmanager
def warning_as(category: type[Warning], substitute: type[Warning]) -> Iterator[None]:
    """Within this, `warn` raises another class. Unlike a filter, it holds in this thread alone."""
    token = _SUBSTITUTE.set((category, substitute))
    try:
        yield
    finally:
        _SUBSTITUTE.reset(token)


def digits_left(error: float) -> int:
    """The correct digits that a relative error leaves. NaN leaves none."""
    return int(-math.log10(error)) if error < 1 else 0


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into the package, however deep the cause lies."""
    change = _SUBSTITUTE.get()
    if change and category is change[0]:
        category = change[1]
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_OURS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' extra. "
            f'In a clone of nltfast, run: pip install ".[{extra}]"'
        ) from error


def whole_number(name: str, value: object, least: int = 0) -> int:
    if type(value) is int and value >= least:  # Abstract classes are slow to ask.
        return value
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = value if isinstance(value, numbers.Integral) else float(value)
        if number >= least and number % 1 == 0:  # type: ignore[operator]
            return int(number)
    raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def non_negative(name: str, value: object) -> float:
    if isinstance(value, (float, numbers.Real)) and 0 <= float(value) < math.inf:
        return float(value)
    raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}.")


def positive(name: str, value: object) -> float:
    if isinstance(value, numbers.Real) and 0 < float(value) < math.inf:
        return float(value)
    raise ValueError(f"{name} must be a finite number above 0; got {value!r}.")


def probability(name: str, value: object) -> float:
    if isinstance(value, numbers.Real) and 0 < float(value) < 1:
        return float(value)
    raise ValueError(f"{name} must lie between 0 and 1, both excluded; got {value!r}.")


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
