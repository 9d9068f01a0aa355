"""Tables of terms. A row holds a term's factors in descending order, and then zeros.

The factor (input, degree) is the number input·STRIDE + degree, so the constant is a row of zeros.
"""

import numpy as np

from nltfast._algebra.orthonormal import HIGHEST_DEGREE
from nltfast._support.arrays import Array

STRIDE = HIGHEST_DEGREE + 1

# 2⁶⁴ over the golden ratio, the usual multiplier of a hash.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

Term = tuple[tuple[int, int], ...]


def constant(width: int) -> Array:
    return np.zeros((1, width), np.int32)


def singles(factors: Array, width: int) -> Array:
    """The terms that consist of one of these factors."""
    terms = np.zeros((len(factors), width), np.int32)
    terms[:, 0] = factors
    return terms


def factors_up_to(degree: Array) -> Array:
    """Every factor up to each input's degree, the lower degrees first."""
    below, inputs = np.nonzero(np.arange(degree.max())[:, None] < degree)
    return (inputs * STRIDE + below + 1).astype(np.int32)


def times(parents: Array, factors: Array) -> Array:
    """Each parent, which has a free place, times a factor of another input."""
    return _ordered(np.column_stack([parents[:, :-1], factors]))


def lowered(terms: Array, by: int) -> Array:
    """For each factor of each term in turn, the term with that factor's degree lowered."""
    rows, places = np.nonzero(terms)
    divisors, factors = terms[rows], terms[rows, places]
    divisors[np.arange(len(rows)), places] = np.where(factors % STRIDE > by, factors - by, 0)
    return _ordered(divisors)


def raised(terms: Array, inputs: Array) -> Array:
    """Each monomial times each of the inputs, where it has room for that."""
    terms, inputs = np.repeat(terms, len(inputs), axis=0), np.tile(inputs, len(terms))
    fits = (terms // STRIDE == inputs[:, None]) | (terms == 0)
    rows, place = np.arange(len(terms)), fits.argmax(axis=1)
    degree = terms[rows, place] % STRIDE + 1
    terms[rows, place] = inputs * STRIDE + degree
    return _ordered(terms[fits.any(axis=1) & (degree < STRIDE)])


def with_divisors(terms: Array, most: int) -> Array:
    """The terms, and then their divisors from the highest degree down: `most` in all, or fewer."""
    grown = distinct(terms, lowered(terms, 1))
    return with_divisors(grown, most) if len(terms) < len(grown) < most else grown[:most]


def total_degree(terms: Array) -> Array:
    return (terms % STRIDE).sum(axis=1)


def complexity(terms: Array) -> Array:
    """1 + the total degree + the number of inputs."""
    return 1 + total_degree(terms) + np.count_nonzero(terms, axis=1)


def highest_degrees(terms: Array, d: int) -> Array:
    highest = np.zeros(d, terms.dtype)
    np.maximum.at(highest, terms.ravel() // STRIDE, terms.ravel() % STRIDE)
    return highest


def keys(terms: Array) -> Array:
    """A 64-bit hash of each term, which sorts much faster than its row."""
    return _hashes(terms).sum(axis=1)


def missing_divisors(terms: Array, table: Array, step: int) -> Array:
    """How many of each term's factors lead to no term of the table, if lowered by up to `step`."""
    rows, places = np.nonzero(terms)
    factors, by = terms[rows, places], np.arange(1, step + 1)[:, None]
    lower = np.where(factors % STRIDE > by, factors - by, 0)
    wanted, known = keys(terms)[rows] - _hashes(factors) + _hashes(lower), np.sort(keys(table))
    found = known.take(np.searchsorted(known, wanted), mode="clip") == wanted
    return np.bincount(rows, ~found.any(axis=0), len(terms))


def distinct(*tables: Array) -> Array:
    """The terms of all tables, each at the first place where it occurs."""
    terms = np.concatenate(tables)
    return terms[np.sort(np.unique(keys(terms), return_index=True)[1])]


def places(terms: Array, table: Array) -> Array:
    """Where each term stands in a table that holds it."""
    known = keys(table)
    order = np.argsort(known)
    return order[np.searchsorted(known, keys(terms), sorter=order)]


def as_pairs(terms: Array) -> tuple[Term, ...]:
    """Each term's (input, degree) pairs, by input."""
    return tuple(tuple(divmod(f, STRIDE) for f in row[::-1] if f) for row in terms.tolist())


def _ordered(terms: Array) -> Array:
    return -np.sort(-terms, axis=1)


def _hashes(factors: Array) -> Array:
    """Multiplications that wrap around, and shifts, scatter the bits. 0 stays 0."""
    bits = factors.astype(np.uint64)
    for _ in range(2):
        bits *= _GOLDEN
        bits ^= bits >> np.uint64(29)
    return bits
