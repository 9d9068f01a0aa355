"""Two ways to take a job's steps: on threads here, or as tasks of the active Dask scheduler."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

from nltfast._passes.job import Job, MergeTree, Tally, block_rows, csr_block_rows, merge_tallies
from nltfast._passes.threads import ordered_map
from nltfast._sources.arrays import ArrayReader, CsrReader
from nltfast._sources.blocks import Block, BlockSpec, CompletePieces
from nltfast._sources.partitions import PartitionedReader, compute, delayed
from nltfast._sources.reader import Piece, Reader
from nltfast._support.blas import serial_blas

Result = TypeVar("Result")
Visit = Callable[[Callable[[Block], Any]], Any]


def is_in_memory(reader: Reader) -> bool:
    return isinstance(reader, ArrayReader) and reader.in_memory


def rows_for(reader: Reader, cost: int, outputs: int = 0) -> int:
    if isinstance(reader, CsrReader):
        return csr_block_rows(max(cost, 16 * reader.width), reader.length)
    return block_rows(cost, reader.width + reader.targets + outputs)


def rows_for_job(reader: Reader, job: Job[Any], spec: BlockSpec) -> int:
    return rows_for(reader, job.cost, job.outputs + _sign_columns(spec))


def _sign_columns(spec: BlockSpec) -> int:
    """Those that the reader does not count, since they come from its one column of labels."""
    return 0 if spec.classes is None or len(spec.classes) <= 2 else len(spec.classes)


def local_leaves(
    job: Job[Any],
    reader: Reader,
    spec: BlockSpec,
    threads: int,
    done: int = 0,
    first_row: int = 0,
    see: Callable[[Block], None] | None = None,
) -> Generator[tuple[int, Tally], None, None]:
    """One leaf for each block after the first `done`. Each is also shown to `see`."""
    rows = rows_for_job(reader, job, spec)
    # Where rows are dropped, a block's place in the file is found only by reading up to it.
    skipped = 0 if spec.drops_missing else done
    pieces = CompletePieces(reader.read(rows, skipped * rows), spec, rows)

    def step(numbered: tuple[int, Piece]) -> Tally:
        block = spec.block(numbered[1], first_row + numbered[0] * rows)
        if see and block is not None:
            see(block)
        return Tally(None if block is None else job.step(block), len(numbered[1].X))

    numbered = itertools.islice(enumerate(pieces, skipped), done - skipped, None)
    for tally in ordered_map(step, numbered, threads, is_in_memory(reader)):
        yield 1, tally
    if pieces.missing:
        yield 0, Tally(missing=pieces.missing)


def dask_leaves(
    job: Job[Any],
    reader: PartitionedReader,
    spec: BlockSpec,
    starts: Sequence[int] | None,
    done: int,
    in_waves: bool,
) -> Generator[tuple[int, Tally], None, None]:
    """Subtrees of the merge tree over the partitions. Only results leave the workers."""
    count = len(reader.parts)
    wave = 1 << max(count // 16, 4).bit_length() - 1 if in_waves else count
    # One node holds the job, so that a graph carries its tables once.
    shared = delayed(functools.partial(_given, (job, spec)))
    for first in range(done, count, max(wave, 1)):
        tree = MergeTree(lambda a, b: delayed(_merge, shared, a, b))
        for number in range(first, min(first + wave, count)):
            start = None if starts is None else starts[number]
            tree.add(delayed(_reduce_partition, shared, reader.parts[number], number, start))
        yield tree.leaves, compute(tree.total())[0]


def _given(value: Any) -> Any:
    return value


def _merge(shared: tuple[Job[Any], BlockSpec], a: Tally, b: Tally) -> Tally:
    with serial_blas():
        return merge_tallies(shared[0], a, b)


def _reduce_partition(
    shared: tuple[Job[Any], BlockSpec], reader: Reader, number: int, start: int | None
) -> Tally:
    job, spec = shared
    if start is None:
        spec = dataclasses.replace(spec, place=f" of partition {number}")
    tree = MergeTree(functools.partial(merge_tallies, job))
    with serial_blas():
        for leaves, tally in local_leaves(job, reader, spec, 1, first_row=start or 0):
            tree.add(tally, leaves)
        return tree.total()


def partition_lengths(reader: PartitionedReader, spec: BlockSpec) -> Sequence[int]:
    """The rows that each partition gives to a fit."""
    if reader.lengths is not None and not spec.drops_missing:
        return reader.lengths
    count = functools.partial(count_rows, spec=spec)
    return compute(*(delayed(count, part) for part in reader.parts))


def count_rows(reader: Reader, spec: BlockSpec) -> int:
    if reader.length is not None and not (spec.drops_missing and spec.target != "none"):
        return reader.length
    rows = rows_for(reader, 1)
    return sum(len(piece.X) for piece in CompletePieces(reader.read(rows), spec, rows))


def local_visits(
    reader: Reader, spec: BlockSpec, first_row: int = 0, rows: int = 0
) -> Iterator[Visit]:
    """For each block in turn, a way to apply functions to it."""
    rows = rows or rows_for(reader, 1, _sign_columns(spec))
    for number, piece in enumerate(CompletePieces(reader.read(rows), spec, rows)):
        if (block := spec.block(piece, first_row + number * rows)) is not None:
            yield functools.partial(_apply, block)


def _apply(block: Block, function: Callable[[Block], Result]) -> Result:
    return function(block)


def dask_visits(
    reader: PartitionedReader, spec: BlockSpec, starts: Sequence[int]
) -> Iterator[Visit]:
    """The same for each partition, as one block. Functions go to it; an empty one gives None."""
    for part, (start, stop) in zip(reader.parts, itertools.pairwise(starts), strict=True):
        if stop > start:
            yield functools.partial(_apply_there, part, spec, start, stop - start)


def _apply_there(part: Any, spec: BlockSpec, start: int, rows: int, function: Any) -> Any:
    def apply(reader: Reader) -> Any:
        with serial_blas():
            return next(
                (visit(function) for visit in local_visits(reader, spec, start, rows)), None
            )

    return compute(delayed(apply, part))[0]
