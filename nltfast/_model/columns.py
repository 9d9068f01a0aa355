"""A model's columns as the user knows them, with or without maps."""

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._model.domain import Domain
from nltfast._model.fitted import Fitted
from nltfast._model.observed import from_covariance, from_rows

_MOST_OFFSET = 1e3


def named_maps(fitted: Fitted, purpose: str) -> ColumnMaps:
    """`purpose` is what needs them, for the refusal of a user's function."""
    schema = fitted.schema
    if schema.maps and not schema.column_maps:
        raise ValueError(
            f"{purpose} cannot see into the maps function of this model. Fit with named maps, or "
            "apply the function yourself and fit to its results."
        )
    return schema.column_maps or ColumnMaps((Column(),) * schema.width, schema.names)


def by_column(fitted: Fitted, maps: ColumnMaps) -> ProductForm:
    """The scores as products of functions of the raw columns, with weights that float64 holds."""
    basis, low, high = fitted.basis, fitted.domain.low, fitted.domain.high
    are_powers = basis.is_plain or (isinstance(basis, FeatureBasis) and basis.has_monomials)
    # Chosen terms may not have been centred, and then an offset takes digits from their values.
    has_offset = (np.abs(low - basis.centre) > _MOST_OFFSET * (high - low))[high > low].any()
    if basis.mix is not None or isinstance(basis, DoubleDoubleBasis) or (are_powers and has_offset):
        return ProductForm.in_powers(basis, fitted.w, low, high).by_column(maps.sources)
    return ProductForm.of(basis, fitted.w).by_column(maps.sources)


def has_sobol_indices(fitted: Fitted) -> bool:
    is_mean = fitted.classes is None and fitted.loss.link.name == "identity"
    return is_mean and fitted.schema.maps is fitted.schema.column_maps


def summarized_domain(fitted: Fitted) -> Domain:
    """With what was `observed` of the columns, in place of the rows or the sums that show it."""
    domain, observed = fitted.domain, fitted.domain.observed
    if observed is None and has_sobol_indices(fitted):
        maps = named_maps(fitted, "")
        if domain.glimpse:
            slopes = fitted.basis.differentiate(domain.glimpse.X[:8], fitted.w[0].sum(axis=0))
            importance = np.abs(slopes).sum(axis=0) * domain.deviation
            observed = from_rows(domain.glimpse, importance, maps)
        elif domain.covariance is not None:
            reach = np.maximum(domain.high - domain.mean, domain.mean - domain.low)
            reach /= np.where(domain.deviation > 0, domain.deviation, 1.0)
            covariance = domain.covariance * np.outer(domain.deviation > 0, domain.deviation > 0)
            observed = from_covariance(covariance, reach, fitted.report.rows, maps)
    return domain._replace(observed=observed, glimpse=None, covariance=None)


def fitted_range(fitted: Fitted, maps: ColumnMaps, column: int) -> tuple[float, float]:
    """Of a column that is no category, in its own units."""
    own, j = maps.by_column[column], maps.inputs_by_column[column].start
    if own.ends:
        return own.ends
    ends = own.map.inverse(np.array([fitted.domain.low[j], fitted.domain.high[j]]))
    assert ends is not None
    return float(ends[0]), float(ends[1])
