"""What takes a job's steps: threads of this process, or tasks of the active Dask scheduler."""

import dataclasses
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nltfast._passes.job import Job, MergeTree, Tally, block_rows, csr_block_rows, merge_tallies
from nltfast._passes.subsample import Subsample
from nltfast._passes.threads import ordered_map
from nltfast._sources.arrays import ArrayReader, CsrReader
from nltfast._sources.blocks import Block, BlockSpec, CompletePieces
from nltfast._sources.dask_tables import compute, delayed
from nltfast._sources.reader import Piece, Reader
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.blas import serial_blas
from nltfast._support.errors import import_extra

CHECKPOINT_SECONDS = 30.0
# Every pass takes this many rows as one block, unless they are very wide.
_FEW_ROWS = 4096
_NO_ROWS = Tally()

Visit = Callable[[Callable[[Block], Any]], Any]
"""Applies a function to one block, wherever that lies."""
Leaves = Generator[tuple[int, Tally], None, None]
"""Results for a `MergeTree`, each with the number of leaves that it stands for."""


class Execution(NamedTuple):
    """The options that say how a call runs, and have no say in its result."""

    threads: int | None = None
    progress: bool | None = None
    checkpoint: PathLike | None = None
    checkpoint_every: float = CHECKPOINT_SECONDS


def is_in_memory(reader: Reader) -> bool:
    return isinstance(reader, ArrayReader) and reader.in_memory


def rows_for(reader: Reader, cost: int, outputs: int = 0) -> int:
    if isinstance(reader, CsrReader):
        return csr_block_rows(max(cost, 16 * reader.width), reader.length)
    return block_rows(cost, reader.width + reader.targets + outputs)


def rows_for_job(reader: Reader, job: Job[Any], spec: BlockSpec) -> int:
    return rows_for(_read_for(reader, job), job.cost, job.outputs + _sign_columns(spec))


def _read_for(reader: Reader, job: Job[Any]) -> Reader:
    return reader.compressed() if reader.sparse and job.takes_csr else reader


def _sign_columns(spec: BlockSpec) -> int:
    """Those that the reader does not count, since they come from its one column of labels."""
    return 0 if spec.classes is None or len(spec.classes) <= 2 else len(spec.classes)


class Engine(ABC):
    """Of one reader's rows."""

    @abstractmethod
    def count(self, spec: BlockSpec) -> Tally:
        """The complete rows and the missing ones, by a read of their own if need be."""

    @abstractmethod
    def leaves(
        self, job: Job[Any], spec: BlockSpec, done: int, in_stages: bool, subsamples: bool
    ) -> Leaves:
        """Those after the first `done`. `in_stages` asks for some before all are ready.

        With `subsamples`, each has a `Subsample` of its rows.
        """

    @abstractmethod
    def visits(self, spec: BlockSpec) -> Iterator[Visit]:
        """The blocks one after another. A visit may give None for one that has no rows."""

    @abstractmethod
    def gather(
        self, results: Callable[[Reader, Execution], Array], execution: Execution, like: Array
    ) -> Any:
        """The `results` of all rows, as an array or a lazy one, with the row type of `like`."""

    def head(self, spec: BlockSpec, rows: int) -> Block | None:
        """The first rows, where they are at hand without asking a cluster or a user's object."""
        return None

    def only_block(self, spec: BlockSpec, rows: int) -> Block | None:
        """All of the `rows`, if they are few, dense and local."""
        return None

    def array_block(self, spec: BlockSpec) -> Block | None:
        """All rows of a small array in memory. They are checked only once."""
        return None


def engine_for(reader: Reader, threads: int = 1) -> Engine:
    return Dask(reader) if reader.partitions else Threads(reader, threads)


class Threads(Engine):
    def __init__(self, reader: Reader, threads: int, before: Tally = _NO_ROWS) -> None:
        """`before` counts the rows of earlier partitions."""
        self._reader, self._threads, self._before = reader, threads, before
        self._small: tuple[BlockSpec, Block] | None = None

    def _pieces(self, reader: Reader, spec: BlockSpec, rows: int, skip: int = 0) -> CompletePieces:
        first = self._before.rows + self._before.missing
        return CompletePieces(reader.read(rows, skip), spec, rows, first)

    def count(self, spec: BlockSpec) -> Tally:
        if self._reader.length is not None and not spec.drops_rows:
            return Tally(None, self._reader.length)
        pieces = self._pieces(self._reader, spec, rows_for(self._reader, 1))
        return Tally(None, sum(len(piece.X) for piece in pieces), pieces.missing)

    def leaves(
        self, job: Job[Any], spec: BlockSpec, done: int, in_stages: bool, subsamples: bool
    ) -> Leaves:
        reader, rows = _read_for(self._reader, job), rows_for_job(self._reader, job, spec)
        # Where rows are dropped, a block's place in the file is found only by reading up to it.
        skipped = 0 if spec.drops_rows else done
        pieces = self._pieces(reader, spec, rows, skipped * rows)

        def step(numbered: tuple[int, Piece]) -> Tally:
            number, piece = numbered
            block = self._block(spec, piece, number * rows)
            if block is None:
                return Tally(None, len(piece.X))
            subsample = Subsample.of(block, reader.length) if subsamples else None
            return Tally(job.step(block), len(piece.X), subsample=subsample)

        numbered = itertools.islice(enumerate(pieces, skipped), done - skipped, None)
        for tally in ordered_map(step, numbered, self._threads, is_in_memory(reader)):
            yield 1, tally
        if pieces.missing:
            yield 0, Tally(missing=pieces.missing)

    def _block(self, spec: BlockSpec, piece: Piece, start: int) -> Block | None:
        """A small first block is kept, since it may be the only one."""
        block = spec.block(piece, self._before.rows + start)
        if block and start == 0 and block.stop <= _FEW_ROWS and spec.subset is None:
            self._small = spec, block
        return block

    def blocks(self, spec: BlockSpec, rows: int) -> Iterator[Block]:
        for number, piece in enumerate(self._pieces(self._reader, spec, rows)):
            block = self._block(spec, piece, number * rows)
            if block is not None:
                yield block

    def visits(self, spec: BlockSpec) -> Iterator[Visit]:
        for block in self.blocks(spec, rows_for(self._reader, 1, _sign_columns(spec))):
            yield functools.partial(_apply, block)

    def gather(
        self, results: Callable[[Reader, Execution], Array], execution: Execution, like: Array
    ) -> Array:
        return results(self._reader, execution)

    def head(self, spec: BlockSpec, rows: int) -> Block | None:
        if not (self._reader.paths or is_in_memory(self._reader)):
            return None
        piece = next(iter(self._pieces(self._reader, spec, rows)), None)
        return None if piece is None else spec.block(piece, 0)

    def only_block(self, spec: BlockSpec, rows: int) -> Block | None:
        if self._reader.sparse or rows > _FEW_ROWS:
            return None
        if self._small is None:  # The passes came from a checkpoint.
            next(self.visits(spec))
        return self._small[1] if self._small and self._small[1].stop == rows else None

    def array_block(self, spec: BlockSpec) -> Block | None:
        reader = self._reader
        if type(reader) is not ArrayReader or not 0 < reader.length <= _FEW_ROWS:
            return None
        if reader.sparse or reader.drops_missing or not reader.in_memory or spec.subset:
            return None
        if self._small and self._small[0] is spec and self._small[1].stop == reader.length:
            return self._small[1]
        return self._block(spec, reader.take(slice(0, reader.length)), 0)


def _apply(block: Block, function: Callable[[Block], Any]) -> Any:
    return function(block)


class Dask(Engine):
    """Each partition goes through `Threads` where it lies. Only results leave the workers."""

    def __init__(self, reader: Reader) -> None:
        assert reader.partitions
        self._parts, self._lengths, _ = reader.partitions
        self._reader = reader
        self._counted: list[Tally] | None = None

    def _before_each(self, spec: BlockSpec) -> Sequence[Tally]:
        """The rows before each partition, and then those of all."""
        if self._counted is None:
            if self._lengths is not None and not spec.drops_rows:
                counts: Sequence[Tally] = [Tally(None, rows) for rows in self._lengths]
            else:
                count = functools.partial(_count_partition, spec)
                counts = compute(*(delayed(count, part) for part in self._parts))
            self._counted = list(itertools.accumulate(counts, Tally.counted_with, initial=Tally()))
        return self._counted

    def count(self, spec: BlockSpec) -> Tally:
        return self._before_each(spec)[-1]

    def leaves(
        self, job: Job[Any], spec: BlockSpec, done: int, in_stages: bool, subsamples: bool
    ) -> Leaves:
        parts = self._parts
        is_known = self._lengths is not None and not spec.drops_rows
        placed = is_known or job.uses_positions or spec.subset is not None
        before = self._before_each(spec) if placed else [None] * len(parts)
        # A power of two, so that each stage is a subtree of the one merge tree.
        stage = 1 << max(len(parts) // 16, 4).bit_length() - 1 if in_stages else max(len(parts), 1)
        # One node holds the job, so that a graph carries its tables once.
        shared = delayed(functools.partial(_given, (job, spec)))
        for first in range(done, len(parts), stage):
            tree = MergeTree(lambda a, b: delayed(_merge, shared, a, b))
            for number in range(first, min(first + stage, len(parts))):
                reduce = functools.partial(_reduce_partition, number, before[number], subsamples)
                tree.add(delayed(reduce, shared, parts[number]))
            yield tree.leaves, compute(tree.total())[0]

    def visits(self, spec: BlockSpec) -> Iterator[Visit]:
        """A partition is one block."""
        bounds = itertools.pairwise(self._before_each(spec))
        for part, (before, after) in zip(self._parts, bounds, strict=True):
            if after.rows > before.rows:
                yield functools.partial(_apply_there, part, spec, before, after.rows - before.rows)

    def gather(
        self, results: Callable[[Reader, Execution], Array], execution: Execution, like: Array
    ) -> Any:
        array, reader = import_extra("dask.array", "dask"), self._reader
        reader.require_fixed_order("the results")
        task = functools.partial(_results_of_partition, results)
        lengths: Any = self._lengths or [np.nan] * len(self._parts)
        parts = [
            array.from_delayed(delayed(task, part), (length, *like.shape[1:]), meta=like)
            for part, length in zip(self._parts, lengths, strict=True)
        ]
        return array.concatenate(parts, allow_unknown_chunksizes=True)


def _given(value: Any) -> Any:
    return value


def _count_partition(spec: BlockSpec, reader: Reader) -> Tally:
    return Threads(reader, 1).count(spec)


def _results_of_partition(results: Callable[[Reader, Execution], Array], reader: Reader) -> Array:
    return results(reader, Execution(threads=1, progress=False))


def _merge(shared: tuple[Job[Any], BlockSpec], a: Tally, b: Tally) -> Tally:
    with serial_blas():
        return merge_tallies(shared[0], a, b)


def _reduce_partition(
    number: int,
    before: Tally | None,
    subsamples: bool,
    shared: tuple[Job[Any], BlockSpec],
    reader: Reader,
) -> Tally:
    job, spec = shared
    if before is None:
        spec, before = dataclasses.replace(spec, place=f" of partition {number}"), _NO_ROWS
    tree = MergeTree(functools.partial(merge_tallies, job))
    with serial_blas():
        for leaves, tally in Threads(reader, 1, before).leaves(job, spec, 0, False, subsamples):
            tree.add(tally, leaves)
        return tree.total()


def _apply_there(part: Any, spec: BlockSpec, before: Tally, rows: int, function: Any) -> Any:
    def apply(reader: Reader) -> Any:
        with serial_blas():
            return next(map(function, Threads(reader, 1, before).blocks(spec, rows)), None)

    return compute(delayed(apply, part))[0]
