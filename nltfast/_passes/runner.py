"""The runner of one call, which takes a job over all rows and gives its result."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nltfast._passes import engines
from nltfast._passes.checkpoint import Checkpoint, Stack, digest
from nltfast._passes.job import LEAST_ROWS, Job, MergeTree, State, Tally, merge_tallies
from nltfast._passes.progress import Progress
from nltfast._passes.threads import ordered_map, thread_count
from nltfast._sources.arrays import ArrayReader
from nltfast._sources.blocks import Block, BlockSpec, CompletePieces
from nltfast._sources.partitions import PartitionedReader
from nltfast._sources.reader import Reader
from nltfast._sources.rounding import warn_if_rounded
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.blas import serial_blas
from nltfast._support.errors import non_negative

CHECKPOINT_SECONDS = 30.0
# Every pass takes this many rows as one block, unless they are very wide.
_FEW_ROWS = 4096


class Execution(NamedTuple):
    """The options that say how a call runs, and have no say in its result."""

    threads: int | None = None
    progress: bool | None = None
    checkpoint: PathLike | None = None
    checkpoint_every: float = CHECKPOINT_SECONDS


@dataclass
class _Call:
    threads: int
    progress: Progress
    checkpoint: Checkpoint | None
    passes: int = 0


@dataclass
class _Counts:
    rows: int | None = None
    missing: int = 0
    starts: list[int] | None = None
    rounding: tuple[str, ...] | None = None
    small_first_block: Block | None = None
    its_spec: BlockSpec | None = None
    remembered: dict[Any, Any] = field(default_factory=dict)


class Runner:
    def __init__(self, reader: Reader, call: _Call, role: str = "training") -> None:
        self.reader, self._call, self._role = reader, call, role
        self.spec = BlockSpec(reader.names, reader.drops_missing, "numbers")
        self._counts = _Counts()

    @property
    def passes(self) -> int:
        return self._call.passes

    @property
    def missing(self) -> int:
        return self._counts.missing

    @property
    def targets(self) -> int:
        """The columns of a block's y."""
        classes = self.spec.classes
        return self.reader.targets if classes is None or len(classes) <= 2 else len(classes)

    @property
    def weighted(self) -> bool:
        """Whether rows have weights, of their own or of their class."""
        return self.reader.weighted or hasattr(self.spec, "class_weight")

    def with_spec(self, kind: type[BlockSpec] | None = None, **changes: Any) -> "Runner":
        """The same data, as another kind of block."""
        runner = copy.copy(self)
        runner.spec = (kind or type(self.spec))(**{**vars(self.spec), **changes})
        return runner

    def on(self, reader: Reader, role: str = "") -> "Runner":
        """The same rows, read in another way. `role` tells such ways apart in a checkpoint."""
        return Runner(reader, self._call, self._role + role).with_spec(type(self.spec))

    def beside(self, reader: Reader) -> "Runner":
        """Validation data for the same call, with its targets seen in the same way."""
        runner = Runner(reader, self._call, "validation")
        same = self.with_spec(names=reader.names, drops_missing=reader.drops_missing, subset=None)
        runner.spec = same.spec
        return runner

    def rows(self) -> int:
        """The rows that are not missing, counted by a read of their own if nothing has yet."""
        if self._counts.rows is None:
            if isinstance(self.reader, PartitionedReader):
                self._counts.rows = self._starts(self.reader)[-1]
            else:
                self._counts.rows = engines.count_rows(self.reader, self.spec)
        return self._counts.rows

    def only_block(self) -> Block | None:
        """All rows, if they are few, dense and local. A pass has kept them, unless it resumed."""
        reader, counts = self.reader, self._counts
        if reader.sparse or isinstance(reader, PartitionedReader) or self.rows() > _FEW_ROWS:
            return None
        if counts.small_first_block is None:
            next(self.visits())(self._keep_if_small)
        block = counts.small_first_block
        return block if block is not None and block.stop == self.rows() else None

    def _keep_if_small(self, block: Block) -> None:
        if block.start == 0 and block.stop <= _FEW_ROWS and self.spec.subset is None:
            self._counts.small_first_block, self._counts.its_spec = block, self.spec

    def head(self, rows: int) -> Block | None:
        """The first rows, where they are at hand without asking a cluster or a user's object."""
        reader = self.reader
        at_hand = reader.paths or (isinstance(reader, ArrayReader) and reader.in_memory)
        if not at_hand or isinstance(reader, PartitionedReader):
            return None
        piece = next(iter(CompletePieces(reader.read(rows), self.spec, rows)), None)
        return None if piece is None else self.spec.block(piece, 0)

    def array_block(self) -> Block | None:
        """All rows of a small array, unless passes are stored or shown. They are checked once."""
        reader, counts, call = self.reader, self._counts, self._call
        if type(reader) is not ArrayReader or not 0 < reader.length <= _FEW_ROWS:
            return None
        if call.checkpoint or call.progress.is_due or self.spec.subset is not None:
            return None
        if reader.sparse or reader.drops_missing or not reader.in_memory:
            return None
        block = counts.small_first_block if counts.its_spec is self.spec else None
        if block is None or block.stop < reader.length:
            block = self.spec.block(reader.take(slice(0, reader.length)), 0)
            counts.small_first_block, counts.its_spec, counts.rows = block, self.spec, reader.length
        return block

    def count_passes(self, count: int) -> None:
        """Those that a kernel has taken over the `array_block` by itself."""
        self._call.passes += count

    def _is_one_block(self, job: Job[Any]) -> bool:
        rows = self.reader.length or 0
        return rows <= LEAST_ROWS or rows <= engines.rows_for_job(self.reader, job, self.spec)

    def remembered(self, function: Callable[["Runner"], State], result: type) -> State:
        """A fact about these rows, found once however many fits share them or resume."""
        if function not in (known := self._counts.remembered):
            checkpoint, key = self._call.checkpoint, function.__name__
            stack = checkpoint and checkpoint.recall(key, result)[0]
            known[function] = stack[0][1].state if stack else function(self)
            if checkpoint and not stack:
                checkpoint.record(key, [(1, Tally(known[function]))], finished=True)
        return known[function]

    def _starts(self, reader: PartitionedReader) -> list[int]:
        if self._counts.starts is None:
            lengths = engines.partition_lengths(reader, self.spec)
            self._counts.starts = [0, *itertools.accumulate(lengths)]
        return self._counts.starts

    def check_rounding(self, low: Array, high: Array) -> None:
        """Warn, once, of integers that float64 blurs within these ranges of X's and y's columns."""
        if self._counts.rounding is None:
            self._counts.rounding = warn_if_rounded(self.reader, low, high)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those that were raised about the data itself."""
        return self._counts.rounding or ()

    def visits(self) -> Iterator[engines.Visit]:
        """The blocks one after another, for work that cannot be merged."""
        if isinstance(self.reader, PartitionedReader):
            return engines.dask_visits(self.reader, self.spec, self._starts(self.reader))
        return engines.local_visits(self.reader, self.spec)

    def run(self, job: Job[State]) -> State:
        call, reader = self._call, self.reader
        reader = reader.compressed() if reader.sparse and job.takes_csr else reader
        call.passes += 1
        if self._is_one_block(job) and (block := self.array_block()) is not None:
            return job.step(block)
        key, stack, finished = "", Stack(), False
        if call.checkpoint:
            # Part of a pass is of use only with the same blocks, which a later release may change.
            blocks = engines.rows_for_job(reader, job, self.spec)
            version = (job.version,) * (job.version > 1)  # Keys of version 1 hold no number.
            key = digest((self._role, job, self.spec, blocks, *version))[:32]
            stack, finished = call.checkpoint.recall(key, job.result)
        tree = MergeTree(functools.partial(merge_tallies, job), stack)
        if not finished:
            self._complete(job, reader, tree, key)
        total: Tally = tree.total()
        if call.checkpoint and not finished:
            call.checkpoint.record(key, [(tree.leaves, total)], finished=True)
        self._counts.rows, self._counts.missing = total.rows, total.missing
        if total.state is None:
            reason = f": all {total.missing} have a missing value" if total.missing else ""
            reason = " with a weight above 0" if total.rows else reason
            raise ValueError(f"The data has no rows{reason}. At least one is needed.")
        return total.state

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """On the call's threads, for work too short to show or to store."""
        return list(ordered_map(function, items, self._call.threads))

    def execute(self, tasks: Sequence[Any], version: int) -> list[Any]:
        """Work on rows in memory, with the threads, the progress bar and the checkpoint of a pass.

        Like a job, a task is a dataclass with a `label` and a `result`. It has a method `run`.
        """
        call, results = self._call, {}
        keys = [digest((task, version))[:32] if call.checkpoint else "" for task in tasks]
        for n, task in enumerate(tasks):
            if call.checkpoint and (stack := call.checkpoint.recall(keys[n], task.result)[0]):
                results[n] = stack[0][1].state
        waiting = [n for n in range(len(tasks)) if n not in results]
        call.progress.begin(tasks[0].label.partition(",")[0], len(waiting), "tasks")
        with closing(ordered_map(lambda n: tasks[n].run(), waiting, call.threads)) as done:
            for n, result in zip(waiting, done, strict=True):
                results[n] = result
                call.progress.advance(1)
                if call.checkpoint:
                    call.checkpoint.record(keys[n], [(1, Tally(result))], finished=True)
        return [results[n] for n in range(len(tasks))]

    def _complete(self, job: Job[Any], reader: Reader, tree: MergeTree, key: str) -> None:
        call = self._call
        call.progress.begin(f"pass {call.passes}: {job.label}", self._counts.rows or reader.length)
        call.progress.advance(sum(tally.rows for _, tally in tree.stack))
        if isinstance(reader, PartitionedReader):
            free = reader.lengths is not None and not reader.drops_missing
            placed = free or job.uses_positions or self.spec.subset is not None
            starts = self._starts(reader) if placed else None
            waves = call.checkpoint is not None
            leaves = engines.dask_leaves(job, reader, self.spec, starts, tree.leaves, waves)
        else:
            leaves = engines.local_leaves(
                job, reader, self.spec, call.threads, tree.leaves, see=self._keep_if_small
            )
        with closing(leaves):
            for count, tally in leaves:
                tree.add(tally, count)
                if tally.state is not None:
                    job.observe(tally.state)
                call.progress.advance(tally.rows)
                # The closing leaf only counts missing rows, which a resumed read counts again.
                if call.checkpoint and count:
                    call.checkpoint.record(key, tree.stack)


def serial_runner(reader: Reader, execution: Execution) -> Runner | None:
    """For work too small for threads, ours or those of BLAS. None if it is shown or stored."""
    if execution.progress or execution.checkpoint is not None:
        return None
    thread_count(1 if execution.threads is None else execution.threads)
    non_negative("checkpoint_every", execution.checkpoint_every)
    return Runner(reader, _Call(1, Progress(False), None))


@contextmanager
def running(
    reader: Reader, execution: Execution, options: Mapping[str, Any] | None = None
) -> Iterator[Runner]:
    """The runner of one public call. `options` are all that its result depends on."""
    threads = thread_count(execution.threads)
    every = non_negative("checkpoint_every", execution.checkpoint_every)
    checkpoint = None
    if execution.checkpoint is not None:
        checkpoint = Checkpoint(execution.checkpoint, every, reader.fingerprint(), options or {})
    with closing(Progress(execution.progress)) as progress, serial_blas():
        try:
            yield Runner(reader, _Call(threads, progress, checkpoint))
        except BaseException as error:
            if checkpoint:
                checkpoint.abandon(error)
            raise
    if checkpoint:
        checkpoint.finish()
