"""The perceptron's path, which does not depend on the pocket and so can run ahead of it."""

import functools
from collections.abc import Iterator

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._design.design import Design
from nltfast._design.perceptron import HardestRows
from nltfast._passes.runner import Runner
from nltfast._passes.sample import SampleRows
from nltfast._sources.arrays import ArrayReader
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

BATCH = 128
_BUFFER_BYTES = 8 << 20
_FIRST_DRAW, _LARGEST_DRAW_BYTES = 512, 4 << 20


def _steps(basis: Basis, X: Array, y: Array, w: Array, most: int = BATCH) -> tuple[Array, int]:
    return _kernels.perceptron_steps(X, y, basis.coordinates, basis.tree, basis.program, w, most)


def _steps_from(basis: Basis, w: Array, first: int, block: Block) -> tuple[Array, int, int]:
    return *_steps(basis, block.X[first:], block.y[first:, 0], w), len(block.X)


def cyclic_path(design: Design, w: Array) -> Iterator[Array]:
    """Each iterate after w. The path ends once a round of the rows finds no mistake."""
    runner, basis, moved = design.runner, design.basis, True
    while moved:
        moved = False
        for visit in runner.visits():
            first, rows = 0, 1
            while first < rows:
                made = visit(functools.partial(_steps_from, basis, w, first))
                if made is None:
                    break
                iterates, used, rows = made
                first += used
                for w in iterates:
                    moved = True
                    yield w


def random_path(design: Design, w: Array, seed: int) -> Iterator[Array]:
    """The same in random order: the first mistake among uniform draws is a uniform mistake."""
    basis, rows = design.basis, design.marginals.rows
    random, pool = np.random.default_rng(seed), _Pool(design.runner, rows, seed)
    largest = max(_FIRST_DRAW, min(rows, _LARGEST_DRAW_BYTES // (8 * basis.terms.d)))
    draws = _FIRST_DRAW
    while True:
        iterates = _steps(basis, *pool.draw(random, draws), w)[0]
        if not len(iterates) and draws >= largest:
            # Mistakes are so rare that a pass finds them sooner, or shows that none is left.
            X, y = pool.hardest(basis, w)
            order = random.permutation(len(y))
            iterates = _steps(basis, X[order], y[order], w, 1)[0]
            if not len(iterates):
                return
        if len(iterates) < 8:
            draws = min(4 * draws, largest)
        elif len(iterates) == BATCH:
            draws = max(draws // 4, _FIRST_DRAW)
        for w in iterates:
            yield w


class _Pool:
    """The rows that are drawn from: all of them where that is possible, or else a mixed buffer."""

    def __init__(self, runner: Runner, rows: int, seed: int) -> None:
        self._runner, reader = runner, runner.reader
        self._share = min(1.0, _BUFFER_BYTES / (8 * (reader.width + 1) * rows))
        whole = isinstance(reader, ArrayReader) and reader.in_memory and reader.length == rows
        self._buffer = None
        if self._share == 1 or not whole:
            self._buffer = runner.run(SampleRows(self._share, seed))

    def draw(self, random: np.random.Generator, count: int) -> tuple[Array, Array]:
        if self._buffer is not None:
            picks = random.integers(len(self._buffer.y), size=count)
            return self._buffer.X.take(picks, axis=0), self._buffer.y.take(picks)
        reader = self._runner.reader
        assert isinstance(reader, ArrayReader)
        block = self._runner.spec.block(reader.take(random.integers(reader.length, size=count)), 0)
        assert block is not None
        return block.X, block.y[:, 0]

    def hardest(self, basis: Basis, w: Array) -> tuple[Array, Array]:
        """Rows that hold mistakes if any are left. A partial buffer takes them as its own."""
        partial = self._buffer is not None and self._share < 1
        rows = self._runner.run(HardestRows(self._share if partial else 0.0, basis, w))
        if partial and len(rows.y):
            self._buffer = rows
        return rows.X, rows.y[:, 0]
