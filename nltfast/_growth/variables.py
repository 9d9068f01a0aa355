"""What the dictionaries of orthonormal polynomials and of plain powers share."""

import numpy as np

from nltfast._features.feature import Feature
from nltfast._growth import degrees
from nltfast._growth import terms as tables
from nltfast._growth.degrees import HIGHEST_DEGREE, STRIDE
from nltfast._growth.dictionary import Dictionary, Inputs, Limits
from nltfast._support.arrays import Array

# Without `max_inputs`. A product of more inputs is nearly 0 on all but a few rows.
_MOST_INPUTS = 10


class VariableDictionary(Dictionary):
    """Each input has one feature. A number is one variable, and so is each level of a category."""

    def __init__(self, inputs: Inputs, limits: Limits, features: list[Feature]) -> None:
        super().__init__(inputs)
        self.features = features
        self.reads = list(range(len(features)))
        widths = np.array([feature.width for feature in features])
        is_category = np.array([own.category is not None for own in inputs.described])
        counts = np.where(is_category, widths, 1)
        self.first_variable = np.cumsum(counts) - counts
        """Of each input. The next four are of each variable."""
        self.is_level, self.group = is_category.repeat(counts), self.groups.repeat(counts)
        self.degree = np.where(is_category, 1, widths).repeat(counts)
        self._functions_before = np.cumsum(self.degree) - self.degree

        width = limits.width(len(features), _MOST_INPUTS)
        self.most_degree = HIGHEST_DEGREE * width if limits.degree is None else limits.degree
        varies = (widths > is_category).repeat(counts)
        self.degree = np.minimum(self.degree, self.most_degree) * varies
        is_power = np.array([own.kind == "power" for own in inputs.described]).repeat(counts)
        self.degree[is_power] = np.minimum(self.degree[is_power], 1)
        self.start = tables.constant(width)

    def numbers(self, terms: Array) -> Array:
        return self._functions_before[terms // STRIDE] * (terms > 0) + terms % STRIDE

    def allows(self, terms: Array) -> Array:
        """Whether each term's variables are all of different groups."""
        free_places = -1 - np.arange(terms.shape[1])
        groups = np.sort(np.where(terms > 0, self.group[terms // STRIDE], free_places), axis=1)
        return np.asarray(np.diff(groups, axis=1).all(axis=1))

    def linear_terms(self) -> Array:
        """The constant and every variable."""
        factors = degrees.factors_up_to(np.minimum(self.degree, 1))
        return np.vstack([self.start, tables.singles(factors, self.start.shape[1])])
