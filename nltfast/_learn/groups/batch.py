"""Least squares for many groups at once, with the groups along the last axis.

Each group is centred and scaled by itself, solved by Cholesky, and refined with residuals in
double-double. One that this cannot settle is marked, and left to a fit of its own.
"""

from typing import NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import Array
from nltfast._support.pairs import add_pairs, as_pair, two_product

# The conditions of Z up to which one step of refinement, and two, give the last digit.
_ONE_STEP, _TWO_STEPS = 1e3, 3e4


class GroupedRows(NamedTuple):
    """Group g has rows[first[g]:][:size[g]]. `weight` is a column, or empty for none."""

    X: Array
    y: Array
    rows: Array
    first: Array
    size: Array
    weight: Array

    def of_group(self, g: int) -> tuple[Array, Array, Array | None]:
        own = self.rows[self.first[g] :][: self.size[g]]
        return self.X[own], self.y[own], self.weight[own, 0] if len(self.weight) else None


class Batch(NamedTuple):
    """The last axis of each member is the groups. Statistics cover the inputs, then the targets."""

    rows: Array
    weight: Array
    mean: Array
    deviation: Array
    low: Array
    high: Array
    gram: Array
    """The lower triangle of ZᵀZ, row by row."""
    w: Array
    """(2, targets, D, groups): a pair, in each group's own `frame`."""
    raw_w: Array
    """(targets, D, groups), for raw inputs."""
    kept: Array
    losses: Array
    settled: Array

    def frame(self, terms: Terms) -> tuple[Array, Array]:
        return _frame(terms, self.mean, self.deviation)

    def pick(self, groups: int | slice | Array) -> "Batch":
        return Batch(*(member[..., groups] for member in self))


def _frame(terms: Terms, mean: Array, deviation: Array) -> tuple[Array, Array]:
    """The centre, and a gain that is a power of two and so rounds nothing."""
    mean, deviation = mean[: terms.d], deviation[: terms.d]
    return mean if terms.closed else 0 * mean, np.ldexp(1.0, -np.frexp(deviation)[1])


def _terms_at(terms: Terms, points: Array) -> Array:
    """The (D, groups) values of the terms, at a point for each group."""
    parent, first, _, lines = terms.ancestry
    values = np.ones((len(parent), points.shape[1]))
    for layer in terms.by_degree:
        values[layer] = values[parent[layer]] * points[first[layer]]
    return values[lines]


def _ridge(terms: Terms, alpha: float, deviation: Array, gain: Array) -> Array:
    """The penalty on each squared weight. It is stated for inputs whose deviation is 1."""
    if not alpha:
        return np.zeros((terms.D, 1))
    ridge = alpha * _terms_at(terms, np.where(deviation > 0, deviation * gain, 1.0)) ** 2
    ridge[0] *= not terms.has_constant
    return ridge


def solve_batch(data: GroupedRows, terms: Terms, alpha: float) -> Batch:
    """The groups must be in order of size."""
    (X, y), grouping = data[:2], _kernels.grouping_of(*data[2:])
    of_X = _kernels.group_statistics(X, grouping, terms.Q + 1)
    sums = np.concatenate([of_X, _kernels.group_statistics(y, grouping, 1)], axis=1)
    weight, first, second, origin, low, high, distinct = sums
    mean = origin + (shift := first / weight)
    deviation = np.sqrt(np.maximum(second / weight - shift * shift, 0.0))
    rows, (centre, gain) = grouping.size.astype(int), _frame(terms, mean, deviation)
    D, tree, y_centre = terms.D, Basis.raw(terms).tree, mean[terms.d :] * terms.has_constant
    products = _kernels.group_products(X, y, grouping, np.vstack([centre, y_centre]), gain, tree)
    ridge = _ridge(terms, alpha, deviation[: terms.d], gain)
    kept = np.ones((D, len(rows)), bool) if alpha else _countable_rank(terms, distinct, rows)
    factors = _Factors.of(products, ridge, kept)
    steps = 1 + ((factors.condition > _ONE_STEP) & factors.is_sound).any()
    w, losses = np.zeros((2, len(y_centre), D, len(rows))), np.empty(y_centre.shape)
    for t in range(len(y_centre)):
        w[0, t] = factors.solve(products[_row_start(D + t) :][:D])
        w[:, t, 0] = add_pairs(w[:, t, 0], as_pair(y_centre[t]))
        for _ in range(steps):
            residuals = _kernels.group_residuals(X, y, t, grouping, centre, gain, tree, w[:, t])
            gradient, losses[t] = residuals
            w[:, t] = add_pairs(w[:, t], as_pair(factors.solve(gradient - ridge * w[0, t])))
    raw_w = _for_raw_inputs(w, terms, centre, gain)
    finite = np.isfinite(raw_w).all(axis=(0, 1)) & np.isfinite(losses).all(axis=0)
    settled = factors.is_sound & finite & _are_ordinary(high - low, deviation, rows)
    statistics = rows, weight[0], mean, deviation, low, high, products[: _row_start(D)]
    return Batch(*statistics, w, raw_w, kept, losses, settled).pick(slice(len(data.size)))


def _row_start(k: int) -> int:
    """In a lower triangle."""
    return k * (k + 1) // 2


def _are_ordinary(widths: Array, deviation: Array, rows: Array) -> Array:
    """Weighted sums lose a row that is far and light, and extreme units leave float64."""
    near = widths <= np.minimum(10 * np.sqrt(rows) * deviation, 1e100)
    return (near & ((widths == 0) | (widths > 1e-100))).all(axis=0)


def _countable_rank(terms: Terms, distinct: Array, rows: Array) -> Array:
    """Drops what counting alone shows to be dependent: k values of an input allow k powers of it,
    and n rows allow n terms. Any other dependence shows in the condition.
    """
    kept = np.ones((terms.D, len(rows)), bool)
    for j, powers in enumerate(terms.table.T if terms.closed else ()):
        kept &= powers[:, None] < distinct[j]
    return kept & (kept.cumsum(axis=0) <= rows) if rows[0] < terms.D else kept


class _Factors(NamedTuple):
    """L⁻¹ of each equilibrated Gram matrix LLᵀ, with zeros for a dropped term."""

    inverse: Array
    gain: Array
    condition: Array

    @classmethod
    def of(cls, gram: Array, ridge: Array, kept: Array) -> "_Factors":
        D = len(kept)
        diagonal = gram[[_row_start(k) + k for k in range(D)]] + ridge
        gain, inverse = np.where(kept, 1 / np.sqrt(diagonal), 0.0), np.zeros((D, *kept.shape))
        for k in range(D):
            column = gram[_row_start(k) :][:k] * gain[:k] * gain[k]
            row = np.einsum("ijg,jg->ig", inverse[:k, :k], column)
            inverse[k, k] = kept[k] / np.sqrt(1 - np.einsum("ig,ig->g", row, row))
            inverse[k, :k] = np.einsum("ig,ijg->jg", row * -inverse[k, k], inverse[:k, :k])
        return cls(inverse, gain, np.sqrt(np.einsum("ijg,ijg->g", inverse, inverse)))

    @property
    def is_sound(self) -> Array:
        return self.condition <= _TWO_STEPS

    def solve(self, gradient: Array) -> Array:
        projections = np.einsum("ijg,jg->ig", self.inverse, gradient * self.gain)
        return np.einsum("ijg,ig->jg", self.inverse, projections) * self.gain


def _for_raw_inputs(w: Array, terms: Terms, centre: Array, gain: Array) -> Array:
    """As `Basis.to_monomials`. The change cancels digits, so it is made in double-double."""
    w = w * _terms_at(terms, gain)
    for j in terms.inputs if terms.closed else ():
        lower, upper, counts = terms.lowering(j)
        for count in counts[::-1]:
            moved = _times(w[:, :, upper[:count]], -centre[j])
            w[:, :, lower[:count]] = add_pairs(w[:, :, lower[:count]], moved)
    return w[0] + w[1]


def _times(pair: Array, factor: Array) -> Array:
    product, error = two_product(pair[0], factor)
    return np.array([product, error + pair[1] * factor])
