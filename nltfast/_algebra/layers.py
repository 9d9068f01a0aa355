"""Z·w and Zᵀr for a large Φ_Q, as matrix products of its lower half. See docs/wide.md."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nltfast._algebra.terms import AllTerms, all_terms
from nltfast._support.arrays import Array

# Left terms in one product: enough for BLAS to run well, and few enough to waste little.
_FEWEST_LEFT, _SPLITS = 32, 64

Tiles = Iterable[tuple[slice, Array]]
"""Some rows, and the (lower terms, rows) values on them."""


class Panel(NamedTuple):
    """Lower term left[i] times lower term right.start + j is term places[i, j], or D for none."""

    left: Array
    right: slice
    places: Array


class Layers:
    def __init__(self, terms: AllTerms) -> None:
        self.D, self.lower = terms.D, all_terms(terms.d, (terms.Q + 1) // 2)
        first, last = self.lower.ancestry.first, self.lower.last_inputs()
        layers, self._panels = [slice(0, 1), *self.lower.by_degree], list[Panel]()
        for degree in range(1, terms.Q + 1):
            left, right = layers[degree // 2], layers[degree - degree // 2]
            # A term lists its inputs in order, so its right half begins where its left half ends.
            starts = right.start + np.searchsorted(first[right], last[left])
            sizes = right.stop - starts
            offsets = terms.count(degree - 1) + np.cumsum(sizes) - sizes - starts
            order = np.argsort(starts, kind="stable")
            count = min(max(len(order) // _FEWEST_LEFT, 1), _SPLITS)
            for some in np.array_split(order, count):
                columns = np.arange(starts[some[0]], right.stop)
                places = np.where(
                    columns >= starts[some, None], offsets[some, None] + columns, self.D
                )
                panel = slice(int(columns[0]), right.stop)
                compact = places.astype(np.min_scalar_type(self.D))
                self._panels.append(Panel(left.start + some, panel, compact))

    def evaluate(self, tiles: Tiles, w: Array, out: Array) -> None:
        """The values of the polynomials in the rows of w, into the rows of `out`."""
        padded = np.pad(w, ((0, 0), (0, 1)))
        panel_w = [padded.take(panel.places, axis=1) for panel in self._panels]
        for rows, partials in tiles:
            out[:, rows] = w[:, :1]
            for (left, right, _), own in zip(self._panels, panel_w, strict=True):
                out[:, rows] += np.einsum("mln,ln->mn", own @ partials[right], partials[left])

    def transposed(self, tiles: Tiles, r: Array) -> Array:
        """Zᵀr for each row of r."""
        sums = [np.zeros((len(r), *panel.places.shape)) for panel in self._panels]
        for rows, partials in tiles:
            for (left, right, _), total in zip(self._panels, sums, strict=True):
                total += (partials[left] * r[:, None, rows]) @ partials[right].T
        result = np.empty((len(r), self.D + 1))
        result[:, 0] = r.sum(axis=1)
        for panel in reversed(self._panels):
            result[:, panel.places] = sums.pop()
        return result[:, :-1]


@functools.lru_cache(maxsize=2)
def layers_of(terms: AllTerms) -> Layers:
    return Layers(terms)
