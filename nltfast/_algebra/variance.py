"""The variance of a polynomial of independent columns, by column. See docs/sensitivity.md."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.product_form import ProductForm
from nltfast._algebra.quadrature import legendre
from nltfast._support.arrays import Array
from nltfast._support.memory import require_memory

# The u of each of a column's inputs, by the input's number, at some values of the column.
Scaled = Callable[[int], Array]


class Factors(NamedTuple):
    """The distinct functions of one column that the terms hold: products over its inputs."""

    form: ProductForm
    column: int
    inputs: Array
    degrees: Array
    """Tables with a row for each function, as in the form."""

    def values(self, scaled: Scaled) -> Array:
        """A row for each function."""
        values = None
        for j in np.unique(self.inputs[self.degrees > 0]).tolist():
            degrees = (self.degrees * (self.inputs == j)).sum(axis=1)
            own = self.form.polynomials(j, scaled(j), degrees.max())
            if values is None:
                values = own[degrees]
            else:
                values[degrees > 0] *= own[degrees[degrees > 0]]
        assert values is not None
        return values


class Decomposition(NamedTuple):
    mean: Array
    variance: Array
    alone: Array
    """The (columns, targets) variance of the terms in one column alone."""
    involved: Array
    """And of all terms that hold it."""


def decompose(
    form: ProductForm,
    column_of: Array,
    columns: int,
    triangles: Callable[[list[Factors]], list[Array]],
) -> Decomposition:
    """`triangles` gives the `triangle` of each column's factors, under its distribution."""
    from scipy import sparse

    terms, factors = _by_column(form, column_of)
    owner = np.repeat([0, *(f.column for f in factors)], [1, *(len(f.inputs) for f in factors)])
    change = _change_of_basis(triangles(factors), len(owner))
    terms, w = _multiply_out(np.where(terms > 0, terms + len(owner) - 1, 0), form.w.T, change)
    held = terms > 0
    counts, squares = held.sum(axis=1), np.square(w)
    pattern, shape = (owner[terms[held]], np.r_[0, counts.cumsum()]), (columns, len(terms))
    alone, involved = (
        sparse.csc_array((marks.repeat(counts).astype(float), *pattern), shape) @ squares
        for marks in (counts == 1, counts > 0)
    )
    return Decomposition((counts == 0) @ w, (counts > 0) @ squares, alone, involved)


def _by_column(form: ProductForm, column_of: Array) -> tuple[Array, list[Factors]]:
    """Each term as a row of numbers of factors, which count from 1 through all columns."""
    term, place = np.nonzero(form.degrees)
    if not len(term):
        return np.zeros((len(form.degrees), 1), int), []
    inputs, degrees = form.inputs[term, place], form.degrees[term, place]
    order = np.lexsort((column_of[inputs], term))
    term, inputs, degrees = term[order], inputs[order], degrees[order]
    group, member, heads = _runs(term * (column_of.max() + 1) + column_of[inputs])
    table = np.zeros((len(heads), 1 + 2 * (member.max() + 1)), int)
    table[:, 0] = column_of[inputs[heads]]
    table[group, 1 + 2 * member], table[group, 2 + 2 * member] = inputs, degrees
    distinct, numbers = _distinct_rows(table)
    slot = _runs(term[heads])[1]
    terms = np.zeros((len(form.degrees), slot.max() + 1), int)
    terms[term[heads], slot] = numbers + 1
    edges = [*_runs(distinct[:, 0])[2].tolist(), len(distinct)]
    parts = (distinct[start:stop] for start, stop in itertools.pairwise(edges))
    return terms, [Factors(form, int(p[0, 0]), p[:, 1::2], p[:, 2::2]) for p in parts]


def _runs(keys: Array) -> tuple[Array, Array, Array]:
    """For sorted keys: each one's run of equals, its place in that, and where the runs begin."""
    begins = np.ones(len(keys), bool)
    begins[1:] = keys[1:] != keys[:-1]
    run, heads = begins.cumsum() - 1, np.flatnonzero(begins)
    return run, np.arange(len(keys)) - heads[run], heads


def _distinct_rows(table: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, which is many times slower along an axis."""
    # Narrow integers get a radix sort.
    order = np.lexsort(table.T[::-1].astype(np.min_scalar_type(table.max())))
    table, begins, numbers = table[order], np.ones(len(table), bool), np.empty(len(table), int)
    begins[1:] = (table[1:] != table[:-1]).any(axis=1)
    numbers[order] = begins.cumsum() - 1
    return table[begins], numbers


def triangle(values: Array, probabilities: Array) -> Array:
    """A row for each factor: its mean, then its weights on orthonormal functions of mean 0.

    `values` are the (factors, nodes) of a quadrature rule, or a stack of such.
    """
    with_constant = np.concatenate([np.ones_like(values[..., :1, :]), values], axis=-2)
    R: Any = np.linalg.qr((with_constant * probabilities**0.5).mT, "r")
    R[..., 0, :] /= R[..., 0, :1]
    # A column that is held fixed should get no variance from rounding.
    R[..., 1:, 1:] *= (values != values[..., :1]).any(axis=-1)[..., None, :]
    return R.mT[..., 1:, :]


def uniform_triangles(alike: list[Factors], low: Array, high: Array) -> Array:
    """At once for columns that are their own inputs, and have factors of the same degrees."""
    form, degrees = alike[0].form, alike[0].degrees[:, 0]
    j, (nodes, weights) = np.array([f.inputs[0, 0] for f in alike]), legendre(degrees[-1] + 1)
    u = ((low - form.centre[j])[:, None] + np.outer(high - low, nodes)) * form.gain[j, None]
    return triangle(form.polynomials(j, u, degrees[-1])[degrees].swapaxes(0, 1), weights)


def _change_of_basis(triangles: list[Array], count: int) -> Any:
    """Row 0 is the constant, rows below `count` are orthonormal functions, and the rest factors."""
    from scipy import sparse

    def pieces() -> Iterator[tuple[Array, Array, Array]]:
        yield np.ones(count), np.arange(count), np.arange(count)
        start = 0
        for each in triangles:
            factor, function = each.nonzero()
            numbers = np.where(function > 0, start + function, 0)
            yield each[factor, function], count + start + factor, numbers
            start += len(each)

    values, rows, numbers = map(np.concatenate, zip(*pieces(), strict=True))
    starts = np.searchsorted(rows, np.arange(2 * count))
    return sparse.csr_array((values, numbers, starts), (2 * count - 1, count))


def _multiply_out(terms: Array, w: Array, change: Any) -> tuple[Array, Array]:
    """Each round replaces one factor of every term, the one of highest number, and adds equals."""
    from scipy import sparse

    terms, sizes = np.sort(terms, axis=1), np.diff(change.indptr)
    for _ in range(terms.shape[1] if len(terms) else 0):
        counts = sizes[terms[:, -1]]
        needed = 8 * int(counts.sum()) * (3 * terms.shape[1] + 2 * w.shape[1])
        remedy = "Fit terms of fewer inputs each, as with max_inputs."
        require_memory(needed, len(terms), "the Sobol indices", remedy)
        starts = np.r_[0, counts.cumsum()]
        entries = np.arange(starts[-1]) + (change.indptr[terms[:, -1]] - starts[:-1]).repeat(counts)
        terms = terms.repeat(counts, axis=0)
        terms[:, -1] = change.indices[entries]
        terms, places = _distinct_rows(np.sort(terms, axis=1))
        w = sparse.csc_array((change.data[entries], places, starts), (len(terms), len(w))) @ w
    return terms, w
