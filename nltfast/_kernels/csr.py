"""Φ, Z·w and Zᵀr of compressed rows, from the products of each row's nonzeros alone.

A term is its first input times its parent. Putting input j in front of a term of degree k - 1
raises its number by the count of terms of degree k, less those whose inputs all lie beyond j.
That is a binomial coefficient, so no table of the terms is needed.
"""

from typing import NamedTuple

import numpy as np

from nltfast._kernels.arguments import Floats, Longs, Matrix, OutFloats, OutLongs, OutMatrix
from nltfast._kernels.jit import inlined, kernel
from nltfast._support.arrays import Array, frozen
from nltfast._support.csr import CsrRows
from nltfast._support.work import stretches


class Walk(NamedTuple):
    """The rows, the terms, and room for the products of one row."""

    starts: Longs
    columns: Longs
    values: Floats
    d: int
    sizes: Longs
    """The number of terms of each degree."""
    distinct: bool
    """Whether no input appears twice in a term."""
    numbers: OutLongs
    products: OutFloats
    beyond: OutLongs
    """For each nonzero, the number of terms of the present degree in later inputs."""
    heads: OutLongs
    """And where the products of the present degree that begin with it start."""


def csr_walk(X: CsrRows, sizes: Array, distinct: bool, most: int) -> Walk:
    """For one thread. `most` is the largest number of products of a row, the constant included."""
    rows = frozen(X.starts), frozen(X.columns), frozen(X.values)
    beyond, heads = np.empty((2, X.counts.max() + 1), np.int64)
    room = np.empty(most, np.int64), np.empty(most), beyond, heads
    return Walk(*rows, X.width, frozen(sizes, np.int64), distinct, *room)


def csr_evaluate(walk: Walk, w: Array) -> Array:
    out, w = np.empty((len(w), len(walk.starts) - 1)), np.require(w, np.float64, ["C", "A"])
    for rows in stretches(out.shape[1], 10 * len(w) * len(walk.products)):
        _csr_evaluate(walk, rows.start, rows.stop, w, out)
    return out


def csr_transposed(walk: Walk, r: Array) -> Array:
    out, r = np.zeros((len(r), walk.sizes.sum())), np.require(r, np.float64, ["C", "A"])
    for rows in stretches(r.shape[1], 10 * len(r) * len(walk.products)):
        _csr_transposed(walk, rows.start, rows.stop, r, out)
    return out


@inlined
def _multiply_out(walk: Walk, row: int) -> int:
    """Lists the row's products in Φ order, and returns how many they are."""
    numbers, products, beyond, heads = walk.numbers, walk.products, walk.beyond, walk.heads
    first, count = walk.starts[row], walk.starts[row + 1] - walk.starts[row]
    numbers[0], products[0], end = 0, 1.0, 1
    for a in range(count + 1):
        beyond[a], heads[a] = 1, 0
    for k in range(1, len(walk.sizes)):
        below = end
        for a in range(count):
            later, x = walk.d - 1 - walk.columns[first + a], walk.values[first + a]
            factor = later - (k - 1) if walk.distinct else later + (k - 1)
            # Multiplying before the division could overflow where the result does not.
            beyond[a] = beyond[a] // k * factor + beyond[a] % k * factor // k
            jump, parent = walk.sizes[k] - beyond[a], heads[a + 1 if walk.distinct else a]
            heads[a] = end
            # Unsigned positions spare the loop Numba's handling of negative ones.
            source, target = np.uint64(parent), np.uint64(end)
            for t in range(np.uint64(below - parent)):
                numbers[target + np.uint64(t)] = numbers[source + np.uint64(t)] + jump
                products[target + np.uint64(t)] = products[source + np.uint64(t)] * x
            end += below - parent
        heads[count] = end
    return end


@kernel
def csr_expand(
    walk: Walk, bias: bool, lowest: int, shift: int, columns: OutLongs, values: OutFloats
) -> None:
    """Row by row: the constant if `bias`, and terms from number `lowest` on, less `shift`."""
    numbers, products, at = walk.numbers, walk.products, 0
    for row in range(len(walk.starts) - 1):
        end, first = _multiply_out(walk, row), 1
        if bias:
            columns[at], values[at] = 0, 1.0
            at += 1
        while first < end and numbers[first] < lowest:
            first += 1
        for t in range(end - first):
            columns[np.uint64(at + t)] = numbers[np.uint64(first + t)] - shift
            values[np.uint64(at + t)] = products[np.uint64(first + t)]
        at += end - first


@kernel
def _csr_evaluate(walk: Walk, first: int, stop: int, w: Matrix, out: OutMatrix) -> None:
    numbers, products = walk.numbers, walk.products
    for row in range(first, stop):
        end = _multiply_out(walk, row)
        for m in range(len(w)):
            total = 0.0
            for t in range(end):
                total += w[m, np.uint64(numbers[t])] * products[t]
            out[m, row] = total


@kernel
def _csr_transposed(walk: Walk, first: int, stop: int, r: Matrix, out: OutMatrix) -> None:
    numbers, products = walk.numbers, walk.products
    for row in range(first, stop):
        end = _multiply_out(walk, row)
        for m in range(len(r)):
            factor = r[m, row]
            for t in range(end):
                out[m, np.uint64(numbers[t])] += factor * products[t]
