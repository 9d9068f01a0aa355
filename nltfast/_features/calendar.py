"""The maps "hour", "weekday" and "month" of a date, by the clock of its column's time zone."""

import bisect
import datetime
import functools
import itertools
import zoneinfo
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nltfast._expr import calendar
from nltfast._expr.nodes import Expr, total
from nltfast._features.feature import ColumnSummary, Feature
from nltfast._support.arrays import Array
from nltfast._support.memory import TooLarge

_HOUR, _DAY = 3600, 86400
# A zone's changes are looked up from 1900 to 2100. They are never less than this far apart.
_FIRST, _LAST, _SHORTEST_SEASON = -2_208_988_800, 4_102_444_800, 6 * _DAY
_MOST_BREAKS = 2_000_000


@functools.cache
def _clock(zone: str | None) -> tuple[Array, Array]:
    """The instants at which the clock is set, and its offsets from UTC before each and after."""
    if zone is None or zone[0] in "+-":
        offset = datetime.datetime.strptime(zone or "Z", "%z").utcoffset()
        return np.empty(0), np.array([offset.total_seconds() if offset else 0.0])
    epoch, rules = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), zoneinfo.ZoneInfo(zone)

    def offset_at(instant: int) -> float:
        offset = (epoch + datetime.timedelta(seconds=instant)).astimezone(rules).utcoffset()
        return offset.total_seconds() if offset else 0.0

    changes, offsets = [], [offset_at(_FIRST)]
    for start, stop in itertools.pairwise(range(_FIRST, _LAST, _SHORTEST_SEASON)):
        if offset_at(stop) != offsets[-1]:
            seconds = range(start, stop + 1)
            place = bisect.bisect(seconds, False, key=lambda t: offset_at(t) != offsets[-1])
            changes.append(seconds[place])
            offsets.append(offset_at(stop))
    return np.array(changes, float), np.array(offsets)


@dataclass(frozen=True)
class CalendarPart(Feature):
    """A whole number that the clock shows. x is the seconds since 1970 in UTC."""

    zone: str | None = None

    is_map = True
    reads = "date"
    degree = 0
    step: ClassVar[int] = _DAY
    """It changes only where the clock's seconds are a multiple of this."""

    @classmethod
    def learn(cls, column: ColumnSummary, *arguments: Any) -> "CalendarPart":
        return cls(column.zone)

    @abstractmethod
    def _of_steps(self, steps: Array) -> Array:
        """From the number of whole steps since the clock showed 1970."""

    @abstractmethod
    def _formula(self, seconds: Expr) -> Expr: ...

    def local_time(self, x: Array) -> Array:
        """The seconds since the clock showed 1970."""
        changes, offsets = _clock(self.zone)
        return x + offsets[np.searchsorted(changes, x, "right")]

    def values(self, x: Array) -> Array:
        seconds = np.nan_to_num(self.local_time(x))
        return self._of_steps(np.floor(seconds / self.step).astype(np.int64))[:, None] * 1.0

    def slopes(self, x: Array) -> Array:
        return np.zeros((len(x), 1))

    def exprs(self, x: Expr) -> list[Expr]:
        changes, offsets = _clock(self.zone)
        moves = zip(changes.tolist(), np.diff(offsets).tolist(), strict=True)
        offset = total([offsets[0], *(move * (x >= change) for change, move in moves)])
        return [self._formula(calendar.clock(x, offset, self.zone) if len(changes) else x + offset)]

    def breaks(self, low: float, high: float) -> Array:
        if (high - low) / self.step > _MOST_BREAKS:
            raise TooLarge(
                f"The {self.name} changes over {_MOST_BREAKS:,} times between these dates. Give "
                "the column a shorter range with inputs=."
            )
        changes, offsets = _clock(self.zone)
        first, last = np.searchsorted(changes, [low, high], "right")
        phases = np.unique(-offsets[first : last + 1] % self.step)
        starts = np.arange(low // self.step, high // self.step + 1) * self.step
        return np.union1d(starts[:, None] + phases, changes[first:last])


class Hour(CalendarPart):
    """From 0 to 23."""

    name = "hour"
    step = _HOUR

    def _of_steps(self, steps: Array) -> Array:
        return steps % 24

    def _formula(self, seconds: Expr) -> Expr:
        return calendar.hour(seconds)


class Weekday(CalendarPart):
    """From 0 for Monday. 1970 began on a Thursday."""

    name = "weekday"

    def _of_steps(self, steps: Array) -> Array:
        return (steps + 3) % 7

    def _formula(self, seconds: Expr) -> Expr:
        return calendar.weekday(seconds)


class Month(CalendarPart):
    """From 1 for January."""

    name = "month"

    def _of_steps(self, steps: Array) -> Array:
        return steps.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12 + 1

    def _formula(self, seconds: Expr) -> Expr:
        return calendar.month(seconds)
