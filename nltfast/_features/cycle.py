"""The map ("cycle", period)."""

import datetime
import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._expr.nodes import Expr, cos, sin
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array

# A smaller period of a date may have been meant as hours, days or months.
_FEWEST_SECONDS = 1000


@dataclass(frozen=True)
class Cycle(Feature):
    """The sine and the cosine of 2πx/period."""

    period: float

    name = "cycle"
    is_map = True
    parameters = ("period",)
    width = 2

    @classmethod
    def checked(cls, label: str, dated: bool, *arguments: Any) -> tuple[float]:
        [given] = arguments
        period = given
        if isinstance(given, datetime.timedelta):
            period = given.total_seconds()
        elif isinstance(given, np.timedelta64):
            period = given.astype("m8[us]") / np.timedelta64(1, "s")
        if not (isinstance(period, numbers.Real) and 0 < float(period) < math.inf):
            raise ValueError(
                f"The period of {label} must be a number above 0, or a duration; got {given!r}."
            )
        if dated and period is given and float(period) < _FEWEST_SECONDS:
            raise ValueError(
                f"The column of {label} holds times, so a period of {float(period):g} would be in "
                "seconds. Give it as a duration, such as datetime.timedelta(hours=24)."
            )
        return (float(period),)

    def values(self, x: Array) -> Array:
        from scipy.special import cosdg, sindg

        # In degrees a quarter turn is exact, so no rounding is taken for a signal.
        degrees = np.mod(x, self.period) * 360 / self.period
        return np.column_stack([sindg(degrees), cosdg(degrees)])

    def slopes(self, x: Array) -> Array:
        return self.values(x)[:, ::-1] * [math.tau / self.period, -math.tau / self.period]

    def exprs(self, x: Expr) -> list[Expr]:
        angle = math.tau / self.period * (x % self.period)
        return [sin(angle), cos(angle)]

    def coordinate(self, values: Array) -> Array:
        """The phase, rounded so that equal ones come out equal."""
        phases = np.arctan2(values[:, 0], values[:, 1]) / (2 * np.pi) * self.period
        return np.round(phases % self.period, 11 - int(np.log10(self.period))) % self.period

    def names(self, variable: str) -> list[str]:
        return [f"sin({variable})", f"cos({variable})"]

    def products(self, degree: int) -> Iterator[tuple[int, ...]]:
        """cos² is 1 - sin², so the cosine appears once at most."""
        yield (0,) * degree
        yield (0,) * (degree - 1) + (1,)
