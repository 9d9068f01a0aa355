"""The passes of the pocket algorithm."""

import functools
from dataclasses import dataclass, field

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import AllTerms
from nltfast._design.scores import ScoringJob
from nltfast._passes.sample import PickRows, Rows
from nltfast._sources.blocks import Block
from nltfast._support.arrays import EPS, Array
from nltfast._support.caching import cached_property

# Where rounding may move scores by more than this share of their range, too many rows are unsure.
_MOST_DOUBT = 1e-6


@dataclass(frozen=True, eq=False)
class CountMistakes(ScoringJob[Array]):
    """Counts are exact below `enough`. An iterate that reaches it is scored no further."""

    enough: float
    seen: Array = field(compare=False)

    label = "mistakes"

    @property
    def cost(self) -> int:
        return self.w.size // 4

    @property
    def outputs(self) -> int:
        return self.basis.terms.d + 3

    def step(self, block: Block) -> Array:
        alive, X, y = self.seen < self.enough, block.X, block.y[:, 0]
        if not alive.any():
            return np.zeros(len(self.w))
        # Iterates lie close together, so a row far from their boundaries is judged only once.
        basis = self.basis
        middle, radius = self._box
        values, at_first = basis.evaluate(X, np.array([middle, self.w[0]]))
        sizes = X - basis.centre
        unsigned = Basis(basis.terms, np.zeros(basis.terms.d), basis.gain)
        reach = unsigned.evaluate(np.abs(sizes, out=sizes), radius[None])[0]
        clear = np.abs(values) > reach
        mistakes = np.full(len(self.w), np.count_nonzero(clear & ((values > 0) != (y > 0))), float)
        rows = np.flatnonzero(~clear).astype(np.int32)
        if self._path is not None and alive.sum() * basis.terms.D > self._path_cost:
            updates, doubt = self._path
            along = functools.partial(_kernels.mistakes_along, X, y, at_first)
            counts, least = along(rows, basis.coordinates, updates, basis.terms.Q)
            # Rounding may have decided these rows, so they are taken back and scored anew.
            rows = rows[~(least > doubt * reach[rows])]
            mistakes += counts - along(rows, basis.coordinates, updates, basis.terms.Q)[0]
        if len(rows):
            w = self.w[alive]
            mistakes[alive] += _kernels.count_mistakes(X, y, rows, basis.coordinates, basis.tree, w)
        return np.where(alive, mistakes, 0.0)

    @cached_property
    def _box(self) -> tuple[Array, Array]:
        """The middle and the radius of each weight's range."""
        highest, lowest = self.w.max(axis=0), self.w.min(axis=0)
        return (highest + lowest) / 2, (highest - lowest) / 2 + 1e-9 * np.maximum(highest, -lowest)

    @property
    def _path_cost(self) -> float:
        """Of a row, in the multiply-adds of scoring each iterate by itself."""
        return 1.3 * len(self.w) * (self.basis.terms.d + 1) * (self.basis.terms.Q + 1)

    @cached_property
    def _path(self) -> tuple[Array, float] | None:
        """If each iterate is the one before plus ±Φ(v): the rows (±1, v), and the doubt.

        That is the most by which a score along the path may differ from the iterate's own, as a
        share of the score's range over the box.
        """
        terms, w = self.basis.terms, self.w
        if not (isinstance(terms, AllTerms) and terms.Q and self.basis.is_plain and len(w) > 1):
            return None
        changes = np.diff(w[:, : 1 + terms.d], axis=0)
        signs = np.sign(changes[:, :1])
        points = signs * changes[:, 1:]
        steps = signs * Basis.raw(terms).expand(points)
        missed = np.abs(w[0] + np.cumsum(steps, axis=0) - w[1:]).max(axis=0)
        sizes = np.abs(w[0]) + np.abs(steps).sum(axis=0)
        errors = missed + 2 * (terms.D + len(w)) * EPS * sizes
        with np.errstate(divide="ignore", invalid="ignore"):  # A term may be 0 on the whole box.
            doubt = float(np.max(errors / self._box[1], where=errors != 0, initial=0.0))
        return (np.hstack([signs, points]), doubt) if doubt <= _MOST_DOUBT else None

    def observe(self, state: Array) -> None:
        self.seen[:] += state


@dataclass(frozen=True, eq=False)
class HardestRows(PickRows):
    """Each block's share of the rows with the smallest margins under w, and a few more mistakes."""

    basis: Basis
    w: Array

    @property
    def cost(self) -> int:
        return 4 * len(self.w)

    def step(self, block: Block) -> Rows:
        values, y = self.basis.evaluate(block.X, self.w[None])[0], block.y[:, 0]
        margins = np.where((values > 0) == (y > 0), np.abs(values), -1.0)
        count = int(self.share * len(y)) + min(int(np.count_nonzero(margins < 0)), 64)
        picked = np.sort(np.argpartition(margins, min(count, len(y) - 1))[:count])
        return Rows.of(block, picked)
