"""The distribution of one column for `Model.sobol`, as a rule of quadrature."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from nltfast._algebra import quadrature
from nltfast._algebra.column_form import ColumnFactors
from nltfast._algebra.quadrature import Rule
from nltfast._model.columns import FittedColumn
from nltfast._sources.dates import looks_like_date
from nltfast._support.arrays import Array

# A break beyond which lies less probability than this gets no panel of its own.
_REMOTE = 1e-30


def is_distribution(given: Any) -> bool:
    return hasattr(given, "ppf") or hasattr(given, "icdf")


def is_value(given: Any) -> bool:
    return isinstance(given, Real) or looks_like_date(given)


def checked(given: Any, column: FittedColumn, label: str) -> Any:
    """A category's Rule, a (low, high) of floats, or SciPy's distribution as it is."""
    if column.levels is not None:
        return _probabilities(given, column, label)
    if is_distribution(given):
        if getattr(given, "shapes", None):
            raise ValueError(f"{label} lacks its parameters. Write {given.name}({given.shapes}).")
        low = given.support()[0]
        if np.ndim(low) or np.isnan(low):
            raise ValueError(f"The parameters of {label} must be valid, and single numbers.")
        at_zero = low == 0 and _is_discrete(given)
        if column.map.reads == "positive" and (low < 0 or at_zero):
            raise ValueError(f"{label} must stay above 0 for the map {column.map.name}.")
        return given
    if not (isinstance(given, tuple | list | np.ndarray) and len(given) == 2):
        raise ValueError(
            f"{label} must be a (low, high), or a distribution of scipy.stats such as norm(0, 1); "
            f"got {given!r}."
        )
    low, high = (column.value_of(end, f"Each end of {label}") for end in given)
    if low > high:
        raise ValueError(f"{label} must be a (low, high) in that order; got {given!r}.")
    return low, high


def _probabilities(given: Any, column: FittedColumn, label: str) -> Rule:
    if not isinstance(given, Mapping):
        raise ValueError(
            f"{label} is for a category, so it must be a dict from levels to probabilities; "
            f"got {given!r}."
        )
    values = np.zeros(len(column.levels or ()))
    for level, share in given.items():
        position = int(column.value_of(level, f"Each key of {label}"))
        values[position] = share if isinstance(share, Real) else np.nan
    if not (values.min() >= 0 and 0 < values.sum() < math.inf):
        raise ValueError(f"The probabilities in {label} must be 0 or more, and not all 0.")
    return on_levels(values)


def on_levels(shares: Array) -> Rule:
    positions = np.flatnonzero(shares)
    return Rule(positions * 1.0, shares[positions] / shares.sum())


def _is_discrete(given: Any) -> bool:
    return hasattr(given, "pmf") and given.pmf(given.median()) > 0


def rule_for(factors: ColumnFactors, distribution: Any, period: float | None) -> Rule:
    """For the products of two factors, under a result of `checked`."""
    if isinstance(distribution, Rule):
        return distribution
    if isinstance(distribution, tuple):
        low, high = distribution
        if period is None or low == high:
            return _uniform(factors, low, high)
        # All whole periods are alike, and what is left over repeats the start of the first.
        periods, rest = divmod(high - low, period)
        start, parts = low % period, [(period, periods * period), (rest, rest)]
        return quadrature.joined(
            [
                _uniform(factors, start, start + length).times(total / (high - low))
                for length, total in parts
                if total
            ]
        )
    listed = getattr(distribution, "dist", distribution)
    if hasattr(listed, "xk"):
        return Rule(listed.xk + float(distribution.support()[0] - listed.xk[0]), listed.pk)
    if _is_discrete(distribution):
        return quadrature.on_whole_numbers(factors.values, distribution.pmf, distribution.median())
    return _continuous(factors, distribution)


def _uniform(factors: ColumnFactors, low: float, high: float) -> Rule:
    if low == high:
        return Rule(np.array([low]), np.ones(1))
    edges = np.unique(np.r_[low, np.clip(factors.breaks(low, high), low, high), high])
    degree = factors.degree
    if degree is not None:
        return quadrature.piecewise_uniform(edges, degree)
    width = high - low
    return quadrature.adaptive(factors.values, lambda p: low + p * width, (edges - low) / width)


def _continuous(factors: ColumnFactors, distribution: Any) -> Rule:
    """Each half by the probability of its own tail, which keeps its digits near 0."""
    names = ("ppf", "cdf", "isf", "sf")
    if not hasattr(distribution, "ppf"):
        names = ("icdf", "cdf", "iccdf", "ccdf")
    lower, below, upper, above = (getattr(distribution, name) for name in names)
    breaks = factors.breaks(lower(_REMOTE), upper(_REMOTE))

    def half(quantile: Any, tail: Any) -> Rule:
        edges = np.unique(np.r_[0.0, np.minimum(tail(breaks), 0.5), 0.5])
        return quadrature.adaptive(
            factors.values, quantile, edges[(edges == 0) | (edges > _REMOTE)]
        )

    return quadrature.joined([half(lower, below), half(upper, above)])
