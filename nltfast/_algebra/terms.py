"""Sets of monomials in Φ order, as trees: a term is its first variable times its parent."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nltfast._support.arrays import Array, frozen


class Ancestry(NamedTuple):
    """Line i is x[first[i]] times line parent[i], and holds that variable run[i] times."""

    parent: Array
    first: Array
    run: Array
    terms: Array


class Lowering(NamedTuple):
    """Terms `upper` are x_j times terms `lower`. The first counts[k] hold x_j over k times."""

    lower: Array
    upper: Array
    counts: Array


class Terms(ABC):
    d: int
    Q: int
    D: int
    has_constant: bool
    closed: bool
    """Whether every divisor of a term is a term, so that a shift of x keeps the span."""
    listed: Array | slice
    """Picks the terms in the user's order."""

    @abstractmethod
    def count(self, degree: int) -> int:
        """The number of terms up to a degree."""

    @abstractmethod
    def up_to(self, degree: int) -> "Terms": ...

    @property
    @abstractmethod
    def ancestry(self) -> Ancestry: ...

    @property
    @abstractmethod
    def table(self) -> Array:
        """The (D, d) exponents."""

    @property
    @abstractmethod
    def times(self) -> Array:
        """times[k, j] is term k times x_j, or -1 if that is no term; the top may be left off."""

    @abstractmethod
    def powers(self, j: int) -> Array:
        """The exponent of x_j in each term."""

    @functools.cached_property
    def lowering(self) -> Callable[[int], Lowering]:
        """For each input. Each merge of moments with different centres needs them."""
        return functools.cache(self._lowering)

    def _lowering(self, j: int) -> Lowering:
        upper = self.times[:, j]
        lower = np.flatnonzero(upper >= 0)
        below_top = self.up_to(self.Q - 1) if 0 < len(upper) < self.D else self
        powers = below_top.powers(j)[lower]
        order = np.argsort(-powers, kind="stable")
        counts = np.cumsum(np.bincount(powers)[::-1])[::-1]
        return Lowering(lower[order], upper[lower[order]], counts)

    def values_at(self, point: Array) -> Array:
        """Φ of one point, in the point's own type of number."""
        parent, first, _, terms = self.ancestry
        values = np.ones(len(parent), point.dtype)
        for layer in self.by_degree:
            values[layer] = values[parent[layer]] * point[first[layer]]
        return values[terms]

    @functools.cached_property
    def by_degree(self) -> list[slice]:
        """The lines of each degree above zero."""
        highest_parent = np.maximum.accumulate(self.ancestry.parent)
        by_degree, start = [], 1
        while start < len(highest_parent):
            by_degree.append(slice(start, int(np.searchsorted(highest_parent, np.int32(start)))))
            start = by_degree[-1].stop
        return by_degree

    def factors_of(self, term: int) -> list[tuple[int, int]]:
        """The (variable, exponent) pairs of one term."""
        parent, first, run, terms = self.ancestry
        line, factors = terms[term], []
        while line:
            factors.append((int(first[line]), int(run[line])))
            for _ in range(run[line]):
                line = parent[line]
        return factors

    def name(self, term: int, inputs: Sequence[str]) -> str:
        parts = (inputs[j] + f"^{power}" * (power > 1) for j, power in self.factors_of(term))
        return " ".join(parts) or "1"


class AllTerms(Terms):
    """Φ_Q. Nothing of size D is built until it is asked for."""

    has_constant = closed = True
    listed = slice(None)

    def __init__(self, d: int, Q: int) -> None:
        self.d, self.Q, self.D = d, Q, math.comb(Q + d, d)

    def __reduce__(self) -> tuple[Any, ...]:
        return all_terms, (self.d, self.Q)

    def count(self, degree: int) -> int:
        return math.comb(min(degree, self.Q) + self.d, self.d) if degree >= 0 else 0

    def up_to(self, degree: int) -> "AllTerms":
        return all_terms(self.d, min(degree, self.Q))

    @functools.cached_property
    def ancestry(self) -> Ancestry:
        parent, first, run = np.zeros((3, self.D), np.int32)
        first[0] = self.d  # The constant is a parent for every variable.
        for degree in range(1, self.Q + 1):
            below, layer = (slice(self.count(k - 1), self.count(k)) for k in (degree - 1, degree))
            starts = below.start + np.searchsorted(first[below], np.arange(self.d))
            sizes = below.stop - starts
            first[layer] = np.repeat(np.arange(self.d), sizes)
            parent[layer] = np.arange(sizes.sum()) + np.repeat(below.stop - sizes.cumsum(), sizes)
            run[layer] = np.where(first[parent[layer]] == first[layer], run[parent[layer]], 0) + 1
        return Ancestry(parent, first, run, np.arange(self.D, dtype=np.int32))

    @functools.cached_property
    def table(self) -> Array:
        return frozen(np.column_stack([self.powers(j) for j in range(self.d)]), np.int64)

    @functools.cached_property
    def times(self) -> Array:
        parent, first = self.ancestry[:2]
        inputs = np.arange(self.d, dtype=np.int32)
        times = np.empty((self.count(self.Q - 1), self.d), np.int32)
        times[:1] = inputs + 1
        for layer, above in zip(self.by_degree, self.by_degree[1:], strict=False):
            # Putting x_j in front of any term of this degree moves its number by the same amount.
            heads = above.start + np.searchsorted(first[above], inputs)
            jump = (heads - parent[heads]).astype(np.int32)
            times[layer] = np.where(
                inputs <= first[layer, None],
                np.arange(layer.start, layer.stop, dtype=np.int32)[:, None] + jump,
                times[parent[layer]] + jump[first[layer], None],
            )
        return times

    def powers(self, j: int) -> Array:
        parent, first = self.ancestry[:2]
        powers = np.zeros(self.D, np.int32)
        for layer in self.by_degree:
            powers[layer] = powers[parent[layer]] + (first[layer] == j)
        return powers


class ChosenTerms(Terms):
    """The distinct rows of a user's exponent table."""

    def __init__(self, table: Array) -> None:
        keys = np.column_stack([table.sum(axis=1), -table])
        distinct, listed = np.unique(keys, axis=0, return_inverse=True)
        self._table, self._degrees = frozen(-distinct[:, 1:]), distinct[:, 0]
        self.listed = listed.reshape(-1)
        self.D, self.d = self._table.shape
        self.Q, self.has_constant = int(self._degrees[-1]), bool(self._degrees[0] == 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return ChosenTerms, (self._table[self.listed],)

    def count(self, degree: int) -> int:
        return int(np.searchsorted(self._degrees, degree, side="right"))

    def up_to(self, degree: int) -> Terms:
        if degree >= self.Q:
            return self
        rows = self._table[self.listed]
        return terms_from_table(rows[rows.sum(axis=1) <= degree])

    @property
    def table(self) -> Array:
        return self._table

    def powers(self, j: int) -> Array:
        return self._table[:, j]

    @functools.cached_property
    def ancestry(self) -> Ancestry:
        terms = [tuple(np.repeat(np.arange(self.d), row).tolist()) for row in self._table]
        needed = {term[start:] for term in terms for start in range(len(term) + 1)}
        lines = sorted(needed, key=lambda line: (len(line), line))
        number = {line: k for k, line in enumerate(lines)}
        rows = [(0, self.d, 0)]
        rows += [(number[line[1:]], line[0], line.count(line[0])) for line in lines[1:]]
        parent, first, run = np.array(rows, np.int32).T.copy()
        return Ancestry(parent, first, run, np.array([number[term] for term in terms], np.int32))

    @functools.cached_property
    def times(self) -> Array:
        number = {row.tobytes(): k for k, row in enumerate(self._table)}
        times = np.full((self.D, self.d), -1, np.int32)
        for k, j in zip(*np.nonzero(self._table), strict=True):
            divisor = self._table[k].copy()
            divisor[j] -= 1
            if (lower := number.get(divisor.tobytes())) is not None:
                times[lower, j] = k
        return times

    @functools.cached_property
    def closed(self) -> bool:  # type: ignore[override]
        return bool(np.count_nonzero(self.times >= 0) == np.count_nonzero(self._table))


@functools.lru_cache(maxsize=64)
def all_terms(d: int, Q: int) -> AllTerms:
    return AllTerms(d, Q)


def terms_from_table(table: Array) -> Terms:
    """Φ_Q if that is just what the table lists, since it has the faster kernels."""
    chosen = ChosenTerms(table)
    whole = all_terms(chosen.d, chosen.Q)
    in_order = len(table) == whole.D and np.all(chosen.listed == np.arange(whole.D))
    return whole if in_order else chosen


def positions_in(whole: AllTerms, terms: Terms) -> Array:
    """Where each of `terms` stands in Φ_Q."""
    parent, first, _, lines = terms.ancestry
    positions = np.zeros(len(parent), np.int32)
    for layer in terms.by_degree:
        positions[layer] = whole.times[positions[parent[layer]], first[layer]]
    return positions[lines]
