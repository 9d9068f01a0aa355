"""Passes that take or give a number for each row, on compressed rows in the raw basis."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._passes.job import Job, State
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class _ByRow(Job[State]):
    basis: Basis

    takes_csr = True

    @property
    def cost(self) -> int:
        return 2 * self.basis.terms.D


class RowOutline(NamedTuple):
    """Of the rows that have weight. `squares` is the diagonal of ZZᵀ."""

    ordinals: Array
    y: Array
    weight: Array
    squares: Array


class OutlineRows(_ByRow[RowOutline]):
    result, label = RowOutline, "rows"

    def step(self, block: Block) -> RowOutline:
        X: Any = block.X
        ones = np.ones((1, self.basis.terms.D))
        squares = self.basis.evaluate(replace(X, values=X.values**2), ones)[0]
        return RowOutline(block.ids.ordinals(), block.y, block.weight_or_ones(), squares)

    def merge(self, a: RowOutline, b: RowOutline) -> RowOutline:
        return RowOutline(*map(np.concatenate, zip(a, b, strict=True)))


@dataclass(frozen=True, eq=False)
class ListScores(_ByRow[Array]):
    """Z·w."""

    w: Array

    label = "scores"

    def step(self, block: Block) -> Array:
        return self.basis.evaluate(block.X, self.w[None])[0]

    def merge(self, a: Array, b: Array) -> Array:
        return np.concatenate([a, b])


@dataclass(frozen=True, eq=False)
class SumTransposed(_ByRow[Array]):
    """Zᵀr, where r has a number for each row, by its ordinal."""

    r: Array

    label = "transposed product"

    def step(self, block: Block) -> Array:
        return self.basis.transposed(block.X, self.r[block.ids.ordinals()][None])[0]
