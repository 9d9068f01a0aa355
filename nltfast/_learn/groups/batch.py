"""Least squares for many groups at once, with the groups along the last axis.

Each group is centred and scaled by itself, solved by Cholesky, and refined with residuals in
double-double. One whose inputs are too much alike is solved again with those set apart. One that
this cannot settle, or a large one, is marked, and left to a fit of its own.
"""

from typing import NamedTuple

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._learn.groups.keys import run_starts
from nltfast._passes.runner import Runner
from nltfast._support.arrays import EPS, Array, frozen, may_overflow

# The multiply-adds of one batch: some milliseconds, beside which its Python does not count.
_BATCH_WORK = 30_000_000
# A batch has a multiple of this many groups, which fills the lanes of any vector.
_LANES = 8
# A group of more multiply-adds is quicker in the usual fit, which can also be stopped.
_MOST_WORK = 100_000_000
# The condition of Z up to which two steps of refinement give the last digit.
_MOST_CONDITION = 3e4
# An input is set apart if the earlier ones leave it a share of its deviation between these. With
# less, float64 would not evaluate the polynomial to ten digits.
_LEAST_LEFT, _MOST_LEFT = 1e-6, 0.3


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

    def only(self, groups: Array) -> "GroupedRows":
        return self._replace(first=self.first[groups], size=self.size[groups])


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
    """(2, targets, D, groups): double-double, in each group's own `frame` and `mix`."""
    raw_w: Array
    """(targets, D, groups), for raw inputs."""
    kept: Array
    losses: Array
    settled: Array
    mix: Array | None = None
    """(d, d, groups), as in a Basis, if any group needs one."""

    def frame(self, terms: Terms) -> tuple[Array, Array]:
        return _frame(terms, self.mean, self.deviation)

    def pick(self, groups: int | slice | Array) -> "Batch":
        return Batch(*(member[..., groups] for member in self if member is not None))


def _frame(terms: Terms, mean: Array, deviation: Array) -> tuple[Array, Array]:
    """The centre, and a gain that is a power of two and so rounds nothing."""
    mean, deviation = mean[: terms.d], deviation[: terms.d]
    return mean if terms.closed else 0 * mean, np.ldexp(1.0, -np.frexp(deviation)[1])


def solve_groups(data: GroupedRows, terms: Terms, alpha: float, runner: Runner) -> Batch:
    count = len(data.size)
    batch = _in_batches(data, terms, alpha, np.empty((0, 0, count)), runner)
    left = np.flatnonzero(~batch.settled)
    if alpha or not (len(left) and isinstance(terms, AllTerms) and terms.Q):
        return batch
    mix, helps = _whitening(batch.pick(left), terms.d)
    if not helps.any():
        return batch
    left, mix = left[helps], mix[..., helps]
    again = _in_batches(data.only(left), terms, alpha, mix, runner)
    mixes = np.eye(terms.d)[..., None].repeat(count, axis=2)
    for member, better in zip((*batch[:-1], mixes), (*again[:-1], mix), strict=True):
        member[..., left] = better
    return batch._replace(mix=mixes)


def _in_batches(data: GroupedRows, terms: Terms, alpha: float, mix: Array, runner: Runner) -> Batch:
    """The batches depend on the work alone, so that threads never change the bits."""
    order = np.argsort(data.size, kind="stable")
    work = _work(data.size[order], terms.D)
    starts = run_starts(work.cumsum() // _BATCH_WORK) // _LANES * _LANES
    starts = np.union1d(starts, run_starts(work > _MOST_WORK))
    parts, moves = np.split(order, starts[1:]), _moves(terms, mix)

    def solve_part(own: Array) -> Batch:
        return _solve(data.only(own), terms, alpha, mix[..., own], moves)

    batches = [batch[:-1] for batch in runner.each(solve_part, parts, label="groups")]
    by_size = Batch(*(np.concatenate(each, axis=-1) for each in zip(*batches, strict=True)))
    return by_size if (np.diff(order) > 0).all() else by_size.pick(np.argsort(order))


def _work(rows: Array, D: int) -> Array:
    return rows * (D * (D + 50.0)) + float(D) ** 3


@may_overflow  # A group that overflows is not settled, and goes to the usual fit.
def _solve(data: GroupedRows, terms: Terms, alpha: float, mix: Array, moves: Array) -> Batch:
    """The groups must be in order of size."""
    X, y = data[:2]
    grouping = _kernels.grouping_of(*data[2:])
    d = terms.d
    sums = np.concatenate([_kernels.group_statistics(each, grouping) for each in (X, y)], axis=1)
    weight, first, second, origin, low, high = sums
    shift = first / weight
    mean, deviation = origin + shift, np.sqrt(np.maximum(second / weight - shift * shift, 0.0))
    rows = grouping.size
    centre, gain = _frame(terms, mean, deviation)
    statistics = rows.copy(), weight[0], mean, deviation, low, high
    if _work(rows[0], terms.D) > _MOST_WORK:
        return _unsolved(statistics, terms.D, y.shape[1]).pick(slice(len(data.size)))

    mix = mix.take(np.arange(len(rows)), axis=2, mode="clip").reshape(-1, len(rows))
    frames = np.vstack([centre, mean[d:] * terms.has_constant]), gain, mix
    ridge, rounding = np.zeros((2, terms.D, len(rows)))
    if alpha:  # It is stated for inputs whose deviation is 1, and leaves no term to drop.
        ridge = alpha * terms.values_at(np.where(deviation[:d], deviation[:d] * gain, 1.0)) ** 2
        ridge[0] *= not terms.has_constant
    else:
        rounding = _rounding(terms, np.maximum(-low, high)[:d], deviation[:d])
    by_term, tree = (ridge, rounding, terms.values_at(gain)), Basis.raw(terms).tree
    multiples = frozen(terms.times if isinstance(terms, AllTerms) else np.empty((0, 0)), np.int32)
    solved = _kernels.solve_groups(X, y, grouping, frames, by_term, tree, multiples, moves)

    kept, raw_w = solved.kept > 0, solved.raw_w.reshape(-1, *solved.kept.shape)
    settled = (solved.condition[0] <= _MOST_CONDITION) & _are_ordinary(high - low, deviation, rows)
    settled &= np.isfinite(solved.losses).all(axis=0) & np.isfinite(solved.raw_w).all(axis=0)
    settled &= (kept | (raw_w == 0)).all(axis=(0, 1))
    fits = solved.w.reshape(2, *raw_w.shape), raw_w, kept, solved.losses, settled
    return Batch(*statistics, solved.gram, *fits).pick(slice(len(data.size)))


def _unsolved(statistics: tuple[Array, ...], D: int, targets: int) -> Batch:
    count = len(statistics[0])
    gram, w = np.zeros((D * (D + 1) // 2, count)), np.zeros((2, targets, D, count))
    kept, losses = np.ones((D, count), bool), np.zeros((targets, count))
    return Batch._make((*statistics, gram, w, w[0], kept, losses, np.zeros(count, bool), None))


def _rounding(terms: Terms, largest: Array, deviation: Array) -> Array:
    """As `Rounding.tolerance`, for each term and group."""
    rounding = np.full((terms.D, largest.shape[1]), 32 * EPS)
    if isinstance(terms, AllTerms) and terms.Q:
        own = np.minimum(EPS * largest / np.where(deviation, deviation, np.inf), 1e-13)
        rounding[1 : terms.d + 1] += 4 * np.maximum.accumulate(own)
    # Unrelated multipliers keep two near misses from cancelling.
    return rounding * (1 + np.arange(terms.D)[:, None] * 0.618 % 1)


def _are_ordinary(widths: Array, deviation: Array, rows: Array) -> Array:
    """Weighted sums lose a row that is far and light, and extreme units leave float64."""
    near = widths <= np.minimum(10 * np.sqrt(rows) * deviation, 1e100)
    return (near & ((widths == 0) | (widths > 1e-100))).all(axis=0)


@np.errstate(all="ignore")  # A constant input is left NaN, and so is not close to others.
def _whitening(batch: Batch, d: int) -> tuple[Array, Array]:
    """For each group, the mix that sets its inputs apart, and whether it is of any use."""
    j = np.arange(1, d + 1)
    later, earlier = np.maximum.outer(j, j), np.minimum.outer(j, j)
    gram, identity = batch.gram[later * (later + 1) // 2 + earlier], np.eye(d)[..., None]
    squares = gram.diagonal().T.copy()
    mix = identity.repeat(len(batch.rows), axis=2)
    for i in range(d - 1):
        shares = np.nan_to_num(gram[i + 1 :, i] / gram[i, i])[:, None]
        mix[i + 1 :] -= shares * mix[i]
        gram[i + 1 :] -= shares * gram[i]
    left = np.sqrt(np.abs(gram.diagonal().T / squares))
    # What the rounding of float32 leaves is no input of its own, and the usual fit warns of that.
    ends = np.abs([batch.low[:d], batch.high[:d]])
    is_float32 = (ends.astype(np.float32) == ends).all(axis=0)
    size = np.where(is_float32, ends.max(axis=0) / batch.deviation[:d], 1.0)
    is_close = left < _MOST_LEFT
    helps = is_close.any(axis=0) & ~(left < _LEAST_LEFT * size).any(axis=0)
    return np.where(is_close[:, None], mix, identity), helps


def _moves(terms: Terms, mix: Array) -> Array:
    """The steps of `Basis.to_monomials`, one weight at a time, as the kernel takes them."""
    moves, d = [np.empty((0, 3), int)], terms.d

    def substitute(j: int, to: Array, share: int) -> None:
        _, upper, counts = terms.lowering(j)
        of_input = np.column_stack([to, upper, np.full(len(to), share)])
        # From the lowest power up, so that a weight is read before it changes.
        moves.extend(of_input[:count][::-1] for count in counts[::-1])

    for j, i in np.argwhere(np.tril(mix.any(axis=2), -1)).tolist():
        assert isinstance(terms, AllTerms)
        substitute(j, terms.times[terms.lowering(j).lower, i], d + j * d + i)
    for j in terms.inputs if terms.closed else ():
        substitute(j, terms.lowering(j).lower, j)
    return frozen(np.concatenate(moves), np.int32)
