"""What each candidate function would gain as a factor of each parent term, from histograms.

With the rows' residuals r and weights h, a parent p has two histograms over each input's bins:
Σ p·r and Σ p²·h. A function f of that input gains (Σ f·p·r)² / (Σ f²·p²·h + ridge), once its mean
under the second histogram is taken off. Each lane of a vector holds another parent.
"""

import numpy as np

from nltfast._kernels.arguments import (
    Candidates,
    Factors,
    Floats,
    Indices,
    Matrix,
    OutFloats,
    OutSingles,
    Singles,
)
from nltfast._kernels.factors import tile_for, write_terms
from nltfast._kernels.jit import inlined, kernel, row_numbers
from nltfast._kernels.strips import STRIP, singles, transpose
from nltfast._kernels.target import LANES
from nltfast._kernels.vectors import fma, load, splat, store, where_greater
from nltfast._support.arrays import Array, frozen

# Four registers of singles, so that both sums of a bin stay in registers.
_PARENTS = 8 * LANES
_CELL = 2 * _PARENTS
# The parents' values on so many rows stay in the second-level cache.
_ROWS = 2048


class Histograms:
    """Lists the rows of each bin. The fullest of an input is left out, as it holds the rest."""

    def __init__(self, bins: Array, first_bin: Array) -> None:
        """`bins` is of shape (inputs, rows), and counts from 0 for each input."""
        self._size = int(first_bin[-1]) + 1  # One more bin holds all rows.
        fullest = np.array([np.bincount(own).argmax() for own in bins])
        self._fullest = frozen(first_bin[:-1] + fullest, np.int32)
        counts, rows = [np.zeros(1, int)], []
        for first in range(0, bins.shape[1], _ROWS):
            some = bins[:, first : first + _ROWS]
            order = np.argsort(some, axis=1, kind="stable")
            is_listed = some != fullest[:, None]
            counts.append(np.bincount((some + first_bin[:-1, None])[is_listed], None, self._size))
            counts[-1][-1] = some.shape[1]
            rows += [order[np.take_along_axis(is_listed, order, 1)], np.arange(some.shape[1])]
        starts = np.concatenate(counts).cumsum()
        self._lists = frozen(starts, np.int32), frozen(np.concatenate(rows, dtype=np.int32))

    def best(
        self,
        X: Array,
        parents: Factors,
        residual: Array,
        weight: Array,
        candidates: Candidates,
        ridge: float,
    ) -> tuple[Array, Array]:
        """The (sets, parents) gains of the best function of each set, and those functions.

        Function f is reported as 2f, or as 2f + 1 for one minus it. The gains are in units of the
        largest squared residual.
        """
        count = len(parents.products)
        groups, panel = -(-count // _PARENTS), singles(_ROWS, _PARENTS)
        sums, Z = singles(groups * self._size, _CELL), singles(_ROWS // STRIP * count, STRIP)
        by_row = np.empty((len(X), 2), np.float32)
        by_row[:, 0], by_row[:, 1] = residual / (np.abs(residual).max() or 1.0), weight
        work = row_numbers(max(len(X), count)), np.ones(_ROWS), tile_for(parents), Z, panel
        _count(X, parents, by_row, *self._lists, *work, sums)
        gains, functions = np.empty((2, len(candidates.first_function) - 1, groups * _PARENTS), "f")
        cells = singles(2 * self._size, _CELL)
        _choose(sums, self._fullest, candidates, ridge, cells, gains, functions)
        return gains[:, :count], functions[:, :count].astype(np.int32)


@kernel
def _count(
    X: Matrix,
    parents: Factors,
    by_row: Singles,
    starts: Indices,
    rows: Indices,
    counting: Indices,
    ones: Floats,
    tile: OutFloats,
    Z: OutSingles,
    panel: OutSingles,
    sums: OutSingles,
) -> None:
    D = len(parents.products)
    bins = len(sums) // -(-D // _PARENTS)
    for first in range(0, len(X), _ROWS):
        stop, own_starts = min(first + _ROWS, len(X)), starts[first // _ROWS * bins :]
        strips = -((first - stop) // STRIP)
        write_terms(X, counting[first:stop], parents, ones[: strips * STRIP], tile, Z)
        for group in range(len(sums) // bins):
            terms = counting[group * _PARENTS : min((group + 1) * _PARENTS, D)]
            transpose(Z, strips, D, terms, panel)
            own = sums[group * bins : (group + 1) * bins]
            _add_rows(panel, by_row[first:], own_starts, rows, own)


@inlined
def _add_rows(panel: Array, by_row: Array, starts: Array, rows: Array, sums: Array) -> None:
    for cell in range(len(sums)):
        if starts[cell] == starts[cell + 1]:
            continue
        inner = square = splat(np.float32(0), _PARENTS)
        for entry in range(starts[cell], starts[cell + 1]):
            row = rows[np.uint64(entry)]
            values = load(panel, row * _PARENTS, _PARENTS)
            inner = fma(values, splat(by_row[np.uint64(row), 0], _PARENTS), inner)
            square = fma(values * values, splat(by_row[np.uint64(row), 1], _PARENTS), square)
        place = cell * _CELL
        store(sums, place, load(sums, place, _PARENTS) + inner)
        store(sums, place + _PARENTS, load(sums, place + _PARENTS, _PARENTS) + square)


@inlined
def _with_tails(sums: Array, start: int, first_bin: Array, fullest: Array, cells: Array) -> None:
    bins = first_bin[-1]
    for j in range(len(fullest)):
        rest = load(sums, (start + bins) * _CELL, _CELL)
        tail = splat(np.float32(0), _CELL)
        for cell in range(first_bin[j], first_bin[j + 1]):
            rest = rest - load(sums, (start + cell) * _CELL, _CELL)
        store(sums, (start + fullest[j]) * _CELL, rest)
        for cell in range(first_bin[j + 1] - 1, first_bin[j] - 1, -1):
            own = load(sums, (start + cell) * _CELL, _CELL)
            tail = tail + own
            store(cells, cell * _CELL, own)
            store(cells, (bins + cell) * _CELL, tail)


@kernel
def _choose(
    sums: OutSingles,
    fullest: Indices,
    candidates: Candidates,
    ridge: float,
    cells: OutSingles,
    gains: OutSingles,
    functions: OutSingles,
) -> None:
    first_bin, first_function, preference, direction, first_entry, places, values = candidates
    zero = splat(np.float32(0), _PARENTS)
    one = splat(np.float32(1), _PARENTS)
    ridges, bins = splat(np.float32(ridge), _PARENTS), first_bin[-1]
    for group in range(gains.shape[1] // _PARENTS):
        _with_tails(sums, group * (bins + 1), first_bin, fullest, cells)
        # The tail from the first bin of any input holds all rows.
        all_residual = load(cells, bins * _CELL, _PARENTS)
        all_weight = load(cells, bins * _CELL + _PARENTS, _PARENTS)
        share = one / (all_weight + ridges)
        for k in range(len(gains)):
            best = chosen = zero
            for f in range(first_function[k], first_function[k + 1]):
                inner = total = square = zero
                for entry in range(first_entry[f], first_entry[f + 1]):
                    place, value = places[entry] * _CELL, splat(np.float32(values[entry]), _PARENTS)
                    weighted = value * load(cells, place + _PARENTS, _PARENTS)
                    inner = fma(value, load(cells, place, _PARENTS), inner)
                    total, square = total + weighted, fma(value, weighted, square)
                # The function, or one minus it: whichever gains more with its own weight alone.
                others = all_residual - inner
                others_square = all_weight - total - total + square
                own_gain = inner * inner * (others_square + ridges)
                others_gain = others * others * (square + ridges)
                number = splat(np.float32(2 * f), _PARENTS)
                number = where_greater(others_gain, own_gain, number + one, number)
                mean = total * share
                inner, spread = inner - mean * all_residual, square - mean * total
                spread = where_greater(spread, zero, spread, zero)
                gain = (
                    inner * inner * splat(np.float32(preference[f]), _PARENTS) / (spread + ridges)
                )
                signed = inner * splat(np.float32(direction[f]), _PARENTS)
                gain = where_greater(zero, signed, zero, gain)
                chosen = where_greater(gain, best, number, chosen)
                best = where_greater(gain, best, gain, best)
            store(gains, k * gains.shape[1] + group * _PARENTS, best)
            store(functions, k * gains.shape[1] + group * _PARENTS, chosen)
