"""The variance of a polynomial of independent columns, by column. See docs/sensitivity.md."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.column_form import ColumnForm
from nltfast._algebra.product_form import distinct_rows
from nltfast._algebra.quadrature import Rule
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array
from nltfast._support.memory import require_memory
from nltfast._support.work import stretches

_NODES_AT_ONCE = 8192


class Decomposition(NamedTuple):
    mean: Array
    variance: Array
    alone: Array
    """The (columns, targets) variance of the terms in one column alone."""
    involved: Array
    """And of all terms that hold it."""


def decompose(form: ColumnForm, columns: int, triangles: list[Array]) -> Decomposition:
    """Given the `triangle` of each column that has factors."""
    from scipy import sparse

    owner = np.r_[0, form.owners]
    change = _change_of_basis(triangles, len(owner))
    terms = np.where(form.terms >= 0, form.terms + len(owner), 0)
    terms, w = _multiply_out(terms, form.w.T, change)
    held = terms > 0
    counts, squares = held.sum(axis=1), np.square(w)
    pattern, shape = (owner[terms[held]], np.r_[0, counts.cumsum()]), (columns, len(terms))
    alone, involved = (
        sparse.csc_array((marks.repeat(counts).astype(float), *pattern), shape) @ squares
        for marks in (counts == 1, counts > 0)
    )
    return Decomposition((counts == 0) @ w, (counts > 0) @ squares, alone, involved)


def triangle(feature: Feature, rule: Rule) -> Array:
    """A row for each function: its mean, then its weights on orthonormal functions of mean 0."""
    R: Any = np.empty((0, 1 + feature.width))
    first, varies = None, np.zeros(feature.width, bool)
    for some in stretches(len(rule.nodes), 0, _NODES_AT_ONCE):
        values = feature.values(rule.nodes[some])
        first = values[0] if first is None else first
        varies |= (values != first).any(axis=0)
        with_constant = np.column_stack([np.ones(len(values)), values])
        R = np.linalg.qr(np.vstack([R, with_constant * rule.probabilities[some, None] ** 0.5]), "r")
    R[0] /= R[0, 0]
    # A column that is held fixed should get no variance from rounding.
    R[1:, 1:] *= varies
    return R.T[1:]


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
        terms, places = distinct_rows(np.sort(terms, axis=1))
        w = sparse.csc_array((change.data[entries], places, starts), (len(terms), len(w))) @ w
    return terms, w
