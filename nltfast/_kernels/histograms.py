"""What each candidate function would gain as a factor of each parent term, from histograms.

With the rows' residuals r and weights h, a parent p has two histograms over each input's bins:
Σ p·r and Σ p²·h. A function f of that input gains (Σ f·p·r)² / (Σ f²·p²·h + ridge), once its mean
under the second histogram is taken off. Each lane of a vector holds another parent.
"""

from collections.abc import Iterable

import numpy as np

from nltfast._kernels.arguments import (
    Candidates,
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    OutMatrix,
    Singles,
)
from nltfast._kernels.factors import with_padding
from nltfast._kernels.jit import inlined, kernel, scratch
from nltfast._kernels.vectors import fma, load, splat, store, where_greater
from nltfast._support.arrays import Array

_PARENTS = 8
_CELL = 2 * _PARENTS
_ROWS = 16


def best_candidates(
    tiles: Iterable[tuple[Array, Array, Array]],
    parents: int,
    bins: Array,
    candidates: Candidates,
    ridge: float,
) -> tuple[Array, Array]:
    """The (sets, parents) gains of the best function of each set, and those functions.

    Function f is reported as 2f, or as 2f + 1 for one minus it.

    A tile has the numbers of some rows, their (parents, rows) values of p·√h, and their r / √h.
    `bins` holds the bin of each row and input.
    """
    groups, size = -(-parents // _PARENTS), int(candidates.first_bin[-1]) * _CELL
    histograms, work = (
        scratch(groups * size).reshape(groups, size),
        scratch(2 * size + _ROWS * _CELL),
    )
    histograms[:] = 0.0
    for rows, values, residual in tiles:
        _count(bins, rows, with_padding(values), len(values), residual, work, histograms)
    shape = len(candidates.first_function) - 1, groups * _PARENTS
    gains, functions = np.empty(shape), np.empty(shape)
    _choose(histograms, candidates, ridge, work, gains, functions)
    return gains[:, :parents], functions[:, :parents].astype(np.int32)


@kernel
def _count(
    bins: IndexTable,
    rows: Indices,
    values: Singles,
    parents: int,
    residual: Floats,
    work: OutFloats,
    histograms: OutMatrix,
) -> None:
    for group in range(len(histograms)):
        start = group * histograms.shape[1]
        for first in range(0, len(rows), _ROWS):
            count = min(_ROWS, len(rows) - first)
            for lane in range(_PARENTS):
                parent = min(group * _PARENTS + lane, parents - 1)
                for i in range(count):
                    value = np.float64(values[parent, first + i])
                    work[i * _CELL + lane] = value * residual[first + i]
                    work[i * _CELL + _PARENTS + lane] = value * value
            for i in range(count):
                both, row = load(work, i * _CELL, _CELL), rows[first + i]
                for j in range(bins.shape[1]):
                    place = start + bins[row, j] * _CELL
                    store(histograms, place, load(histograms, place, _CELL) + both)


@inlined
def _with_tails(histograms: Array, group: int, first_bin: Array, cells: Array) -> None:
    size = histograms.shape[1]
    for j in range(len(first_bin) - 1):
        tail = splat(0.0, _CELL)
        for cell in range(first_bin[j + 1] - 1, first_bin[j] - 1, -1):
            own = load(histograms, group * size + cell * _CELL, _CELL)
            tail = tail + own
            store(cells, cell * _CELL, own)
            store(cells, size + cell * _CELL, tail)


@kernel
def _choose(
    histograms: OutMatrix,
    candidates: Candidates,
    ridge: float,
    cells: OutFloats,
    gains: OutMatrix,
    functions: OutMatrix,
) -> None:
    first_bin, first_function, preference, direction, first_entry, places, values = candidates
    zero, one, ridges = splat(0.0, _PARENTS), splat(1.0, _PARENTS), splat(ridge, _PARENTS)
    for group in range(len(histograms)):
        _with_tails(histograms, group, first_bin, cells)
        # The tail from the first bin of any input holds all rows.
        all_residual = load(cells, histograms.shape[1], _PARENTS)
        all_weight = load(cells, histograms.shape[1] + _PARENTS, _PARENTS)
        share = one / (all_weight + ridges)
        for k in range(len(gains)):
            best = chosen = zero
            for f in range(first_function[k], first_function[k + 1]):
                inner = total = square = zero
                for entry in range(first_entry[f], first_entry[f + 1]):
                    place, value = places[entry] * _CELL, splat(values[entry], _PARENTS)
                    weighted = value * load(cells, place + _PARENTS, _PARENTS)
                    inner = fma(value, load(cells, place, _PARENTS), inner)
                    total, square = total + weighted, fma(value, weighted, square)
                # The function, or one minus it: whichever gains more with its own weight alone.
                others = all_residual - inner
                others_square = all_weight - total - total + square
                own_gain = inner * inner * (others_square + ridges)
                others_gain = others * others * (square + ridges)
                number = splat(2.0 * f, _PARENTS)
                number = where_greater(others_gain, own_gain, number + one, number)
                mean = total * share
                inner, spread = inner - mean * all_residual, square - mean * total
                spread = where_greater(spread, zero, spread, zero)
                gain = inner * inner * splat(preference[f], _PARENTS) / (spread + ridges)
                gain = where_greater(zero, inner * splat(direction[f], _PARENTS), zero, gain)
                chosen = where_greater(gain, best, number, chosen)
                best = where_greater(gain, best, gain, best)
            store(gains, k * gains.shape[1] + group * _PARENTS, best)
            store(functions, k * gains.shape[1] + group * _PARENTS, chosen)
