"""Scores that only rise or fall along some columns. See "Directions" in docs/growth.md."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._features.feature import Feature
from nltfast._growth.dictionary import Inputs
from nltfast._growth.named_inputs import first_inputs
from nltfast._sources.reader import Reader
from nltfast._support.arrays import Array

Directions = tuple[tuple[str | int, int], ...]


def checked_directions(name: str, given: Any) -> Directions:
    """From a dict, or from its items."""
    try:
        directions = dict(() if given is None else given)
    except (TypeError, ValueError):
        raise ValueError(
            f'{name} is a dict of +1 or -1 by column, such as {{"area": 1}}; got {given!r}.'
        ) from None
    for column, direction in directions.items():
        is_number = isinstance(direction, numbers.Real) and not isinstance(direction, bool)
        if not is_number or direction not in (1, -1):
            raise ValueError(
                f"{name}[{column!r}] must be +1 to rise or -1 to fall; got {direction!r}. "
                "Leave out a column that may do both."
            )
    return tuple((column, int(direction)) for column, direction in directions.items())


def directions_by_input(directions: Directions, reader: Reader) -> dict[int, int]:
    inputs = first_inputs("monotone", [column for column, _ in directions], reader)
    return {j: direction for j, (_, direction) in zip(inputs, directions, strict=True)}


def function_signs(
    features: Sequence[Feature], reads: Sequence[int], inputs: Inputs, directions: Mapping[int, int]
) -> Array:
    """The sign that each function, numbered from 1, asks of its term's weight; or 0 for any."""
    signs = [np.zeros(1)]
    for feature, j in zip(features, reads, strict=True):
        own = np.zeros(feature.width)
        if j in directions:
            first, last = feature.values(np.array([inputs.low[j], inputs.high[j]]))
            own = directions[j] * np.sign(last - first)
        signs.append(own)
    return np.concatenate(signs)


def bounds_of(signs: Array) -> Array:
    """The lowest and the highest weight of each term, from the signs that its factors ask for."""
    low = np.where((signs > 0).any(axis=1), 0.0, -np.inf)
    high = np.where((signs < 0).any(axis=1), 0.0, np.inf)
    return np.array([low, high])


def basis_bounds(basis: FeatureBasis, inputs: Inputs, directions: Mapping[int, int]) -> Array:
    terms = basis.terms
    signs = function_signs(terms.features, terms.reads, inputs, directions)
    return bounds_of(signs[terms.factors + 1])
