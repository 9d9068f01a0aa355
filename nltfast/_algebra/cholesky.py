"""Triangular factors that keep the order of the terms, and drop those that depend on earlier ones.

So the factor for Φ_Q holds the factor of every lower degree as its leading block.
"""

import copy
import functools
import math
from collections.abc import Sequence

import numpy as np

from nltfast._support import lapack
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.work import stretches

# A squared distance from earlier terms that a Gram matrix cannot tell from zero.
PIVOT_FLOOR = 1e-11
# NumPy serves up to this size, which spares small fits the import of SciPy.
_SMALL = 32
# Beyond this size, work goes by panels, which leaves room for Ctrl-C.
_AT_ONCE, PANEL = 2500, 128
# From this size on, so many probes estimate the norm of an inverse.
_LARGE = 200
_PROBES = 16
# Up to this ‖R⁻¹‖, a product with R⁻¹ is as good as a substitution, and much quicker.
_BENIGN = 300.0


def substitute(R: Array, B: Array) -> Array:
    """R⁻¹B for the leading block of R that B's rows call for, in the precision of R."""
    if 0 < len(B) <= _SMALL:  # NumPy has no triangular solver, but its LU leaves R as it is.
        return np.linalg.solve(R[: len(B), : len(B)], np.asarray(B, R.dtype))
    return _substituted(R, B, is_transposed=False)


def substitute_transposed(R: Array, B: Array) -> Array:
    """R⁻ᵀB, likewise."""
    if 0 < len(B) <= _SMALL:
        return substitute(R[: len(B), : len(B)].T[::-1, ::-1], B[::-1])[::-1]
    return _substituted(R, B, is_transposed=True)


def _substituted(R: Array, B: Array, is_transposed: bool) -> Array:
    n, kind = len(B), "s" if R.dtype == np.float32 else "d"
    R = np.ascontiguousarray(R[:n], np.float32 if kind == "s" else float)
    X, width = np.array(B, R.dtype, order="C"), R.shape[1]
    if min(R.shape) < n:
        raise ValueError(f"a triangle of shape {R.shape} cannot solve for {n} rows")
    if X.size == n > 0:
        lapack.call(f"{kind}trsv", b"L", b"N" if is_transposed else b"T", b"N", n, R, width, X, 1)
    elif X.size:
        way, one = b"T" if is_transposed else b"N", np.ones(1, R.dtype)
        columns = X.reshape(n, -1)
        for part in stretches(columns.shape[1], n * n // 2):
            some, stride = columns[:, part], columns.shape[1]
            arguments = some.shape[1], n, one, R, width, some, stride
            lapack.call(f"{kind}trsm", b"R", b"L", way, b"N", *arguments)
    return X


class Cholesky:
    """RᵀR = H / outer(norms, norms), where R is upper triangular and zero in the dropped rows."""

    held: Array | None = None

    def __init__(
        self,
        R: Array,
        norms: Array,
        kept: Array,
        rounded_copies: Sequence[int] = (),
        inverse: Array | None = None,
    ) -> None:
        """`rounded_copies` are dropped terms that differ from earlier ones only by rounding."""
        self.norms, self.kept, self.rounded_copies = norms, kept, rounded_copies
        self.dropped = dropped = (~kept).nonzero()[0]
        self._dependence = R[:, dropped] if len(dropped) else R[:, :0]
        if len(dropped):
            R[:, dropped] = 0.0
            R[dropped, dropped] = 1.0
        self._R = R
        if inverse is not None:
            self._inverse = inverse

    @cached_property
    def _inverse(self) -> Array:
        inverse = invert(self._R)
        inverse[self.dropped, self.dropped] = 0.0
        return inverse

    @cached_property
    def _growth(self) -> Array:
        """‖R⁻¹‖² for each leading block. A large R gets an estimate, which may spare its inverse.

        For a v of unrelated entries with mean square 1/2, ‖R⁻ᵀv‖² is half of it on average.
        """
        if len(self._R) < _LARGE:
            return np.add.accumulate(np.vecdot(self._inverse.T, self._inverse.T))
        probes = generic_vector(len(self._R) * _PROBES).reshape(-1, _PROBES) * self.kept[:, None]
        images = substitute_transposed(self._R, probes)
        return np.vecdot(images, images).cumsum() * (2 / _PROBES)

    @property
    def distances(self) -> Array:
        """Of each equilibrated term from the span of the earlier ones; 0 for a dropped one."""
        return np.abs(self._R.diagonal()) * self.kept

    def inverse_norm(self, D: int) -> float:
        """‖R⁻¹‖ for the first D terms: about the condition of Z, the root of the Gram's."""
        growth = float(self._growth[D - 1])
        return math.inf if math.isnan(growth) else math.sqrt(growth)

    def condition(self, D: int) -> float:
        """The condition of the equilibrated H on the kept terms, by power iteration."""
        estimate, start = 1.0, generic_vector(D) * self.kept[:D]
        for matrix in (self._R[:D, :D], self._inverse[:D, :D]):
            vector = matrix.dot(matrix.dot(start).dot(matrix)).dot(matrix)
            image = matrix.dot(vector)
            estimate *= float(image.dot(image)) / (float(vector.dot(vector)) or 1.0)
        return math.inf if math.isnan(estimate) else max(estimate, 1.0)

    def forward(self, gradients: Array) -> Array:
        """R⁻ᵀg for each column: the step that g asks for, in orthonormal coordinates."""
        D = len(gradients)
        if len(self._R) < _LARGE and self.inverse_norm(D) <= _BENIGN:
            return self._inverse[:D, :D].T @ (gradients / self.norms[:D, None])
        return substitute_transposed(self._R, gradients * (self.kept / self.norms)[:D, None])

    def backward(self, projections: Array) -> Array:
        """R⁻¹p: the weights of each column of orthonormal coordinates."""
        D = len(projections)
        if len(self._R) < _LARGE and self.inverse_norm(D) <= _BENIGN:
            return self._inverse[:D, :D] @ projections / self.norms[:D, None]
        return substitute(self._R, projections) / self.norms[:D, None]

    def orthonormal(self, D: int) -> Array:
        """The (D, D) weights of polynomials that are orthonormal under H; 0 for a dropped term."""
        root = self._inverse[:D, :D] / self.norms[:D, None]
        if self.held is None:
            return root
        across = np.linalg.qr((self.held @ root).T)[0]
        return root - root @ across @ across.T

    def holding(self, held: Array | None) -> "Cholesky":
        """Its `orthonormal` polynomials span only the weights w for which held·w = 0."""
        factor = copy.copy(self)
        factor.held = held
        return factor

    @property
    def held_count(self) -> int:
        return 0 if self.held is None else len(self.held)

    def root(self) -> Array:
        """A matrix L with LLᵀ = H."""
        R = self._R * self.norms
        R[:, self.dropped] = self._dependence * self.norms[self.dropped]
        return R.T

    def least_squares_form(self, projections: Array) -> tuple[Array, Array]:
        """A triangle A and columns b with AᵀA = H and Aᵀb = projections, as a QR would give."""
        return self.root().T * self.kept[:, None], self.forward(projections)

    def null_vectors(self, D: int, chosen: Array | slice = slice(None)) -> Array:
        """For the `chosen` of the dropped terms among the first D, each less its likeness."""
        places = np.flatnonzero(self.dropped < D)[chosen]
        dropped, vectors = self.dropped[places], -self.backward(self._dependence[:D, places])
        vectors[dropped, np.arange(len(dropped))] = 1 / self.norms[dropped]
        return vectors


@functools.lru_cache(maxsize=32)
def generic_vector(size: int) -> Array:
    """Fixed entries in [-1, 1] that follow no pattern of the terms."""
    return np.cos(np.arange(size) ** 2.0)


def invert(R: Array) -> Array:
    """Of an upper triangle."""
    if len(R) <= _SMALL:
        return np.linalg.inv(R)
    if len(R) <= _AT_ONCE:
        inverse = np.array(R, float, order="C")
        if not lapack.succeeds("dtrtri", b"L", b"N", len(R), inverse, len(R)):
            raise np.linalg.LinAlgError("Singular matrix")
        return inverse
    inverse = np.eye(len(R))
    R = np.ascontiguousarray(R)
    for part in stretches(len(R), 0, PANEL):
        inverse[: part.stop, part] = substitute(R, inverse[: part.stop, part])
    return inverse


def factorize(H: Array, left_out: Array | None = None, floor: float = PIVOT_FLOOR) -> Cholesky:
    """From H's upper triangle, which it overwrites. `left_out` marks terms to drop in any case."""
    kept = H.diagonal() > 0
    norms = np.sqrt(np.where(kept, H.diagonal(), 1.0))
    gain = kept / norms
    if left_out is not None:
        kept &= ~left_out
    if PANEL < len(H) <= _AT_ONCE and kept.all():
        scaled = H * gain
        scaled *= gain[:, None]
        R = cholesky_factor(scaled, floor)
        if R is not None:
            return Cholesky(R, norms, kept)
    for start in range(0, len(H), PANEL):
        panel = slice(start, start + PANEL)
        H[panel, :start] = 0.0
        rows = H[panel, start:]
        rows *= gain[start:]
        rows *= gain[panel, None]
        if start:
            rows -= H[:start, panel].T @ H[:start, start:]
        _eliminate(rows, kept[panel], floor)
    return Cholesky(H, norms, kept)


def _eliminate(rows: Array, kept: Array, floor: float) -> None:
    """Turn the first rows of a matrix into those of its factor, and unmark the dropped terms."""
    size = len(rows)
    R = cholesky_factor(rows[:, :size], floor) if kept.all() else None
    if R is not None:
        rows[:, :size] = R
        if size < rows.shape[1]:
            rows[:, size:] = substitute_transposed(R, rows[:, size:])
        return
    given = rows.copy()
    rows[:] = 0.0
    for k in np.flatnonzero(kept).tolist():
        row = given[k, k:] - rows[:k, k] @ rows[:k, k:]
        kept[k] = row[0] > floor
        if kept[k]:
            rows[k, k:] = row / math.sqrt(row[0])


def cholesky_factor(H: Array, floor: float = 0.0, ridge: Array | float = 0.0) -> Array | None:
    """R with RᵀR = H + diag(ridge), from H's upper triangle. None if a pivot is under `floor`."""
    n, R = len(H), np.array(H, float, order="C")
    R.flat[:: n + 1] += ridge
    if n > _AT_ONCE:
        R = factorize(R, floor=0.0).root().T
    elif n > _SMALL:
        if not lapack.succeeds("dpotrf", b"L", n, R, n):
            return None
        lapack.call("dlaset", b"U", n - 1, n - 1, np.zeros(1), np.zeros(1), R[1:], n)
    else:
        try:
            R = np.linalg.cholesky(R.T).T
        except np.linalg.LinAlgError:
            return None
    return R if R.diagonal().min() ** 2 > floor else None


def semidefinite_root(H: Array) -> Array:
    """L with LLᵀ = H. Where H lacks rank, small pivots would cost digits unless they come last."""
    n, R = len(H), cholesky_factor(H, PIVOT_FLOOR)
    if R is not None:
        return R.T
    if n > _AT_ONCE:
        return factorize(H).root()
    R = np.array(H, order="C")
    order, rank = np.zeros((2, n), np.intc)
    usual_floor = -np.ones(1)
    lapack.succeeds("dpstrf", b"L", n, R, n, order, rank, usual_floor, np.empty(2 * n))
    R[rank[0] :] = 0.0
    return np.triu(R).T[np.argsort(order)]
