"""The terms in the inputs that stand for given terms in the columns."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nltfast._algebra.exponents import choose_terms, require_degree
from nltfast._algebra.terms import Product, Terms, all_terms, terms_of
from nltfast._design.maps.columns import ColumnMaps
from nltfast._sources.containers import terms_by_label
from nltfast._sources.reader import Reader
from nltfast._support.errors import whole_number
from nltfast._support.memory import TooLarge, format_count

# Such terms are listed one by one, which takes seconds at this number.
MOST_TERMS = 500_000

Choices = tuple[tuple[tuple[Product, ...], ...], ...]
"""For each column, and each degree from 1 on, the products of its own inputs."""


def terms_for(source: Any, Q: int, table: Any, penalized: bool) -> Terms:
    """What the arguments `Q` and `terms` ask for. A category counts as one input of degree 1.

    All its levels add up to 1, so the first is left out: the others are measured from it. A
    penalty would pull them towards that one level, and so a `penalized` fit keeps all, unless
    the user chose it. `source` is a reader or a schema.
    """
    maps, table = source.maps, terms_by_label(table, source)
    d = len(maps.input_names) if maps else source.width
    if not _has_several_inputs(maps):
        return choose_terms(d, Q, table)
    if np.shape(table)[1:] == (d,) != (len(maps.types),):  # As in `Model.terms`.
        return choose_terms(d, Q, table)
    keeps_first = [penalized and not each.map.has_baseline for each in maps.by_column]
    if table is not None:
        by_column = choose_terms(len(maps.types), Q, table)
        return _terms(maps, tuple(_from_table(maps, by_column, keeps_first)))
    return _up_to(maps, whole_number("Q", Q), keeps_first)


def every_term(maps: ColumnMaps, Q: int) -> Terms:
    """Those up to degree Q with all levels, of which any fit's terms are some."""
    if not _has_several_inputs(maps):
        return all_terms(len(maps.owners), Q)
    return _up_to(maps, Q, [True] * len(maps.by_column))


def count_terms(reader: Reader, Q: int, penalized: bool) -> int:
    """D for the degree Q, without a list."""
    if not _has_several_inputs(reader.maps):
        return all_terms(reader.width, Q).D
    keeps_first = [penalized and not each.map.has_baseline for each in reader.maps.by_column]
    return _count(_choices(reader.maps, Q, keeps_first), Q)


def _has_several_inputs(maps: Any) -> bool:
    """Otherwise each column is one input, which may take any power."""
    columns = maps.by_column if isinstance(maps, ColumnMaps) else ()
    return any(each.width != 1 or each.map.are_indicators for each in columns)


def _products(maps: ColumnMaps, j: int, degree: int, keeps_first: bool) -> tuple[Product, ...]:
    """Of one column's inputs. A flag is one more level: times the fill it would add nothing."""
    column, inputs = maps.by_column[j], maps.inputs_by_column[j]
    products = [tuple(inputs[k] for k in each) for each in column.map.products(degree)]
    if column.has_flag and degree == 1:
        products.append((inputs[-1],))
    return tuple(products if keeps_first or column.levels is None else products[1:])


def _choices(maps: ColumnMaps, Q: int, keeps_first: list[bool]) -> Choices:
    return tuple(
        tuple(_products(maps, j, degree, keeps) for degree in range(1, Q + 1))
        for j, keeps in enumerate(keeps_first)
    )


def _count(choices: Choices, Q: int) -> int:
    counts = np.array([1], object)
    for own in choices:
        counts = np.convolve(counts, np.array([1, *map(len, own)], object))[: Q + 1]
    return int(counts.sum())


def _up_to(maps: ColumnMaps, Q: int, keeps_first: list[bool]) -> Terms:
    require_degree(Q)
    return _terms(maps, _multiplied(_choices(maps, Q, keeps_first), Q))


@functools.lru_cache(maxsize=4)
def _multiplied(choices: Choices, Q: int) -> tuple[Product, ...]:
    _require_few(_count(choices, Q))
    by_degree: list[list[Product]] = [[()], *([] for _ in range(Q))]
    for own in choices:
        for degree in range(Q, 0, -1):
            for k, tails in enumerate(own[:degree], 1):
                heads = by_degree[degree - k]
                by_degree[degree] += [head + tail for tail in tails for head in heads]
    return tuple(product for each in by_degree for product in sorted(each))


def _terms(maps: ColumnMaps, products: tuple[Product, ...]) -> Terms:
    if not products:
        raise ValueError("terms has no term left, since its categories have no levels.")
    return terms_of(len(maps.owners), products, maps.indicators, tuple(maps.owners.tolist()))


def _require_few(D: int) -> None:
    if D > MOST_TERMS:
        raise TooLarge(
            f"With these levels there would be D = {format_count(D)} terms, and the limit is "
            f"{MOST_TERMS:,}. Lower Q, group rare levels, or let fit_sparse choose the terms."
        )


def _from_table(maps: ColumnMaps, by_column: Terms, keeps_first: list[bool]) -> Iterator[Product]:
    """A term keeps the first level unless the same term without that category is there too."""
    listed = [by_column.factors_of(k) for k in by_column.listing]
    present, count = set(map(tuple, listed)), 0
    for factors in listed:
        choices = []
        for j, degree in factors:
            if degree > 1 and maps.by_column[j].levels is not None:
                raise ValueError(
                    f"terms has the power {degree} of {maps.columns[j]!r}, which is a category and "
                    "has none above 1. Remove that term, or give the column the map None."
                )
            keeps = keeps_first[j] or tuple(f for f in factors if f[0] != j) not in present
            choices.append(_products(maps, j, degree, keeps))
        count += math.prod(map(len, choices))
        _require_few(count)
        yield from (sum(parts, ()) for parts in itertools.product(*choices))
