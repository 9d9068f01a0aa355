"""Products of the functions of several Features."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nltfast._expr.nodes import Expr, product
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array


def by_feature(features: Sequence[Feature], numbers: Array) -> Iterator[tuple[int, Array, slice]]:
    """Of ascending numbers, which count the functions of all features in turn.

    For each feature that has some: its place, its own numbers for them, and where they stand.
    """
    firsts = np.cumsum([0, *(feature.width for feature in features)])
    edges = np.searchsorted(numbers, firsts).tolist()
    for place, (start, stop) in enumerate(itertools.pairwise(edges)):
        if start < stop:
            yield place, numbers[start:stop] - firsts[place], slice(start, stop)


@dataclass(frozen=True)
class Products(Feature):
    """Function k multiplies those in `factors[k]`, which number the functions of all `parts`.

    All parts read the same x. The rows of `factors` are padded with -1.
    """

    parts: tuple[Feature, ...]
    factors: tuple[tuple[int, ...], ...]

    name = "products"

    @property
    def width(self) -> int:
        return len(self.factors)

    def _of_factors(self, x: Array, slopes: bool) -> Array:
        """Of shape (factors in a product, n, width)."""
        table = np.array(self.factors)
        used, places = np.unique(table, return_inverse=True)
        values = np.full((len(used), len(x)), 0.0 if slopes else 1.0)
        for place, chosen, where in by_feature(self.parts, used):
            part = self.parts[place]
            values[where] = (part.chosen_slopes if slopes else part.chosen_values)(x, chosen).T
        return values[places.reshape(table.shape).T].mT

    def values(self, x: Array) -> Array:
        return self._of_factors(x, slopes=False).prod(axis=0)

    def slopes(self, x: Array) -> Array:
        values, slopes = self._of_factors(x, slopes=False), self._of_factors(x, slopes=True)
        others = [np.delete(values, k, axis=0).prod(axis=0) for k in range(len(values))]
        return (slopes * others).sum(axis=0)

    def exprs(self, x: Expr) -> list[Expr]:
        functions = [each for part in self.parts for each in part.exprs(x)]
        return [product(functions[k] for k in row if k >= 0) for row in self.factors]

    def breaks(self, low: float, high: float) -> Array:
        return np.unique(np.concatenate([part.breaks(low, high) for part in self.parts]))

    @property
    def degree(self) -> int | None:
        degrees = [part.degree for part in self.parts]
        if None in degrees:
            return None
        of_functions = np.repeat([*degrees, 0], [*(part.width for part in self.parts), 1])
        return int(of_functions[np.array(self.factors)].sum(axis=1).max())
