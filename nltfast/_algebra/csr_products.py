"""The raw monomials of compressed rows, and products with them, at the cost of the nonzeros."""

from typing import Any

import numpy as np

from nltfast import _kernels
from nltfast._algebra.exponents import DegreeRange
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._support.arrays import Array
from nltfast._support.csr import CsrRows
from nltfast._support.memory import require_memory
from nltfast._support.work import stretches


def nonzero_terms(X: CsrRows, terms: DegreeRange) -> tuple[int, Array]:
    """Their number in all rows, and in each."""
    rows_with = np.bincount(X.counts)
    counts = np.flatnonzero(rows_with).tolist()
    by_count = np.zeros(len(rows_with), np.int64)
    by_count[counts] = list(map(terms.count, counts))
    return sum(int(rows_with[n]) * int(by_count[n]) for n in counts), by_count[X.counts]


def count_nonzeros(X: CsrRows, terms: Terms) -> int:
    """Those of Φ(X). For chosen terms, a bound: those of each partial product's first input."""
    if isinstance(terms, AllTerms):
        return nonzero_terms(X, DegreeRange(terms.d, terms.Q))[0]
    return len(X) + int(np.bincount(terms.ancestry.first, minlength=X.width)[X.columns].sum())


def _walk(X: CsrRows, terms: DegreeRange) -> Any:
    most = sum(terms.sizes(int(X.counts.max())))
    require_memory(16 * most, terms.D, "the products of one row", "Lower the degree.")
    return _kernels.csr_walk(X, np.array(terms.sizes(terms.d)), terms.distinct, most)


def expand_range(X: CsrRows, terms: DegreeRange, columns: Array, values: Array) -> None:
    """Write the nonzeros of Φ(X), row after row. The kernel knows only int64 and float64."""
    numbers = columns if columns.dtype == np.int64 else np.empty(len(columns), np.int64)
    products = values if values.dtype == np.float64 else np.empty(len(values))
    lowest = sum(terms.sizes(terms.d)[: terms.lowest])
    _kernels.csr_expand(_walk(X, terms), terms.bias, lowest, lowest - terms.bias, numbers, products)
    columns[:], values[:] = numbers, products


def expand_chosen(X: CsrRows, terms: Terms) -> Any:
    """Φ(X) as SciPy's CSC, a degree at a time: each product is its first input times its parent."""
    from scipy.sparse import csc_array, hstack

    parent, first, _, partials = terms.ancestry
    inputs = X.to_scipy().tocsc()
    layers = [csc_array(np.ones((len(X), 1)))]
    below = 0
    for layer in terms.by_degree:
        factors = inputs[:, first[layer]]
        layers.append(factors * layers[-1][:, parent[layer] - below] if below else factors)
        below = layer.start
    return hstack(layers, format="csc")[:, partials]


def chosen_parts(X: CsrRows, terms: Terms) -> list[slice]:
    """Rows for `expand_chosen`, which takes a copy of a column for each product that it begins."""
    cost = 1 + count_nonzeros(X, terms) // max(len(X), 1)
    return list(stretches(len(X), cost, most=max(128, (1 << 20) // cost)))


def evaluate(X: CsrRows, terms: Terms, w: Array) -> Array:
    """The (m, n) values of the m polynomials in the rows of w."""
    if isinstance(terms, AllTerms):
        return _kernels.csr_evaluate(_walk(X, DegreeRange(terms.d, terms.Q)), w)
    return np.hstack([w @ expand_chosen(X[rows], terms).T for rows in chosen_parts(X, terms)])


def transposed(X: CsrRows, terms: Terms, r: Array) -> Array:
    """The (m, D) products Zᵀr, for the m rows of r."""
    if isinstance(terms, AllTerms):
        return _kernels.csr_transposed(_walk(X, DegreeRange(terms.d, terms.Q)), r)
    parts = (r[:, rows] @ expand_chosen(X[rows], terms) for rows in chosen_parts(X, terms))
    return sum(parts, np.zeros((len(r), terms.D)))


def gram(X: CsrRows, terms: Terms, weight: Array) -> Array:
    """ZᵀWZ, for terms so few that it may be dense."""
    total = np.zeros((terms.D, terms.D))
    for rows in chosen_parts(X, terms):
        Z = expand_chosen(X[rows], terms)
        total += (Z.T @ (Z * weight[rows, None])).toarray()
    return total
