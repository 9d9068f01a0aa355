"""Least squares for many groups at once, with the groups along the last axis.

Each group is centred and scaled by itself, solved by Cholesky, and refined with residuals in
double-double. One that this cannot settle is marked, and left to a fit of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.rank import Rounding, multiples_of
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import EPS, Array, frozen, may_overflow

# The condition of Z up to which two steps of refinement give the last digit.
_MOST_CONDITION = 3e4
# So many sets of dependent terms are tried on the groups that a batch leaves.
_MOST_TRIES = 3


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

    def gathered(self, groups: Array) -> "GroupedRows":
        """Only those groups, with copies of their rows in order."""
        size = self.size[groups]
        first, places = size.cumsum() - size, np.arange(size.sum(), dtype=np.int32)
        own = self.rows.take(places + (self.first[groups] - first).repeat(size))
        weight = self.weight.take(own, axis=0) if len(self.weight) else self.weight
        return GroupedRows(
            self.X.take(own, axis=0), self.y.take(own, axis=0), places, first, size, weight
        )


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
    """(2, targets, D, groups): double-double, in each group's own `frame`."""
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
    parent, first, _, partials = terms.ancestry
    values = np.ones((len(parent), points.shape[1]))
    for layer in terms.by_degree:
        values[layer] = values[parent[layer]] * points[first[layer]]
    return values[partials]


def _ridge(terms: Terms, alpha: float, deviation: Array, gain: Array) -> Array:
    """The penalty on each squared weight. It is stated for inputs whose deviation is 1."""
    if not alpha:
        return np.zeros((terms.D, gain.shape[1]))
    ridge = alpha * _terms_at(terms, np.where(deviation > 0, deviation * gain, 1.0)) ** 2
    ridge[0] *= not terms.has_constant
    return ridge


@may_overflow  # A group that overflows is not settled, and goes to the usual fit.
def solve_batch(data: GroupedRows, terms: Terms, alpha: float) -> Batch:
    """The groups must be in order of size.

    Terms that depend on others in one group, as °F does on °C, are likely to do so in many.
    """
    batch = _solve(data, terms, alpha, np.ones(terms.D, bool))
    for tried in range(0 if alpha else _MOST_TRIES):
        left = np.flatnonzero(~batch.settled)
        if len(left) < _MOST_TRIES:
            break
        gram = np.zeros((terms.D, terms.D))
        gram[np.tril_indices(terms.D)] = batch.gram[:, left[-1 - tried]]
        kept = factorize(gram.T).kept
        if kept.all() or not kept[0]:
            break
        again = _solve_without(data.gathered(left), terms, kept)
        for member, better in zip(batch, again, strict=True):
            member[..., left[again.settled]] = better[..., again.settled]
    return batch


def _solve_without(data: GroupedRows, terms: Terms, kept: Array) -> Batch:
    """A group is settled only if each dropped term is within rounding of the earlier ones there."""
    dropped = np.flatnonzero(~kept)
    multiples = multiples_of(dropped, terms)
    batch = _solve(data, terms, 0.0, kept)
    settled = batch.settled & ~batch.raw_w[:, dropped].any(axis=(0, 1))
    centre, largest = batch.frame(terms)[0], np.maximum(-batch.low, batch.high)
    rounding = Rounding(
        terms, EPS, EPS * largest / np.where(batch.deviation, batch.deviation, np.inf)
    )
    for term in np.setdiff1d(dropped, multiples).tolist():
        factors, lower = terms.factors_of(term), terms.up_to(terms.degree_of(term))
        values = math.prod((data.X[:, j] - centre[j].repeat(data.size)) ** k for j, k in factors)
        earlier = kept[: lower.D] & (np.arange(lower.D) < term)
        fit = _solve(data._replace(y=np.reshape(values, (-1, 1))), lower, 0.0, earlier)
        # It is left at the term's own size, so the tolerance is in the residuals' units.
        null_vector = fit.w[0, 0] * np.sqrt(fit.gram[np.arange(1, lower.D + 1).cumsum() - 1])
        null_vector[term] = np.sqrt(fit.weight) * np.hypot(fit.mean[-1], fit.deviation[-1])
        settled &= fit.settled & (fit.losses[0] <= rounding.tolerance(term, null_vector) ** 2)
    return batch._replace(settled=settled)


def _solve(data: GroupedRows, terms: Terms, alpha: float, allowed: Array) -> Batch:
    (X, y), grouping = data[:2], _kernels.grouping_of(*data[2:])
    of_X = _kernels.group_statistics(X, grouping, terms.Q + 1)
    sums = np.concatenate([of_X, _kernels.group_statistics(y, grouping, 1)], axis=1)
    weight, first, second, origin, low, high, distinct = sums
    shift = first / weight
    mean = origin + shift
    deviation = np.sqrt(np.maximum(second / weight - shift * shift, 0.0))
    rows, (centre, gain) = grouping.size, _frame(terms, mean, deviation)
    frames = np.vstack([centre, mean[terms.d :] * terms.has_constant]), gain
    kept = allowed[:, None].repeat(len(rows), axis=1)
    kept = kept if alpha else _countable_rank(terms, kept, distinct, rows)
    by_term = _ridge(terms, alpha, deviation[: terms.d], gain), kept, _terms_at(terms, gain)
    tree = Basis.raw(terms).tree
    solved = _kernels.solve_groups(X, y, grouping, frames, tree, by_term, _shifts(terms))
    raw_w, losses = solved.raw_w.reshape(-1, *kept.shape), solved.losses
    finite = np.isfinite(solved.raw_w).all(axis=0) & np.isfinite(losses).all(axis=0)
    sound = solved.condition[0] <= _MOST_CONDITION
    settled = sound & finite & _are_ordinary(high - low, deviation, rows)
    statistics = rows.copy(), weight[0], mean, deviation, low, high, solved.gram
    fits = solved.w.reshape(2, *raw_w.shape), raw_w, kept, losses, settled
    return Batch(*statistics, *fits).pick(slice(len(data.size)))


def _are_ordinary(widths: Array, deviation: Array, rows: Array) -> Array:
    """Weighted sums lose a row that is far and light, and extreme units leave float64."""
    near = widths <= np.minimum(10 * np.sqrt(rows) * deviation, 1e100)
    return (near & ((widths == 0) | (widths > 1e-100))).all(axis=0)


def _countable_rank(terms: Terms, kept: Array, distinct: Array, rows: Array) -> Array:
    """Drops what counting alone shows to be dependent: k values of an input allow k powers of it,
    and n rows allow n terms. Any other dependence shows in the condition.
    """
    for j, powers in enumerate(terms.table.T if terms.closed else ()):
        kept &= powers[:, None] < distinct[j]
    return kept & (kept.cumsum(axis=0) <= rows) if rows[0] < terms.D else kept


def _shifts(terms: Terms) -> Array:
    """The steps of `Basis.to_monomials`, as `solve_groups` takes them: one weight at a time."""
    shifts = [np.empty((0, 3), int)]
    for j in terms.inputs if terms.closed else ():
        lower, upper, counts = terms.lowering(j)
        of_input = np.column_stack([lower, upper, np.full(len(lower), j)])
        # From the lowest power up, so that a weight is read before it changes.
        shifts += [of_input[:count][::-1] for count in counts[::-1]]
    return frozen(np.concatenate(shifts), np.int32)
