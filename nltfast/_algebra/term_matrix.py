"""The products of Z, for some terms on some rows in memory. Z exists one tile at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._algebra.systems import absorb
from nltfast._kernels.arguments import Factors
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# A tile of Z this large stays in the cache between the kernel and BLAS.
_TILE_CELLS = 1 << 17
# With fewer rows, a matrix product spends its time on writing the result.
_LEAST_TILE_ROWS = 1024
# A row of next to no weight still adds to Zᵀr, within the range of single precision.
_LEAST_SCALE = 1e-9


class TermMatrix(NamedTuple):
    X: Array
    rows: Array
    factors: Factors
    dtype: Any = np.float64
    """That of the tiles. A Gram matrix in float32 skips their zeros."""

    @property
    def D(self) -> int:
        return len(self.factors.products)

    def on(self, some: Array) -> "TermMatrix":
        return self._replace(rows=self.rows[some])

    def times(self, w: Array) -> Array:
        """Z·w, or one row of scores for each row of w."""
        many = np.atleast_2d(w)
        parts = [
            _kernels.term_scores(self.X, self.rows[part], self.factors, many)
            for part in stretches(len(self.rows), 8 * many.size)
        ]
        return np.hstack([many[:, :0], *parts]).reshape(*w.shape[:-1], -1)

    def transposed(self, r: Array) -> Array:
        """Zᵀr."""
        total = np.zeros(self.D)
        for part in stretches(len(self.rows), 8 * self.D):
            total += _kernels.term_sums(self.X, self.rows[part], self.factors, r[part])
        return total

    def tiles(
        self, scale: Array, least_rows: int = _LEAST_TILE_ROWS
    ) -> Iterator[tuple[slice, Array]]:
        """Some of the rows, and their part of Zᵀ, with each row times its scale."""
        height = max(least_rows, _TILE_CELLS // max(self.D, 1) // 64 * 64)
        for part in stretches(len(self.rows), 0, height):
            rows = self.rows[part]
            yield part, _kernels.term_values(self.X, rows, self.factors, scale[part], self.dtype)

    def gram(self, weight: Array) -> Array:
        """ZᵀWZ."""
        if self.dtype == np.float32:
            return self.gram_rows(weight, np.zeros(len(weight)), 0)[0]
        return self._dense_gram_rows(weight, 0)

    def gram_rows(self, weight: Array, r: Array, known: int) -> tuple[Array, Array]:
        """The rows of ZᵀWZ from `known` on, and Zᵀr."""
        if known == self.D:
            return np.empty((0, known)), self.transposed(r)
        if self.dtype == np.float32:
            unit = weight.mean()
            size = np.abs(r).max() or 1.0
            root = np.maximum(np.sqrt(weight / unit), _LEAST_SCALE)
            rows, sums = _kernels.gram_rows(*self[:3], root, r / size / root, known)
            rows *= unit
            return rows, sums * size
        return self._dense_gram_rows(weight, known), self.transposed(r)

    def _dense_gram_rows(self, weight: Array, known: int) -> Array:
        rows = np.zeros((self.D - known, self.D))
        for _, Z in self.tiles(np.sqrt(weight)):
            rows[:, :known] += Z[known:] @ Z[:known].T
            rows[:, known:] += Z[known:] @ Z[known:].T
        return rows

    def triangle(self, weight: Array, y: Array) -> Array:
        """R of the QR factorisation of √W·(Z, y): few rows with the same inner products."""
        R, root = np.zeros((self.D + 1, self.D + 1)), np.sqrt(weight)
        for part, Z in self.tiles(root):
            R = absorb(R, np.vstack([Z, root[part] * y[part]]).T)
        return R
