"""Horner's rule over a tree of terms, as a `Program`: one multiply-add a term, and no Φ.

A partial product's value is its weight, plus each child's factor times that child's value. The
root's is w·Φ(x). The slots hold the inputs, then the other factors, and then what the steps need.
"""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nltfast._algebra.terms import Terms
from nltfast._kernels.arguments import (
    ADD,
    CHECK,
    CONSTANTS,
    END,
    FINITE,
    JOIN,
    ONE,
    START,
    STORE,
    TIMES,
    ZERO,
    Coordinates,
    Program,
)
from nltfast._support.arrays import Array, frozen, may_overflow

Step = tuple[int, int, int]


class Limits(NamedTuple):
    """Within which rows are ordinary: for each input, and ±1 for the polynomial `guard`."""

    lowest: Array
    highest: Array
    guard: Array


def value_program(terms: Terms, coordinates: Coordinates, limits: Limits | None = None) -> Program:
    """With `limits` it finds a fault in a row beyond them, or with a value that is not finite."""
    nodes, result = len(coordinates.node) // terms.d, terms.d + len(coordinates.node)
    steps, slots = _value_steps(terms, nodes, limits is not None)
    setup = _Setup(coordinates)
    if limits:
        setup.check_inputs(limits.lowest, limits.highest)
    setup.make_factors()
    if limits and limits.guard.any():
        used = np.flatnonzero(limits.guard)
        tree = _Tree(terms.subset(used), nodes, setup.keep(*limits.guard[used]))
        setup.steps += [*tree.value(), (CHECK, result, setup.keep(-1.0, 1.0))]
        slots = max(slots, tree.slots)
    return setup.program(steps, np.array([result]), slots)


def slope_program(terms: Terms, coordinates: Coordinates) -> Program:
    """The derivative by each factor."""
    factors, setup = terms.d + len(coordinates.node), _Setup(coordinates)
    setup.make_factors()
    steps, slots = _slope_steps(terms, len(coordinates.node) // terms.d)
    return setup.program(steps, factors + np.arange(factors), slots)


def factor_numbers(terms: Terms, nodes: int) -> Array:
    """For each partial product, the factor that it has more than its parent."""
    _, first, run, _ = terms.ancestry
    return terms.d + first * nodes + run - 1 if nodes else first


@functools.lru_cache(maxsize=64)
def _value_steps(terms: Terms, nodes: int, checks: bool) -> tuple[Array, int]:
    tree = _Tree(terms, nodes)
    check = [(CHECK, tree.factors, FINITE)] if checks else []
    return _table(itertools.chain(tree.value(), check)), tree.slots


@functools.lru_cache(maxsize=8)
def _slope_steps(terms: Terms, nodes: int) -> tuple[Array, int]:
    tree = _Tree(terms, nodes)
    return _table(tree.slopes()), tree.slots


def _table(steps: Iterable[Step]) -> Array:
    return frozen(np.fromiter(itertools.chain(steps, [(END, 0, 0)]), (np.int32, 3)))


class _Setup:
    def __init__(self, coordinates: Coordinates) -> None:
        self._coordinates, self._numbers = coordinates, list(CONSTANTS)
        self.steps: list[Step] = []

    def keep(self, *numbers: float) -> int:
        """Returns the place of the first."""
        self._numbers += numbers
        return len(self._numbers) - len(numbers)

    @may_overflow
    def check_inputs(self, lowest: Array, highest: Array) -> None:
        """Rounding keeps the order of numbers, so the limits are centred like the inputs."""
        centre, gain = self._coordinates[:2]
        centred = (np.array([lowest, np.nextafter(highest, np.inf)]) - centre) * gain
        for j, ends in enumerate(np.nan_to_num(centred).T.tolist()):
            self.steps.append((CHECK, j, self.keep(*ends)))

    def make_factors(self) -> None:
        centre, _, mix, node_input, node = self._coordinates
        # The last input first, since each is mixed from those above it.
        for j in reversed(range(len(mix))):
            products = [(ADD, i, self.keep(mix[j, i])) for i in range(j + 1)]
            self.steps += [(START, ZERO, 0), *products, (STORE, j, 0)]
        for slot, (j, at) in enumerate(zip(node_input, node, strict=True), len(centre)):
            self.steps += [(START, self.keep(-at), 0), (ADD, j, ONE), (STORE, slot, 0)]

    def program(self, steps: Array, results: Array, slots: int) -> Program:
        tables = frozen(self._numbers), _table(self.steps), steps, frozen(results, np.int32)
        return Program(*self._coordinates[:2], *tables, slots)


class _Tree:
    def __init__(self, terms: Terms, nodes: int, first_weight: int = len(CONSTANTS)) -> None:
        self._parent, self._first, self._run, partials = (each.tolist() for each in terms.ancestry)
        self._factor = factor_numbers(terms, nodes).tolist()
        self._weight = [ZERO] * len(self._parent)
        for term, partial in enumerate(partials):
            self._weight[partial] = first_weight + term
        self.factors = terms.d * (1 + nodes)
        self.slots = self.factors
        """How many the steps so far have used."""

    def value(self) -> Iterator[Step]:
        """Into the first slot after the factors."""
        yield from self._powers()
        stack = self.slots = max(self.slots, self.factors + 1)
        for partial, depth, leaves in self._walk():
            self.slots = max(self.slots, stack + depth)
            if leaves is None:
                yield JOIN, self._factor[partial], stack + depth - 1
                continue
            if depth:
                yield STORE, stack + depth - 1, 0
            yield from self._sum(partial, leaves)
        yield STORE, self.factors, 0

    def slopes(self) -> Iterator[Step]:
        """Into as many slots after the factors. Each child adds its value times its parent.

        Two slots for each depth hold the partial product there, and its value so far.
        """
        sums, stack = self.factors, 2 * self.factors
        yield START, ZERO, 0
        yield from ((STORE, slot, 0) for slot in range(sums, stack))
        for partial, depth, leaves in self._walk():
            factor = self._factor[partial]
            product = stack + 2 * depth
            value = stack + 2 * depth + 1
            self.slots = max(self.slots, value + 1)
            if leaves is None:
                for times, into in (product - 2, sums + factor), (factor, value - 2):
                    yield from [(START, ONE, 0), (TIMES, value, 0)]
                    yield from [(JOIN, times, into), (STORE, into, 0)]
                continue
            yield START, ONE, 0
            if depth:
                yield from [(TIMES, product - 2, 0), (TIMES, factor, 0)]
            yield STORE, product, 0
            for leaf in leaves:
                into = sums + self._factor[leaf]
                yield from [(START, self._weight[leaf], 0), (JOIN, product, into), (STORE, into, 0)]
            yield from [*self._sum(partial, leaves), (STORE, value, 0)]

    def _sum(self, partial: int, leaves: list[int]) -> Iterator[Step]:
        yield START, self._weight[partial], 0
        for leaf in leaves:
            if self._weight[leaf] != ZERO:
                yield ADD, self._factor[leaf], self._weight[leaf]

    def _powers(self) -> Iterator[Step]:
        """A term's first input is its lowest, so the tree ends in chains of powers of input 0.

        With those powers as factors, the terms of a chain become leaves, which need no stack.
        """
        powers: list[int] = []
        yield START, ONE, 0
        for partial, (first, run) in enumerate(zip(self._first, self._run, strict=True)):
            if first > 0:
                continue
            if run > len(powers):
                powers.append(self.factors + len(powers) if powers else self._factor[partial])
                yield from [(TIMES, self._factor[partial], 0), (STORE, powers[-1], 0)]
            if run > 1:
                self._parent[partial] = self._parent[self._parent[partial]]
            self._factor[partial] = powers[run - 1]
        self.slots += len(powers)

    def _walk(self) -> Iterator[tuple[int, int, list[int] | None]]:
        """Each parent and its depth: with its leaves on the way down, and None on the way up."""
        children = collections.defaultdict(list)
        for partial in range(1, len(self._parent)):
            children[self._parent[partial]].append(partial)
        pending = [(0, 0, True)]
        while pending:
            partial, depth, is_new = pending.pop()
            if not is_new:
                yield partial, depth, None
                continue
            own = children[partial]
            yield partial, depth, [child for child in own if child not in children]
            for child in filter(children.__contains__, own):
                pending += [(child, depth + 1, False), (child, depth + 1, True)]
