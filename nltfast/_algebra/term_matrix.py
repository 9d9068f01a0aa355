"""The products of Z, for some terms on some rows in memory. Z exists one tile at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._kernels.arguments import Factors
from nltfast._support.arrays import Array
from nltfast._support.work import stretches

# A tile of Z this large stays in the cache between the kernel and BLAS.
_TILE_CELLS = 1 << 17
# With fewer rows, a matrix product spends its time on writing the result.
_LEAST_TILE_ROWS = 1024
# A QR factorises its triangle again with each tile, which must therefore be much taller.
_QR_ROWS_PER_TERM = 8


class TermMatrix(NamedTuple):
    X: Array
    rows: Array
    factors: Factors
    dtype: Any = np.float64
    """That of the tiles. A Gram matrix in float32 skips their zeros."""

    @property
    def D(self) -> int:
        return len(self.factors.products)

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

    def gram(self, weight: Array, known: Array | None = None) -> Array:
        """ZᵀWZ, given the part of it that belongs to the first terms."""
        k, unit = 0 if known is None else len(known), weight.mean()
        gram = np.empty((self.D, self.D))
        gram[:k, :k] = known if k else 0.0
        if k < self.D:
            tiles = (Z for _, Z in self.tiles(np.sqrt(weight / unit)))
            rows = _kernels.gram_rows if self.dtype == np.float32 else _dense_gram_rows
            np.multiply(rows(tiles, k), unit, out=gram[k:])
            gram[:k, k:] = gram[k:, :k].T
        return gram

    def triangle(self, weight: Array, y: Array) -> Array:
        """R of the QR factorisation of √W·(Z, y): few rows with the same inner products."""
        R: Any = np.empty((0, self.D + 1))
        root = np.sqrt(weight)
        for part, Z in self.tiles(root, _QR_ROWS_PER_TERM * self.D + _LEAST_TILE_ROWS):
            rows = np.column_stack([Z.T, root[part] * y[part]])
            R = np.linalg.qr(np.vstack([R, rows]), mode="r")
        return R


def _dense_gram_rows(tiles: Iterator[Array], known: int) -> Array:
    cross = own = np.zeros(())
    for Z in tiles:
        cross = cross + Z[known:] @ Z[:known].T
        own = own + Z[known:] @ Z[known:].T
    return np.hstack([cross, own])
