"""The variance of a polynomial of independent columns, by column. See docs/sensitivity.md."""

import math
from typing import Any

import numpy as np

from nltfast._algebra.column_form import ColumnFactors, ColumnForm
from nltfast._algebra.product_form import distinct_rows
from nltfast._algebra.quadrature import Rule
from nltfast._support.arrays import Array
from nltfast._support.memory import require_memory
from nltfast._support.work import stretches

_NODES_AT_ONCE = 8192


def decompose(form: ColumnForm, columns: int, triangles: list[Array]) -> list[Array]:
    """Given the `triangle` of each column that has factors.

    It gives each target's mean and variance; the (columns, targets) variance of the terms in one
    column alone; and that of all terms that hold the column.
    """
    terms, w = multiplied_out(form, triangles)
    counts, squares = (terms >= 0).sum(axis=1), np.square(w)
    term, place = np.nonzero(terms >= 0)
    alone, involved = (
        _sums(form.owners[terms[term, place]], columns, squares, term, marks)
        for marks in (counts[term] == 1, 1.0)
    )
    return [w @ (counts == 0), squares @ (counts > 0), alone.T, involved.T]


def triangle(feature: ColumnFactors, rule: Rule) -> Array:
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


def multiplied_out(
    form: ColumnForm, triangles: list[Array], most: float = math.inf
) -> tuple[Array, Array]:
    """The terms and the weights, once each factor is a constant and a sum of new functions.

    A triangle has a row for each of some factors in turn, with its constant and its weights on as
    many new functions. Each round replaces one factor of every term, and adds equal terms. It
    stops early where they become over `most`.
    """
    # The constant is 0, the new functions follow, and then the factors, so that those sort last.
    count = len(form.owners) + 1
    pieces = [(np.arange(count), np.arange(count), np.ones(count))]
    start = 0
    for each in triangles:
        factor, function = each.nonzero()
        numbers = np.where(function > 0, start + function, 0)
        pieces.append((count + start + factor, numbers, each[factor, function]))
        start += len(each)
    old, new, values = map(np.concatenate, zip(*pieces, strict=True))
    edges = np.searchsorted(old, np.arange(2 * count))
    terms, w = np.sort(np.where(form.terms >= 0, form.terms + count, 0), axis=1), form.w
    for _ in range(terms.shape[1]):
        sizes = np.diff(edges)[terms[:, -1]]
        needed = 8 * int(sizes.sum()) * (3 * terms.shape[1] + 2 * len(w))
        remedy = "Fit terms of fewer inputs each, as with max_inputs."
        require_memory(needed, len(terms), "the Sobol indices", remedy)
        source = np.arange(len(terms)).repeat(sizes)
        entries = np.arange(len(source)) + (edges[terms[:, -1] + 1] - sizes.cumsum())[source]
        terms, places = distinct_rows(np.sort(np.c_[terms[source, :-1], new[entries]], axis=1))
        w = _sums(places, len(terms), w, source, values[entries])
        if len(terms) > most:
            break
    return terms - 1, w


def _sums(places: Array, count: int, w: Array, source: Array, multipliers: Any) -> Array:
    """For each row of w: its entries at `source`, multiplied, and added up at `count` places."""
    return np.array([np.bincount(places, row[source] * multipliers, count) for row in w])
