"""Terms of polynomials, in which the factor (variable, degree) is variable·STRIDE + degree.

A variable is a number, or one level of a category.
"""

import numpy as np

from nltfast._growth import terms as tables
from nltfast._support.arrays import Array

# Enough for the days of a month, each with a value of its own.
HIGHEST_DEGREE = 31
STRIDE = HIGHEST_DEGREE + 1


def factors_up_to(degree: Array) -> Array:
    """Every factor up to each variable's degree, the lower degrees first."""
    below, variables = np.nonzero(np.arange(degree.max(initial=0))[:, None] < degree)
    return (variables * STRIDE + below + 1).astype(np.int32)


def lowered(terms: Array, by: int) -> Array:
    """For each factor of each term in turn, the term with that factor's degree lowered."""
    return tables.ordered(tables.replaced(terms, np.where(terms % STRIDE > by, terms - by, 0)))


def raised(terms: Array, variables: Array) -> Array:
    """Each monomial times each of the variables, where it has room for that."""
    terms, variables = np.repeat(terms, len(variables), axis=0), np.tile(variables, len(terms))
    fits = (terms // STRIDE == variables[:, None]) | (terms == 0)
    rows = np.arange(len(terms))
    place = fits.argmax(axis=1)
    degree = terms[rows, place] % STRIDE + 1
    terms[rows, place] = variables * STRIDE + degree
    return tables.ordered(terms[fits.any(axis=1) & (degree < STRIDE)])


def with_divisors(terms: Array, most: int) -> Array:
    """The terms, and then their divisors from the highest degree down: `most` in all, or fewer."""
    grown = tables.distinct(terms, lowered(terms, 1))
    return with_divisors(grown, most) if len(terms) < len(grown) < most else grown[:most]


def total_degree(terms: Array) -> Array:
    return (terms % STRIDE).sum(axis=1)


def complexity(terms: Array) -> Array:
    """1 + the total degree + the number of variables."""
    return 1 + total_degree(terms) + tables.lengths(terms)


def highest_degrees(terms: Array, variables: int) -> Array:
    highest = np.zeros(variables, terms.dtype)
    np.maximum.at(highest, terms.ravel() // STRIDE, terms.ravel() % STRIDE)
    return highest


def missing_divisors(terms: Array, table: Array, step: int) -> Array:
    """How many of each term's factors lead to no term of the table, if lowered by up to `step`."""
    rows, places = np.nonzero(terms)
    factors, by = terms[rows, places], np.arange(1, step + 1)[:, None]
    lower = np.where(factors % STRIDE > by, factors - by, 0)
    wanted = tables.keys(terms)[rows] - tables.hashes(factors) + tables.hashes(lower)
    known = np.sort(tables.keys(table))
    found = known.take(np.searchsorted(known, wanted), mode="clip") == wanted
    return np.bincount(rows, ~found.any(axis=0), len(terms))
