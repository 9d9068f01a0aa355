"""The runner of one call, which takes a job over all rows and gives its result."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nltfast._passes.checkpoint import Checkpoint, Stack, digest
from nltfast._passes.engines import FEW_ROWS, Dask, Threads, Visit, is_in_memory, reading_for
from nltfast._passes.job import LEAST_ROWS, Job, MergeTree, State, Tally, merge_tallies
from nltfast._passes.progress import Progress
from nltfast._passes.subsample import Subsample
from nltfast._passes.threads import Item, Workers, ordered_map, thread_count
from nltfast._sources.arrays import ArrayReader
from nltfast._sources.blocks import Block, BlockSpec, CompletePieces
from nltfast._sources.reader import Reader
from nltfast._sources.rounding import warn_if_rounded
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.blas import serial_blas
from nltfast._support.errors import non_negative
from nltfast._support.memory import refusing_too_much

CHECKPOINT_SECONDS = 30.0


class Execution(NamedTuple):
    """The options that say how a call runs, and have no say in its result."""

    threads: int | None = None
    progress: bool | None = None
    checkpoint: PathLike | None = None
    checkpoint_every: float = CHECKPOINT_SECONDS


@dataclass
class _Call:
    workers: Workers
    progress: Progress
    checkpoint: Checkpoint | None
    passes: int = 0


@dataclass
class _Known:
    """What has been found of a reader's rows, whatever the spec."""

    counts: Tally | None = None
    subsample: Subsample | None = None
    X_is_sound: bool = False
    """Whether a pass has checked all of X, which lies in memory and so needs no more checks."""
    rounding: tuple[str, ...] | None = None
    remembered: dict[Any, Any] = field(default_factory=dict)


class Runner:
    def __init__(self, reader: Reader, call: _Call, purpose: str = "training") -> None:
        self.reader, self._call, self._purpose = reader, call, purpose
        self.spec = BlockSpec(reader.names, reader.drops_missing, "numbers")
        partitions, self._known = reader.partitions, _Known()
        self._engine = Dask(partitions) if partitions else Threads(reader, call.workers)

    @property
    def passes(self) -> int:
        return self._call.passes

    @property
    def missing(self) -> int:
        """The rows that were dropped for a gap."""
        return self._counts().missing if self.spec.drops_rows else 0

    def rows(self) -> int:
        """The others."""
        return self._counts().rows

    def _counts(self) -> Tally:
        if self._known.counts is None:
            self._known.counts = self._engine.count(self.spec)
        return self._known.counts

    @property
    def targets(self) -> int:
        """The columns of a block's y."""
        classes = self.spec.classes
        return self.reader.targets if classes is None or len(classes) <= 2 else len(classes)

    @property
    def weighted(self) -> bool:
        """Whether rows have weights, of their own or of their class."""
        return self.reader.weighted or hasattr(self.spec, "class_weight")

    @property
    def has_offsets(self) -> bool:
        """Whether blocks have any."""
        return self.reader.has_offset and not self.spec.subtracts_offset

    def with_spec(self, kind: type[BlockSpec] | None = None, **changes: Any) -> "Runner":
        """The same data, as another kind of block."""
        runner = copy.copy(self)
        runner.spec = (kind or type(self.spec))(**{**vars(self.spec), **changes})
        return runner

    def on(self, reader: Reader, role: str = "") -> "Runner":
        """The same rows, read in another way. `role` tells such ways apart in a checkpoint."""
        return Runner(reader, self._call, self._purpose + role).with_spec(type(self.spec))

    def beside(self, reader: Reader) -> "Runner":
        """Validation data for the same call, with its targets seen in the same way."""
        runner = Runner(reader, self._call, "validation")
        same = self.with_spec(names=reader.names, drops_missing=reader.drops_missing, subset=None)
        runner.spec = same.spec
        return runner

    def only_block(self) -> Block | None:
        """All rows, if they are few, dense and in this process."""
        if self.reader.sparse or self.reader.partitions or self.rows() > FEW_ROWS:
            return None
        if self._engine.small is None:  # The passes came from a checkpoint.
            next(self.visits())
        small = self._engine.small
        return small[1] if small and small[1].stop == self.rows() else None

    def subsample(self) -> Subsample | None:
        """Rows from all over the data, unless they are sparse or very wide."""
        if self._known.subsample is None:
            block = self._array_block()
            self._known.subsample = block and Subsample.of(block, None)
        return self._known.subsample

    def head(self, rows: int) -> Block | None:
        """The first rows, where they are at hand without asking a cluster or a user's object."""
        if self.reader.partitions or not (self.reader.paths or is_in_memory(self.reader)):
            return None
        piece = next(iter(CompletePieces(self.reader.read(rows), self.spec, rows)), None)
        return piece and self.spec.block(piece, 0)

    def array_block(self) -> Block | None:
        """All rows of a small array in memory, unless passes are stored or shown."""
        return None if self._call.checkpoint or self._call.progress.is_due else self._array_block()

    def _array_block(self) -> Block | None:
        """The rows are checked only once."""
        reader, spec, small = self.reader, self.spec, self._engine.small
        if type(reader) is not ArrayReader or not 0 < reader.length <= FEW_ROWS:
            return None
        if reader.sparse or reader.drops_missing or not reader.in_memory or spec.subset:
            return None
        if small and small[0] is spec and small[1].stop == reader.length:
            return small[1]
        block = spec.block(reader.take(slice(0, reader.length)), 0)
        self._engine.small = (spec, block) if block else small
        return block

    def count_passes(self, count: int) -> None:
        """Those that a kernel has taken over the `array_block` by itself."""
        self._call.passes += count

    def remembered(self, function: Callable[["Runner"], State], result: type) -> State:
        """A fact about these rows, found once however many fits share them or resume."""
        known, name = self._known.remembered, function.__name__
        if name not in known:
            known[name] = self.stored(name, lambda: function(self), result)
        return known[name]

    def check_rounding(self, low: Array, high: Array) -> None:
        """Warn, once, of integers that float64 blurs within these ranges of X's and y's columns."""
        if self._known.rounding is None:
            self._known.rounding = warn_if_rounded(self.reader, low, high)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those that were raised about the data itself."""
        return self._known.rounding or ()

    def visits(self) -> Iterator[Visit]:
        """For work that cannot be merged."""
        return self._engine.visits(self.spec)

    def run(self, job: Job[State]) -> State:
        self._call.passes += 1
        rows = self.reader.length or 0
        if rows <= LEAST_ROWS or rows <= reading_for(job, self.reader, self.spec)[1]:
            block = self.array_block()
            if block is not None:
                return job.step(block)
        total = self._total(job)
        self._known.counts = total._replace(state=None, subsample=None)
        self._known.subsample = self._known.subsample or total.subsample
        if total.state is None:
            reason = f": all {total.missing} have a missing value" if total.missing else ""
            reason = " with a weight above 0" if total.rows else reason
            raise ValueError(f"The data has no rows{reason}. At least one is needed.")
        return total.state

    def _total(self, job: Job[Any]) -> Tally:
        checkpoint, progress = self._call.checkpoint, self._call.progress
        key, stack, finished = "", Stack(), False
        if checkpoint:
            # Part of a pass is of use only with the same blocks, which a later release may change.
            blocks = reading_for(job, self.reader, self.spec)[1], FEW_ROWS
            key = digest((self._purpose, job, job.version, self.spec, blocks))[:32]
            stack, finished = checkpoint.recall(key, job.result)
        tree = MergeTree(functools.partial(merge_tallies, job), stack)
        if finished:
            return tree.total()
        rows = self._known.counts.rows if self._known.counts else self.reader.length
        progress.begin(f"pass {self.passes}: {job.label}", rows)
        progress.advance(sum(tally.rows for _, tally in stack))
        # A pass over the labels leaves X unchecked.
        sees_all = not (self.spec.subset or self.spec.target in ("labels", "none"))
        subsamples = sees_all and self._known.subsample is None
        spec = replace(self.spec, checks_X=False) if self._known.X_is_sound else self.spec
        leaves = self._engine.leaves(job, spec, tree.leaves, bool(checkpoint), subsamples)
        with closing(leaves):
            for count, tally in leaves:
                tree.add(tally, count)
                if tally.state is not None:
                    job.observe(tally.state)
                progress.advance(tally.rows)
                # The closing leaf only counts missing rows, which a resumed read counts again.
                if checkpoint and count:
                    checkpoint.record(key, tree.stack)
        total: Tally = tree.total()
        self._known.X_is_sound |= sees_all and is_in_memory(self.reader)
        if checkpoint:
            checkpoint.record(key, [(tree.leaves, total)], finished=True)
        return total

    def stored(self, identity: Any, compute: Callable[[], State], result: type) -> State:
        """Work that a checkpoint keeps whole. `identity` says all that the result depends on."""
        checkpoint = self._call.checkpoint
        if checkpoint is None:
            return compute()
        key = digest(identity)[:32]
        stack, finished = checkpoint.recall(key, result)
        if not finished:
            stack = [(1, Tally(compute()))]
            checkpoint.record(key, stack, finished=True)
        return stack[0][1].state

    def each(
        self, function: Callable[[Item], State], items: Sequence[Item], label: str = ""
    ) -> list[State]:
        """Work on what is in memory, on the call's threads. A `label` shows its progress."""
        progress, results = self._call.progress if label else Progress(False), []
        progress.begin(label, len(items), "tasks")
        with closing(ordered_map(function, items, self._call.workers)) as done:
            for result in done:
                results.append(result)
                progress.advance(1)
        return results


def serial_runner(reader: Reader, execution: Execution) -> Runner | None:
    """For work too small for threads, ours or those of BLAS. None if it is shown or stored."""
    if execution.progress or execution.checkpoint is not None:
        return None
    thread_count(1 if execution.threads is None else execution.threads)
    non_negative("checkpoint_every", execution.checkpoint_every)
    return Runner(reader, _Call(Workers(1), Progress(False), None))


@contextmanager
def running(
    reader: Reader, execution: Execution, options: Mapping[str, Any] | None = None
) -> Iterator[Runner]:
    """The runner of one public call. `options` are all that its result depends on."""
    threads = thread_count(execution.threads)
    every = non_negative("checkpoint_every", execution.checkpoint_every)
    checkpoint = None
    if execution.checkpoint is not None:
        data = reader.fingerprint()
        if reader.date_formats:
            data["date_format"] = repr(reader.date_formats)
        checkpoint = Checkpoint(execution.checkpoint, every, data, options or {})
    with (
        closing(Progress(execution.progress)) as progress,
        serial_blas(),
        closing(Workers(threads)) as workers,
        refusing_too_much(),
    ):
        try:
            yield Runner(reader, _Call(workers, progress, checkpoint))
        except BaseException as error:
            if checkpoint:
                checkpoint.abandon(error)
            raise
    if checkpoint:
        checkpoint.finish()
