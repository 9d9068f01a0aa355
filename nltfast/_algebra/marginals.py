"""What is known of each input by itself."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import Array, may_overflow


def two_valued(low: Array, high: Array, mean: Array, deviation: Array) -> Array:
    """Marks the inputs that lie at the ends of their ranges, as the largest deviation shows."""
    return deviation >= (1 - 1e-6) * (np.sqrt(high - mean) * np.sqrt(mean - low))


class Marginals(NamedTuple):
    """Of some rows: their weight and number, and each input's statistics in raw units."""

    weight: float
    rows: int
    mean: Array
    mean_residue: Array
    """What rounding took from the mean, which shows where an offset dwarfs the deviation."""
    deviation: Array
    low: Array
    high: Array

    @property
    def largest(self) -> Array:
        return np.maximum(-self.low, self.high)

    @property
    def two_valued(self) -> Array:
        return two_valued(self.low, self.high, self.mean, self.deviation)

    @property
    @may_overflow
    def has_light_far_row(self) -> bool:
        """Weighted norms overlook such a row. One of average weight is within √N deviations."""
        limit = 10 * self.rows**0.5 * self.deviation
        return bool(((self.high - self.low > limit) & (limit > 0)).any())

    def standardized(self, terms: Terms) -> Basis:
        centre = self.mean if terms.closed else np.zeros(terms.d)
        return Basis(terms, centre, 1 / np.where(self.deviation > 0, self.deviation, 1.0))
