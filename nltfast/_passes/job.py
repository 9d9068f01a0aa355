"""A pass over the data is a step on each block and a merge of two results, whatever runs it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from nltfast._passes.subsample import Subsample, joined
from nltfast._sources.arrays import CsrReader
from nltfast._sources.blocks import Block
from nltfast._sources.reader import Reader
from nltfast._support.arrays import may_overflow

State = TypeVar("State")

# A block costs about half a millisecond of Python, so it should take several to compute.
_BLOCK_BYTES = 10 << 20
_BLOCK_WORK = 300_000_000
LEAST_ROWS = 256


def block_rows(reader: Reader, cost: int = 1, outputs: int = 0) -> int:
    """It depends on the work alone, so that threads never change the bits."""
    if isinstance(reader, CsrReader):
        # Few and equal blocks: the result of one is as large as the `cost` of a dense row.
        blocks = max(1, reader.length // max(cost // 160, reader.width // 10, 4096))
        return max(1, -(-reader.length // blocks))
    row_bytes = 8 * (reader.width + reader.targets + outputs)
    rows = min(max(_BLOCK_WORK // max(cost, 1), 4096), max(_BLOCK_BYTES // row_bytes, LEAST_ROWS))
    return rows // LEAST_ROWS * LEAST_ROWS


class Job(ABC, Generic[State]):
    """A dataclass whose fields say all that its result depends on.

    The result is an array, or a named tuple of results, so that a checkpoint can store it.
    """

    result: ClassVar[type] = np.ndarray
    label: ClassVar[str]
    version: ClassVar[int] = 1
    """Of the arithmetic. Raise it with any change to the result, in a kernel too."""

    @property
    @abstractmethod
    def cost(self) -> int:
        """Multiply-adds for each row, roughly."""

    @property
    def outputs(self) -> int:
        """How many numbers a step holds for each row."""
        return 0

    @property
    def takes_csr(self) -> bool:
        """Whether a step can work on `CsrRows`, so that a sparse X need not be made dense."""
        return False

    @property
    def uses_positions(self) -> bool:
        return getattr(self, "folds", None) is not None

    @abstractmethod
    def step(self, block: Block) -> State: ...

    @may_overflow
    def merge(self, a: Any, b: Any) -> State:
        """By default, results add."""
        return self.result(*map(np.add, a, b)) if isinstance(a, tuple) else a + b

    def observe(self, state: State) -> None:
        """See a result that is done, to save work on later blocks without changing the answer."""


class Tally(NamedTuple):
    """A result (None for no rows), with the rows read for it and those left out as missing."""

    state: Any = None
    rows: int = 0
    missing: int = 0
    subsample: Subsample | None = None

    def counted_with(self, other: "Tally", state: Any = None) -> "Tally":
        return Tally(state, self.rows + other.rows, self.missing + other.missing)


def merge_tallies(job: Job[Any], a: Tally, b: Tally) -> Tally:
    if a.state is None or b.state is None:
        state = b.state if a.state is None else a.state
    else:
        state = job.merge(a.state, b.state)
    return a.counted_with(b, state)._replace(subsample=joined(a.subsample, b.subsample))


class MergeTree:
    """Merges leaves pairwise as they come: one fixed tree, in memory that grows as log N."""

    def __init__(self, merge: Any, stack: list[tuple[int, Any]] | None = None) -> None:
        self._merge = merge
        self.stack = stack or []

    @property
    def leaves(self) -> int:
        return sum(size for size, _ in self.stack)

    def add(self, result: Any, leaves: int = 1) -> None:
        while self.stack and self.stack[-1][0] == leaves:
            result, leaves = self._merge(self.stack.pop()[1], result), 2 * leaves
        self.stack.append((leaves, result))

    def total(self) -> Any:
        total = self.stack[-1][1] if self.stack else Tally()
        for _, earlier in reversed(self.stack[:-1]):
            total = self._merge(earlier, total)
        return total
