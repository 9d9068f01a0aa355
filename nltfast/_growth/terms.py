"""Tables of terms. A row holds the numbers of a term's factors in falling order, and then zeros."""

import numpy as np

from nltfast._support.arrays import Array

# 2⁶⁴ over the golden ratio, the usual multiplier of a hash.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def constant(width: int) -> Array:
    return np.zeros((1, width), np.int32)


def singles(factors: Array, width: int) -> Array:
    """The terms that consist of one of these factors."""
    terms = np.zeros((len(factors), width), np.int32)
    terms[:, 0] = factors
    return terms


def times(parents: Array, factors: Array) -> Array:
    """Each parent, which has a free place, times a factor of another input."""
    return ordered(np.column_stack([parents[:, :-1], factors]).astype(np.int32))


def replaced(terms: Array, replacements: Array) -> Array:
    """For each factor of each term in turn, the term with another factor in its place, or 0.

    `replacements` has the shape of `terms`. The result is yet to be `ordered`.
    """
    rows, places = np.nonzero(terms)
    changed = terms[rows]
    changed[np.arange(len(rows)), places] = replacements[rows, places]
    return changed


def lengths(terms: Array) -> Array:
    return _row_sums(np.sign(terms))


def keys(terms: Array) -> Array:
    """A 64-bit hash of each term, which sorts much faster than its row."""
    return _row_sums(hashes(terms))


def distinct(*tables: Array) -> Array:
    """The terms of all tables, each at the first place where it occurs."""
    terms = np.concatenate(tables)
    return terms[np.sort(np.unique(keys(terms), return_index=True)[1])]


def places(terms: Array, table: Array) -> Array:
    """Where each term stands in a table that holds it."""
    known = keys(table)
    order = np.argsort(known)
    return order[np.searchsorted(known, keys(terms), sorter=order)]


def largest(scores: Array, count: int) -> Array:
    """The places of up to `count` positive scores, from the largest down."""
    least = np.partition(scores, -count)[-count] if count < len(scores) else 0
    places = np.flatnonzero((scores >= least) & (scores > 0))
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def ordered(terms: Array) -> Array:
    return -np.sort(-terms, axis=1)


def _row_sums(table: Array) -> Array:
    """NumPy's `sum` is slow along a short axis."""
    return np.einsum("ij->i", table)


def hashes(factors: Array) -> Array:
    """Multiplications that wrap around, and shifts, scatter the bits. 0 stays 0."""
    bits = factors.astype(np.uint64)
    for _ in range(2):
        bits *= _GOLDEN
        bits ^= bits >> np.uint64(29)
    return bits
