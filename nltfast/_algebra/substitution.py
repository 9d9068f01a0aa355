"""Multiplying out: from the weights in a basis to those of plain powers in other units."""

import decimal
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.terms import Terms, all_terms
from nltfast._support.arrays import Array
from nltfast._support.double_double import add_dd, multiply_dd

EXACT = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
to_decimal: Callable[[Any], Array] = np.frompyfunc(decimal.Decimal, 1, 1)

# A sum of this share of its parts' sizes still has more digits than float64 holds.
_LEAST_SHARE = 1e-12
# Below this, the low part of a double-double is subnormal.
_SMALLEST = 1e-280


class Shift(NamedTuple):
    """The k-th factor v_j of each term becomes v_j + amounts[k], or v_j + amounts[k]·v_times."""

    j: int
    amounts: Any
    times: int | None = None

    def additions(self, terms: Terms) -> Iterator[tuple[Array, Array, Any]]:
        """In turn: the terms that gain weight, those that it comes from, and the multiplier."""
        lower, upper, counts = terms.lowering(self.j)
        if self.times is not None:
            lower = all_terms(terms.d, terms.Q).times[lower, self.times]
        for k in reversed(range(len(counts))):
            yield lower[: counts[k]], upper[: counts[k]], self.amounts[k]


class Substitution(NamedTuple):
    """Some shifts, and then a scale for each term. Its numbers are floats or decimals."""

    terms: Terms
    shifts: list[Shift]
    scales: Array

    def _additions(self) -> Iterator[tuple[Array, Array, Any]]:
        return (each for shift in self.shifts for each in shift.additions(self.terms))

    def apply(self, w: Array) -> Array:
        """To each column, in place."""
        for into, taken, amount in self._additions():
            w[into] += amount * w[taken]
        w *= self.scales[:, None]
        return w

    def transposed(self, g: Array) -> Array:
        g = g * self.scales
        for shift in reversed(self.shifts):
            for into, taken, amount in reversed(list(shift.additions(self.terms))):
                g[taken] += amount * g[into]
        return g

    @np.errstate(all="ignore")
    def apply_dd(self, w: Array) -> tuple[Array, Array]:
        """In double-double, from decimals. It also marks the columns that kept all their digits."""
        w = np.array(w, order="C")
        sizes, scales = np.abs(w[0]), _to_dd(self.scales[:, None])
        for into, taken, amount in self._additions():
            w[:, into] = add_dd(w[:, into], multiply_dd(_to_dd(np.array(amount)), w[:, taken]))
            sizes[into] += abs(float(amount)) * sizes[taken]
        result = multiply_dd(scales, w)[0]
        least = np.minimum(np.minimum(np.abs(w[0]), np.abs(result)), np.abs(scales[0]))
        sure = (np.abs(w[0]) > _LEAST_SHARE * sizes) & (least > _SMALLEST) | (sizes == 0)
        return result, (sure & np.isfinite(result)).all(axis=0)


def _to_dd(decimals: Array) -> Array:
    rounded = decimals.astype(float)
    return np.array([rounded, decimals - to_decimal(rounded)], float)
