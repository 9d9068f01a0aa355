"""What each column does to a model's prediction, and what the model leaves unexplained."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._features.category import UNSEEN
from nltfast._model.columns import fitted_range
from nltfast._model.distributions import value_of
from nltfast._model.fitted import Fitted
from nltfast._model.intervals import Intervals, intervals
from nltfast._model.model import Model
from nltfast._model.scoring import Values
from nltfast._model.sensitivity import Sobol
from nltfast._sources.columns import column_position
from nltfast._support.arrays import Array
from nltfast._support.errors import probability
from nltfast.plot._canvas import (
    BLUE,
    COLOURS,
    GRID,
    INK,
    ORANGE,
    PLAIN,
    axes_or_new,
    label_axes,
    marker_area,
    new_panels,
    pyplot,
)
from nltfast.plot._rows import fitted_of, sample_rows, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_CURVES, _MOST_BARS, _MOST_TICKS = 12, 10, 20, 24
# A model does not know durations from dates. Below this many seconds they are drawn as numbers.
_LONGEST_DURATION = 1e8
_GROUP, _SWING = 20, 2.0


class _Effect(NamedTuple):
    column: int
    x: Array
    inputs: Array
    scores: Array


def effects(
    model: Model,
    columns: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    axes: Any = None,
) -> Array:
    """The prediction along each column, with the others held fixed, and its confidence band.

    A logistic model shows probabilities, and another classifier its scores. A model without
    standard errors has no band. With a function as maps, its inputs stand for the columns.

    Parameters
    ----------
    model : Model
        Of up to 10 targets or classes, which get a curve each.
    columns : name, number or list of them, optional
        By default those that the model uses; of more than 12, those with the largest effects.
    at : dict by column, optional
        Where the other columns are held. By default at the training mean of their inputs, so a
        category is a mixture of its levels; a cycle is held in the middle of its range.
    level : float
        Of the band.
    axes : sequence of Axes, optional
        One for each column.

    Returns
    -------
    ndarray of Axes, with one dimension

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> model = nlt.fit_linreg(*datasets.make_surface(200), 3)
    >>> [ax.get_xlabel() for ax in plot.effects(model)]
    ['x0', 'x1', 'x2']
    """
    fitted, level = fitted_of(model), probability("level", level)
    targets = fitted.schema.targets
    if targets > _MOST_CURVES:
        raise ValueError(f"{targets} curves do not fit in a picture. Fit up to {_MOST_CURVES}.")
    names = tuple(fitted.schema.inputs)
    maps = fitted.schema.column_maps or ColumnMaps((Column(),) * len(names), names)
    held = _held_inputs(fitted, maps, at or {})
    if columns is None:
        used = maps.owners[fitted.for_scoring[0].terms.inputs]
        chosen = _largest(fitted, maps, held, np.unique(used).tolist() or [0])
    else:
        listed = [columns] if np.ndim(columns) == 0 else list(columns)
        chosen = [_position("columns", each, maps) for each in listed]
    given = None if axes is None else np.array(axes, object).reshape(-1)
    if not chosen or (given is not None and len(given) != len(chosen)):
        raise ValueError(
            f"There are {len(chosen)} column(s) to draw. Name at least one, and pass as many axes "
            "or none."
        )
    band, axes = None, new_panels(len(chosen)) if given is None else given
    with contextlib.suppress(ValueError):  # It says that the model has no band.
        band = intervals(fitted, level, "mean")
    for ax, column in zip(axes, chosen, strict=True):
        _draw_effect(ax, fitted, maps, _effect(fitted, maps, held, column, GRID), band)
    # One scale for all, so that a steeper curve is a larger effect.
    limits = np.array([ax.get_ylim() for ax in axes])
    pyplot.setp(axes.tolist(), ylim=(limits.min(), limits.max()))
    if targets > 1:
        titles = list(map(str, fitted.schema.target_names or range(targets)))
        legend = axes[0].legend(axes[0].lines[-targets:], titles, fontsize="small")
        pyplot.setp(legend.get_texts(), **PLAIN)
    return axes


def residuals(model: Model, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """y less its prediction, against that prediction, with the means of groups of rows.

    A curve in the means calls for more terms, and a fan for ``cov="HC3"`` or a gamma fit. The
    residuals of Poisson and gamma models are Pearson's, divided by √μ or by μ. In the place of
    the means, a quantile's model shows that quantile, and Huber's the median.

    Parameters
    ----------
    model : Model
        A regression of one target.
    X, y
        The rows to show, as in `fit_linreg`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> X, y = datasets.make_surface(200)
    >>> plot.residuals(nlt.fit_linreg(X, y, 2), X, y).figure.savefig("residuals.png")
    """
    fitted = fitted_of(model)
    if fitted.classes is not None or fitted.schema.targets > 1:
        remedy = "Fit one target." if fitted.classes is None else "For classes, see plot.effects."
        raise ValueError(f"Residuals are drawn for a regression of one target. {remedy}")
    X, y = sample_rows(fitted, X, y)
    mean = fitted.loss.inverse_link(fitted.basis.evaluate(np.ascontiguousarray(X), fitted.w[0])[0])
    deviation = np.sqrt(fitted.loss.variance(mean))
    errors, ax = (y - mean) / deviation, axes_or_new(ax)
    ax.scatter(mean, errors, marker_area(len(y), 1.0), color=BLUE, alpha=0.6, linewidths=0)
    ax.axhline(0.0, color=INK, linewidth=0.8)
    if len(y) >= 3 * _GROUP:
        groups = np.array_split(np.argsort(mean), min(len(y) // _GROUP, _GROUP))
        middles = [fitted.loss.centre(errors[group]) for group in groups]
        ax.plot([mean[group].mean() for group in groups], middles, color=ORANGE, lw=2)
    measure = "residual" if (deviation == 1).all() else "Pearson residual"
    label_axes(ax, f"predicted {target_name(fitted)}", measure)
    return ax


def sobol(indices: Model | Sobol, ax: Axes | None = None) -> Axes:
    """Bars of each column's first and total Sobol index, for the 20 largest.

    Several targets are pooled, each by its variance.

    Parameters
    ----------
    indices : Sobol or Model
        The result of `Model.sobol`, or a model, for its default.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> model = nlt.fit_sparse(*datasets.make_surface(200))
    >>> plot.sobol(model).figure.savefig("sobol.png")
    """
    if not isinstance(indices, Sobol):
        indices = Model(fitted_of(indices)).sobol()
    variance = np.ravel(indices.variance)
    if not variance.any():
        raise ValueError("The prediction is constant, so it has no variance to divide.")
    first, total = (
        np.nan_to_num(each).reshape(-1, len(variance)) @ variance / variance.sum()
        for each in (indices.first, indices.total)
    )
    order, ax = np.argsort(-total, kind="stable")[:_MOST_BARS], axes_or_new(ax)
    places = -np.arange(len(order))
    ax.barh(places + 0.2, first[order], 0.4, color=BLUE, label="first: alone")
    ax.barh(places - 0.2, total[order], 0.4, color=ORANGE, label="total: with interactions")
    ax.set_yticks(places, [indices.columns[j] for j in order], **PLAIN)
    ax.set_xlabel("share of the prediction's variance")
    ax.legend(loc="lower right", fontsize="small", frameon=False)
    return ax


def _position(option: str, column: Any, maps: ColumnMaps) -> int:
    return column_position(option, column, maps.columns, len(maps.by_column), "the model")


def _write(maps: ColumnMaps, column: int, x: Any, inputs: Array) -> None:
    own = maps.inputs_by_column[column]
    maps.by_column[column].write(np.asarray(x, float), inputs[:, own.start : own.stop])


def _held_inputs(fitted: Fitted, maps: ColumnMaps, at: Mapping[Any, Any]) -> Array:
    """One row."""
    inputs = np.array([fitted.domain.mean])
    for j, column in enumerate(maps.by_column):
        if column.levels is not None and not column.map.are_indicators:  # A mean code is no level.
            _write(maps, j, [UNSEEN], inputs)
        elif column.map.period or column.further:
            _write(maps, j, [np.mean(fitted_range(fitted, maps, j))], inputs)
    for name, value in at.items():
        j = _position("at", name, maps)
        _write(maps, j, [value_of(value, maps.by_column[j], f"at[{name!r}]")], inputs)
    return inputs


def _effect(fitted: Fitted, maps: ColumnMaps, held: Array, column: int, points: int) -> _Effect:
    own = maps.by_column[column]
    if own.levels is not None:
        return _effect_at(fitted, maps, held, column, np.arange(len(own.levels), dtype=float))
    low, high = fitted_range(fitted, maps, column)
    # More than one period would only repeat it.
    high = min(high, low + own.map.period) if own.map.period else high
    x = (np.geomspace if own.map.reads == "positive" else np.linspace)(low, high, points)
    effect = _effect_at(fitted, maps, held, column, x)
    count = 1 + _highest_degree(fitted, maps.inputs_by_column[column].start)
    if own.is_number and count > 2:
        # Even levels, such as hours, may take every degree, and then the curve swings between them.
        on_levels = _effect_at(fitted, maps, held, column, np.linspace(x[0], x[-1], count))
        if np.ptp(effect.scores) > _SWING * np.ptp(on_levels.scores):
            return on_levels
    return effect


def _highest_degree(fitted: Fitted, input_number: int) -> int:
    """That among which a fit chose its terms, or 0 if it chose none."""
    if not isinstance(fitted.basis, FeatureBasis):
        return 0
    pairs = zip(fitted.basis.terms.features, fitted.basis.terms.reads, strict=True)
    return max((feature.degree or 0 for feature, j in pairs if j == input_number), default=0)


def _effect_at(fitted: Fitted, maps: ColumnMaps, held: Array, column: int, x: Array) -> _Effect:
    inputs = held.repeat(len(x), axis=0)
    _write(maps, column, x, inputs)
    basis, w, _ = fitted.for_scoring
    return _Effect(column, x, inputs, basis.evaluate(inputs, w).T)


def _largest(fitted: Fitted, maps: ColumnMaps, held: Array, columns: list[int]) -> list[int]:
    if len(columns) <= _MOST_PANELS:
        return columns
    swings = {j: np.ptp(_effect(fitted, maps, held, j, 9).scores, axis=0).max() for j in columns}
    return sorted(columns, key=lambda j: -swings[j])[:_MOST_PANELS]


def _draw_effect(
    ax: Axes, fitted: Fitted, maps: ColumnMaps, effect: _Effect, band: Values | None
) -> None:
    column, x = maps.by_column[effect.column], effect.x
    curves = fitted.loss.inverse_link(effect.scores.T)
    ends = band.ends(effect.inputs, effect.scores) if isinstance(band, Intervals) else None
    if column.dated and np.abs(x).max() > _LONGEST_DURATION:
        x = (x * 1e6).astype(np.int64).astype("datetime64[us]")
    is_category = column.levels is not None
    for t, curve in enumerate(curves):
        colour = BLUE if len(curves) == 1 else COLOURS[t % len(COLOURS)]
        marker, line = ("o", "-") if t < len(COLOURS) else ("s", "--")
        ax.plot(x, curve, marker if is_category else line, color=colour)
        if ends is not None and is_category:
            ax.vlines(x, *ends[:, t].T, color=colour)
        elif ends is not None:
            ax.fill_between(x, *ends[:, t].T, color=colour, alpha=0.2, linewidth=0)
    ax.set_xlabel(maps.columns[effect.column], **PLAIN)
    ax.set_ylabel(_what_is_predicted(fitted), **PLAIN)
    if column.levels is not None:
        step = -(-len(x) // _MOST_TICKS)
        ax.set_xticks(x[::step], column.levels[::step], **PLAIN)
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif column.map.reads == "positive" and not column.dated:
        ax.set_xscale("log")
    if column.dated or (is_category and len("  ".join(column.levels or ())) > 28):
        pyplot.setp(ax.get_xticklabels(), rotation=45, ha="right")


def _what_is_predicted(fitted: Fitted) -> str:
    if fitted.classes is None:
        return "prediction" if fitted.schema.targets > 1 else f"predicted {target_name(fitted)}"
    measure = "probability" if fitted.loss.has_probabilities else "score"
    return measure if fitted.schema.targets > 1 else f"{measure} of {fitted.classes.tolist()[1]}"
