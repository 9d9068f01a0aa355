"""Inputs that stand for the levels of a category, or for a gap, and what terms may do with them."""

from typing import NamedTuple

import numpy as np

from nltfast._solvers.growth.terms import STRIDE
from nltfast._support.arrays import Array

Groups = tuple[tuple[int, ...], ...]


class Levels(NamedTuple):
    """A term holds at most one input of each `group`, which is numbered by its first input.

    A level is a 0/1 input that has others in its group.
    """

    group: Array
    is_level: Array

    @classmethod
    def of(cls, X: Array, exclusive: Groups) -> "Levels":
        d = X.shape[1]
        group, is_level = np.arange(d), np.zeros(d, bool)
        for members in exclusive:
            group[list(members)] = min(members)
            for j in members:
                is_level[j] = np.all((X[:, j] == 0) | (X[:, j] == 1))
        return cls(group, is_level)

    def allow(self, terms: Array) -> Array:
        """Whether each term's inputs are all of different groups."""
        free_places = -1 - np.arange(terms.shape[1])
        groups = np.sort(np.where(terms > 0, self.group[terms // STRIDE], free_places), axis=1)
        return np.asarray(np.diff(groups, axis=1).all(axis=1))
