"""Sobol indices from a model's weights. See docs/sensitivity.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._algebra.variance import Factors, decompose
from nltfast._design.maps.columns import ColumnMaps
from nltfast._design.maps.named import Category
from nltfast._model.columns import fitted_range, link_of, named_maps
from nltfast._model.distributions import ColumnFunctions, checked, is_distribution, is_value
from nltfast._model.fitted import Fitted
from nltfast._model.tables import Part, as_html, as_text
from nltfast._sources.columns import column_position
from nltfast._support.arrays import Array, frozen
from nltfast._support.errors import AccuracyWarning, warn

_TOLERATED = 1e-6
_MOST_TARGETS, _MOST_COLUMNS = 4, 40


@dataclass(frozen=True, eq=False, repr=False)
class Sobol:
    """How the variance of a model's prediction divides among its columns.

    With k targets, `mean` and `variance` have the length k, and the indices the shape (columns, k).

    Attributes
    ----------
    mean, variance : float
        Of the prediction, with the columns drawn independently.
    first : array
        For each column, the share of the variance that it causes alone. NaN if there is none.
    total : array
        The share in which it has a part, alone or with others.
    columns : tuple of str
    """

    mean: Any
    variance: Any
    first: Array
    total: Array
    columns: tuple[str, ...]
    _targets: tuple[str, ...] | None = field(kw_only=True)

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> list[Part]:
        parts, count = list[Part](), np.size(self.mean)
        for t in range(min(count, _MOST_TARGETS)):
            first, total = (each.reshape(-1, count)[:, t] for each in (self.first, self.total))
            mean, variance = np.ravel(self.mean)[t], np.ravel(self.variance)[t]
            name = f" of {(self._targets or range(count))[t]}" if np.ndim(self.mean) else ""
            parts.append(f"The prediction{name} has mean {mean:.6g} and variance {variance:.6g}.")
            order = np.argsort(-total, kind="stable")[:_MOST_COLUMNS].tolist()
            rows = [[self.columns[j], f"{first[j]:.4f}", f"{total[j]:.4f}"] for j in order]
            parts.append([["column", "first", "total"], *rows])
        if count > _MOST_TARGETS or len(self.columns) > _MOST_COLUMNS:
            parts.append(f"Only part of {len(self.columns)} columns by {count} targets is shown.")
        return parts


def sobol(fitted: Fitted, inputs: Any) -> Sobol:
    if fitted.classes is not None or link_of(fitted.loss) != "identity":
        what = "labels" if fitted.classes is not None else "a polynomial through a link"
        raise ValueError(
            f"Exact Sobol indices need a polynomial, and this model predicts {what}. Fit "
            "fit_linreg or fit_sparse to the quantity that you want to explain."
        )
    maps = named_maps(fitted, "sobol")
    distributions = _given_distributions(inputs, maps)

    def quadrature(factors: Factors) -> tuple[Array, Array]:
        j, name = factors.column, maps.columns[factors.column]
        functions = ColumnFunctions(factors, maps.by_column[j], maps.inputs_by_column[j].start)
        rule = functions.rule(distributions[j] if j in distributions else _default(fitted, maps, j))
        if not (rule.error < 0.01 and np.isfinite(rule.values).all()):
            raise ValueError(
                f"With this distribution of {name!r}, the model's variance is infinite, or cannot "
                "be summed. Give it lighter tails, or a (low, high) near the fitted range."
            )
        if rule.error > _TOLERATED:
            warn(f"The distribution of {name!r} was summed to {rule.error:.0e}.", AccuracyWarning)
        return rule.values, rule.probabilities

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        mean, variance, alone, involved = decompose(
            _form(fitted), maps.owners, fitted.schema.width, quadrature
        )
        if not np.isfinite(variance).all():
            raise ValueError("The variance overflows float64. Keep inputs near the fitted ranges.")
        shape = fitted.schema.target_shape
        indices = (frozen((each / variance).reshape(-1, *shape)) for each in (alone, involved))
        moments = (frozen(each) if shape else float(each[0]) for each in (mean, variance))
        return Sobol(*moments, *indices, maps.columns, _targets=fitted.schema.target_names)


def _form(fitted: Fitted) -> ProductForm:
    """With a polynomial for each input by itself, and weights that float64 can hold."""
    basis = fitted.basis
    if basis.mix is None and not isinstance(basis, DoubleDoubleBasis):
        return ProductForm.of(basis, fitted.w)
    return ProductForm.in_powers(basis, fitted.w, fitted.domain.low, fitted.domain.high)


def _default(fitted: Fitted, maps: ColumnMaps, column: int) -> Any:
    if isinstance(own := maps.by_column[column].map, Category):
        return np.full(own.width, 1 / own.width)
    return fitted_range(fitted, maps, column)


def _given_distributions(inputs: Any, maps: ColumnMaps) -> dict[int, Any]:
    """By the number of the column. One that is left out gets the default."""
    width, names = len(maps.by_column), maps.column_names
    is_list = isinstance(inputs, list | tuple | np.ndarray)
    if inputs is None:
        return {}
    if isinstance(inputs, Mapping):
        given = {column_position("inputs", c, names, width, "X"): v for c, v in inputs.items()}
        if len(given) < len(inputs):
            raise ValueError("inputs names a column twice. Give each one distribution.")
    elif is_distribution(inputs) or (is_list and len(inputs) == 2 and all(map(is_value, inputs))):
        given = {j: inputs for j, c in enumerate(maps.by_column) if not isinstance(c.map, Category)}
    elif is_list and len(inputs) == width:
        given = dict(enumerate(inputs))
    else:
        raise ValueError(
            f"inputs must be a list with an entry for each of the {width} column(s), a dict by "
            f"column, or one (low, high) or distribution for all; got {inputs!r}."
        )
    return {
        j: checked(each, maps.by_column[j], f"inputs[{maps.columns[j]!r}]")
        for j, each in given.items()
        if each is not None
    }
