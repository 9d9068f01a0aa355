"""Triangular factors that keep the order of the terms, and drop those that depend on earlier ones.

So the factor for Φ_Q holds the factor of every lower degree as its leading block.
"""

import functools

import numpy as np
from scipy.linalg import lapack, solve_triangular

from nltfast._support.arrays import Array

# A squared distance from earlier terms that a Gram matrix cannot tell from zero.
PIVOT_FLOOR = 1e-11
# Work goes by panels, which leaves room for Ctrl-C.
PANEL = 128

_solve = functools.partial(solve_triangular, check_finite=False)


class Factor:
    """RᵀR = H / outer(norms, norms), where R is upper triangular and zero in the dropped rows."""

    def __init__(self, R: Array, norms: Array, kept: Array) -> None:
        self.norms, self.kept = norms, kept
        self.dropped = dropped = np.flatnonzero(~kept)
        self._dependence = R[:, dropped]
        R[:, dropped] = 0.0
        R[dropped, dropped] = 1.0
        self._R = R
        self._inverse = _invert(R)
        self._inverse[dropped, dropped] = 0.0
        self._growth = np.cumsum(np.einsum("ij,ij->j", self._inverse, self._inverse))

    def amplification(self, D: int) -> float:
        """‖R⁻¹‖ for the first D terms: about the condition of Z, the root of the Gram's."""
        return float(np.nan_to_num(np.sqrt(self._growth[D - 1]), nan=np.inf))

    def condition(self, D: int) -> float:
        """The condition of the equilibrated H on the kept terms, by power iteration."""
        estimate, start = 1.0, np.cos(np.arange(D) ** 2.0) * self.kept[:D]
        for matrix in (self._R[:D, :D], self._inverse[:D, :D]):
            vector = start
            for _ in range(5):
                vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1.0)))
            estimate *= float(np.linalg.norm(vector))
        return max(estimate, 1.0)

    def project(self, gradients: Array) -> Array:
        """R⁻ᵀg for each column: the step that g asks for, in orthonormal coordinates."""
        scaled = np.zeros((len(self.norms), gradients.shape[1]))
        scaled[: len(gradients)] = gradients
        scaled *= (self.kept / self.norms)[:, None]
        return _solve(self._R, scaled, trans="T")[: len(gradients)]

    def weights(self, projections: Array) -> Array:
        """The weights of each column of orthonormal coordinates, for as many terms as it has."""
        padded = np.zeros((len(self.norms), projections.shape[1]))
        padded[: len(projections)] = projections
        return (_solve(self._R, padded) / self.norms[:, None])[: len(projections)]

    def orthonormal(self, D: int) -> Array:
        """The (D, D) weights of polynomials that are orthonormal under H; 0 for a dropped term."""
        return self._inverse[:D, :D] / self.norms[:D, None]

    def root(self) -> Array:
        """A matrix L with LLᵀ = H."""
        R = self._R.copy()
        R[:, self.dropped] = self._dependence
        return R.T * self.norms[:, None]

    def null_vectors(self, D: int) -> Array:
        """For each dropped term among the first D, the weights of it minus its likeness."""
        dropped = self.dropped[self.dropped < D]
        vectors = -self.weights(self._dependence[:D, : len(dropped)])
        vectors[dropped, np.arange(len(dropped))] = 1 / self.norms[dropped]
        return vectors


def _invert(R: Array) -> Array:
    inverse = np.zeros_like(R)
    for start in range(0, len(R), PANEL):
        panel = slice(start, start + PANEL)
        inverse[panel, panel] = block = lapack.dtrtri(R[panel, panel])[0]
        carried = -R[:start, panel] @ block
        for row in range(0, start, PANEL):
            inverse[row : row + PANEL, panel] = (
                inverse[row : row + PANEL, row:start] @ carried[row:]
            )
    return inverse


def cholesky(H: Array, left_out: Array | None = None, floor: float = PIVOT_FLOOR) -> Factor:
    """Factor H, overwriting it. `left_out` marks terms to drop whatever their pivot."""
    diagonal = np.diagonal(H)
    kept = diagonal > 0
    norms = np.sqrt(np.where(kept, diagonal, 1.0))
    gain = kept / norms
    if left_out is not None:
        kept &= ~left_out
    for start in range(0, len(H), PANEL):
        panel = slice(start, start + PANEL)
        rows = H[panel, start:] * gain[start:] * gain[panel, None]
        if start:
            rows -= H[:start, panel].T @ H[:start, start:]
        size, alive = len(rows), kept[panel]
        block = _factor_block(rows[:, :size], alive, floor)
        H[panel] = 0.0
        H[panel, panel] = block
        if alive.any() and rows.shape[1] > size:
            solved = _solve(block[np.ix_(alive, alive)], rows[alive, size:], trans="T")
            H[start + np.flatnonzero(alive), start + size :] = solved
    return Factor(H, norms, kept)


def _factor_block(block: Array, alive: Array, floor: float) -> Array:
    if alive.all():
        R, failed = lapack.dpotrf(block)
        if not failed and np.diagonal(R).min() ** 2 > floor:
            return R
    R = np.zeros(block.shape)
    for k in np.flatnonzero(alive):
        row = block[k, k:] - R[:k, k] @ R[:k, k:]
        alive[k] = row[0] > floor
        if alive[k]:
            R[k, k:] = row / np.sqrt(row[0])
    return R
