"""The rows on which terms are grown, and the passes over them. Z exists one block at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._algebra.orthonormal import Polynomials
from nltfast._solvers.growth.families import Family
from nltfast._solvers.growth.levels import Levels
from nltfast._solvers.growth.terms import STRIDE
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# 512 kB of Z stay in the cache between the kernel and BLAS.
BLOCK_CELLS = 1 << 16
# Below this many rows, a matrix product spends its time on writing the result.
LEAST_BLOCK_ROWS = 256
# A QR factorises its triangle again with each block, which must therefore be much taller.
QR_ROWS_PER_TERM = 8


class Sample(NamedTuple):
    """The `rows` of the mapped inputs U, of one target y, and of the weights.

    Every block of Z, and so every residual, has its rows multiplied by √weight. With three or more
    classes, y has a line for each.
    """

    U: Array
    y: Array
    weight: Array | None
    polynomials: Polynomials
    levels: Levels
    family: Family
    rows: Array

    def take(self, which: Array | slice) -> "Sample":
        return self._replace(rows=self.rows[which])

    def row_weight(self) -> Array:
        return np.ones(len(self.rows)) if self.weight is None else self.weight[self.rows]

    def root_weight(self) -> Array:
        return np.sqrt(self.row_weight())

    def target(self) -> Array:
        return self.y[self.rows] * self.root_weight()

    def blocks(
        self, terms: Array, least_rows: int = LEAST_BLOCK_ROWS
    ) -> Iterator[tuple[slice, Array]]:
        layout = self.polynomials.layout(*np.divmod(terms, STRIDE))
        height = max(least_rows, BLOCK_CELLS // max(len(terms), 1))
        for part in stretches(len(self.rows), 0, height):
            Z = _kernels.polynomial_products(self.U, self.rows[part], *layout)
            if self.weight is not None:
                Z *= np.sqrt(self.weight[self.rows[part], None])
            yield part, Z

    def residual(self, terms: Array, w: Array) -> Array:
        """y - Z·w; a column for each column of w, if it has any."""
        return (self.target() - np.concatenate([Z @ w for _, Z in self.blocks(terms)]).T).T

    def scores(self, terms: Array, w: Array) -> Array:
        """Z·w with no weights; a line for each column of w, if it has any."""
        return np.concatenate([Z @ w for _, Z in self._replace(weight=None).blocks(terms)]).T

    def errors(self, scores: Array) -> Array:
        """Each row's, times its weight."""
        return self.family.errors(self.y[..., self.rows], scores) * self.row_weight()

    def transposed(self, terms: Array, residual: Array) -> Array:
        """Zᵀ·residual."""
        return np.sum([residual[part] @ Z for part, Z in self.blocks(terms)], axis=0)

    def gram(self, terms: Array, known: Array) -> tuple[Array, Array]:
        """ZᵀZ and Zᵀy, given the part of ZᵀZ that belongs to the first terms."""
        k, y = len(known), self.target()
        cross, own = np.zeros((k, len(terms) - k)), np.zeros((len(terms) - k,) * 2)
        moment = np.zeros(len(terms))
        for part, Z in self.blocks(terms):
            cross += Z[:, :k].T @ Z[:, k:]
            own += Z[:, k:].T @ Z[:, k:]
            moment += y[part] @ Z
        return np.block([[known, cross], [cross.T, own]]), moment

    def triangle(self, terms: Array) -> Array:
        """R of the QR factorisation of (Z, y): few rows with the same inner products."""
        R: Any = np.empty((0, len(terms) + 1))
        y = self.target()
        for part, Z in self.blocks(terms, QR_ROWS_PER_TERM * len(terms)):
            R = np.linalg.qr(np.vstack([R, np.column_stack([Z, y[part]])]), mode="r")
        return R
