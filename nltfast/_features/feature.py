"""What every Feature offers."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from nltfast._expr.nodes import Expr
from nltfast._support.arrays import Array

FEATURES: dict[str, type["Feature"]] = {}


class ColumnSummary(NamedTuple):
    """What a map is learned from: the cells of a column that have a value, over all rows.

    The defaults are for a column that has none, and every map takes them.
    """

    low: float = 1.0
    high: float = 1.0
    mean: float = 1.0
    levels: Mapping[str, float] = {}
    """The weight of the rows of each level."""
    level_rows: Mapping[str, int] = {}
    gap_weight: float = 0.0
    zone: str | None = None
    knots: tuple[float, ...] = (1.0,)
    ranks: tuple[float, ...] = (0.5,)
    """The share of the weight below each knot, with ties counted half."""


class KernelForm(NamedTuple):
    """How the kernels compute each function of a Feature: see `Factors` in _kernels."""

    kinds: Array
    numbers: Array
    table: Array = np.empty(0)
    inner: "Feature | None" = None
    place: int = 0
    """With `inner`, the functions are of its function of this number, and not of x."""

    @classmethod
    def of(cls, kinds: Any, *numbers: Any) -> "KernelForm":
        """The first of the numbers has an entry for each function. Those left out are 0."""
        table = np.zeros((len(numbers[0]), 5))
        for column, values in zip(table.T, numbers, strict=False):
            column[:] = values
        return cls(np.full(len(table), kinds, np.int32), table)


class NewtonForm(NamedTuple):
    """Function k is (u - nodes[0]) ... (u - nodes[k]), for u = (x - centre)·gain."""

    centre: float
    gain: float
    nodes: list[float]


class Feature(ABC):
    """Some functions of one variable x, numbered from 0.

    A subclass is a frozen dataclass. Its fields are all that it has learned, and are saved as JSON:
    numbers, text, None, other Features, and tuples of those. It needs only `name`, `values`,
    `slopes` and `exprs`.
    """

    name: ClassVar[str]
    """A file knows it by this, and so does `maps=` if it `is_map`."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FEATURES[cls.name] = cls

    # The functions.

    @property
    def width(self) -> int:
        """Their number."""
        return 1

    @abstractmethod
    def values(self, x: Array) -> Array:
        """Of shape (n, width). Where x is NaN, any result will do."""

    @abstractmethod
    def slopes(self, x: Array) -> Array:
        """Their derivatives by x, in the same shape."""

    @abstractmethod
    def exprs(self, x: Expr) -> list[Expr]:
        """Their formulas, for equations and exports."""

    def only(self, chosen: Array) -> tuple["Feature", Array]:
        """A Feature that has these functions and may lack others, and their numbers in it."""
        return self, chosen

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        """Those columns of `values`."""
        feature, numbers = self.only(chosen)
        return feature.values(x)[:, numbers]

    def write(self, x: Array, zeros: Array) -> None:
        """Put the `values` in the place of these zeros."""
        zeros[:] = self.values(x)

    def kernel_form(self) -> KernelForm | None:
        """Without one, the kernels are handed its `values`, which is slower."""
        return None

    def inverse(self, values: Array) -> Array | None:
        """The x at which a single, rising function has these values."""
        return None

    def coordinate(self, values: Array) -> Array:
        """One number for each row of its values, by which the rows can be put in order."""
        return values.argmax(axis=1) if self.are_indicators else values[:, 0]

    def local_time(self, x: Array) -> Array:
        """x by the clock that the functions follow, if they follow one."""
        return x

    @property
    def newton_form(self) -> NewtonForm | None:
        """If they are the polynomials of a dense fit's basis."""
        return None

    # Their names.
    def names(self, variable: str) -> list[str]:
        if self.width == 1:
            return [f"{self.name}({variable})"]
        return [f"{self.name}{k}({variable})" for k in range(self.width)]

    def powers(self, variable: str) -> list[tuple[str, int]]:
        """Each as one of `Model.inputs` and a degree in it, as `Model.terms` lists them."""
        return [(name, 1) for name in self.names(variable)]

    @property
    def separator(self) -> str:
        """What stands between the factors in a term's name."""
        return "*"

    @property
    def are_powers(self) -> bool:
        """Whether they are just x, x², x³ and so on."""
        return False

    @property
    def are_raw(self) -> bool:
        """Whether each is a factor of a raw equation: x to any exponent, or an indicator."""
        return self.are_powers or self.are_indicators

    @property
    def are_indicators(self) -> bool:
        """Whether each is 0 or 1, and at most one of them is 1 on a row."""
        return False

    @property
    def remark(self) -> str | None:
        """What `describe` says of the inputs for which a fit chose it."""
        return None

    # Their means under a distribution, which are exact where they are polynomials in pieces.

    period: float | None = None

    def breaks(self, low: float, high: float) -> Array:
        """The x at which some function bends or jumps. Those outside this range may be left out."""
        return np.empty(0)

    @property
    def degree(self) -> int | None:
        """The highest degree between two breaks, or None if they are no polynomials there."""
        return None

    # As a map of a column.

    is_map: ClassVar[bool] = False
    """Whether `maps=` takes its name."""
    parameters: ClassVar[tuple[str, ...]] = ()
    """What follows the name there, as in ("cycle", period)."""
    needs_parameters: ClassVar[bool] = True
    """Whether the name alone is not enough."""
    reads: ClassVar[Literal["number", "positive", "date", "level"]] = "number"
    """What the column must hold. x is a date's seconds, and a level's position."""
    learns_from: ClassVar[Literal["nothing", "summary", "levels", "ranks"]] = "summary"
    """The ranks take two more passes. "nothing" spares even the first, but needs an `inverse`.

    With "levels", its arguments must be among them, and summaries that learned it apart can add.
    """
    levels: tuple[str, ...] | None = None
    """The names of the positions, if it reads levels."""
    shares: tuple[float, ...] = ()
    """Of the fitted rows' weight. If they had gaps, those are one more level, after the others."""
    has_baseline: bool = False
    """Whether the user chose the first level, from which the others are then always measured."""

    @classmethod
    def takes(cls, count: int) -> bool:
        """Whether so many arguments may follow its name."""
        return count == len(cls.parameters) or not (count or cls.needs_parameters)

    @classmethod
    def checked(cls, label: str, dated: bool, *arguments: Any) -> tuple[Any, ...]:
        """The values of the `parameters` as plain data, or a ValueError that names `label`."""
        return arguments

    @classmethod
    def learn(cls, column: ColumnSummary, *arguments: Any) -> "Feature":
        return cls(*arguments)

    def for_growth(self) -> "Feature":
        """What a learner that chooses its terms gets in its place."""
        return self

    @property
    def stands_for(self) -> Any:
        """The map whose place it has taken there, or None."""
        return None

    def products(self, degree: int) -> Iterator[tuple[int, ...]]:
        """For a dense fit: products of the functions that span what a degree adds to lower ones."""
        return itertools.combinations_with_replacement(range(self.width), degree)


class Steps(Feature):
    """Functions that only jump."""

    degree = 0

    def slopes(self, x: Array) -> Array:
        return np.broadcast_to(0.0, (len(x), self.width))


def by_feature(features: Sequence[Feature], numbers: Array) -> Iterator[tuple[int, Array, slice]]:
    """Of ascending numbers, which count the functions of all features in turn.

    For each feature that has some: its place, its own numbers for them, and where they stand.
    """
    firsts = np.cumsum([0, *(feature.width for feature in features)])
    edges = np.searchsorted(numbers, firsts).tolist()
    for place, (start, stop) in enumerate(itertools.pairwise(edges)):
        if start < stop:
            yield place, numbers[start:stop] - firsts[place], slice(start, stop)
