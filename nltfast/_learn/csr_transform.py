"""Φ of a sparse matrix, as a sparse matrix."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nltfast._algebra.csr_products import chosen_parts, expand_chosen, expand_range, nonzero_terms
from nltfast._algebra.exponents import DegreeRange
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._passes.mapping import overflow
from nltfast._passes.runner import Execution, Runner, running
from nltfast._sources.arrays import ArrayReader
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.csr import SparseTable
from nltfast._support.arrays import may_overflow
from nltfast._support.csr import CsrRows
from nltfast._support.memory import require_memory

# The nonzeros that a thread writes at a time.
_TASK = 1 << 18
_REMEDY = "Lower Q, or take the rows in parts. The learners need no matrix at all."


def csr_transform(
    table: SparseTable, terms: DegreeRange | Terms, dtype: DTypeLike, execution: Execution
) -> Any:
    dtype = np.dtype(dtype)
    if dtype.kind != "f" or dtype.itemsize < 4:
        raise ValueError(f"A sparse result must be float32 or float64; got dtype={dtype}.")
    X = table.compressed
    BlockSpec(None, False, "none").require_finite(X, "X", 0)
    if isinstance(terms, AllTerms):
        terms = DegreeRange(terms.d, terms.Q)
    with running(ArrayReader({"X": table}, table), execution) as runner:
        if isinstance(terms, DegreeRange):
            Z = _of_range(X, terms, dtype, runner)
        else:
            Z = _of_chosen(X, terms, dtype, runner)
    largest = np.abs(X.values).max(initial=1.0)
    is_large = terms.Q * np.log2(largest) >= min(np.finfo(Z.dtype).maxexp, 1024) - 1
    if is_large and not np.isfinite(Z.data).all():
        row = int(np.searchsorted(Z.indptr, np.isfinite(Z.data).argmin(), "right")) - 1
        raise overflow(X, row, 0, dtype)
    return table.like(Z)


def _of_range(X: CsrRows, terms: DegreeRange, dtype: np.dtype[Any], runner: Runner) -> Any:
    """Each row's place in the result is known in advance, so threads write straight into it."""
    from scipy.sparse import csr_array

    total, counts = nonzero_terms(X, terms)
    require_memory(total * (dtype.itemsize + 8), terms.D, f"{total:,} nonzeros", _REMEDY)
    index = np.int32 if max(total, terms.D, len(X)) < 2**31 else np.int64
    starts = np.concatenate([[0], counts.cumsum()]).astype(index)
    columns, values = np.empty(total, index), np.empty(total, dtype)

    @may_overflow  # It is reported afterwards, with its place.
    def write(rows: slice) -> None:
        first, stop = starts[rows.start], starts[rows.stop]
        expand_range(X[rows], terms, columns[first:stop], values[first:stop])

    edges = np.union1d(np.searchsorted(starts, np.arange(0, total, _TASK)), [0, len(X)])
    parts = [slice(*ends) for ends in itertools.pairwise(edges.tolist())]
    runner.each(write, parts, label="transform")
    return csr_array((values, columns, starts), (len(X), terms.D))


def _of_chosen(X: CsrRows, terms: Terms, dtype: np.dtype[Any], runner: Runner) -> Any:
    from scipy.sparse import csr_array, vstack

    @may_overflow
    def expand(rows: slice) -> Any:
        Z = expand_chosen(X[rows], terms)[:, terms.listed].tocsr().astype(dtype)
        # The rows' int64 would pass on to the result. Stacking widens these where it must.
        return csr_array((Z.data, Z.indices.astype(np.int32), Z.indptr.astype(np.int32)), Z.shape)

    parts = runner.each(expand, chosen_parts(X, terms) or [slice(0, 0)], label="transform")
    return vstack(parts, format="csr")
