"""Least squares for many small groups, with a group in each lane of a vector.

A few groups go through all stages at once, so that their rows are read from memory only once.
"""

from typing import NamedTuple

import numpy as np

from nltfast._kernels.arguments import IndexTable, Matrix, OutFloats, OutMatrix, Tree
from nltfast._kernels.double_double import add, exact, get_dd, multiply, put_dd
from nltfast._kernels.group_sums import (
    Frames,
    Grouping,
    Tiles,
    get,
    get_groups,
    put,
    put_groups,
    sum_gram,
    sum_residuals,
)
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import fma, splat, square_root, where_greater
from nltfast._support.arrays import Array, frozen

# The condition of Z up to which one step of refinement gives the last digit. Beyond it, two do.
_ONE_STEP = 1e3


class ByTerm(NamedTuple):
    """Each member is (D, groups)."""

    ridge: Matrix
    kept: Matrix
    """1, or 0 for a term whose weight stays 0."""
    gain: Matrix
    """The product of the gains of the term's factors."""


class Solutions(NamedTuple):
    """The last axis of each member is the groups."""

    gram: OutMatrix
    """The lower triangle of ZᵀZ, row by row."""
    w: OutMatrix
    """Double-double, in the group's own frame: the high parts by target and term, then the low."""
    raw_w: OutMatrix
    losses: OutMatrix
    condition: OutMatrix


class _Systems(NamedTuple):
    """Room for the systems of one vector of groups."""

    products: OutFloats
    inverse: OutFloats
    """L⁻¹ of the equilibrated Gram matrix LLᵀ, row by row, with zeros for a dropped term."""
    scale: OutFloats
    """What equilibrates it."""
    work: OutFloats
    w: OutFloats
    gradient: OutFloats


def solve_groups(
    X: Array,
    y: Array,
    grouping: Grouping,
    frames: tuple[Array, Array],
    tree: Tree,
    by_term: tuple[Array, Array, Array],
    shifts: Array,
) -> Solutions:
    """By Cholesky, refined with residuals in double-double. See `Frames` and `ByTerm`.

    Each row (lower, upper, j) of `shifts` takes centre[j]·w[upper] off w[lower]. In their order,
    they turn the weights of centred inputs into those of raw ones.
    """
    D, targets, groups = len(tree.terms), y.shape[1], len(grouping.first)
    heights = _row_start(D), 2 * targets * D, targets * D, targets, 1
    out = Solutions(*(np.empty((height, groups)) for height in heights))
    vectors = _row_start(D + targets), _row_start(D), D, D, 2 * D, 2 * D
    systems = _Systems(*(scratch(count * LANES) for count in vectors))
    tiles = Tiles.of(X.shape[1], len(tree.parent) + targets)
    tables = Frames(*map(frozen, frames)), tree, ByTerm(*(frozen(each, float) for each in by_term))
    _solve_groups(X, y, grouping, *tables, shifts, tiles, systems, out)
    return out


@kernel
def _solve_groups(
    X: Matrix,
    y: Matrix,
    grouping: Grouping,
    frames: Frames,
    tree: Tree,
    by_term: ByTerm,
    shifts: IndexTable,
    tiles: Tiles,
    systems: _Systems,
    out: Solutions,
) -> None:
    D, w, gradient, zero = len(tree.terms), systems.w, systems.gradient, splat(0.0, LANES)
    for g in range(0, len(grouping.first), LANES):
        sum_gram(X, y, grouping, g, frames, tree, tiles, systems.products)
        for entry in range(len(out.gram)):
            put_groups(out.gram, entry, g, get(systems.products, entry))
        _factorize(systems, by_term, g, out.condition)
        steps = 1
        for own in range(g, g + LANES):
            steps = 2 if out.condition[0, own] > _ONE_STEP else steps
        for t in range(y.shape[1]):
            for k in range(D):
                put_dd(w, k, exact(0.0))
                put_dd(gradient, k, (get(systems.products, _row_start(D + t) + k), zero))
            _take_step(systems, by_term, g)
            y_centre = get_groups(frames.centre, X.shape[1] + t, g)
            put_dd(w, np.intp(0), add(get_dd(w, np.intp(0)), (y_centre, zero)))
            for _ in range(steps):
                loss = sum_residuals(X, y, t, grouping, g, frames, tree, tiles, w, gradient)
                put_groups(out.losses, t, g, loss)
                _take_step(systems, by_term, g)
            _store_weights(w, frames, by_term, shifts, t, g, out)


@inlined
def _row_start(k: int) -> int:
    """In a lower triangle."""
    return k * (k + 1) // 2


@inlined
def _factorize(systems: _Systems, by_term: ByTerm, g: int, condition: Array) -> None:
    """Sets `inverse` and `scale`. The condition is ‖L⁻¹‖, or NaN if there is no L."""
    gram, inverse, scale, row_of_L = systems.products, systems.inverse, systems.scale, systems.work
    zero, one, squares = splat(0.0, LANES), splat(1.0, LANES), splat(0.0, LANES)
    for k in range(len(by_term.kept)):
        kept, row = get_groups(by_term.kept, k, g), _row_start(k)
        norm = square_root(get(gram, row + k) + get_groups(by_term.ridge, k, g))
        put(scale, k, where_greater(kept, zero, one / norm, zero))
        rest = one
        for i in range(k):
            total = zero
            for j in range(i + 1):
                entry = get(gram, row + j) * get(scale, j) * get(scale, k)
                total = fma(get(inverse, _row_start(i) + j), entry, total)
            put(row_of_L, i, total)
            rest = rest - total * total
        diagonal = kept / square_root(rest)
        put(inverse, row + k, diagonal)
        squares = fma(diagonal, diagonal, squares)
        for j in range(k):
            total = zero
            for i in range(j, k):
                total = total - get(row_of_L, i) * get(inverse, _row_start(i) + j)
            put(inverse, row + j, total * diagonal)
            squares = fma(total * diagonal, total * diagonal, squares)
    put_groups(condition, 0, g, square_root(squares))


@inlined
def _take_step(systems: _Systems, by_term: ByTerm, g: int) -> None:
    """Adds (ZᵀZ + ridge)⁻¹(Zᵀr - ridge·w) to w."""
    inverse, scale, work, w = systems.inverse, systems.scale, systems.work, systems.w
    D, zero = len(by_term.kept), splat(0.0, LANES)
    for k in range(D):
        high, low = get_dd(systems.gradient, k)
        penalty = get_groups(by_term.ridge, k, g) * get_dd(w, k)[0]
        put(work, k, (high + low - penalty) * get(scale, k))
    # From the last row up, L⁻¹·work can take the place of work.
    for i in range(D - 1, -1, -1):
        total = zero
        for j in range(i + 1):
            total = fma(get(inverse, _row_start(i) + j), get(work, j), total)
        put(work, i, total)
    for j in range(D):
        total = zero
        for i in range(j, D):
            total = fma(get(inverse, _row_start(i) + j), get(work, i), total)
        put_dd(w, j, add(get_dd(w, j), (total * get(scale, j), zero)))


@inlined
def _store_weights(
    w: Array, frames: Frames, by_term: ByTerm, shifts: Array, t: int, g: int, out: Solutions
) -> None:
    """The change to raw inputs cancels digits, so it is made in double-double. It overwrites w."""
    D, zero = len(by_term.gain), splat(0.0, LANES)
    for k in range(D):
        (high, low), gain = get_dd(w, k), get_groups(by_term.gain, k, g)
        put_groups(out.w, t * D + k, g, high)
        put_groups(out.w, len(out.raw_w) + t * D + k, g, low)
        put_dd(w, k, (high * gain, low * gain))
    for shift in range(len(shifts)):
        lower, upper = np.intp(shifts[shift, 0]), np.intp(shifts[shift, 1])
        centre = get_groups(frames.centre, np.intp(shifts[shift, 2]), g)
        moved = multiply(get_dd(w, upper), (zero - centre, zero))
        put_dd(w, lower, add(get_dd(w, lower), moved))
    for k in range(D):
        put_groups(out.raw_w, t * D + k, g, get_dd(w, k)[0])
