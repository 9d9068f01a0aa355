"""Least squares for many groups at once, with the groups along an axis.

Each group is standardised by itself, solved by Cholesky, and refined with residuals in
double-double. One that this cannot settle is marked, and left to a fit of its own.
"""

from typing import NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import Array
from nltfast._support.pairs import add_pairs, as_pair

# The conditions of Z up to which one step of refinement, and two, give the last digit.
_ONE_STEP, _TWO_STEPS = 1e3, 3e4


class GroupedRows(NamedTuple):
    """Group g has rows[starts[g]:starts[g + 1]]. `weight` is a column, or empty for none."""

    X: Array
    y: Array
    weight: Array
    rows: Array
    starts: Array

    def of_group(self, g: int) -> tuple[Array, Array, Array | None]:
        own = self.rows[self.starts[g] : self.starts[g + 1]]
        return self.X[own], self.y[own], self.weight[own, 0] if len(self.weight) else None


class Batch(NamedTuple):
    """Each member has a row for each group. Statistics cover the inputs and then the targets."""

    rows: Array
    weight: Array
    mean: Array
    deviation: Array
    low: Array
    high: Array
    gram: Array
    """The lower triangle of ZᵀZ, row by row."""
    w: Array
    """(groups, 2, targets, D): pairs, in the group's own `frame`."""
    kept: Array
    losses: Array
    settled: Array

    def frame(self, terms: Terms) -> tuple[Array, Array]:
        return _frame(terms, self.mean, self.deviation)


def _frame(terms: Terms, mean: Array, deviation: Array) -> tuple[Array, Array]:
    """The centre and the gain of `Marginals.standardized`, in which a penalty is stated."""
    mean, deviation = mean[..., : terms.d], deviation[..., : terms.d]
    return mean if terms.closed else 0 * mean, 1 / np.where(deviation > 0, deviation, 1.0)


def solve_batch(data: GroupedRows, terms: Terms, alpha: float) -> Batch:
    X, y, *grouping = data
    of_X, of_y = (_kernels.group_statistics(a, *grouping, n) for a, n in ((X, terms.Q + 1), (y, 1)))
    weight, mean, deviation, low, high, distinct = np.hstack([of_X, of_y]).transpose(2, 0, 1)
    rows, frame, tree = np.diff(data.starts), _frame(terms, mean, deviation), Basis.raw(terms).tree
    ridge = alpha * (np.arange(terms.D) >= terms.has_constant)
    kept = np.ones((len(rows), terms.D), bool) if alpha else _countable_rank(terms, distinct, rows)
    w, losses = np.zeros((y.shape[1], 2, len(rows), terms.D)), np.empty((y.shape[1], len(rows)))
    factor = None
    for t, own in enumerate(w):
        column = np.ascontiguousarray(y[:, t : t + 1])
        own[0, :, 0] = mean[:, terms.d + t] * terms.has_constant
        for step in range(3):
            sums = _kernels.group_sums(X, column, *grouping, frame, tree, own, factor is None)
            gradient, losses[t] = sums[:2]
            if factor is None:
                gram, factor = sums[2], _Factors.of(sums[2], ridge, kept)
            own[:] = add_pairs(own, as_pair(factor.solve(gradient - ridge * own[0])))
            if step and not ((factor.condition > _ONE_STEP) & factor.is_sound).any():
                break
    assert factor is not None
    # Weighted sums lose a row that is far and light, and extreme units leave float64.
    widths, limit = high - low, 10 * np.sqrt(rows)[:, None] * deviation
    ordinary = ((widths <= limit) & ((widths == 0) | (abs(np.log10(widths)) < 100))).all(axis=1)
    finite = np.isfinite(w).all(axis=(0, 1, 3)) & np.isfinite(losses).all(axis=0)
    statistics = rows, weight[:, 0], mean, deviation, low, high, gram
    return Batch(
        *statistics, w.transpose(2, 1, 0, 3), kept, losses.T, factor.is_sound & ordinary & finite
    )


def _countable_rank(terms: Terms, distinct: Array, rows: Array) -> Array:
    """Drops what counting alone shows to be dependent: k values of an input allow k powers of it,
    and n rows allow n terms. Any other dependence shows in the condition.
    """
    kept = np.ones((len(rows), terms.D), bool)
    for j, powers in enumerate(terms.table.T if terms.closed else ()):
        kept &= powers < distinct[:, j, None]
    return kept & (kept.cumsum(axis=1) <= rows[:, None]) if rows.min() < terms.D else kept


class _Factors(NamedTuple):
    """L⁻¹ of each equilibrated Gram matrix LLᵀ, with the groups last; 0 for a dropped term."""

    inverse: Array
    gain: Array
    condition: Array

    @classmethod
    def of(cls, gram: Array, ridge: Array, kept: Array) -> "_Factors":
        D, entries = len(ridge), np.ascontiguousarray(gram.T)
        starts = np.arange(D) * (np.arange(D) + 1) // 2
        gain = np.where(kept.T, 1 / np.sqrt(entries[starts + np.arange(D)] + ridge[:, None]), 0.0)
        inverse = np.zeros((D, D, len(gram)))
        for k in range(D):
            column = entries[starts[k] : starts[k] + k] * gain[:k] * gain[k]
            row = np.einsum("ijg,jg->ig", inverse[:k, :k], column)
            inverse[k, k] = kept[:, k] / np.sqrt(1 - np.einsum("ig,ig->g", row, row))
            inverse[k, :k] = np.einsum("ig,ijg->jg", row * -inverse[k, k], inverse[:k, :k])
        return cls(inverse, gain, np.sqrt(np.einsum("ijg,ijg->g", inverse, inverse)))

    @property
    def is_sound(self) -> Array:
        return self.condition <= _TWO_STEPS

    def solve(self, gradient: Array) -> Array:
        projections = np.einsum("ijg,jg->ig", self.inverse, gradient.T * self.gain)
        return (np.einsum("ijg,ig->jg", self.inverse, projections) * self.gain).T
