"""Further exponents in a raw fit. Each power of an input is searched as one more input."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._features.elementary import Power, refuse_outside_domain
from nltfast._growth.dictionary import Inputs
from nltfast._growth.named_inputs import first_inputs
from nltfast._sources.reader import Reader
from nltfast._support.arrays import Array
from nltfast._support.errors import Overflow

Exponents = tuple[tuple[str | int | None, tuple[float, ...]], ...]
"""By column. None stands for all columns of numbers."""


def checked_exponents(name: str, given: Any) -> Exponents:
    """From some numbers, a dict of such by column, or its items."""
    try:
        exponents = {column: np.unique(np.array(own, float)) for column, own in _items(given)}
        is_valid = all(np.isfinite(own).all() for own in exponents.values())
    except (TypeError, ValueError):
        is_valid = False
    if isinstance(given, str) or not is_valid:
        raise ValueError(
            f"{name} lists finite exponents, such as (-2, -1, 0.5), or is a dict of such lists by "
            f"column; got {given!r}."
        )
    # A raw fit has the whole powers from 0 up in any case.
    further = {column: own[(own < 0) | (own % 1 != 0)] for column, own in exponents.items()}
    return tuple((column, tuple(own.tolist())) for column, own in further.items())


def _items(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        return list(given.items())
    entries = [given] if isinstance(given, numbers.Real) else list(() if given is None else given)
    return entries if all(isinstance(each, tuple) for each in entries) else [(None, entries)]


def powers_by_input(exponents: Exponents, reader: Reader, inputs: Inputs) -> dict[int, list[Power]]:
    by_column = dict(exponents)
    by_input = dict.fromkeys(_number_inputs(inputs), by_column.pop(None, ()))
    named = first_inputs("powers", list(by_column), reader)
    by_input.update(zip(named, by_column.values(), strict=True))
    names = reader.maps.input_names if reader.maps else reader.names
    powers = {}
    for j, own in by_input.items():
        label = f"Column {names[j]!r}" if names else f"Column {j} (counting from 0)"
        x = np.append(inputs.X[:, j], [inputs.low[j], inputs.high[j]])
        for exponent in own:
            remedy = "Give powers as a dict of exponents for the columns that can have them."
            refuse_outside_domain(x, exponent, label, remedy)
            if _overflows(x, exponent):
                raise Overflow(
                    f"{label} overflows at the power {exponent:g}. Give it in other units."
                )
        powers[j] = [Power(exponent, label) for exponent in own]
    return powers


def _overflows(x: Array, exponent: float) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.isinf(np.power(x, exponent)).any())


def positive_inputs(inputs: Inputs, exponents: Sequence[float]) -> list[int]:
    """The inputs that are positive, and have all these powers."""
    ends = np.column_stack([inputs.low, inputs.high])
    positive = [j for j in _number_inputs(inputs) if inputs.low[j] > 0]
    return [j for j in positive if not any(_overflows(ends[j], each) for each in exponents)]


def _number_inputs(inputs: Inputs) -> list[int]:
    """Those that are a column's only number: no part of a date or a cycle, and no boolean."""
    is_boolean = np.all((inputs.X == 0) | (inputs.X == 1), axis=0)
    columns = [own.column for own in inputs.described if own.kind != "flag"]
    return [
        j
        for j, own in enumerate(inputs.described)
        if own.kind == "number" and columns.count(own.column) == 1 and not is_boolean[j]
    ]


class WithPowers:
    """The inputs, each followed by its powers."""

    def __init__(self, inputs: Inputs, powers: Mapping[int, list[Power]]) -> None:
        self._d = len(inputs.described)
        self._origins = [(j, each) for j in range(self._d) for each in (None, *powers.get(j, ()))]
        X = inputs.X[:, [j for j, _ in self._origins]].copy(order="C")
        described = [inputs.described[j] for j, _ in self._origins]
        for k, (_, power) in enumerate(self._origins):
            if power:
                X[:, k] = power.values(X[:, k])[:, 0]
                described[k] = described[k]._replace(kind="power")
        self.inputs = Inputs(X, inputs.weight, tuple(described), X.min(axis=0), X.max(axis=0))

    def basis_of_origins(self, basis: FeatureBasis) -> FeatureBasis:
        """The same terms, as functions of the inputs without the powers."""
        terms = basis.terms
        origins = [self._origins[k] for k in terms.reads]
        features = [power or own for (_, power), own in zip(origins, terms.features, strict=True)]
        return FeatureBasis.of(self._d, features, [j for j, _ in origins], terms.factors)
