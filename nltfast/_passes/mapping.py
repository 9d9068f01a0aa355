"""Passes that give a result for each row: into an array, block by block, or lazily on Dask."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from typing import Any, Literal

import numpy as np

from nltfast._passes.engines import Threads, is_in_memory
from nltfast._passes.job import block_rows
from nltfast._passes.progress import Progress
from nltfast._passes.runner import Execution
from nltfast._passes.threads import ordered_map, thread_count
from nltfast._sources.blocks import Block, BlockSpec, CompletePieces
from nltfast._sources.dask_tables import delayed
from nltfast._sources.reader import Piece, Reader
from nltfast._sources.rounding import warn_if_rounded
from nltfast._sources.stored import release_pages
from nltfast._support.arrays import Array
from nltfast._support.blas import serial_blas
from nltfast._support.csr import CsrRows
from nltfast._support.errors import Overflow, import_extra
from nltfast._support.memory import require_memory


class RowFunction(ABC):
    """`shape` and `dtype` describe one row's result; `D` is the number of terms behind it."""

    label: str
    shape: tuple[int, ...]
    dtype: Any
    D: int
    order: Literal["C", "F"] = "C"
    remedy = "Score the rows in parts, or write them to a file with the command line."
    fitted_ranges: tuple[Array, Array] | None = None
    """The low and high ends of the inputs, against which a rounding is large or small."""

    @property
    def cost(self) -> int:
        return self.D

    @property
    def takes_csr(self) -> bool:
        """As that of a `Job`."""
        return False

    @abstractmethod
    def fill(self, spec: BlockSpec, piece: Piece, start: int, out: Array, first: int) -> Any:
        """Check the piece that begins at row `start`, and write its results from out[first].

        What it returns for each piece, unless None, is merged, and reviewed after the last.
        """

    def merge(self, a: Any, b: Any) -> Any:
        return None

    def review(self, found: Any) -> None:
        return None

    def finish(self, results: Any) -> Any:
        """The last word on the array of all results, which may be a lazy one."""
        return results

    def allocate(self, rows: int) -> Array:
        size = rows * math.prod(self.shape) * np.dtype(self.dtype).itemsize
        require_memory(size, self.D, f"the result for {rows:,} rows", self.remedy)
        return np.empty((rows, *self.shape), self.dtype, self.order)


def require_finite_results(block: Block, results: Array) -> None:
    """Rows with a missing cell aside, a result that is not finite has overflowed."""
    wrong: Any = ~np.isfinite(results).reshape(len(results), -1).all(axis=1)
    wrong[block.missing_rows()] = False
    if wrong.any():
        raise overflow(block.X, int(wrong.argmax()), block.start, results.dtype)


def overflow(X: Array | CsrRows, row: int, start: int, dtype: Any) -> Overflow:
    cells = X[row : row + 1]
    values = cells.values if isinstance(cells, CsrRows) else cells[0]
    k = int(np.abs(values).argmax())
    column = cells.columns[k] if isinstance(cells, CsrRows) else k
    return Overflow(
        f"Powers of X overflow {dtype} in row {start + row}, where column "
        f"{column} is {values[k]:.3g}. Rescale the column, or lower Q."
    )


def _spec(reader: Reader) -> BlockSpec:
    return BlockSpec(reader.names, reader.drops_missing, "none")


def row_count(reader: Reader) -> int:
    return Threads(reader).count(_spec(reader)).rows


def map_rows(reader: Reader, function: RowFunction, execution: Execution) -> Any:
    """An array of all results, which is a lazy one for Dask's partitions."""
    if not reader.partitions:
        return function.finish(_all_results(function, execution, reader))
    array = import_extra("dask.array", "dask")
    parts, lengths, _ = reader.partitions
    reader.require_fixed_order("the results")
    task = functools.partial(_all_results, function, Execution(threads=1, progress=False))
    like = np.empty((0, *function.shape), function.dtype)
    sizes: Any = lengths or [np.nan] * len(parts)
    lazy = [
        array.from_delayed(delayed(task, part), (length, *function.shape), meta=like)
        for part, length in zip(parts, sizes, strict=True)
    ]
    return function.finish(array.concatenate(lazy, allow_unknown_chunksizes=True))


def _all_results(function: RowFunction, execution: Execution, reader: Reader) -> Array:
    out = function.allocate(row_count(reader))
    stream_rows(reader, function, execution, out=out)
    return out


def stream_rows(reader: Reader, function: RowFunction, execution: Execution, out: Array) -> None:
    with closing(results_by_block(reader, function, execution, out)) as blocks:
        for values in blocks:
            release_pages(values)


def results_by_block(
    reader: Reader, function: RowFunction, execution: Execution, out: Array | None = None
) -> Generator[Array, None, None]:
    """In order; they are rows of `out` if that is given. The caller closes it."""
    reader.require_fixed_order("the results")
    reader = reader.compressed() if reader.sparse and function.takes_csr else reader
    spec, threads = _spec(reader), thread_count(execution.threads)
    rows = block_rows(reader, function.cost, math.prod(function.shape))
    if type(out) is np.ndarray and reader.length and is_in_memory(reader):
        # Results do not depend on the blocks. Equal ones end together, and long ones
        # keep two threads from both clearing the same new huge page.
        longest = block_rows(reader, function.cost // 4, math.prod(function.shape) // 6)
        count = threads * -(-reader.length // (threads * longest))
        rows = max(rows // 8, 1, -(-reader.length // max(count, 1)))

    def step(numbered: tuple[int, Piece]) -> tuple[Array, Any]:
        start, piece = numbered[0] * rows, numbered[1]
        target, first = (function.allocate(len(piece.X)), 0) if out is None else (out, start)
        found = function.fill(spec, piece, start, target, first)
        return target[first : first + len(piece.X)], found

    merged = None
    pieces = enumerate(CompletePieces(reader.read(rows), spec, rows))
    results = ordered_map(step, pieces, threads, is_in_memory(reader))
    with closing(Progress(execution.progress)) as progress, serial_blas(), closing(results):
        progress.begin(function.label, reader.length)
        for values, found in results:
            yield values
            if found is not None:
                merged = found if merged is None else function.merge(merged, found)
            progress.advance(len(values))
        if merged is not None:
            function.review(merged)
        if function.fitted_ranges:
            warn_if_rounded(reader, *function.fitted_ranges)
