"""Rows of X that stay compressed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class CsrRows:
    """CSR in int64 and float64, with ascending columns. Unlike SciPy's, a slice copies no cell."""

    starts: Array
    columns: Array
    values: Array
    width: int

    __array_ufunc__ = None  # NumPy then leaves `weight @ rows` to us.

    @classmethod
    def of(cls, matrix: Any) -> "CsrRows":
        """From SciPy's CSR in canonical form."""
        starts, columns = (
            np.require(a, np.int64, ["C", "A"]) for a in (matrix.indptr, matrix.indices)
        )
        return cls(
            starts, columns, np.require(matrix.data, np.float64, ["C", "A"]), matrix.shape[1]
        )

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), (len(self), self.width))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | Array) -> "CsrRows":
        if not isinstance(rows, slice):
            return CsrRows.of(self.to_scipy()[rows])
        first, stop, _ = rows.indices(len(self))
        starts = self.starts[first : stop + 1]
        cells = slice(starts[0], starts[-1])
        return CsrRows(starts - starts[0], self.columns[cells], self.values[cells], self.width)

    def __rmatmul__(self, weight: Array) -> Array:
        return self.column_sums(weight.repeat(self.counts) * self.values)

    @property
    def counts(self) -> Array:
        """The nonzeros of each row."""
        return np.diff(self.starts)

    def row_of(self, cell: int) -> int:
        return int(np.searchsorted(self.starts, cell, "right")) - 1

    def column_sums(self, values: Array) -> Array:
        """Of one value for each nonzero."""
        return np.bincount(self.columns, values, self.width).astype(float)

    def full_columns(self) -> Array:
        """Marks those that hold no zero."""
        return np.bincount(self.columns, minlength=self.width) == len(self)

    def ranges(self) -> Array:
        """The sum, minimum and maximum of each column, its zeros included."""
        full = self.full_columns()
        low, high = np.where(full, np.inf, 0.0), np.where(full, -np.inf, 0.0)
        np.fmin.at(low, self.columns, self.values)
        np.fmax.at(high, self.columns, self.values)
        return np.array([self.column_sums(self.values), low, high])
