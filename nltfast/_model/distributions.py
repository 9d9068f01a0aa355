"""The distribution of one column for `Model.sobol`, as a rule of quadrature."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from nltfast._algebra import quadrature
from nltfast._algebra.product_form import ProductForm
from nltfast._algebra.quadrature import Rule
from nltfast._algebra.variance import Factors
from nltfast._design.maps.columns import Column
from nltfast._design.maps.named import Category, Clip, Cycle, Log, Map, Rank
from nltfast._sources.column_types import level_name
from nltfast._sources.dates import looks_like_date, seconds_of
from nltfast._support.arrays import Array


def is_distribution(given: Any) -> bool:
    return hasattr(given, "ppf") or hasattr(given, "icdf")


def is_value(given: Any) -> bool:
    return isinstance(given, Real) or looks_like_date(given)


def checked(given: Any, column: Column, label: str) -> Any:
    """A category's probabilities, a (low, high) of floats, or SciPy's distribution as it is."""
    if isinstance(column.map, Category):
        return _probabilities(given, column, label)
    if is_distribution(given):
        if shapes := getattr(given, "shapes", None):
            raise ValueError(f"{label} lacks its parameters. Write {given.name}({shapes}).")
        low = given.support()[0]
        if np.ndim(low) or np.isnan(low):
            raise ValueError(f"The parameters of {label} must be valid, and single numbers.")
        at_zero = low == 0 and _is_discrete(given)
        if isinstance(column.map, Log) and (low < 0 or at_zero):
            raise ValueError(f"{label} must stay above 0, since the column has the map log.")
        return given
    if not (isinstance(given, tuple | list | np.ndarray) and len(given) == 2):
        raise ValueError(
            f"{label} must be a (low, high), or a distribution of scipy.stats such as norm(0, 1); "
            f"got {given!r}."
        )
    low, high = (value_of(end, column, f"Each end of {label}") for end in given)
    if low > high:
        raise ValueError(f"{label} must be a (low, high) in that order; got {given!r}.")
    return low, high


def value_of(given: Any, column: Column, label: str) -> float:
    """One value of a column as its map takes it: a number, seconds, or a level's position."""
    if isinstance(column.map, Category):
        if level_name(given) not in (levels := column.map.levels):
            raise ValueError(f"{label} has {given!r}, but the levels are {list(levels[:20])}.")
        return levels.index(level_name(given))
    is_date = column.dated and looks_like_date(given)
    value = seconds_of(given) if is_date else float(given) if isinstance(given, Real) else math.nan
    if not math.isfinite(value):
        raise ValueError(f"{label} must be a finite number{' or a date' * column.dated}.")
    if isinstance(column.map, Log) and value <= 0:
        raise ValueError(f"{label} must be above 0, since the column has the map log.")
    return value


def _probabilities(given: Any, column: Column, label: str) -> Array:
    if not isinstance(given, Mapping):
        raise ValueError(
            f"{label} is for a category, so it must be a dict from levels to probabilities; "
            f"got {given!r}."
        )
    values = np.zeros(column.map.width)
    for level, share in given.items():
        values[int(value_of(level, column, label))] = share if isinstance(share, Real) else np.nan
    if not (values.min() >= 0 and 0 < values.sum() < math.inf):
        raise ValueError(f"The probabilities in {label} must be 0 or more, and not all 0.")
    return values / values.sum()


def _is_discrete(given: Any) -> bool:
    return hasattr(given, "pmf") and given.pmf(given.median()) > 0


class ColumnFunctions:
    """The factors of one column, as functions of its raw value."""

    def __init__(self, factors: Factors, column: Column, first_input: int) -> None:
        self._factors, self._column, self._first = factors, column, first_input
        self._form: ProductForm = factors.form

    def __call__(self, offsets: Array, origin: float = 0.0) -> Array:
        """At origin + offsets. Where it can, it spares the digits that this sum would lose."""
        own, form = self._column.map, self._form
        inputs, origins = np.zeros((self._column.width, len(offsets))), np.zeros(self._column.width)
        if type(own) is Map:
            inputs[0], origins[0] = offsets, origin
        elif isinstance(own, Clip):
            inputs[0], origins[0] = np.clip(offsets, *np.subtract(own.knots, origin)), origin
        else:
            inputs[: own.width] = own.values(origin + offsets).T
        return self._factors.values(
            lambda j: form.scaled(j, origins[j - self._first], inputs[j - self._first])
        )

    def rule(self, distribution: Any) -> Rule:
        """For a result of `checked`."""
        if isinstance(distribution, np.ndarray):
            return self._at(np.flatnonzero(distribution), distribution[distribution > 0])
        if isinstance(distribution, tuple):
            return self._uniform(*distribution)
        if hasattr(listed := getattr(distribution, "dist", distribution), "xk"):
            return self._at(listed.xk + (distribution.support()[0] - listed.xk[0]), listed.pk)
        if _is_discrete(distribution):
            return quadrature.on_whole_numbers(self, distribution.pmf, distribution.median())
        return self._continuous(distribution)

    def _at(self, values: Array, probabilities: Array) -> Rule:
        return Rule(self(np.asarray(values, float)), probabilities)

    def _knots(self) -> Array:
        """Where a map bends. A sparse fit's own maps are only for columns that have no other."""
        own = self._column.map
        return np.array(own.knots) if isinstance(own, Rank) else self._form.knots(self._first)[0]

    def _uniform(self, low: float, high: float) -> Rule:
        own, width = self._column.map, high - low
        if not width:
            return self._at(np.array([low]), np.ones(1))
        if isinstance(own, Cycle):
            # All whole periods are alike, and what is left over repeats the start of the first.
            periods, rest = divmod(width, own.period)
            parts = (own.period, periods * own.period / width), (rest, rest / width)
            start = low % own.period
            return quadrature.joined([self._curved(start, *part) for part in parts if part[1]])
        if isinstance(own, Log):
            return self._curved(low, width, 1.0)
        edges = np.array([0.0, width])
        if len(knots := self._knots()):
            edges = np.unique(np.r_[edges, np.clip(knots - low, 0, width)])
        degree = int(self._factors.degrees.max())
        return quadrature.piecewise_uniform(lambda at: self(at, low), edges, degree)

    def _curved(self, low: float, width: float, share: float) -> Rule:
        rule = quadrature.adaptive(lambda p: self(p * width, low), np.array([0.0, 1.0]))
        return rule._replace(probabilities=rule.probabilities * share)

    def _continuous(self, distribution: Any) -> Rule:
        """Each half by the probability of its own tail, which keeps its digits near 0."""
        names = ("ppf", "cdf", "isf", "sf")
        if not hasattr(distribution, "ppf"):
            names = ("icdf", "cdf", "iccdf", "ccdf")
        lower, below, upper, above = (getattr(distribution, name) for name in names)

        def half(quantile: Any, tail: Any) -> Rule:
            edges = np.unique(np.r_[0.0, np.minimum(tail(self._knots()), 0.5), 0.5])
            edges = edges[(edges == 0) | (edges > 1e-30)]
            return quadrature.adaptive(lambda p: self(quantile(p)), edges)

        return quadrature.joined([half(lower, below), half(upper, above)])
