"""Z·w and Zᵀr for many terms, as matrix products of their halves. See docs/wide.md."""

import collections
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.terms import AllTerms, ListedTerms, Terms, all_terms
from nltfast._support.arrays import Array

# Left terms in one product: enough for BLAS to run well, and few enough to waste little.
_FEWEST_LEFT, _SPLITS = 32, 64
# A matrix product takes this many multiply-adds in the time that builds one entry of Z.
_QUICKER = 16

Tiles = Iterable[tuple[slice, Array]]
"""Some rows, and the (lower terms, rows) values on them."""


class Panel(NamedTuple):
    """Lower term left[i] times lower term right.start + j is term places[i, j], or D for none."""

    left: Array
    right: slice
    places: Array


class Layers(NamedTuple):
    D: int
    lower: Terms
    panels: list[Panel]

    def evaluate(self, tiles: Tiles, w: Array, out: Array) -> None:
        """The values of the polynomials in the rows of w, into the rows of `out`."""
        padded = np.pad(w, ((0, 0), (0, 1)))
        panel_w = [padded.take(panel.places, axis=1) for panel in self.panels]
        for rows, partials in tiles:
            out[:, rows] = w[:, :1]
            for (left, right, _), own in zip(self.panels, panel_w, strict=True):
                out[:, rows] += np.einsum("mln,ln->mn", own @ partials[right], partials[left])

    def transposed(self, tiles: Tiles, r: Array) -> Array:
        """Zᵀr for each row of r."""
        sums = [np.zeros((len(r), *panel.places.shape)) for panel in self.panels]
        for rows, partials in tiles:
            for (left, right, _), total in zip(self.panels, sums, strict=True):
                total += (partials[left] * r[:, None, rows]) @ partials[right].T
        result = np.empty((len(r), self.D + 1))
        result[:, 0] = r.sum(axis=1)
        for panel in reversed(self.panels):
            result[:, panel.places] = sums.pop()
        return result[:, :-1]


@functools.lru_cache(maxsize=2)
def layers_of(terms: Terms) -> Layers | None:
    """None where they would save no work."""
    if isinstance(terms, AllTerms):
        return _of_all(terms) if terms.d > 1 else None
    if not terms.has_constant:
        return None
    layers = _of_chosen(terms)
    products = sum(panel.places.size for panel in layers.panels)
    return layers if 2 * layers.lower.D + products / _QUICKER < terms.D else None


def _of_all(terms: AllTerms) -> Layers:
    lower = all_terms(terms.d, (terms.Q + 1) // 2)
    first, last = lower.ancestry.first, lower.last_inputs()
    layers, panels = [slice(0, 1), *lower.by_degree], []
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
            places = np.where(columns >= starts[some, None], offsets[some, None] + columns, terms.D)
            compact = places.astype(np.min_scalar_type(terms.D))
            panels.append(Panel(left.start + some, slice(int(columns[0]), right.stop), compact))
    return Layers(terms.D, lower, panels)


def _of_chosen(terms: Terms) -> Layers:
    """Left halves that need the same run of right halves share a panel, as a column's levels do."""
    halves = [(each[: len(each) // 2], each[len(each) // 2 :]) for each in terms.products]
    lower = ListedTerms(terms.d, [half for both in halves for half in both])
    by_left = collections.defaultdict[Any, dict[int, int]](dict)
    for term, (left, right) in enumerate(halves[1:], 1):
        by_left[lower.numbers[left], len(right)][lower.numbers[right]] = term
    by_run = collections.defaultdict(list)
    for (number, _), own in by_left.items():
        by_run[min(own) // _FEWEST_LEFT * _FEWEST_LEFT, max(own) + 1].append((number, own))
    panels = []
    for run, rows in by_run.items():
        places = [[own.get(right, terms.D) for right in range(*run)] for _, own in rows]
        panels.append(Panel(np.array([left for left, _ in rows]), slice(*run), np.array(places)))
    return Layers(terms.D, lower, panels)
