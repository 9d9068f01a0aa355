"""A least-squares problem reduced to D × D: as normal equations, or as the R of a QR.

Both solve for a in  min ‖Za - y‖² + ‖P(a + origin)‖²,  with a column for each target.
"""

from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import (
    PANEL,
    Cholesky,
    factorize,
    semidefinite_root,
    substitute,
)
from nltfast._algebra.rank import Rounding, multiples_of, with_dropped_zeroed
from nltfast._algebra.terms import Terms
from nltfast._support import lapack
from nltfast._support.arrays import EPS, Array
from nltfast._support.work import STRETCH, matmul, stretches

# A term further than this from the earlier ones is independent without a closer look.
_CLEARLY_APART = 1e-5


class Factorization(NamedTuple):
    """The Cholesky factor of H = ZᵀZ + PᵀP, and the solution in its orthonormal coordinates."""

    system: "System"
    P: Array | None
    rounding: Rounding
    cholesky: Cholesky
    projections: Array

    def penalty(self, w: Array) -> Any:
        """‖Pw‖² for each row of w, on as many terms as it has."""
        D = w.shape[-1]
        return 0.0 if self.P is None else np.sum((w @ self.P[:D, :D].T) ** 2, axis=-1)

    def covariance_root(self, basis: Basis) -> tuple[Array, float]:
        """A root of H⁻¹ZᵀZH⁻¹, and the effective number of terms."""
        D, cholesky = basis.terms.D, self.cholesky
        root = cholesky.orthonormal(D)
        used = float(np.count_nonzero(cholesky.kept[:D]) - cholesky.held_count)
        if self.P is not None:
            share = self.system.transformed_gram(root)
            used = float(share.trace())
            root = matmul(root, semidefinite_root(share))
        if len(cholesky.dropped):
            root = with_dropped_zeroed(basis, cholesky, root)
        return root, used


class NormalEquations(NamedTuple):
    entries: Array
    places: Array
    """For each entry of ZᵀZ, where it stands in `entries`."""
    projections: Array
    squares: Array

    def gram(self, D: int | None = None) -> Array:
        return self.entries[self.places[:D, :D]]

    def transformed_gram(self, T: Array) -> Array:
        """TᵀZᵀZT, on as many terms as T has rows."""
        return matmul(matmul(T.T, self.gram(len(T))), T)

    def column_norms(self) -> Array:
        return np.sqrt(np.maximum(self.entries[self.places.diagonal()], 0))

    def penalized(self, P: Array | None, origin: Array) -> tuple[Array, Array]:
        """The upper triangle of ZᵀZ + PᵀP, and the right side."""
        H = self.gram()
        if P is None:
            return H, self.projections
        for start in range(0, len(H), PANEL):
            stop = start + PANEL
            H[start:stop, start:] += P[:stop, start:stop].T @ P[:stop, start:]
        return H, self.projections - P.T @ (P @ origin)

    def factorize(
        self, P: Array | None, origin: Array, rounding: Rounding, left_out: Array | None = None
    ) -> Factorization:
        H, right_side = self.penalized(P, origin)
        cholesky = factorize(H, left_out)
        return Factorization(self, P, rounding, cholesky, cholesky.forward(right_side))

    def squared_errors(self, w: Array) -> tuple[Array, Array]:
        """‖Za - y‖² for weights of shape (m, targets, D), and the rounding error in it."""
        flat = w.reshape(-1, w.shape[-1])
        images = (flat @ self.gram()).reshape(w.shape)
        errors = self.squares + (w * (images - 2 * self.projections.T)).sum(axis=-1)
        sizes = w**2 @ self.column_norms() ** 2
        return np.maximum(errors, 0.0), 4 * EPS * (self.squares + sizes)


class Triangle(NamedTuple):
    """The R of [Z | y]."""

    R: Array
    D: int

    @property
    def squares(self) -> Array:
        return np.sum(self.R[:, self.D :] ** 2, axis=0)

    def gram(self, D: int | None = None) -> Array:
        return self.transformed_gram(np.eye(D or self.D))

    def transformed_gram(self, T: Array) -> Array:
        image = matmul(self.R[: len(T), : len(T)], T)
        return matmul(image.T, image)

    def column_norms(self) -> Array:
        return np.linalg.norm(self.R[:, : self.D], axis=0)

    def factorize(
        self, P: Array | None, origin: Array, rounding: Rounding, left_out: Array | None = None
    ) -> Factorization:
        R, D = self.R, self.D
        if P is not None:
            R = absorb(R, np.hstack([P, -P @ origin]))
        norms = np.linalg.norm(R[:, :D], axis=0)
        kept = norms > 0 if left_out is None else (norms > 0) & ~left_out
        norms[norms == 0] = 1.0
        scaled = np.hstack([R[:D, :D] / norms, R[:D, D:]])
        echelon, rounded_copies = _drop_dependent(scaled, kept, rounding)
        cholesky = Cholesky(echelon[:, :D].copy(), norms, kept, rounded_copies)
        return Factorization(self, P, rounding, cholesky, echelon[:, D:])

    def leading(self, D: int) -> "Triangle":
        """Of the first D terms, with no target."""
        return Triangle(self.R[:D, :D], D)

    def gram_schmidt(self, P: Array | None, kept: Array, terms: Terms) -> tuple[Array, float]:
        """The unit triangle T that makes the kept columns of [Z; P]·T orthogonal, and their κ.

        A shift of the size of rounding keeps T finite where this R cannot tell terms apart.
        """
        shift = np.diag(EPS * self.column_norms())
        P = shift if P is None else np.vstack([P, shift])
        origin = np.zeros_like(self.R[: self.D, self.D :])
        cholesky = self.factorize(P, origin, Rounding.none(terms), ~kept).cholesky
        T = cholesky.orthonormal(self.D) + np.diag(~cholesky.kept)
        return T / np.diagonal(T), cholesky.inverse_norm(self.D)

    def squared_errors(self, w: Array) -> tuple[Array, Array]:
        residuals = w @ self.R[:, : self.D].T - self.R[:, self.D :].T
        errors = np.sum(residuals**2, axis=-1)
        sizes = w**2 @ self.column_norms() ** 2
        noise = 4 * EPS * np.sqrt(self.squares + sizes)
        return errors, noise * (2 * np.sqrt(errors) + noise)


System = NormalEquations | Triangle


def absorb(R: Array, rows: Array) -> Array:
    """The R of a triangle stacked on more rows."""
    R, n, panel = np.array(R, float, order="F"), len(R), min(len(R), 16)
    reflections, work = np.empty((2, panel * n))
    for part in stretches(len(rows), 4 * R.size):
        some = np.array(rows[part], float, order="F")
        m = len(some)
        lapack.succeeds("dtpqrt", m, n, 0, panel, R, n, some, m, reflections, panel, work)
    return R


def triangle_of(rows: Array) -> Array:
    """The R of a QR, in stretches if one call of LAPACK would take long."""
    size = rows.shape[1]
    if rows.size * size <= 8 * STRETCH:
        return np.asarray(np.linalg.qr(rows, "r"))
    return absorb(np.zeros((size, size)), rows)


def _drop_dependent(R: Array, kept: Array, rounding: Rounding) -> tuple[Array, list[int]]:
    """Restore a triangle as columns are dropped in order; row k of the result serves term k."""
    rank, rounded_copies = 0, []
    for k in range(len(kept)):
        remainder = R[rank : k + 1, k]
        distance = np.linalg.norm(remainder)
        if kept[k] and distance < _CLEARLY_APART:
            earlier, null_vector = np.flatnonzero(kept[:k]), np.zeros(k + 1)
            null_vector[k] = 1.0
            null_vector[earlier] = substitute(R[:rank, earlier], R[:rank, k])
            kept[k] = distance > rounding.tolerance(k, null_vector, coarse=True)
            if not kept[k] and distance > rounding.tolerance(k, null_vector):
                rounded_copies.append(k)
        if not kept[k]:
            multiples = multiples_of(np.array([k]), rounding.terms)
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
    return echelon, rounded_copies
