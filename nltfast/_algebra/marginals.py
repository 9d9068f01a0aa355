"""What is known of each input by itself."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import Array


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

    def standardized(self, terms: Terms) -> Basis:
        centre = self.mean if terms.closed else np.zeros(terms.d)
        return Basis(terms, centre, 1 / np.where(self.deviation > 0, self.deviation, 1.0))
