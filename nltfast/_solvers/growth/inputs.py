"""The inputs as terms see them: the maps worth trying, and each input's polynomials."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nltfast._algebra.orthonormal import Polynomials
from nltfast._features.rank import Rank
from nltfast._solvers.growth.interface import Options
from nltfast._solvers.growth.levels import Levels
from nltfast._solvers.growth.maps import Maps
from nltfast._support.arrays import Array, frozen

# The ranks of n uniform values stray from a line by this over √n once in a thousand times.
UNEVEN = 1.95
# Standardised inputs that differ by less than this on every row are copies.
SAME_INPUT = 1e-6
# An input has a long tail if this many rows at one end span more than this share of its range.
TAIL_ROWS, LONG_TAIL = 3, 0.15
# New rows may then lie twice as far out, where a higher degree than this grows more than tenfold.
SAFE_DEGREE = 3


class Inputs(NamedTuple):
    """U holds the mapped rows. The `free` inputs are clipped for now, and may end with no map."""

    maps: Maps
    U: Array
    polynomials: Polynomials
    free: tuple[int, ...] = ()

    @classmethod
    def of(cls, X: Array, weight: Array | None, maps: Maps, Q: int | None) -> "Inputs":
        U = frozen(maps.apply(X))
        return cls(maps, U, Polynomials.orthonormal(U, weight, Q))

    def without_copies(self, levels: Levels) -> "Inputs":
        """An input that repeats an earlier one, in any units, gets no terms.

        A level stays unless the earlier one is of its own category: only that one is sure to
        repeat it on new rows too, and may enter all the same terms.
        """
        U, polynomials = self.U, self.polynomials
        degree, varying = polynomials.degree.copy(), np.flatnonzero(polynomials.degree)
        probe = np.random.default_rng(0).normal(size=len(U)) / np.sqrt(len(U))

        def standardised(j: np.integer) -> Array:
            A, B, _ = polynomials.recurrence[j, 0]
            return (U[:, j] - polynomials.centre[j]) * (polynomials.gain[j] * A) + B

        # Copies have the same product with a random vector, so sorting brings them together.
        marks = np.abs([probe @ standardised(j) for j in varying])
        order = np.argsort(marks)
        apart = np.diff(marks[order]) > SAME_INPUT
        for alike in np.split(varying[order], 1 + np.flatnonzero(apart)):
            for j in np.sort(alike)[1:]:
                a, b = standardised(alike.min()), standardised(j)
                needed = levels.is_level[j] and levels.group[j] != levels.group[alike.min()]
                if not needed and np.abs(a - np.sign(a @ b) * b).max() <= SAME_INPUT:
                    degree[j] = 0
        return self._replace(polynomials=polynomials._replace(degree=frozen(degree)))


def inputs_to_try(X: Array, weight: Array | None, levels: Levels, options: Options) -> list[Inputs]:
    """With "auto" as "clip"; and as "rank" too, for the inputs whose values lie unevenly."""
    asked, d = options.maps, X.shape[1]
    kinds = [asked.get(j, "auto") for j in range(d)] if isinstance(asked, Mapping) else [asked] * d
    # An unseen level lies between 0 and 1, where terms must stay linear to give the levels' mean.
    auto = np.array([kind == "auto" for kind in kinds]) & ~levels.is_level

    def fit(ranked: Array) -> Maps:
        kinds = np.where(ranked, "rank", "clip").tolist()
        return Maps.fit(X, [kind if auto[j] else None for j, kind in enumerate(kinds)], weight)

    uneven = np.zeros(d, bool)
    for j in np.flatnonzero(auto).tolist():
        ranks = Rank.of(X[:, j], np.ones(len(X)) if weight is None else weight)
        knot, rank = np.array([ranks.knots, ranks.heights])
        line = np.interp(knot, knot[[0, -1]], rank[[0, -1]])
        uneven[j] = np.abs(rank - line).max() > UNEVEN / np.sqrt(len(X))
    choices = []
    for maps in [fit(np.zeros_like(auto)), *([fit(uneven)] if uneven.any() else [])]:
        free = tuple(j for j, kind in enumerate(maps.kinds) if kind == "clip")
        choices.append(
            Inputs.of(X, weight, maps, options.Q).without_copies(levels)._replace(free=free)
        )
    return choices


def extrapolates_safely(x: Array, degree: int) -> bool:
    """Whether a polynomial of this degree stays moderate where new values of x may fall."""
    x, inward = np.sort(x), min(TAIL_ROWS, len(x) // 2)
    reach = max(x[inward] - x[0], x[-1] - x[-1 - inward])
    return degree <= SAFE_DEGREE or reach <= LONG_TAIL * (x[-1] - x[0])
