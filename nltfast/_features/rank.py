"""The map "rank": a broken line along a variable's empirical distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._expr.nodes import Expr, broken_line
from nltfast._features.feature import ColumnSummary, Feature
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property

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


@dataclass(frozen=True)
class Rank(Feature):
    """Takes each knot to its height, is linear between the knots, and flat beyond them."""

    knots: tuple[float, ...]
    heights: tuple[float, ...]

    name = "rank"
    is_map = True
    learns_from = "ranks"
    degree = 1
    remark = "Replaced by their ranks"

    @classmethod
    def learn(cls, column: ColumnSummary, *arguments: Any) -> "Rank":
        return cls(column.knots, column.ranks)

    @classmethod
    def of(cls, x: Array, weight: Array) -> "Rank":
        """With few knots, from values in memory. A row of weight 2 counts as two rows."""
        knots, heights = rank_knots(x, weight)
        return cls(tuple(knots.tolist()), tuple(heights.tolist()))

    @cached_property
    def _points(self) -> Array:
        return np.array([self.knots, self.heights])

    def values(self, x: Array) -> Array:
        return np.interp(x, *self._points)[:, None]

    def slopes(self, x: Array) -> Array:
        """At a knot from the right, and at the last from the left."""
        knots, heights = self._points
        pieces = np.concatenate([[0.0], np.diff(heights) / np.diff(knots), [0.0]])
        return pieces[np.searchsorted(knots, x, "right") - (x == knots[-1]), None]

    def exprs(self, x: Expr) -> list[Expr]:
        return [broken_line(x, self.knots, self.heights)]

    def inverse(self, values: Array) -> Array:
        return np.interp(values, self.heights, self.knots)

    def breaks(self, low: float, high: float) -> Array:
        return self._points[0]


def tie_margin(x: Array) -> Array:
    """Values within this of x are taken for x. The largest float has no spacing of its own."""
    return 2 * SAME_ULPS * np.spacing(np.abs(x) / 2)


def rank_knots(
    x: Array, weight: Array, tolerance: float | None = None, most: int = MOST_KNOTS
) -> tuple[Array, Array]:
    """From the two ends on, add the value whose rank is missed worst, until none is missed."""
    order = np.argsort(x)
    x = x[order]
    firsts = np.flatnonzero(np.diff(x, prepend=-np.inf) > tie_margin(x))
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
