"""What each column, and each strong pair of them, does to a model's prediction."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from nltfast import Model
from nltfast._losses.links import IDENTITY, LOG, LOGIT, Link
from nltfast._model.columns import FittedColumn
from nltfast._model.display import ScoreUnit
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import Array
from nltfast._support.errors import probability
from nltfast.plot._canvas import PLAIN, fitted_of, panels, plain_legend, shortened, target_name
from nltfast.plot._curves import Curves
from nltfast.plot._panels import DENSITY, draw_levels, draw_numbers, draw_pair

_MOST_PANELS, _MOST_PAIRS, _MOST_CURVES = 12, 4, 10
# A pair is drawn unasked if it moves the score by this share of what the strongest column does.
_WEAKEST_PAIR = 0.05


def effects(
    model: Model,
    columns: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    axes: Any = None,
) -> Array:
    """The prediction along each column, at the mean score that `Model.effect` gives there.

    A number has the density of the fitted rows below its curve, and a category has bars for its
    commonest levels. A logistic model shows probabilities, and another classifier its scores. A
    model with standard errors has a confidence band. A pair is a heat map of what it adds to the
    score. With a function as maps, its inputs stand for the columns.

    Parameters
    ----------
    model : Model
        Of up to 10 targets or classes, which get a curve each.
    columns : name, number or list of them, optional
        A tuple of two in the list is a pair. By default those that the model uses; of more than
        12, the most important. A new figure then also shows the strongest pairs among them.
    at : dict by column, optional
        Values at which to hold other columns, in place of averaging over them.
    level : float
        Of the band.
    axes : sequence of Axes, optional
        One for each entry of `columns`.

    Returns
    -------
    ndarray of Axes, one for each entry of `columns`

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
    curves = Curves(model._background, at or {}, level)
    chosen = _most_important(curves) if columns is None else _chosen(curves, columns)
    pairs = _strongest_pairs(curves, chosen) if columns is None and axes is None else []
    axes = panels(axes, len(chosen) + len(pairs), "column")
    measured, shown = {}, [curves.base]
    for ax, (column, *other) in zip(axes, chosen + pairs, strict=True):
        if other:
            draw_pair(ax, curves, column, *other)
        elif column.levels is None:
            shown.append(draw_numbers(ax, curves, column))
            measured[ax] = ax.yaxis
        else:
            shown.append(draw_levels(ax, curves, column))
            measured[ax] = ax.xaxis
    # Effects add up in the score, so they are spaced by it. Those of softmax share one sum.
    link = fitted.loss.link if fitted.loss.link in (LOG, LOGIT) else IDENTITY
    scores = link(np.concatenate(shown, axis=None))
    for axis in measured.values():
        _set_scale(axis, link, scores[np.isfinite(scores)])
        axis.set_label_text(shortened(_measure(fitted), 36), **PLAIN)
    if targets > 1 and measured:
        first = next(iter(measured))
        titles = map(shortened, ScoreUnit.of(fitted).targets)
        plain_legend(first, first.lines[:targets], titles, fontsize="small")
    return axes[: len(chosen)]


def _chosen(curves: Curves, columns: Any) -> list[list[FittedColumn]]:
    chosen = []
    for entry in columns if isinstance(columns, list | tuple) or np.ndim(columns) else [columns]:
        names = entry if isinstance(entry, tuple) else [entry]
        chosen.append([curves.column("columns", name) for name in names])
        if isinstance(entry, tuple) and not len(set(chosen[-1])) == len(entry) == 2:
            raise ValueError(f"A pair takes two different columns; got {entry!r}.")
    if not chosen:
        raise ValueError("columns is empty. Name at least one, or leave it out.")
    return chosen


def _most_important(curves: Curves) -> list[list[FittedColumn]]:
    """Of the columns that the model uses. Few keep their order."""
    background = curves.background
    used = np.unique(background.form.owners).tolist() or [0]
    if len(used) > _MOST_PANELS and background.means is None:
        used.sort(key=lambda j: -curves.sizes(curves.columns[j]).sum())
    elif len(used) > _MOST_PANELS:
        used = np.argsort(-background.importance().sum(axis=1), kind="stable").tolist()
    return [[curves.columns[j]] for j in used[:_MOST_PANELS]]


def _strongest_pairs(curves: Curves, chosen: list[list[FittedColumn]]) -> list[list[FittedColumn]]:
    columns = [column for [column] in chosen]
    least = _WEAKEST_PAIR * max(curves.sizes(column).sum() for column in columns)
    sizes = {pair: curves.sizes(*pair).sum() for pair in itertools.combinations(columns, 2)}
    strongest = sorted(sizes, key=lambda pair: -sizes[pair])[:_MOST_PAIRS]
    return [list(pair) for pair in strongest if sizes[pair] > least]


def _set_scale(axis: Axis, link: Link, scores: Array) -> None:
    """All panels have room for all the scores, so that a steeper curve is a larger effect."""
    low, high = (scores.min(), scores.max()) if len(scores) else (0.0, 0.0)
    if low == high:
        room = abs(low) / 2 or 0.5
        low, high = low - room, high + room
    name = "x" if axis is axis.axes.xaxis else "y"
    count, below = (3, 0.04) if name == "x" else (5, 1.4 * DENSITY)
    limits = np.array([low - below * (high - low), high + 0.04 * (high - low)])
    if link is IDENTITY:
        ticks = np.array(MaxNLocator(count).tick_values(low, high))
        axis.set_ticks(ticks[(low - 0.04 * (high - low) <= ticks) & (ticks <= limits[1])])
    else:
        # Ticks are rounded by their distance from the nearer bound.
        ticks = link.inverse(np.linspace(low, high, 2 * count + 1)[1::2])
        distances = np.minimum(ticks, 1 - ticks) if link.gives_probability else ticks
        units = 10 ** np.floor(np.log10(distances * min((high - low) / count, 1) + 1e-300))
        ticks = np.unique(np.round(ticks / units) * units)
        axis.axes.set(**{f"{name}scale": link.name})
        axis.set_ticks(ticks, [f"{tick:.10g}" for tick in ticks])
        axis.minorticks_off()
        limits = link.inverse(limits).clip(1e-300, 1 - 1e-16 if link.gives_probability else None)
    axis.axes.set(**{f"{name}lim": limits})


def _measure(fitted: Fitted) -> str:
    if fitted.classes is None:
        return "prediction" if fitted.schema.targets > 1 else f"predicted {target_name(fitted)}"
    measure = "probability" if fitted.loss.has_probabilities else "score"
    return measure if fitted.schema.targets > 1 else f"{measure} of {fitted.classes.tolist()[1]}"
