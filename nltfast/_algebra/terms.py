"""Sets of monomials in Φ order, as trees: a term is its first input times its parent."""

import bisect
import collections
import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property

Product = tuple[int, ...]
Inputs = tuple[int, ...]


class Ancestry(NamedTuple):
    """Partial product i is x[first[i]] times number parent[i]. It has that input run[i] times."""

    parent: Array
    first: Array
    run: Array
    terms: Array


class Lowering(NamedTuple):
    """Terms `upper` are x_j times terms `lower`. The first counts[k] hold x_j over k times."""

    lower: Array
    upper: Array
    counts: Array


class InputNames(tuple[str, ...]):
    """Those that are `levels` stand first in a term's name: region[EU]*temp.

    A level may have spaces, so where there are any, the factors are joined by stars.
    """

    levels: frozenset[int]

    def __new__(cls, names: Sequence[str], levels: Sequence[int] = ()) -> "InputNames":
        own = super().__new__(cls, names)
        own.levels = frozenset(levels)
        return own


class Terms(ABC):
    d: int
    Q: int
    D: int
    products: list[Product]
    """Each term as its inputs in ascending order: x₀²x₃ is (0, 0, 3)."""
    has_constant: bool
    closed: bool
    """Whether every divisor of a term is a term, so that a shift of x keeps the span."""
    listed: Array | slice
    """Picks the terms in the user's order."""
    indicators: Sequence[int] = ()
    """The inputs that are known to be 0 or 1, and mostly 0."""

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
    def identity(self) -> Any:
        """What a checkpoint knows these terms by."""

    @abstractmethod
    def _raised(self, j: int) -> tuple[Array, Array, Array]:
        """The terms that x_j turns into other terms, those, and the exponent of x_j before."""

    @property
    def table(self) -> Array:
        """The (D, d) exponents."""
        table = np.zeros((self.D, self.d), np.int64)
        parent, first, _, partials = self.ancestry
        while partials.any():
            terms = np.flatnonzero(partials)
            table[terms, first[partials[terms]]] += 1
            partials = parent[partials]
        return table

    @cached_property
    def inputs(self) -> list[int]:
        """The inputs that appear in some term."""
        return np.flatnonzero(np.bincount(self.ancestry.first[1:])).tolist()

    @cached_property
    def lowering(self) -> Callable[[int], Lowering]:
        """For each input. Each merge of moments with different centres needs them."""
        return functools.cache(self._lowering) if self.D * self.Q < 1 << 22 else self._lowering

    def _lowering(self, j: int) -> Lowering:
        lower, upper, powers = self._raised(j)
        order = np.argsort(-powers, kind="stable")
        return Lowering(lower[order], upper[order], np.cumsum(np.bincount(powers)[::-1])[::-1])

    def values_at(self, point: Array) -> Array:
        """Φ of one point, or of one in each column, in their own type of number."""
        parent, first, _, terms = self.ancestry
        values = np.ones((len(parent), *point.shape[1:]), point.dtype)
        for layer in self.by_degree:
            values[layer] = values[parent[layer]] * point[first[layer]]
        return values[terms]

    @cached_property
    def by_degree(self) -> list[slice]:
        """The partial products of each degree above zero."""
        highest_parent = np.maximum.accumulate(self.ancestry.parent)
        by_degree, start = [], 1
        while start < len(highest_parent):
            by_degree.append(slice(start, int(np.searchsorted(highest_parent, np.int32(start)))))
            start = by_degree[-1].stop
        return by_degree

    @cached_property
    def numbers(self) -> dict[Product, int]:
        return {product: k for k, product in enumerate(self.products)}

    @property
    def listing(self) -> Array:
        """The terms' numbers in the user's order."""
        return np.arange(self.D)[self.listed]

    def from_listed(self, w: Array, axis: int = 0) -> Array:
        """Weights in our order, from those of the terms that were listed first."""
        w = w.swapaxes(0, axis)
        own = np.zeros((self.D, *w.shape[1:]))
        np.add.at(own, self.listing[: len(w)], w)
        return own.swapaxes(0, axis)

    def subset(self, numbers: Array) -> "Terms":
        return ListedTerms(self.d, list(map(self.product_of, numbers.tolist())))

    def within(self, most: int, degree: int | None = None) -> "Terms | None":
        """Those up to `degree`, or up to a lower one that leaves no more than `most`."""
        top = self.Q if degree is None else min(degree, self.Q)
        for each in range(top, -1, -1):
            if 0 < self.count(each) <= most:
                return self.up_to(each)
        return None

    def product_of(self, term: int) -> Product:
        parent, first, _, terms = self.ancestry
        partial, inputs = terms[term], []
        while partial:
            inputs.append(int(first[partial]))
            partial = parent[partial]
        return tuple(inputs)

    def factors_of(self, term: int) -> list[tuple[int, int]]:
        """Its inputs, each with its exponent."""
        return list(collections.Counter(self.product_of(term)).items())

    def degree_of(self, term: int) -> int:
        return len(self.product_of(term))

    def name(self, term: int, inputs: Any) -> str:
        """`inputs` gives the name of an input by its number."""
        levels = getattr(inputs, "levels", ())
        factors = sorted(self.factors_of(term), key=lambda factor: factor[0] not in levels)
        names = [f"{inputs[j]}^{k}" if k > 1 else inputs[j] for j, k in factors]
        return ("*" if levels else " ").join(names) or "1"

    def names(self, inputs: Sequence[str]) -> tuple[str, ...]:
        """Of all terms, in the user's order."""
        return tuple(self.name(term, inputs) for term in self.listing)

    def variables(self, inputs: Sequence[str]) -> tuple[str, ...]:
        """The names of the columns of `table`."""
        return tuple(inputs)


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

    @cached_property
    def ancestry(self) -> Ancestry:
        parent, first, run = np.zeros((3, self.D), np.int32)
        first[0] = self.d  # The constant is a parent for every input.
        for degree in range(1, self.Q + 1):
            below, layer = (slice(self.count(k - 1), self.count(k)) for k in (degree - 1, degree))
            starts = below.start + np.searchsorted(first[below], np.arange(self.d))
            sizes = below.stop - starts
            first[layer] = np.repeat(np.arange(self.d), sizes)
            parent[layer] = np.arange(sizes.sum()) + np.repeat(below.stop - sizes.cumsum(), sizes)
            run[layer] = np.where(first[parent[layer]] == first[layer], run[parent[layer]], 0) + 1
        return Ancestry(parent, first, run, np.arange(self.D, dtype=np.int32))

    @property
    def products(self) -> list[Product]:  # type: ignore[override]
        choose = itertools.combinations_with_replacement
        return [each for degree in range(self.Q + 1) for each in choose(range(self.d), degree)]

    @cached_property
    def inputs(self) -> list[int]:
        return list(range(self.d if self.Q else 0))

    @property
    def identity(self) -> tuple[int, int]:
        return self.d, self.Q

    def last_inputs(self) -> Array:
        """The highest input of each term, and 0 for the constant."""
        parent, first = self.ancestry[:2]
        last = first.copy()
        last[0] = 0
        for layer in self.by_degree[1:]:
            last[layer] = last[parent[layer]]
        return last

    @cached_property
    def times(self) -> Array:
        """times[k, j] is term k times x_j, for the terms below the top degree."""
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

    def _raised(self, j: int) -> tuple[Array, Array, Array]:
        parent, first = self.ancestry[:2]
        powers = np.zeros(len(self.times), np.int32)
        for layer in self.by_degree[:-1]:
            powers[layer] = powers[parent[layer]] + (first[layer] == j)
        return np.arange(len(powers)), self.times[:, j], powers


class ListedTerms(Terms):
    """Any terms. Repeats count once.

    With `indicators`, `owners` has the column of each input, since a row has one level of each.
    """

    listed: Array

    def __init__(
        self, d: int, products: Sequence[Product], indicators: Inputs = (), owners: Inputs = ()
    ) -> None:
        self.products = sorted(set(products), key=_phi_order)
        self.listed = np.array([self.numbers[product] for product in products])
        self.d = d
        self.D = len(self.products)
        self.Q = len(self.products[-1])
        self.has_constant = () in self.numbers
        self.indicators, self.owners = list(indicators), owners

    def __reduce__(self) -> tuple[Any, ...]:
        return ListedTerms, (self.d, self.as_listed(), self.indicators, self.owners)

    def as_listed(self) -> list[Product]:
        return [self.products[k] for k in self.listing]

    def count(self, degree: int) -> int:
        return bisect.bisect_right(self.products, degree, key=len)

    def up_to(self, degree: int) -> Terms:
        if degree >= self.Q:
            return self
        products = tuple(each for each in self.as_listed() if len(each) <= degree)
        return terms_of(self.d, products, tuple(self.indicators), self.owners)

    @property
    def identity(self) -> Array:
        return self.table[self.listed]

    @cached_property
    def ancestry(self) -> Ancestry:
        needed = {term[start:] for term in self.products for start in range(len(term) + 1)}
        partials = sorted(needed, key=_phi_order)
        number = {partial: k for k, partial in enumerate(partials)}
        rows = [(0, self.d, 0)]
        rows += [(number[each[1:]], each[0], each.count(each[0])) for each in partials[1:]]
        parent, first, run = np.array(rows, np.int32).T.copy()
        return Ancestry(parent, first, run, np.array([number[t] for t in self.products], np.int32))

    @cached_property
    def _divisors(self) -> dict[int, list[tuple[int, int, int]]]:
        """For each input, the rows of `_raised`. A divisor that is no term has the number -1."""
        divisors = collections.defaultdict(list)
        for upper, term in enumerate(self.products):
            for j in set(term):
                lower = self.numbers.get(term[: term.index(j)] + term[term.index(j) + 1 :], -1)
                divisors[j].append((lower, upper, term.count(j) - 1))
        return divisors

    def _raised(self, j: int) -> tuple[Array, Array, Array]:
        rows = np.array(self._divisors.get(j, ()), int).reshape(-1, 3)
        lower, upper, powers = rows[rows[:, 0] >= 0].T
        return lower, upper, powers

    @cached_property
    def closed(self) -> bool:  # type: ignore[override]
        return all(lower >= 0 for rows in self._divisors.values() for lower, _, _ in rows)

    def closure(self, most: int) -> "ListedTerms | None":
        """These terms, listed first, and all their divisors, unless they are more than `most`."""
        found = newest = set(self.products)
        while newest and len(found) <= most:
            newest = {term[:i] + term[i + 1 :] for term in newest for i in range(len(term))} - found
            found = found | newest
        return ListedTerms(self.d, [*self.products, *found]) if len(found) <= most else None

    @cached_property
    def most_nonzero(self) -> int:
        """About the most terms that are not 0 on one row: those with each column's last level."""
        last = {self.owners[j]: j for j in self.indicators}
        others = set(self.indicators) - set(last.values())
        return sum(others.isdisjoint(product) for product in self.products)

    @cached_property
    def redundant(self) -> Array:
        """Marks the terms with a category's last level, which the others give if all are there."""
        marks = np.zeros(self.D, bool)
        if self.closed and self.count(1) > self.d:
            by_column = itertools.groupby(self.indicators, self.owners.__getitem__)
            last = {j for _, levels in by_column for j in list(levels)[1:][-1:]}
            marks[:] = [not last.isdisjoint(product) for product in self.products]
        return marks


def _phi_order(product: Product) -> tuple[int, Product]:
    return len(product), product


@functools.lru_cache(maxsize=64)
def all_terms(d: int, Q: int) -> AllTerms:
    return AllTerms(d, Q)


@functools.lru_cache(maxsize=4)
def terms_of(
    d: int, products: tuple[Product, ...], indicators: Inputs = (), owners: Inputs = ()
) -> Terms:
    """Φ_Q if that is just what the products list, since it has the faster kernels.

    Their tables can take longer to make than a fit takes, so like fits share them.
    """
    whole = all_terms(d, len(products[-1]))
    if not indicators and len(products) == whole.D and list(products) == whole.products:
        return whole
    return ListedTerms(d, products, indicators, owners)


def split_products(inputs: Array, degrees: Array) -> tuple[Product, ...]:
    """From all terms' inputs in one array, and the number that belongs to each."""
    remaining = iter(inputs.tolist())
    return tuple(tuple(itertools.islice(remaining, degree)) for degree in degrees.tolist())


def products_in(table: Array) -> tuple[Product, ...]:
    rows, inputs = np.nonzero(table)
    return split_products(np.repeat(inputs, table[rows, inputs]), table.sum(axis=1))
