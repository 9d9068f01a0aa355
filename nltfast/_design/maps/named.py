"""The maps that have a name. Each turns one column into one or more inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nltfast._algebra.maps import slopes_between
from nltfast._algebra.terms import Product
from nltfast._sources.column_types import looked_up
from nltfast._support.arrays import Array

# Each map enters itself, so that a saved model can name it.
MAPS: dict[str, type["Map"]] = {}


@dataclass(frozen=True)
class Map:
    """No map at all. The fields of a subclass are all that it has learned, and go into JSON."""

    name: ClassVar[str] = "none"

    def __init_subclass__(cls) -> None:
        MAPS[cls.name] = cls

    @property
    def width(self) -> int:
        """The number of inputs."""
        return 1

    def input_names(self, column: str) -> list[str]:
        return [column if type(self) is Map else f"{self.name}({column})"]

    def values(self, x: Array) -> Array:
        """The (n, width) inputs."""
        return x[:, None]

    def slopes(self, x: Array) -> Array:
        """Their derivatives by x."""
        return np.ones((len(x), 1))

    def products(self, degree: int) -> Iterator[Product]:
        """Products of the inputs that span what this degree adds to the lower ones."""
        yield (0,) * degree


MAPS[Map.name] = Map


class Log(Map):
    name = "log"

    def values(self, x: Array) -> Array:
        return np.log(x)[:, None]

    def slopes(self, x: Array) -> Array:
        return 1 / x[:, None]


@dataclass(frozen=True)
class Rank(Map):
    """Takes each knot to its height, is linear between the knots, and flat beyond them."""

    knots: tuple[float, ...]
    heights: tuple[float, ...]

    name = "rank"

    def values(self, x: Array) -> Array:
        # With a single knot, interp would fill a gap.
        return np.where(np.isnan(x), x, np.interp(x, self.knots, self.heights))[:, None]

    def slopes(self, x: Array) -> Array:
        return slopes_between(np.array(self.knots), np.array(self.heights), x)[:, None]


class Clip(Rank):
    """The two ends of the range are both its knots and its heights."""

    name = "clip"

    def values(self, x: Array) -> Array:
        return np.clip(x, self.knots[0], self.knots[-1])[:, None]


@dataclass(frozen=True)
class Cycle(Map):
    period: float
    low: float
    high: float
    """The ends of the fitted range, which the inputs do not show."""

    name, width = "cycle", 2

    def input_names(self, column: str) -> list[str]:
        return [f"sin({column})", f"cos({column})"]

    def values(self, x: Array) -> Array:
        from scipy.special import cosdg, sindg

        # In degrees a quarter turn is exact, so no rounding is taken for a signal.
        degrees = np.mod(x, self.period) * 360 / self.period
        return np.column_stack([sindg(degrees), cosdg(degrees)])

    def slopes(self, x: Array) -> Array:
        return self.values(x)[:, ::-1] * [math.tau / self.period, -math.tau / self.period]

    def products(self, degree: int) -> Iterator[Product]:
        """cos² is 1 - sin², so the cosine appears once at most."""
        yield (0,) * degree
        yield (0,) * (degree - 1) + (1,)


@dataclass(frozen=True)
class Category(Map):
    """A 0/1 input for each level. x is a level's position, or UNSEEN for the mean of them all."""

    levels: tuple[str, ...]

    name = "category"
    UNSEEN: ClassVar[int] = -2

    @property
    def width(self) -> int:
        return len(self.levels)

    def input_names(self, column: str) -> list[str]:
        return [f"{column}[{level}]" for level in self.levels]

    def positions(self, codes: Array, names: tuple[str, ...]) -> Array:
        """x, for a column whose values stand for these names."""
        own = {level: position for position, level in enumerate(self.levels)}
        return looked_up(codes, [own.get(name, self.UNSEEN) for name in names])

    def values(self, x: Array) -> Array:
        inputs = x[:, None] == np.arange(self.width)
        if not (x >= 0).all():
            inputs = inputs.astype(float)
            inputs[x == self.UNSEEN], inputs[np.isnan(x)] = 1 / max(self.width, 1), np.nan
        return inputs

    def slopes(self, x: Array) -> Array:
        return np.zeros((len(x), self.width))

    def products(self, degree: int) -> Iterator[Product]:
        return ((position,) for position in range(self.width if degree == 1 else 0))
