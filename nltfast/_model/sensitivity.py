"""Sobol indices from a model's weights. See docs/sensitivity.md."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nltfast._algebra.quadrature import Rule, joined
from nltfast._algebra.variance import decompose, triangle
from nltfast._model.background import Background, named_maps
from nltfast._model.columns import FittedColumn
from nltfast._model.display import Part, Shown
from nltfast._model.distributions import checked, is_distribution, is_value, on_levels, rule_for
from nltfast._model.fitted import Fitted
from nltfast._model.observed import FEW_VALUES, Correlations
from nltfast._support.arrays import Array, frozen
from nltfast._support.errors import AccuracyWarning, ExtrapolationWarning, warn

_TOLERATED, _DIVERGENT = 1e-6, 0.01
_FEWEST_ON_A_GRID, _EVEN_SHARES = 5, 1.25
# A column has a long tail if three quarters of its rows lie in this share of its range at one end,
# or the middle half in that share anywhere. Neither holds for uniform or normal values.
_LOPSIDED, _NARROW, _ROWS_TO_JUDGE = 0.3, 0.1, 30
# The default distributions are checked against the data with this many draws, and this much room.
_DRAWS, _MARGIN, _ROUNDING = 64, 4.0, 1e-12
_OUTSIDE = (
    "Columns that are independent and uniform on their ranges go where the data did not, so these "
    "indices rest on extrapolation. Leave out columns that move with others, and give one that is "
    "far from uniform its own distribution with inputs=, such as stats.norm(0, 1)."
)
# The share of the variance that columns may have in common with others.
_MOST_SHARED = 0.01
# Given distributions may be meant to reach beyond the data, so they have more.
_GIVEN_MARGIN = 1e4
_TOO_WIDE = (
    "With these inputs the prediction varies over 100 times as far as any y did, so the indices "
    "rest on extrapolation. Keep inputs within the fitted ranges, as stats.truncnorm does."
)
_MOST_TARGETS, _MOST_COLUMNS = 4, 40


@dataclass(frozen=True, eq=False, repr=False)
class Sobol(Shown):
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

    def _parts(self) -> Iterator[Part]:
        count = np.size(self.mean)
        for t in range(min(count, _MOST_TARGETS)):
            first, total = (each.reshape(-1, count)[:, t] for each in (self.first, self.total))
            mean, variance = np.ravel(self.mean)[t], np.ravel(self.variance)[t]
            name = f" of {(self._targets or range(count))[t]}" if np.ndim(self.mean) else ""
            yield f"The prediction{name} has mean {mean:.6g} and variance {variance:.6g}."
            order = np.argsort(-total, kind="stable")[:_MOST_COLUMNS].tolist()
            rows = [[self.columns[j], f"{first[j]:.4f}", f"{total[j]:.4f}"] for j in order]
            yield [["column", "first", "total"], *rows]
        if count > _MOST_TARGETS or len(self.columns) > _MOST_COLUMNS:
            yield f"Only part of {len(self.columns)} columns by {count} targets is shown."
        yield "Columns are independent. Those of many values and no long tail default to uniform."


def sobol(background: Background, inputs: Any) -> Sobol:
    fitted = background.fitted
    if not fitted.loss.is_additive:
        what = "labels" if fitted.classes is not None else "a polynomial through a link"
        raise ValueError(
            f"Exact Sobol indices need a polynomial, and this model predicts {what}. Fit "
            "fit_linreg or fit_sparse to the quantity that you want to explain."
        )
    names, schema = named_maps(fitted, "sobol").columns, fitted.schema
    columns = [FittedColumn(background, j) for j in range(len(names))]
    given = _given_distributions(inputs, background, columns)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        triangles = [_triangle(each, given.get(each.number)) for each in columns if each.factors]
        mean, variance, *parts = decompose(background.form, len(names), triangles)
        if not np.isfinite(variance).all():
            raise ValueError("The variance overflows float64. Keep inputs near the fitted ranges.")
        first, total = (each / variance for each in parts)
    if inputs is None and background.observed.correlations:
        _require_independence(background.observed.correlations, total, names)
    if not given and (_exceeds_y(fitted, variance, _MARGIN) or _breaks_relations(background)):
        warn(_OUTSIDE, ExtrapolationWarning)
    elif given and not _is_exact(fitted) and _exceeds_y(fitted, variance, _GIVEN_MARGIN):
        warn(_TOO_WIDE, ExtrapolationWarning)
    first, total = (frozen(each.reshape(-1, *schema.target_shape)) for each in (first, total))
    mean, variance = schema.per_target(mean), schema.per_target(variance)
    return Sobol(mean, variance, first, total, names, _targets=schema.target_names)


def _require_independence(observed: Correlations, total: Array, names: tuple[str, ...]) -> None:
    """Unless the correlated columns have too small a part in the variance to change an index."""
    shared = np.nan_to_num(total) * observed.correlation[:, None] ** 2
    if shared.sum(axis=0).max() > _MOST_SHARED:
        j = int(shared.max(axis=1).argmax())
        raise ValueError(
            f"Columns {names[j]!r} and {names[observed.partner[j]]!r} are correlated in the fitted "
            f"rows (correlation {observed.correlation[j]:.2f}), and Sobol indices are for "
            "independent columns. Leave one of them out of the fit. Or, to draw the columns "
            "independently all the same, give inputs=; with {} each keeps its default."
        )


def _default(column: FittedColumn) -> Any:
    """As in the fit for levels, few values or a long tail. Of others, the range says enough."""
    if column.levels is not None:
        return on_levels(column.level_shares)
    rule, is_listed = column.distribution
    values = rule and (rule.nodes if column.map.period else column.map.inverse(rule.nodes))
    if rule is None or values is None:
        return column.range
    rule = rule._replace(nodes=values)
    if is_listed and 1 < len(values) <= FEW_VALUES:
        return column.range if _is_grid(rule) else rule
    has_rows = column.fitted.report.rows >= _ROWS_TO_JUDGE
    return rule if has_rows and _has_long_tail(rule) else column.range


def _triangle(column: FittedColumn, given: Any) -> Array:
    assert column.factors is not None
    rule = rule_for(column.factors, _default(column) if given is None else given, column.map.period)
    if given is None and column.own.has_flag:
        gaps = Rule(np.array([np.nan]), np.array([column.gap_share]))
        rule = joined([rule.times(1 - column.gap_share), gaps])
    result = triangle(column.factors, rule)
    if not (rule.error < _DIVERGENT and np.isfinite(result).all()):
        raise ValueError(
            f"With this distribution of {column.name!r}, the model's variance is infinite, "
            "or cannot be summed. Give it lighter tails, or a (low, high)."
        )
    if rule.error > _TOLERATED:
        warn(
            f"The variance over the distribution of {column.name!r} may be off by "
            f"{rule.error:.0e} of itself. Give it a narrower distribution, or lighter tails.",
            AccuracyWarning,
        )
    return result


def _breaks_relations(background: Background) -> bool:
    """Whether default draws do, of those among the inputs."""
    fitted, maps, random = background.fitted, background.maps, np.random.default_rng(0)
    if not len(fitted.domain.relations):
        return False
    draws = [
        random.choice(each.nodes, _DRAWS, p=each.probabilities)
        if isinstance(each, Rule)
        else random.uniform(each[0], each[1], _DRAWS)
        for each in (_default(FittedColumn(background, j)) for j in range(len(maps.by_column)))
    ]
    broken = fitted.domain.excess(fitted.basis, maps.inputs(draws)) > 1
    return bool(broken.mean(axis=1).max() > 0.25)


def _is_grid(rule: Rule) -> bool:
    """Evenly filled points stand for the range that they span, unless they count one by one."""
    values, shares, _ = rule
    is_even = len(values) >= _FEWEST_ON_A_GRID and shares.max() < _EVEN_SHARES * shares.min()
    return is_even and not np.allclose(np.diff(values), 1)


def _has_long_tail(rule: Rule) -> bool:
    low, first, third, high = rule.quantiles([0, 0.25, 0.75, 1])
    is_lopsided = min(third - low, high - first) < _LOPSIDED * (high - low)
    return bool(is_lopsided or third - first < _NARROW * (high - low))


def _exceeds_y(fitted: Fitted, variance: Array, margin: float) -> bool:
    """Whether it is that many times the largest square that a y can have had about its mean."""
    statistics = fitted.statistics
    y_size, all_squares = fitted.domain.y_size, statistics.y_variance * fitted.report.rows
    farthest = np.minimum((y_size + np.abs(statistics.y_mean)) ** 2, all_squares)
    return bool((variance > margin * farthest + (_ROUNDING * y_size) ** 2).any())


def _is_exact(fitted: Fitted) -> bool:
    """A polynomial that meets every y is as right beyond the data as within it."""
    has_rows_to_spare = fitted.report.rows > fitted.report.rank
    return has_rows_to_spare and bool(all(fitted.E_in <= (_ROUNDING * fitted.domain.y_size) ** 2))


def _given_distributions(
    inputs: Any, background: Background, columns: list[FittedColumn]
) -> dict[int, Any]:
    """By the number of the column. One that is left out gets the default."""
    width, is_list = len(columns), isinstance(inputs, list | tuple | np.ndarray)
    if inputs is None:
        return {}
    if isinstance(inputs, Mapping):
        given = {FittedColumn.named(background, "inputs", k).number: v for k, v in inputs.items()}
        if len(given) < len(inputs):
            raise ValueError("inputs names a column twice. Give each one distribution.")
    elif is_distribution(inputs) or (is_list and len(inputs) == 2 and all(map(is_value, inputs))):
        given = {each.number: inputs for each in columns if each.levels is None}
    elif is_list and len(inputs) == width:
        given = dict(enumerate(inputs))
    else:
        raise ValueError(
            f"inputs must be a list with an entry for each of the {width} column(s), a dict by "
            f"column, or one (low, high) or distribution for all; got {inputs!r:.80}."
        )
    return {
        j: checked(each, columns[j], f"inputs[{columns[j].name!r}]")
        for j, each in given.items()
        if each is not None
    }
