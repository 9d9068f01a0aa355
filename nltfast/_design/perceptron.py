"""The passes of the pocket algorithm."""

from dataclasses import dataclass, field

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._passes.job import Job
from nltfast._passes.sample import PickRows, Rows
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class CountMistakes(Job[Array]):
    """Counts are exact below `enough`. An iterate that reaches it is scored no further."""

    basis: Basis
    w: Array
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
        mistakes, alive = np.zeros(len(self.w)), self.seen < self.enough
        if alive.any():
            mistakes[alive] = self._count(block.X, block.y[:, 0], self.w[alive])
        return mistakes

    def _count(self, X: Array, y: Array, w: Array) -> Array:
        """Iterates lie close together, so a row far from their boundaries is judged only once."""
        basis, highest, lowest = self.basis, w.max(axis=0), w.min(axis=0)
        middle = (highest + lowest) / 2
        radius = (highest - lowest) / 2 + 1e-9 * np.maximum(highest, -lowest)
        values = basis.evaluate(X, middle[None])[0]
        sizes = X - basis.centre
        unsigned = Basis(basis.terms, np.zeros(basis.terms.d), basis.gain)
        clear = np.abs(values) > unsigned.evaluate(np.abs(sizes, out=sizes), radius[None])[0]
        shared = np.count_nonzero(clear & ((values > 0) != (y > 0)))
        near = np.flatnonzero(~clear).astype(np.int32)
        return shared + _kernels.count_mistakes(X, y, near, basis.coordinates, basis.tree, w)

    def observe(self, state: Array) -> None:
        self.seen[:] += state


@dataclass(frozen=True, eq=False)
class SumSquaredLengths(Job[Array]):
    """Σ‖Φ(x)‖², which is the sum of all terms at the squared inputs, and the number of rows."""

    basis: Basis

    label = "lengths"

    @property
    def cost(self) -> int:
        return 4 * self.basis.terms.D

    def step(self, block: Block) -> Array:
        terms = self.basis.terms
        squared = np.square((block.X - self.basis.centre) * self.basis.gain)
        lengths = Basis.raw(terms).evaluate(squared, np.ones((1, terms.D)))
        return np.array([lengths.sum(), len(squared)])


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
