"""The tables that steer the kernels, so that one compilation serves every d and Q."""

import sys
from typing import Annotated, NamedTuple

import numpy as np

from nltfast._support.arrays import Array, frozen

# An annotation gives the one type that a kernel is compiled for: dtype, dimensions, writable.
Floats = Annotated[Array, "float64", 1, False]
Matrix = Annotated[Array, "float64", 2, False]
Indices = Annotated[Array, "int32", 1, False]
IndexTable = Annotated[Array, "int32", 2, False]
Longs = Annotated[Array, "int64", 1, False]
OutLongs = Annotated[Array, "int64", 1, True]
OutFloats = Annotated[Array, "float64", 1, True]
OutMatrix = Annotated[Array, "float64", 2, True]
Singles = Annotated[Array, "float32", 2, False]
OutSingles = Annotated[Array, "float32", 2, True]

# Twelve sums and four operands fill the sixteen registers of AVX2.
LEFT, RIGHT = 3, 4
# The kernel of levels adds this many neighbouring sums at once.
LEVEL_RUN = 8

# The steps of a `Program`, which are rows (operation, i, j). They work on an accumulator a:
#   START   a = numbers[i]
#   ADD     a += slots[i]·numbers[j]
#   TIMES   a *= slots[i]
#   JOIN    a = a·slots[i] + slots[j]
#   STORE   slots[i] = a
#   CHECK   note a fault unless numbers[j] <= slots[i] < numbers[j + 1]
START, ADD, TIMES, JOIN, STORE, CHECK, END = range(7)
# All lists of numbers begin with these.
CONSTANTS = (0.0, 1.0, -sys.float_info.max, sys.float_info.max)
ZERO, ONE, FINITE = range(3)


class Coordinates(NamedTuple):
    """How a row x becomes the factors that terms are multiplied from.

    The first d factors are v = mix @ ((x - centre) * gain), where `mix` is lower triangular, or
    empty for none. Factor d + i is v[node_input[i]] - node[i].
    """

    centre: Floats
    gain: Floats
    mix: Matrix
    node_input: Indices
    node: Floats


_NO_MIX_OR_NODES = frozen(np.empty((0, 0))), frozen([], np.int32), frozen([])


def plain_coordinates(centre: Array, gain: Array) -> Coordinates:
    return Coordinates(frozen(centre), frozen(gain), *_NO_MIX_OR_NODES)


class Tree(NamedTuple):
    """Partial product i is number parent[i] times a factor, and 0 is 1. Some are the `terms`."""

    parent: Indices
    factor: Indices
    terms: Indices

    @classmethod
    def of(cls, *indices: Array) -> "Tree":
        """Inside a named tuple, Numba wants just the declared type: read-only int32."""
        return cls(*(frozen(each, np.int32) for each in indices))


class TileLayout(NamedTuple):
    """A tile of the factors, the targets, a root, and the products tile[parent] * tile[factor].

    Each row of `blocks` names LEFT and then RIGHT of all those, whose products are to be summed.
    """

    parent: Indices
    factor: Indices
    blocks: IndexTable


class LevelLayout(NamedTuple):
    """Each cell, and each pair of cells, has a run of sums: one for each of the first monomials.

    children[k, j] is cell k times the earlier level j, or -1. Monomial k is monomial parent[k]
    times the input factor[k]. The pairs are in the order of a lower triangle.
    """

    levels: Indices
    children: IndexTable
    parent: Indices
    factor: Indices
    lengths: Longs
    starts: Longs
    pair_starts: Longs


class Program(NamedTuple):
    """Arithmetic on each row, whose inputs (x - centre) * gain are in the first slots.

    `setup` runs once, with `numbers`. Then `steps` run for each polynomial, with its weights after
    the `CONSTANTS`, and leave its `results` in those slots.
    """

    centre: Floats
    gain: Floats
    numbers: Floats
    setup: IndexTable
    steps: IndexTable
    results: Indices
    slots: int


# How a factor follows from its input x and its numbers (a, b, c, d, e):
#   RAMP    clip((x - a)·b, 0, 1)
#   LEVEL   b where x is a, and c at any other level; d where x is below 0, as a new level is
#   LOOKUP  table[a + x]
#   LINEAR  c·u + d, where u = (x - a)·b
#   NEXT    (c·u + d)·p - e·q, where p and q are the two factors before it, and q is 1 after LINEAR
RAMP, LEVEL, LOOKUP, LINEAR, NEXT = range(5)


class Factors(NamedTuple):
    """Functions of single inputs, sorted by input, and terms that are products of them.

    A row of `products` numbers its factors from 1, and ends at a 0.
    """

    inputs: Indices
    kinds: Indices
    numbers: Matrix
    table: Floats
    products: IndexTable


class TermRuns(NamedTuple):
    """Terms in sorted runs of one length and one target, for their Shapley values.

    A row of `spans` is a run's start, stop, length and target. That of `nodes` is a node of Gauss's
    rule and its weight, so a run is listed once for each node.
    """

    means: Floats
    outputs: Indices
    """For each factor, the place of its column's value for the first target."""
    terms: IndexTable
    shared: Indices
    """How many first factors each term has in common with the next of its run."""
    w: Floats
    spans: IndexTable
    nodes: Matrix


class Candidates(NamedTuple):
    """Functions of single inputs, as the rows of a sparse matrix over the cells of a histogram.

    Input j has the bins first_bin[j]:first_bin[j + 1]. Cell bins + i is the sum of bin i and the
    later ones of its input. Of each set, first_function[k]:first_function[k + 1], only the best
    function is reported. Its gain is multiplied by its `preference`, and is 0 if the sign
    of its weight would be against its `direction`.
    """

    first_bin: Indices
    first_function: Indices
    preference: Floats
    direction: Floats
    first_entry: Indices
    cells: Indices
    values: Floats
