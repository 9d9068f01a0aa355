"""Terms that are chosen by their degree, and so can be counted and numbered without a list."""

import dataclasses
import itertools
import math

import numpy as np

from nltfast._algebra.exponents import exponents, require_degree
from nltfast._algebra.terms import Product
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.memory import TooLarge, require_memory


@dataclasses.dataclass(frozen=True)
class DegreeRange:
    """The constant if `bias`, and the terms of degrees `lowest` to Q, in Φ order."""

    d: int
    Q: int
    lowest: int = 1
    bias: bool = True
    distinct: bool = False
    """Whether no input appears twice in a term."""

    def __post_init__(self) -> None:
        require_degree(self.Q)
        count = sum(self.sizes(self.d))
        if count > np.iinfo(np.int64).max:
            # The first sentence is scikit-learn's, which its users may match.
            raise TooLarge(
                f"The output that would result from the current configuration would have {count} "
                "features which is too large to be indexed. Lower the degree, or use fewer inputs."
            )

    def sizes(self, inputs: int) -> list[int]:
        """The number of terms in so many inputs, for each degree from 0 to Q."""
        tops = (inputs if self.distinct else inputs + k - 1 for k in range(1, self.Q + 1))
        return [1, *(math.comb(top, k) for k, top in enumerate(tops, 1))]

    def count(self, inputs: int) -> int:
        """The number of our terms in so many inputs."""
        return self.bias + sum(self.sizes(inputs)[self.lowest :])

    @property
    def D(self) -> int:
        return self.count(self.d)

    @cached_property
    def table(self) -> Array:
        """The (D, d) exponents."""
        table = exponents(self.d, self.Q, interaction_only=self.distinct)
        degrees = table.sum(axis=1)
        return table[np.where(degrees == 0, self.bias, degrees >= self.lowest)]

    def products(self) -> tuple[Product, ...]:
        require_memory(400 * self.D, self.D, "their list", "Lower the degree.")
        choose = (
            itertools.combinations if self.distinct else itertools.combinations_with_replacement
        )
        degrees = [*([0] if self.bias else []), *range(self.lowest, self.Q + 1)]
        return tuple(product for k in degrees for product in choose(range(self.d), k))
