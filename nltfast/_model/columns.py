"""A model's columns as the user knows them, with or without maps."""

import contextlib

import numpy as np

from nltfast._algebra.column_form import ColumnForm
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._model.fitted import Fitted
from nltfast._support.memory import TooLarge

_MOST_OFFSET = 1e3


def named_maps(fitted: Fitted, purpose: str) -> ColumnMaps:
    """`purpose` is what needs them, for the refusal of a user's function."""
    schema = fitted.schema
    if schema.maps and not schema.column_maps:
        raise ValueError(
            f"{purpose} cannot see into the maps function of this model. Fit with named maps, or "
            "apply the function yourself and fit to its results."
        )
    return columns_of(fitted)


def columns_of(fitted: Fitted) -> ColumnMaps:
    """With a function as maps, its inputs stand for the columns."""
    schema = fitted.schema
    if schema.column_maps:
        return schema.column_maps
    return ColumnMaps(
        (Column(),) * len(schema.inputs), tuple(schema.inputs) if schema.maps else schema.names
    )


@np.errstate(over="ignore")
def changes_basis(fitted: Fitted) -> bool:
    """Whether its own terms are no products of single inputs' functions that float64 holds."""
    basis, low, high = fitted.basis, fitted.domain.low, fitted.domain.high
    if basis.mix is not None or isinstance(basis, DoubleDoubleBasis):
        return True
    are_powers = basis.is_plain or (isinstance(basis, FeatureBasis) and basis.has_monomials)
    # Chosen terms may not have been centred, and then an offset takes digits from their values.
    has_offset = (np.abs(low - basis.centre) > _MOST_OFFSET * (high - low))[high > low].any()
    return are_powers and bool(has_offset)


def column_form(fitted: Fitted, maps: ColumnMaps) -> ColumnForm:
    if changes_basis(fitted):
        # Terms that have too many divisors to be centred stay as they are.
        with contextlib.suppress(TooLarge):
            form = ProductForm.in_powers(fitted.basis, fitted.w, *fitted.domain[:2])
            return ColumnForm.of(form, maps.owners)
    return ColumnForm.of(ProductForm.of(fitted.basis, fitted.w), maps.owners)


def fitted_range(fitted: Fitted, maps: ColumnMaps, column: int) -> tuple[float, float]:
    """Of a column that is no category, in its own units."""
    own, j = maps.by_column[column], maps.inputs_by_column[column].start
    if own.ends:
        return own.ends
    ends = own.map.inverse(np.array([fitted.domain.low[j], fitted.domain.high[j]]))
    assert ends is not None
    return float(ends[0]), float(ends[1])
