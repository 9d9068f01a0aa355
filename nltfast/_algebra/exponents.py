"""How many terms Φ_Q has, and tables that choose among them."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nltfast._algebra.terms import Product, Terms, all_terms, products_in, terms_of
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.errors import whole_number
from nltfast._support.memory import TooLarge, require_memory

HIGHEST_DEGREE = 1000


def dimension(d: int, Q: int) -> int:
    """The number of terms of Φ_Q, D = C(Q + d, d), the constant included.

    Parameters
    ----------
    d : int
        The number of inputs, 1 or more.
    Q : int
        The degree, 0 or more.

    Returns
    -------
    int
        Exact at any size.

    Examples
    --------
    >>> nlt.dimension(2, 2), nlt.dimension(5000, 3)
    (6, 20858342501)
    """
    d = whole_number("d", d, 1)
    return math.comb(whole_number("Q", Q) + d, d)


def exponents(
    d: int,
    Q: int,
    *,
    min_degree: int = 0,
    max_power: int | Sequence[int] | None = None,
    interaction_only: bool = False,
    powers_only: bool = False,
) -> Array:
    """The exponents of Φ_Q's terms or of some of them, for ``terms=``.

    Parameters
    ----------
    d, Q : int
        The number of inputs and the highest total degree.
    min_degree : int
        The lowest total degree; 1 leaves out the constant.
    max_power : int or sequence of d ints, optional
        The highest power of each input.
    interaction_only : bool
        No input appears twice in a term.
    powers_only : bool
        No term holds two inputs.

    Returns
    -------
    ndarray of shape (D, d)
        One row for each term, in Φ order.

    Examples
    --------
    >>> nlt.exponents(2, 2, interaction_only=True).tolist()
    [[0, 0], [1, 0], [0, 1], [1, 1]]
    """
    d, Q = whole_number("d", d, 1), whole_number("Q", Q)
    min_degree = whole_number("min_degree", min_degree)
    if min_degree > Q:
        raise ValueError(f"min_degree={min_degree} is above Q={Q}, which leaves no terms.")
    caps = [min(cap, 1 if interaction_only else Q) for cap in _caps(max_power, d, Q)]
    Q = min(Q, max(caps) if powers_only else sum(caps))
    require_degree(Q)
    D = 1 + sum(caps) if powers_only else _count_capped(caps, Q)
    require_memory(16 * D * d, D, "the exponent table", "Lower Q, or choose fewer terms.")
    layer = np.zeros((1, d), np.int64)
    by_degree = [layer]
    for degree in range(1, Q + 1):
        held = layer > 0
        first = np.where(held.any(axis=1), held.argmax(axis=1), d)
        pieces = []
        for j in range(d):
            allowed = first == j if powers_only and degree > 1 else first >= j
            pieces.append(layer[allowed & (layer[:, j] < caps[j])])
            pieces[-1][:, j] += 1
        layer = np.concatenate(pieces)
        by_degree.append(layer)
    return np.concatenate([layer[:0], *by_degree[min_degree:]])


def _caps(max_power: Any, d: int, Q: int) -> list[int]:
    if not isinstance(max_power, Iterable):
        max_power = [Q if max_power is None else max_power] * d
    caps = [whole_number("max_power", cap) for cap in max_power]
    if len(caps) != d:
        raise ValueError(f"max_power has {len(caps)} entries for {d} inputs; give one for each.")
    return caps


def _count_capped(caps: list[int], Q: int) -> int:
    if min(caps) >= Q:
        return math.comb(Q + len(caps), Q)
    by_degree = [1] + [0] * Q
    for cap in caps:
        running = [0, *itertools.accumulate(by_degree)]
        by_degree = [running[k + 1] - running[max(k - cap, 0)] for k in range(Q + 1)]
    return sum(by_degree)


def require_degree(Q: int) -> None:
    if Q > HIGHEST_DEGREE:
        raise ValueError(f"Degree {Q} is above the limit of {HIGHEST_DEGREE}; use a lower one.")


def choose_terms(d: int, Q: int, table: Any, *, repeats: bool = False) -> Terms:
    """The terms that the arguments `Q` and `terms` of a public function ask for."""
    Q = whole_number("Q", Q)
    if table is None:
        terms: Terms = all_terms(d, Q)
        require_memory(
            64 * terms.D,
            terms.D,
            "their list alone",
            "Lower Q, pass terms=, or let fit_sparse choose the terms.",
        )
        require_degree(Q)
        return terms
    table = _checked_table(table, d)
    terms = terms_of(d, products_in(table))
    if len(table) > terms.D and not repeats:
        listed = np.asarray(terms.listed)
        twins = np.flatnonzero(listed == np.bincount(listed).argmax())
        raise ValueError(f"Rows {twins[0]} and {twins[1]} of terms are equal; remove one.")
    return terms


def _checked_table(table: Any, d: int) -> Array:
    table = np.asarray(table)
    if table.ndim == 1 and d == 1:
        table = table[:, None]
    if table.ndim != 2 or table.shape[1] != d or not len(table) or table.dtype.kind not in "biuf":
        raise ValueError(
            f"terms must be a table of exponents with a row for each term and {d} column(s), one "
            f"for each input; got shape {table.shape} of {table.dtype}. See nltfast.exponents."
        )
    wrong = ~np.isfinite(table) | (table < 0) | (table != np.floor(table))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"terms has {table[row, column]} in row {row}, column {column}; "
            "exponents are whole numbers, 0 or more."
        )
    require_degree(int(table.sum(axis=1, dtype=float).max()))
    return table.astype(np.int64)


@dataclasses.dataclass(frozen=True)
class DegreeRange:
    """The constant if `bias`, and the terms of degrees `lowest` to Q. They need no list."""

    d: int
    Q: int
    lowest: int = 1
    bias: bool = True
    distinct: bool = False
    """Whether no input appears twice in a term."""

    def __post_init__(self) -> None:
        require_degree(self.Q)
        count = sum(self.sizes(self.d))
        if count > np.iinfo(np.int64).max:
            # The first sentence is scikit-learn's, which its users may match.
            raise TooLarge(
                f"The output that would result from the current configuration would have {count} "
                "features which is too large to be indexed. Lower the degree, or use fewer inputs."
            )

    def sizes(self, inputs: int) -> list[int]:
        """The number of terms in so many inputs, for each degree from 0 to Q."""
        tops = (inputs if self.distinct else inputs + k - 1 for k in range(1, self.Q + 1))
        return [1, *(math.comb(top, k) for k, top in enumerate(tops, 1))]

    def count(self, inputs: int) -> int:
        """The number of our terms in so many inputs."""
        return self.bias + sum(self.sizes(inputs)[self.lowest :])

    @property
    def D(self) -> int:
        return self.count(self.d)

    @cached_property
    def table(self) -> Array:
        """The (D, d) exponents."""
        table = exponents(self.d, self.Q, interaction_only=self.distinct)
        degrees = table.sum(axis=1)
        return table[np.where(degrees == 0, self.bias, degrees >= self.lowest)]

    def products(self) -> tuple[Product, ...]:
        require_memory(400 * self.D, self.D, "their list", "Lower the degree.")
        choose = (
            itertools.combinations if self.distinct else itertools.combinations_with_replacement
        )
        degrees = [*([0] if self.bias else []), *range(self.lowest, self.Q + 1)]
        return tuple(product for k in degrees for product in choose(range(self.d), k))
