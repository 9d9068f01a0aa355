"""Each input's map: none, "clip" to the fitted range, or "rank", its empirical distribution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nltfast._support.arrays import Array, frozen

# Model files store a kind as its place here.
KINDS = (None, "clip", "rank")
NONE, CLIP, RANK = range(3)

# A rank map stays this close to the ranks, which takes about ten knots for a smooth density.
# The polynomials bend the rest, and every knot is a kink that they cannot undo.
RANK_TOLERANCE = 0.02
# The ranks of n rows stray from the true distribution by about this over √n. Knots that follow
# them more closely only put kinks into a smooth function.
RANK_NOISE = 0.5
# Half of them are room for ties: a repeated value with 2 / MOST_KNOTS of the weight or more gets
# exactly its mid-rank.
MOST_KNOTS = 64
# Values this many ulps apart are one value that was rounded in two ways, as 0.3 and 0.1 + 0.2.
SAME_ULPS = 2
# Ranks that differ by less than this differ by rounding alone.
RANK_ROUNDING = 1e-9


class Maps(NamedTuple):
    """Input j is linear between its knots, `start[j]:start[j + 1]`, and flat beyond them.

    It takes `knot` to `value`. "clip" has the two ends of the range as both; no map has no knots.
    """

    kind: Array
    start: Array
    knot: Array
    value: Array

    @classmethod
    def fit(cls, X: Array, kinds: Sequence[str | None], weight: Array | None = None) -> "Maps":
        """A row of weight 2 counts as two rows."""
        weight = np.ones(len(X)) if weight is None else weight
        knots, values = zip(
            *(_fit_one(x, kind, weight) for x, kind in zip(X.T, kinds, strict=True)), strict=True
        )
        return cls(
            frozen([KINDS.index(kind) for kind in kinds], np.int8),
            frozen(np.cumsum([0, *map(len, knots)]), np.int64),
            frozen(np.concatenate(knots)),
            frozen(np.concatenate(values)),
        )

    @property
    def kinds(self) -> tuple[str | None, ...]:
        return tuple(KINDS[kind] for kind in self.kind)

    def knots(self, j: int) -> tuple[Array, Array]:
        """The knots of input j, and their values."""
        own = slice(self.start[j], self.start[j + 1])
        return self.knot[own], self.value[own]

    def apply(self, X: Array) -> Array:
        """The mapped rows, in C order: X itself if no input has a map."""
        if not self.kind.any():
            return np.ascontiguousarray(X, np.float64)
        U = np.clip(X, *self._clip_bounds(), order="C")
        for j in np.flatnonzero(self.kind == RANK).tolist():
            U[:, j] = np.interp(U[:, j], *self.knots(j))
        return U

    def slope(self, X: Array) -> Array:
        """Each mapped value's derivative."""
        low, high = self._clip_bounds()
        slopes = ((low <= X) & (high >= X) & (low < high)).astype(np.float64, order="C")
        for j in np.flatnonzero(self.kind == RANK).tolist():
            slopes[:, j] = slopes_between(*self.knots(j), X[:, j])
        return slopes

    def _clip_bounds(self) -> Array:
        bounds = np.repeat([[-np.inf], [np.inf]], len(self.kind), axis=1)
        clipped = np.flatnonzero(self.kind == CLIP)
        bounds[:, clipped] = self.knot[[self.start[clipped], self.start[clipped] + 1]]
        return bounds


def slopes_between(knot: Array, value: Array, x: Array) -> Array:
    """At a knot from the right, at the last from the left, and 0 beyond them."""
    pieces = np.concatenate([[0.0], np.diff(value) / np.diff(knot), [0.0]])
    return pieces[np.searchsorted(knot, x, "right") - (x == knot[-1])]


def _fit_one(x: Array, kind: str | None, weight: Array) -> tuple[Array, Array]:
    if kind == "rank":
        return rank_knots(x, weight)
    ends = np.array([x.min(), x.max()] if kind == "clip" else [])
    return ends, ends


def rank_knots(
    x: Array, weight: Array, tolerance: float | None = None, most: int = MOST_KNOTS
) -> tuple[Array, Array]:
    """From the two ends on, add the value whose rank is missed worst, until none is missed."""
    order = np.argsort(x)
    x = x[order]
    firsts = np.flatnonzero(np.diff(x, prepend=-np.inf) > SAME_ULPS * np.spacing(np.abs(x)))
    distinct, mass = x[firsts], np.add.reduceat(weight[order], firsts)
    share = mass / mass.sum()
    rank = np.cumsum(share) - share / 2
    if tolerance is None:
        # Weights that sum to less than the number of distinct values are not counts.
        tolerance = max(RANK_TOLERANCE, RANK_NOISE / np.sqrt(max(mass.sum(), len(distinct))))
    repeated = (mass >= 2) | (np.diff(firsts, append=len(x)) >= 2)
    allowed = np.where(repeated & (share >= 2 / most), RANK_ROUNDING, tolerance)
    chosen = np.zeros(len(distinct), bool)
    chosen[[0, -1]] = True
    for _ in range(most - 2):
        miss = np.abs(np.interp(distinct, distinct[chosen], rank[chosen]) - rank) / allowed
        # In single precision, so that the column's units do not decide between equal misses.
        worst = miss.astype(np.float32).argmax()
        if miss[worst] <= 1:
            break
        chosen[worst] = True
    return distinct[chosen], rank[chosen]
