"""`transform`: the matrix itself, for those who want it."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.exponents import DegreeRange, choose_terms
from nltfast._algebra.terms import Terms
from nltfast._kernels.arguments import Tree
from nltfast._learn.csr_transform import csr_transform
from nltfast._passes.mapping import (
    RowFunction,
    map_rows,
    require_finite_results,
    row_count,
    stream_rows,
)
from nltfast._passes.runner import Execution
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.containers import terms_by_label
from nltfast._sources.reader import Piece, Reader
from nltfast._sources.source import open_reader
from nltfast._support.arrays import Array, may_overflow
from nltfast._support.atomic import same_file
from nltfast._support.errors import one_of, whole_number
from nltfast._support.work import stretches


class Monomials(RowFunction):
    label = "transform"
    remedy = "Pass a memmap as out=, or lower Q. The learners need no matrix at all."

    def __init__(self, terms: Terms, dtype: DTypeLike, order: Literal["C", "F"] = "C") -> None:
        self._basis = Basis.raw(terms)
        self.dtype = np.dtype(dtype)
        self.order = order
        if self.dtype.kind != "f":
            raise ValueError(f"The result must be of a floating-point type; got {self.dtype}.")
        self.D = terms.D if isinstance(terms.listed, slice) else len(terms.listed)
        self.shape = (self.D,)

    @may_overflow
    def fill(self, spec: BlockSpec, piece: Piece, start: int, out: Array, first: int) -> None:
        block = spec.block(piece, start)
        assert block is not None
        basis, rows = self._basis, out[first : first + len(block.X)]
        tree = Tree.of(*basis.tree[:2], basis.tree.terms[basis.terms.listed])
        if out.dtype == np.float64 and out.flags.forc and out.flags.aligned:
            _kernels.expand(block.X, basis.coordinates, tree, np.asarray(out), first)
        else:
            for part in stretches(len(rows), self.D, most=max(64, (1 << 17) // self.D)):
                tile = np.empty(rows[part].shape)
                _kernels.expand(block.X[part], basis.coordinates, tree, tile)
                rows[part] = tile
        largest = np.abs(block.ranges[1:]).max(initial=1.0)
        if not basis.terms.Q * np.log2(largest) < min(np.finfo(out.dtype).maxexp, 1024) - 1:
            require_finite_results(block, rows)


def transform(
    X: Any,
    Q: int = 1,
    *,
    terms: Any = None,
    out: Array | None = None,
    dtype: DTypeLike = np.float64,
    order: Literal["C", "F"] = "C",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Φ_Q(x) for each row: every monomial up to degree Q, as scikit-learn orders them.

    In float64 the result has the same bits as ``PolynomialFeatures``. X must be plain numbers.

    Parameters
    ----------
    X : array, frame, sparse matrix, Dask collection or Source, of shape (N, d)
    Q : int
        The degree.
    terms : array of shape (D, d), optional
        A table of exponents, which replaces Q.
    out : array or memmap of shape (N, D), optional
        Receives the result, in its own type and order. Not for sparse X, whose result is sparse.
    dtype, order
        The type and the layout of a new result. Products are always taken in float64 and then
        rounded, so in float32 the last bits can differ from those of ``PolynomialFeatures``.
    threads, progress
        As in `fit_linreg`.

    Returns
    -------
    ndarray of shape (N, D)
        Ones first. For a Dask collection without `out`, a lazy Dask array. For a SciPy sparse
        array or matrix, the same kind in CSR format, whatever the `order`.

    Examples
    --------
    >>> nlt.transform([[2, 3]], 2)
    array([[1., 2., 3., 4., 6., 9.]])
    """
    reader = open_reader(X).select(None, with_target=False)
    one_of("order", order, ("C", "F"))
    terms = terms_by_label(terms, reader)
    d, execution = reader.width, Execution(threads, progress)
    if reader.sparse:
        if out is not None:
            raise ValueError(
                "out= takes a dense result, and that of a sparse X is sparse. Leave it out, or "
                "pass X.toarray()."
            )
        table = None if terms is None else choose_terms(d, Q, terms, repeats=True)
        wanted = table or DegreeRange(d, whole_number("Q", Q))
        return csr_transform(reader.sparse, wanted, dtype, execution)
    chosen = choose_terms(d, Q, terms, repeats=True)
    if out is None:
        return map_rows(reader, Monomials(chosen, dtype, order), execution)
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise ValueError("out must be a NumPy array or a memmap that can be written to.")
    expansion = Monomials(chosen, out.dtype)
    shape = (row_count(reader), expansion.D)
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}.")
    _require_apart(out, X, reader)
    stream_rows(reader, expansion, execution, out=out)
    return out


def _require_apart(out: Array, X: Any, reader: Reader) -> None:
    file = getattr(out, "filename", None)
    is_input = file and any(same_file(Path(file), path) for path in reader.paths)
    if is_input or (isinstance(X, np.ndarray) and np.shares_memory(out, X)):
        raise ValueError("out overlaps X, which is never modified. Pass a separate array or file.")
