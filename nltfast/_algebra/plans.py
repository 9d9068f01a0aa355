"""Which lines of a tile to multiply, so that each distinct sum is taken once.

Every plan pairs left lines with a shrinking prefix of right lines: a staircase. Its result is one
vector: the distinct entries of ZᵀZ, then Zᵀy for each target, then yᵀy for each.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis, IndirectBasis
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._kernels.arguments import LEFT, RIGHT, TileLayout
from nltfast._support.arrays import Array, frozen

# Building a line costs as much as this many multiply-adds; it is bound by stores.
_LINE_COST = 4
# This many groups of right lines stay in the first-layer cache while the left ones stream by.
_RESIDENT_GROUPS = 3


class Plan(NamedTuple):
    unweighted: TileLayout
    weighted: TileLayout
    slots: Array
    """Picks the result out of the blocks' sums."""

    @property
    def cost(self) -> int:
        return len(self.weighted.blocks) * LEFT * RIGHT + _LINE_COST * len(self.weighted.parent)


class _Staircase(NamedTuple):
    """Line left[i] meets right[:reach[i]]. The last k lines of the tree are the targets."""

    parent: Array
    factor: Array
    left: Array
    right: Array
    reach: Array

    @property
    def cost(self) -> int:
        groups = -(-np.sort(self.reach)[::-LEFT] // RIGHT)
        return int(groups.sum()) * LEFT * RIGHT + _LINE_COST * len(self.parent)


def uses_moments(basis: Basis) -> bool:
    whole = isinstance(basis.terms, AllTerms) and basis.terms.Q > 0
    return whole and basis.nodes is None and not isinstance(basis, IndirectBasis)


def entry_count(terms: Terms, moments: bool) -> int:
    """The number of entries of ZᵀZ that are summed."""
    return all_terms(terms.d, 2 * terms.Q).D if moments else terms.D * (terms.D + 1) // 2


def gram_index(terms: Terms, moments: bool) -> Array:
    """For each entry of ZᵀZ, its place in a plan's result."""
    if moments:
        return _moment_index(terms)
    rows = np.arange(terms.D)
    index = np.tril((rows * (rows + 1) // 2)[:, None] + rows)
    return np.maximum(index, index.T)


@functools.lru_cache(maxsize=4)
def _moment_index(terms: Terms) -> Array:
    times = all_terms(terms.d, 2 * terms.Q).times
    parent, first = terms.ancestry[:2]
    index = np.empty((terms.D, terms.D), np.int32)
    index[0] = np.arange(terms.D)
    for term in range(1, terms.D):
        index[term] = times[index[parent[term]], first[term]]
    return index


def products_plan(basis: Basis, targets: int) -> Plan:
    if uses_moments(basis):
        return moments_plan(basis.terms.d, basis.terms.Q, targets)
    return _term_plan(basis, targets, with_gram=True)


def projection_plan(basis: Basis, targets: int) -> Plan:
    """Only Zᵀy and yᵀy."""
    return _term_plan(basis, targets, with_gram=False)


@functools.lru_cache(maxsize=4)
def _term_plan(basis: Basis, targets: int, *, with_gram: bool) -> Plan:
    parent, factor, lines = basis.tree
    D, first_target = len(lines), basis.terms.d + len(basis.coordinates.node)
    gram_rows = D if with_gram else 0
    stairs = _Staircase(
        np.r_[parent, np.zeros(targets, int)],
        np.r_[factor, first_target + np.arange(targets)],
        np.r_[lines[:gram_rows], len(parent) + np.arange(targets)],
        lines,
        np.r_[1 + np.arange(gram_rows), np.full(targets, D)],
    )
    return _cover(stairs, targets)


@functools.lru_cache(maxsize=8)
def moments_plan(d: int, Q: int, targets: int) -> Plan:
    """The cheapest way to all moments up to degree 2Q."""
    whole = all_terms(d, 2 * Q)
    candidates = [_cut_after_Q(d, Q, targets)]
    for split in sorted({d // 2, (d + 1) // 2} - {0, d}):
        if _LINE_COST * math.comb(2 * Q + (d + 1) // 2, 2 * Q) < candidates[0].cost:
            candidates.append(_halves(d, Q, targets, split))
    stairs = min(candidates, key=lambda candidate: candidate.cost)
    plan = _cover(stairs, targets)
    slots = plan.slots.copy()
    slots[_places(stairs, whole, all_terms(d, Q).D)] = plan.slots[:-targets]
    return plan._replace(slots=slots)


def _cut_after_Q(d: int, Q: int, targets: int) -> _Staircase:
    """A moment is its last Q factors, in order, times the rest: both are terms of Φ_Q."""
    terms = all_terms(d, Q)
    parent, first = terms.ancestry[:2]
    last = first.copy()
    for layer in terms.by_degree[1:]:
        last[layer] = last[parent[layer]]
    top = first[terms.count(Q - 1) :]
    reach = len(top) - np.searchsorted(top, last)
    reach[0] = terms.D
    return _Staircase(
        np.r_[parent, np.zeros(targets, int)],
        np.r_[first, d + np.arange(targets)],
        np.arange(terms.D + targets),
        np.arange(terms.D)[::-1],
        np.r_[reach, np.full(targets, terms.D)],
    )


def _halves(d: int, Q: int, targets: int, split: int) -> _Staircase:
    """A moment is a monomial of the first `split` inputs times a monomial of the others."""
    front, back = all_terms(split, 2 * Q), all_terms(d - split, 2 * Q)
    sizes = [1] + [layer.stop - layer.start for layer in front.by_degree]
    degree = np.repeat(np.arange(2 * Q + 1), sizes)
    within = np.array([back.count(k) for k in range(2 * Q + 1)])
    right = np.r_[0, front.D + np.arange(back.D - 1)]
    # Each target times the front's terms up to degree Q, the bare targets last.
    low = np.repeat(np.arange(front.count(Q))[::-1], targets)
    return _Staircase(
        np.r_[front.ancestry.parent, right[back.ancestry.parent[1:]], low],
        np.r_[
            front.ancestry.first, split + back.ancestry.first[1:], d + np.arange(len(low)) % targets
        ],
        np.r_[np.arange(front.D), front.D + back.D - 1 + np.arange(len(low))],
        right,
        np.r_[within[2 * Q - degree], within[Q - degree[low]]],
    )


def _steps(reach: Array) -> tuple[Array, Array]:
    """All (i, j) with j < reach[i], row by row."""
    rows = np.repeat(np.arange(len(reach)), reach)
    return rows, np.arange(len(rows)) - (np.cumsum(reach) - reach)[rows]


def _places(stairs: _Staircase, whole: AllTerms, D: int) -> Array:
    """Where each product of the staircase belongs in the result."""

    def multiply(moments: Array, lines: Array) -> Array:
        live = np.flatnonzero(lines)
        while len(live):
            factor = stairs.factor[lines[live]]
            of_x = live[factor < whole.d]
            moments[of_x] = whole.times[moments[of_x], factor[factor < whole.d]]
            lines[live] = stairs.parent[lines[live]]
            live = live[lines[live] > 0]
        return moments

    left = multiply(np.zeros(len(stairs.left), int), stairs.left.copy())
    target = np.where(stairs.left > 0, stairs.factor[stairs.left] - whole.d, -1)
    i, j = _steps(stairs.reach)
    return multiply(left[i], stairs.right[j]) + np.where(target < 0, 0, whole.D + target * D)[i]


def _cover(stairs: _Staircase, targets: int) -> Plan:
    """Cover a staircase with register blocks. Slots follow its steps, then the targets' squares."""
    order = np.argsort(-stairs.reach, kind="stable")
    left = np.resize(stairs.left[order], (-(-len(order) // LEFT), LEFT))
    right = np.resize(stairs.right, (-(-len(stairs.right) // RIGHT), RIGHT))
    groups = -(-stairs.reach[order][::LEFT] // RIGHT)
    rows, columns = _steps(groups)
    schedule = np.argsort(columns // _RESIDENT_GROUPS, kind="stable")
    blocks = np.hstack([left[rows[schedule]], right[columns[schedule]]])

    i, j = _steps(stairs.reach)
    row = np.argsort(order)[i]
    block = np.argsort(schedule)[(np.cumsum(groups) - groups)[row // LEFT] + j // RIGHT]
    slots = (block * LEFT + row % LEFT) * RIGHT + j % RIGHT

    t = np.arange(targets)
    squared = np.resize(len(stairs.parent) - targets + t, (-(-targets // LEFT), LEFT))
    squares = (len(blocks) * LEFT + t) * RIGHT + t % LEFT
    blocks = np.vstack([blocks, np.hstack([squared, squared, squared[:, : RIGHT - LEFT]])])
    layouts = (_layout(stairs, blocks, weighted) for weighted in (False, True))
    return Plan(next(layouts), next(layouts), np.r_[slots, squares])


def _layout(stairs: _Staircase, blocks: Array, weighted: bool) -> TileLayout:
    """Without weights the root is 1, so a line of degree 1 is just its factor and is not built."""
    root = int(stairs.factor[-1]) + 1
    built = (stairs.parent > 0) | weighted
    built[0] = False
    place = np.where(built, root + np.cumsum(built), stairs.factor)
    place[0] = root
    tables = place[stairs.parent[built]], stairs.factor[built], place[blocks]
    return TileLayout(*(frozen(table, np.int32) for table in tables))
