"""The terms in the inputs that stand for given terms in the columns."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.exponents import choose_terms, require_degree
from nltfast._algebra.terms import LevelTerms, Product, Terms, all_terms, terms_of
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._features.levels import Category
from nltfast._sources.labels import terms_by_label
from nltfast._sources.reader import Reader
from nltfast._sources.tables import Labels
from nltfast._support.errors import whole_number
from nltfast._support.memory import TooLarge, format_count

# Such terms are listed one by one, which takes seconds at this number.
MOST_TERMS = 500_000

Inputs = tuple[int, ...]
Choices = tuple[tuple[tuple[Product, ...], ...], ...]
"""For each column, and each degree from 1 on, the products of its own inputs."""


class ReaderOutline(NamedTuple):
    """All that terms need to know of a reader."""

    maps: Any
    width: int
    labels: Labels = ()
    number_labels: Labels = ()


def terms_for(reader: Reader | ReaderOutline, Q: int, table: Any, penalized: bool) -> Terms:
    """What the arguments `Q` and `terms` ask for. A category counts as one input of degree 1.

    All its levels add up to 1, so the first is left out: the others are measured from it. A
    penalty would pull them towards that one level, and so a `penalized` fit keeps all, unless
    the user chose it.
    """
    maps, table = reader.maps, terms_by_label(table, reader)
    if not _has_several_inputs(maps):
        return choose_terms(reader.width, Q, table)
    if np.shape(table)[1:] == (reader.width,) != (len(maps.types),):  # As in `Model.terms`.
        return choose_terms(reader.width, Q, table)
    levels = maps.indicators, tuple(maps.owners.tolist())
    if table is not None:
        by_column = choose_terms(len(maps.types), Q, table)
        return _with_levels(list(_from_table(maps, by_column, penalized)), *levels)
    Q = whole_number("Q", Q)
    require_degree(Q)
    _require_few(count_terms(reader, Q, penalized))
    choices = tuple(
        tuple(
            tuple(_products(column, inputs.start, k, _has_baseline(column, penalized)))
            for k in range(1, Q + 1)
        )
        for column, inputs in zip(maps.by_column, maps.inputs_by_column, strict=True)
    )
    return _all_up_to(Q, choices, *levels)


@functools.lru_cache(maxsize=4)
def _all_up_to(Q: int, choices: Choices, indicators: Inputs, owners: Inputs) -> Terms:
    """Their tables can take longer to make than a fit takes, so like fits share them."""
    products = sorted(_up_to(choices, Q), key=lambda each: (len(each), each))
    return _with_levels(products, indicators, owners)


def _with_levels(products: list[Product], indicators: Inputs, owners: Inputs) -> Terms:
    if not products:
        raise ValueError("terms has no term left, since its categories have no levels.")
    if not indicators:
        return terms_of(len(owners), products)
    return LevelTerms(len(owners), products, indicators, owners)


def every_term(maps: ColumnMaps, Q: int) -> Terms:
    """Those up to degree Q with all levels, of which any fit's terms are some."""
    d = len(maps.owners)
    if not _has_several_inputs(maps):
        return all_terms(d, Q)
    columns = tuple(
        each._replace(map=Category(each.map.levels, each.map.shares))
        if isinstance(each.map, Category)
        else each
        for each in maps.by_column
    )
    return terms_for(
        ReaderOutline(ColumnMaps(columns, maps.column_names), d), Q, None, penalized=True
    )


def count_terms(reader: Reader | ReaderOutline, Q: int, penalized: bool) -> int:
    """D for the degree Q, without a list."""
    if not _has_several_inputs(reader.maps):
        return all_terms(reader.width, Q).D
    counts = np.array([1], object)
    for column in reader.maps.by_column:
        own = [
            1,
            *(
                len(_products(column, 0, k, _has_baseline(column, penalized)))
                for k in range(1, Q + 1)
            ),
        ]
        counts = np.convolve(counts, np.array(own, object))[: Q + 1]
    return int(counts.sum())


def _has_several_inputs(maps: Any) -> bool:
    return isinstance(maps, ColumnMaps) and not all(each.is_plain for each in maps.by_column)


def _require_few(D: int) -> None:
    if D > MOST_TERMS:
        raise TooLarge(
            f"With these levels there would be D = {format_count(D)} terms, and the limit is "
            f"{MOST_TERMS:,}. Lower Q, group rare levels, or let fit_sparse choose the terms."
        )


def _has_baseline(column: Column, penalized: bool) -> bool:
    return not penalized or (isinstance(column.map, Category) and column.map.has_baseline)


def _products(column: Column, first: int, degree: int, omits_first_level: bool) -> list[Product]:
    """A column's products of one degree, where `first` is the number of its first input."""
    products = [tuple(first + j for j in each) for each in column.products(degree)]
    return products[1:] if omits_first_level and column.levels is not None else products


def _up_to(choices: Choices, Q: int) -> Iterator[Product]:
    yield ()
    for j, by_degree in enumerate(choices if Q else ()):
        for degree, heads in enumerate(by_degree[:Q], 1):
            if heads:
                rests = list(_up_to(choices[j + 1 :], Q - degree))
                yield from (head + rest for head in heads for rest in rests)


def _from_table(maps: ColumnMaps, by_column: Terms, penalized: bool) -> Iterator[Product]:
    """A term keeps the first level unless the same term without that category is there too."""
    listed = [by_column.factors_of(k) for k in np.arange(by_column.D)[by_column.listed]]
    present, count = set(map(tuple, listed)), 0
    for factors in listed:
        choices = []
        for j, degree in factors:
            if degree > 1 and maps.by_column[j].levels is not None:
                raise ValueError(
                    f"terms has the power {degree} of {maps.columns[j]!r}, which is a category and "
                    "has none above 1. Remove that term, or give the column the map None."
                )
            omits = (
                _has_baseline(maps.by_column[j], penalized)
                and tuple(f for f in factors if f[0] != j) in present
            )
            first = maps.inputs_by_column[j].start
            choices.append(_products(maps.by_column[j], first, degree, omits))
        count += math.prod(map(len, choices))
        _require_few(count)
        yield from (sum(parts, ()) for parts in itertools.product(*choices))
