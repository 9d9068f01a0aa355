"""SciPy's sparse matrices and arrays."""

from collections.abc import Iterator
from typing import Any

from nltfast._sources.tables import Positions, Table
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.csr import CsrRows


class SparseTable(Table):
    """Any format, made dense one block at a time."""

    def __init__(self, data: Any, role: str) -> None:
        super().__init__(data, role)
        self.in_memory = True
        if len(self.shape) > 2 or data.dtype.kind not in "biuf":
            raise ValueError(
                f"{role} is a sparse array of {data.dtype} with shape {self.shape}. "
                "Convert it to real numbers in rows and columns."
            )

    @cached_property
    def _csr(self) -> Any:
        """In canonical form. It shares the caller's arrays only if they need no change."""
        from scipy.sparse import csr_array

        data = self.data if len(self.shape) == 2 else self.data.tocoo().reshape((self.shape[0], 1))
        matrix = csr_array(data)
        matrix.check_format()  # The kernels trust the indices.
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return matrix

    @cached_property
    def compressed(self) -> CsrRows:
        return CsrRows.of(self._csr)

    def rows(self, which: slice | Array) -> Array:
        values = self._csr[which].toarray()
        return values.reshape(len(values), *self.shape[1:])

    def columns(self, which: Positions, role: str) -> Table:
        if isinstance(which, int):
            return Table(self._csr[:, [which]].toarray()[:, 0], role)
        return SparseTable(self.like(self._csr[:, list(which)]), role)

    def cells(self, column: int) -> Iterator[object]:
        return self.columns(column, self.role).cells(0)

    def like(self, csr: Any) -> Any:
        """A CSR array, as a matrix if the caller's is one."""
        from scipy.sparse import csr_matrix, isspmatrix

        return csr_matrix(csr) if isspmatrix(self.data) else csr

    def contents(self, step: int) -> Iterator[bytes]:
        rows = self.compressed
        return (each.tobytes() for each in (rows.starts, rows.columns, rows.values))
