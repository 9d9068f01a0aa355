"""Sobol indices from a model's weights. See docs/sensitivity.md."""

import collections
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._algebra.recurrence_basis import RecurrenceBasis
from nltfast._algebra.variance import Factors, decompose, triangle, uniform_triangles
from nltfast._design.maps.columns import ColumnMaps
from nltfast._design.maps.named import Category, Map
from nltfast._model.columns import fitted_range, link_of, named_maps
from nltfast._model.distributions import ColumnFunctions, checked, is_distribution, is_value
from nltfast._model.fitted import Fitted
from nltfast._model.tables import Part, as_html, as_text
from nltfast._sources.columns import column_position
from nltfast._support.arrays import Array, frozen
from nltfast._support.errors import AccuracyWarning, ExtrapolationWarning, warn

_TOLERATED, _DIVERGENT, _MOST_OFFSET = 1e-6, 0.01, 1e3
# The default distributions are checked against the data with this many draws, and this much room.
_DRAWS, _MARGIN, _ROUNDING = 64, 4.0, 1e-12
_OUTSIDE = (
    "Columns that are independent and uniform on their ranges go where the data did not, so these "
    "indices rest on extrapolation. Leave out columns that move with others, and give one that is "
    "skewed or takes few values its own distribution with inputs=, such as stats.randint(0, 24)."
)
# Given distributions may be meant to reach beyond the data, so they have more.
_GIVEN_MARGIN = 1e4
_TOO_WIDE = (
    "With these inputs the prediction varies over 100 times as far as any y did, so the indices "
    "rest on extrapolation. Keep inputs within the fitted ranges, as stats.truncnorm does."
)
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
        return [*parts, "Columns are independent, and uniform unless `inputs` says otherwise."]


def sobol(fitted: Fitted, inputs: Any) -> Sobol:
    if fitted.classes is not None or link_of(fitted.loss) != "identity":
        what = "labels" if fitted.classes is not None else "a polynomial through a link"
        raise ValueError(
            f"Exact Sobol indices need a polynomial, and this model predicts {what}. Fit "
            "fit_linreg or fit_sparse to the quantity that you want to explain."
        )
    maps = named_maps(fitted, "sobol")
    given, form = _given_distributions(inputs, maps), _form(fitted)
    columns = _Columns(fitted, maps, given)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        mean, variance, *parts = decompose(
            form, maps.owners, len(maps.by_column), columns.triangles
        )
        if not np.isfinite(variance).all():
            raise ValueError("The variance overflows float64. Keep inputs near the fitted ranges.")
        shape = fitted.schema.target_shape
        first, total = (frozen((each / variance).reshape(-1, *shape)) for each in parts)
    if not given and columns.leave_the_data(variance):
        warn(_OUTSIDE, ExtrapolationWarning)
    elif given and not _is_exact(fitted) and _exceeds_y(fitted, variance, _GIVEN_MARGIN):
        warn(_TOO_WIDE, ExtrapolationWarning)
    moments = [frozen(each) if shape else float(each[0]) for each in (mean, variance)]
    return Sobol(
        moments[0], moments[1], first, total, maps.columns, _targets=fitted.schema.target_names
    )


class _Columns(NamedTuple):
    fitted: Fitted
    maps: ColumnMaps
    given: dict[int, Any]

    def distribution(self, column: int) -> Any:
        if column in self.given:
            return self.given[column]
        if isinstance(own := self.maps.by_column[column].map, Category):
            return np.full(own.width, 1 / own.width)
        return fitted_range(self.fitted, self.maps, column)

    def triangles(self, all_factors: list[Factors]) -> list[Array]:
        found, alike = {}, collections.defaultdict(list)
        for factors in all_factors:
            column = self.maps.by_column[j := factors.column]
            is_own_input = type(column.map) is Map and not column.flagged and not factors.form.maps
            if isinstance(distribution := self.distribution(j), tuple) and is_own_input:
                alike[factors.degrees.tobytes()].append((factors, *distribution))
            else:
                found[j] = self._triangle(factors, distribution)
        for members in alike.values():
            group, low, high = zip(*members, strict=True)
            stack = uniform_triangles(list(group), np.array(low), np.array(high))
            found.update(zip((each.column for each in group), stack, strict=True))
        return [found[each.column] for each in all_factors]

    def _triangle(self, factors: Factors, distribution: Any) -> Array:
        j, maps = factors.column, self.maps
        functions = ColumnFunctions(factors, maps.by_column[j], maps.inputs_by_column[j].start)
        values, probabilities, error = functions.rule(distribution)
        if not (error < _DIVERGENT and np.isfinite(values).all()):
            raise ValueError(
                f"With this distribution of {maps.columns[j]!r}, the model's variance is infinite, "
                "or cannot be summed. Give it lighter tails, or a (low, high)."
            )
        if error > _TOLERATED:
            warn(
                f"The variance over the distribution of {maps.columns[j]!r} may be off by "
                f"{error:.0e} of itself. Give it a narrower distribution, or lighter tails.",
                AccuracyWarning,
            )
        return triangle(values, probabilities)

    def leave_the_data(self, variance: Array) -> bool:
        """Whether default draws vary more than any y did, or break a relation among the inputs."""
        domain = self.fitted.domain
        if _exceeds_y(self.fitted, variance, _MARGIN):
            return True
        if not len(domain.relations):
            return False
        random, columns = np.random.default_rng(0), range(len(self.maps.by_column))
        draws = [
            random.uniform(each[0], each[1], _DRAWS)
            if isinstance(each, tuple)
            else random.integers(len(each), size=_DRAWS).astype(float)
            for each in map(self.distribution, columns)
        ]
        return (domain.excess(self.fitted.basis, self.maps.inputs(draws)) > 1).mean(
            axis=1
        ).max() > 0.25


def _exceeds_y(fitted: Fitted, variance: Array, margin: float) -> bool:
    """Whether it is that many times the largest square that a y can have had about its mean."""
    if (statistics := fitted.statistics) is None:
        return False
    y_size, all_squares = fitted.domain.y_size, statistics.y_variance * fitted.report.rows
    farthest = np.minimum((y_size + np.abs(statistics.y_mean)) ** 2, all_squares)
    return bool((variance > margin * farthest + (_ROUNDING * y_size) ** 2).any())


def _is_exact(fitted: Fitted) -> bool:
    """A polynomial that meets every y is as right beyond the data as within it."""
    has_rows_to_spare = fitted.report.rows > fitted.report.rank
    return has_rows_to_spare and bool(all(fitted.E_in <= (_ROUNDING * fitted.domain.y_size) ** 2))


def _form(fitted: Fitted) -> ProductForm:
    """With a polynomial for each input by itself, and weights that float64 can hold."""
    basis, low, high = fitted.basis, fitted.domain.low, fitted.domain.high
    are_powers = basis.is_plain or (
        isinstance(basis, RecurrenceBasis) and basis.are_powers and not basis.maps.kind.any()
    )
    # Chosen terms may not have been centred, and then an offset takes digits from their values.
    has_offset = (np.abs(low - basis.centre) > _MOST_OFFSET * (high - low))[high > low].any()
    if basis.mix is not None or isinstance(basis, DoubleDoubleBasis) or (are_powers and has_offset):
        return ProductForm.in_powers(basis, fitted.w, low, high)
    return ProductForm.of(basis, fitted.w)


def _given_distributions(inputs: Any, maps: ColumnMaps) -> dict[int, Any]:
    """By the number of the column. One that is left out gets the default."""
    width, names, labels = len(maps.by_column), maps.column_names, maps.columns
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
            f"column, or one (low, high) or distribution for all; got {inputs!r:.80}."
        )
    return {
        j: checked(each, maps.by_column[j], f"inputs[{labels[j]!r}]")
        for j, each in given.items()
        if each is not None
    }
