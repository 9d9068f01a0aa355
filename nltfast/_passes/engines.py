"""What takes a job's steps: threads of this process, or tasks of the active Dask scheduler."""

import dataclasses
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from nltfast._passes.job import Job, MergeTree, Tally, block_rows, merge_tallies
from nltfast._passes.subsample import Subsample
from nltfast._passes.threads import Workers, ordered_map
from nltfast._sources.arrays import ArrayReader
from nltfast._sources.blocks import Block, BlockSpec, CompletePieces
from nltfast._sources.dask_tables import Partitions, compute, delayed
from nltfast._sources.reader import Piece, Reader
from nltfast._support.blas import serial_blas
from nltfast._support.csr import CsrRows

FEW_ROWS = 4096
"""Every pass takes this many rows as one block, unless they are very wide."""
_NO_ROWS = Tally()

Visit = Callable[[Callable[[Block], Any]], Any]
"""Applies a function to one block, wherever that lies."""
Leaves = Generator[tuple[int, Tally], None, None]
"""Results for a `MergeTree`, each with the number of leaves that it stands for."""


class Engine(ABC):
    """Of one reader's rows."""

    small: tuple[BlockSpec, Block] | None = None
    """The first block of the last pass, if it has few rows and lies in this process."""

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


def is_in_memory(reader: Reader) -> bool:
    return isinstance(reader, ArrayReader) and reader.in_memory


def _sign_columns(spec: BlockSpec) -> int:
    """Those that the reader does not count, since they come from its one column of labels."""
    return 0 if spec.classes is None or len(spec.classes) <= 2 else len(spec.classes)


def reading_for(job: Job[Any], reader: Reader, spec: BlockSpec) -> tuple[Reader, int]:
    """The reader that the job takes, and the rows of its blocks."""
    reader = reader.compressed() if reader.sparse and job.takes_csr else reader
    return reader, block_rows(reader, job.cost, job.outputs + _sign_columns(spec))


class Threads(Engine):
    def __init__(
        self, reader: Reader, threads: Workers | int = 1, before: Tally = _NO_ROWS
    ) -> None:
        """`before` counts the rows of earlier partitions."""
        self._reader, self._threads, self._before = reader, threads, before

    def _pieces(self, reader: Reader, spec: BlockSpec, rows: int, skip: int = 0) -> CompletePieces:
        first = self._before.rows + self._before.missing
        return CompletePieces(reader.read(rows, skip), spec, rows, first)

    def count(self, spec: BlockSpec) -> Tally:
        if self._reader.length is not None and not spec.drops_rows:
            return Tally(None, self._reader.length)
        pieces = self._pieces(self._reader, spec, block_rows(self._reader))
        return Tally(None, sum(len(piece.X) for piece in pieces), pieces.missing)

    def leaves(
        self, job: Job[Any], spec: BlockSpec, done: int, in_stages: bool, subsamples: bool
    ) -> Leaves:
        reader, rows = reading_for(job, self._reader, spec)
        # Where rows are dropped, a block's place in the file is found only by reading up to it.
        # Elsewhere pairs of blocks are skipped, but not the last, which may have been cut in three.
        skipped = 0 if spec.drops_rows else max(done - 2, 0) // 2 * 2
        pieces = self._pieces(reader, spec, rows, skipped * rows)

        def step(placed: tuple[int, Piece]) -> Tally:
            start, piece = placed
            block = self._block(spec, piece, start)
            if block is None:
                return Tally(None, len(piece.X))
            subsample = Subsample.of(block, reader.length) if subsamples else None
            return Tally(job.step(block), len(piece.X), subsample=subsample)

        placed = itertools.islice(_evened(pieces, rows, skipped * rows), done - skipped, None)
        for tally in ordered_map(step, placed, self._threads, is_in_memory(reader)):
            yield 1, tally
        if pieces.missing:
            yield 0, Tally(missing=pieces.missing)

    def _block(self, spec: BlockSpec, piece: Piece, start: int) -> Block | None:
        block = spec.block(piece, self._before.rows + start)
        if block and start == 0 and block.stop <= FEW_ROWS and spec.subset is None:
            self.small = spec, block
        return block

    def blocks(self, spec: BlockSpec, rows: int | None = None) -> Iterator[Block]:
        rows = rows or block_rows(self._reader, 1, _sign_columns(spec))
        for number, piece in enumerate(self._pieces(self._reader, spec, rows)):
            block = self._block(spec, piece, number * rows)
            if block is not None:
                yield block

    def visits(self, spec: BlockSpec) -> Iterator[Visit]:
        for block in self.blocks(spec):
            yield functools.partial(_apply, block)


def _apply(block: Block, function: Callable[[Block], Any]) -> Any:
    return function(block)


def _evened(pieces: Iterable[Piece], rows: int, start: int) -> Iterator[tuple[int, Piece]]:
    """Each with its first row. The last pair is cut in the middle, so that threads end together."""
    pieces = iter(pieces)
    while pair := list(itertools.islice(pieces, 2)):
        half = sum(len(piece.X) for piece in pair) // 2
        is_dense = not isinstance(pair[0].X, CsrRows)  # Compressed blocks are equal already.
        if is_dense and len(pair[0].X) - half > max(rows // 8, FEW_ROWS // 2):
            pair[:1] = pair[0].cut(slice(half)), pair[0].cut(slice(half, None))
        while pair:
            first, start = start, start + len(pair[0].X)
            yield first, pair.pop(0)


class Dask(Engine):
    """Each partition goes through `Threads` where it lies. Only results leave the workers."""

    def __init__(self, partitions: Partitions) -> None:
        self._parts, self._lengths = partitions.parts, partitions.lengths
        self._counted: list[Tally] = []

    def _knows_counts(self, spec: BlockSpec) -> bool:
        return self._lengths is not None and not spec.drops_rows

    def _before_each(self, spec: BlockSpec) -> list[Tally]:
        """The rows before each partition, and then those of all."""
        if not self._counted:
            counts: Iterable[Tally] = [Tally(None, rows) for rows in self._lengths or ()]
            if not self._knows_counts(spec):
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
        placed = self._knows_counts(spec) or job.uses_positions or spec.subset is not None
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


def _given(value: Any) -> Any:
    return value


def _count_partition(spec: BlockSpec, reader: Reader) -> Tally:
    return Threads(reader).count(spec)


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
