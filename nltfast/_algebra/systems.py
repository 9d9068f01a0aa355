"""A least-squares problem reduced to D × D: as normal equations, or as the R of a QR.

Both solve for a in  min ‖Za - y‖² + ‖P(a + offset)‖²,  with a column for each target.
"""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.factor import PANEL, Factor, cholesky, substitute
from nltfast._algebra.rank import Resolution
from nltfast._support.arrays import EPS, Array
from nltfast._support.blas import lapack
from nltfast._support.work import stretches

# A term further than this from the earlier ones is independent without a closer look.
_CLEARLY_APART = 1e-5


class NormalEquations(NamedTuple):
    entries: Array
    places: Array
    """For each entry of ZᵀZ, where it stands in `entries`."""
    projections: Array
    squares: Array

    def gram(self) -> Array:
        return self.entries.take(self.places)

    def seen_through(self, T: Array) -> Array:
        """TᵀZᵀZT, on as many terms as T has rows."""
        return T.T @ self.gram()[: len(T), : len(T)] @ T

    def column_norms(self) -> Array:
        return np.sqrt(np.maximum(self.entries[self.places.diagonal()], 0))

    def factorize(
        self, penalty: Array | None, offset: Array, resolution: Resolution, left_out: Array | None
    ) -> tuple[Factor, Array]:
        """The factor, and the solution in its orthonormal coordinates."""
        H, right_side = self.gram(), self.projections
        if penalty is not None:
            for start in range(0, len(H), PANEL):
                stop = start + PANEL
                H[start:stop, start:] += penalty[:stop, start:stop].T @ penalty[:stop, start:]
            right_side = right_side - penalty.T @ (penalty @ offset)
        factor = cholesky(H, left_out)
        return factor, factor.project(right_side)

    def squared_errors(self, weights: Array) -> tuple[Array, Array]:
        """‖Za - y‖² for weights of shape (m, targets, D), and the rounding error in it."""
        flat = weights.reshape(-1, weights.shape[-1])
        images = (flat @ self.gram()).reshape(weights.shape)
        errors = self.squares + (weights * (images - 2 * self.projections.T)).sum(axis=-1)
        sizes = weights**2 @ self.column_norms() ** 2
        return np.maximum(errors, 0.0), 4 * EPS * (self.squares + sizes)


class Triangle(NamedTuple):
    """The R of [Z | y]."""

    R: Array
    D: int

    @property
    def squares(self) -> Array:
        return np.sum(self.R[:, self.D :] ** 2, axis=0)

    def seen_through(self, T: Array) -> Array:
        image = self.R[: len(T), : len(T)] @ T
        return image.T @ image

    def column_norms(self) -> Array:
        return np.linalg.norm(self.R[:, : self.D], axis=0)

    def factorize(
        self, penalty: Array | None, offset: Array, resolution: Resolution, left_out: Array | None
    ) -> tuple[Factor, Array]:
        R, D = self.R, self.D
        if penalty is not None:
            R = absorb(R, np.hstack([penalty, -penalty @ offset]))
        norms = np.linalg.norm(R[:, :D], axis=0)
        kept = norms > 0 if left_out is None else (norms > 0) & ~left_out
        norms[norms == 0] = 1.0
        scaled = np.hstack([R[:D, :D] / norms, R[:D, D:]])
        echelon, blurred = _drop_dependent(scaled, kept, resolution)
        return Factor(echelon[:, :D].copy(), norms, kept, blurred), echelon[:, D:]

    def squared_errors(self, weights: Array) -> tuple[Array, Array]:
        residuals = weights @ self.R[:, : self.D].T - self.R[:, self.D :].T
        errors = np.sum(residuals**2, axis=-1)
        sizes = weights**2 @ self.column_norms() ** 2
        noise = 4 * EPS * np.sqrt(self.squares + sizes)
        return errors, noise * (2 * np.sqrt(errors) + noise)


System = NormalEquations | Triangle


def absorb(R: Array, rows: Array) -> Array:
    """The R of a triangle stacked on more rows."""
    R = np.array(R, order="F")
    for part in stretches(len(rows), 4 * R.size):
        R = lapack().dtpqrt(0, min(len(R), 16), R, rows[part], overwrite_a=True)[0]
    return R


def _drop_dependent(R: Array, kept: Array, resolution: Resolution) -> tuple[Array, list[int]]:
    """Restore a triangle as columns are dropped in order; row k of the result serves term k."""
    rank, blurred = 0, []
    for k in range(len(kept)):
        remainder = R[rank : k + 1, k]
        distance = np.linalg.norm(remainder)
        if kept[k] and distance < _CLEARLY_APART:
            earlier, null_vector = np.flatnonzero(kept[:k]), np.zeros(k + 1)
            null_vector[k] = 1.0
            null_vector[earlier] = substitute(R[:rank, earlier], R[:rank, k])
            kept[k] = distance > resolution.tolerance(k, null_vector, coarse=True)
            if not kept[k] and distance > resolution.tolerance(k, null_vector):
                blurred.append(k)
        if not kept[k]:
            multiples = resolution.multiples(k)
            kept[multiples[multiples < len(kept)]] = False
            remainder[:] = 0.0
            continue
        if rank < k:
            mirror = remainder.copy()
            mirror[0] += np.copysign(distance, mirror[0])
            rows = R[rank : k + 1, k:]
            rows -= np.outer(mirror, mirror @ rows * (2 / (mirror @ mirror)))
            remainder[1:] = 0.0
        rank += 1
    echelon = np.zeros_like(R)
    echelon[kept] = R[:rank]
    return echelon, blurred
