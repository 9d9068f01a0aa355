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
    Rows,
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
from nltfast._kernels.vectors import Vector, fma, splat, square_root, where_greater
from nltfast._support.arrays import Array, frozen

# The condition of Z up to which one step of refinement gives the last digit. Beyond it, two do.
_ONE_STEP = 1e3
# A term that is closer to the earlier ones, as a share of its null vector, may depend on them.
_LEAST_DISTANCE = 1e-6


class ByTerm(NamedTuple):
    """Each member is (D, groups)."""

    ridge: Matrix
    rounding: Matrix
    """How far from the earlier terms rounding can put each, as a share of its null vector."""
    gain: Matrix
    """The product of the gains of the term's factors."""


class Solutions(NamedTuple):
    """The last axis of each member is the groups."""

    gram: OutMatrix
    """The lower triangle of ZᵀZ, row by row."""
    w: OutMatrix
    """Double-double, in the group's own frame: the high parts by target and term, then the low."""
    raw_w: OutMatrix
    kept: OutMatrix
    """1, or 0 for a term that depends on earlier ones."""
    losses: OutMatrix
    condition: OutMatrix
    """Of the kept terms. It is not finite if a dropped one proved not to depend on them."""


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
    frames: tuple[Array, Array, Array],
    by_term: tuple[Array, Array, Array],
    tree: Tree,
    multiples: Array,
    moves: Array,
) -> Solutions:
    """By Cholesky, refined with residuals in double-double. See `Frames` and `ByTerm`.

    The `multiples` of a term are dropped with it. Each row (to, of, k) of `moves` adds a share of
    w[of] to w[to]: for k below d that of centre k, and otherwise entry k - d of the mix.
    """
    centre, gain, mix = frames
    shares = frozen(np.vstack([-centre[: len(gain)] * gain, mix]))
    D, targets, groups = len(tree.terms), y.shape[1], len(grouping.first)
    heights = _row_start(D), 2 * targets * D, targets * D, D, targets, 1
    out = Solutions(*(np.empty((height, groups)) for height in heights))
    vectors = _row_start(D + targets), _row_start(D), D, D, 2 * D, 2 * D
    systems = _Systems(*(scratch(count * LANES) for count in vectors))
    tiles = Tiles.of(X.shape[1], len(tree.parent) + targets)
    rows = Rows(frozen(X), frozen(y), grouping, Frames(*map(frozen, frames)), tree, tiles)
    out.kept[:] = 1.0
    _solve_groups(rows, ByTerm(*map(frozen, by_term)), multiples, moves, shares, systems, out)
    return out


@kernel
def _solve_groups(
    rows: Rows,
    by_term: ByTerm,
    multiples: IndexTable,
    moves: IndexTable,
    shares: Matrix,
    systems: _Systems,
    out: Solutions,
) -> None:
    D, d, w, gradient = len(out.kept), rows.X.shape[1], systems.w, systems.gradient
    loss = gain = splat(0.0, LANES)
    for g in range(0, len(rows.grouping.first), LANES):
        sum_gram(rows, g, systems.products)
        for entry in range(len(out.gram)):
            put_groups(out.gram, entry, g, get(systems.products, entry))
        condition = _factorize(systems, by_term, multiples, g, out.kept)
        put_groups(out.condition, 0, g, condition)
        steps, has_drops = 1, False
        for own in range(g, g + LANES):
            steps = 2 if out.condition[0, own] > _ONE_STEP else steps
            for k in range(D):
                has_drops |= out.kept[k, own] == 0
        # The target -1 is the probe that `_factorize` has left in w, which takes one step.
        for t in range(-1 if has_drops else 0, len(out.losses)):
            if t >= 0:
                _start(systems, by_term, g, t, get_groups(rows.frames.centre, d + t, g))
            for _ in range(1 if t < 0 else steps):
                loss = sum_residuals(rows, g, t, w, gradient)
                gain = _take_step(systems, by_term, g)
            if t < 0:
                one, failed = splat(1.0, LANES), splat(np.inf, LANES)
                put_groups(out.condition, 0, g, where_greater(one, loss - gain, condition, failed))
            else:
                put_groups(out.losses, t, g, loss)
                _store_weights(w, by_term.gain, moves, shares, t, g, out)


@inlined
def _row_start(k: int) -> int:
    """In a lower triangle."""
    return k * (k + 1) // 2


@inlined
def _factorize(systems: _Systems, by_term: ByTerm, multiples: Array, g: int, kept: Array) -> Vector:
    """Sets `inverse`, `scale` and `kept`, and returns ‖L⁻¹‖.

    It leaves in w the probe of "Lost rank" in docs/numerics.md: a polynomial within 1 of the kept
    terms only if the dropped ones depend on them.
    """
    gram, inverse, scale, row_of_L, probe, _ = systems
    zero, one, squares = splat(0.0, LANES), splat(1.0, LANES), splat(0.0, LANES)
    for k in range(len(kept)):
        row = _row_start(k)
        norm = square_root(get(gram, row + k) + get_groups(by_term.ridge, k, g))
        put(scale, k, where_greater(norm, zero, one / norm, zero))
        rest = where_greater(norm, zero, one, zero)
        for i in range(k):
            total = zero
            for j in range(i + 1):
                entry = get(gram, row + j) * get(scale, j) * get(scale, k)
                total = fma(get(inverse, _row_start(i) + j), entry, total)
            put(row_of_L, i, total)
            rest = rest - total * total
        # The term less its projection on the earlier ones.
        size = one
        put(inverse, row + k, one)
        for j in range(k):
            total = zero
            for i in range(j, k):
                total = total - get(row_of_L, i) * get(inverse, _row_start(i) + j)
            put(inverse, row + j, total)
            size = fma(total, total, size)
        is_open, least = get_groups(kept, k, g), size * splat(_LEAST_DISTANCE**2, LANES)
        diagonal = where_greater(rest, least, is_open / square_root(rest), zero)
        tolerance = get_groups(by_term.rounding, k, g) * square_root(size)
        share = where_greater(rest, least, zero, is_open / tolerance)
        put_dd(probe, k, exact(0.0))
        for j in range(k + 1):
            entry = get(inverse, row + j)
            put(inverse, row + j, entry * diagonal)
            put_dd(probe, j, (fma(entry * get(scale, j), share, get_dd(probe, j)[0]), zero))
        squares = fma(size, diagonal * diagonal, squares)
        is_kept = where_greater(diagonal, zero, one, zero)
        put_groups(kept, k, g, is_kept)
        for j in range(multiples.shape[1] if k < len(multiples) else 0):
            multiple = np.intp(multiples[k, j])
            put_groups(kept, multiple, g, get_groups(kept, multiple, g) * is_kept)
    return square_root(squares)


@inlined
def _start(systems: _Systems, by_term: ByTerm, g: int, t: int, y_centre: Vector) -> None:
    """Sets w from the normal equations."""
    D, w, zero = len(by_term.gain), systems.w, splat(0.0, LANES)
    for k in range(D):
        put_dd(w, k, exact(0.0))
        put_dd(systems.gradient, k, (get(systems.products, _row_start(D + t) + k), zero))
    _take_step(systems, by_term, g)
    put_dd(w, np.intp(0), add(get_dd(w, np.intp(0)), (y_centre, zero)))


@inlined
def _take_step(systems: _Systems, by_term: ByTerm, g: int) -> Vector:
    """Adds (ZᵀZ + ridge)⁻¹(Zᵀr - ridge·w) to w, and returns what that takes off the loss."""
    _, inverse, scale, work, w, gradient = systems
    D, zero = len(by_term.gain), splat(0.0, LANES)
    for k in range(D):
        high, low = get_dd(gradient, k)
        penalty = get_groups(by_term.ridge, k, g) * get_dd(w, k)[0]
        put(work, k, (high + low - penalty) * get(scale, k))
    # From the last row up, L⁻¹·work can take the place of work.
    gain = zero
    for i in range(D - 1, -1, -1):
        total = zero
        for j in range(i + 1):
            total = fma(get(inverse, _row_start(i) + j), get(work, j), total)
        put(work, i, total)
        gain = fma(total, total, gain)
    for j in range(D):
        total = zero
        for i in range(j, D):
            total = fma(get(inverse, _row_start(i) + j), get(work, i), total)
        put_dd(w, j, add(get_dd(w, j), (total * get(scale, j), zero)))
    return gain


@inlined
def _store_weights(
    w: Array, gains: Array, moves: Array, shares: Array, t: int, g: int, out: Solutions
) -> None:
    """The change to raw inputs cancels digits, so it is made in double-double. It overwrites w."""
    D, zero = len(gains), splat(0.0, LANES)
    for k in range(D):
        put_groups(out.w, t * D + k, g, get_dd(w, k)[0])
        put_groups(out.w, len(out.raw_w) + t * D + k, g, get_dd(w, k)[1])
    for move in range(len(moves)):
        to, of = np.intp(moves[move, 0]), np.intp(moves[move, 1])
        share = get_groups(shares, np.intp(moves[move, 2]), g), zero
        put_dd(w, to, add(get_dd(w, to), multiply(get_dd(w, of), share)))
    for k in range(D):
        put_groups(out.raw_w, t * D + k, g, get_dd(w, k)[0] * get_groups(gains, k, g))
