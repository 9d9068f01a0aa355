"""Which columns matter: to a model, and to one row."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nltfast import Explanation, Model, Sobol
from nltfast._model.display import ScoreUnit, number_text
from nltfast._sources.column_types import level_name
from nltfast.plot._canvas import (
    BLUE,
    COLOURS,
    INK,
    ORANGE,
    PLAIN,
    axes_or_new,
    fitted_of,
    plain_legend,
    shortened,
)

_MOST_BARS, _MOST_REASONS, _MOST_IN_LEGEND = 20, 12, len(COLOURS)


def importance(explained: Explanation | Model, ax: Axes | None = None) -> Axes:
    """Bars of how far each column moves the score on average, for the 20 largest.

    Those of several classes or targets are stacked.

    Parameters
    ----------
    explained : Explanation or Model
        The result of `Model.explain`, or a model, for its fitted rows.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> model = nlt.fit_linreg(*datasets.make_surface(200), 3)
    >>> plot.importance(model).figure.savefig("importance.png")
    """
    if isinstance(explained, Explanation):
        columns, unit, sizes = explained.columns, explained._unit, np.asarray(explained.importance)
    else:
        unit, background = ScoreUnit.of(fitted_of(explained)), explained._background
        columns, sizes = background.maps.columns, background.importance()
    sizes = sizes.reshape(len(columns), -1)
    order = np.argsort(-sizes.sum(axis=1), kind="stable")[:_MOST_BARS]
    ax = axes_or_new(ax)
    places, sizes = -np.arange(len(order)), sizes[order]
    if 1 < len(unit.targets) <= _MOST_IN_LEGEND:
        parts = zip(sizes.T, (sizes.cumsum(axis=1) - sizes).T, COLOURS, strict=False)
        bars = [ax.barh(places, own, left=left, color=colour) for own, left, colour in parts]
        plain_legend(ax, bars, map(shortened, unit.targets), loc="lower right", fontsize="small")
    else:
        ax.barh(places, sizes.sum(axis=1), color=BLUE)
    ax.set_yticks(places, [shortened(columns[j], 36) for j in order], **PLAIN)
    ax.set_xlabel(f"mean change in {unit.name()}", wrap=True, **PLAIN)
    return ax


def explanation(
    explained: Explanation, row: int = 0, *, target: Any = None, ax: Axes | None = None
) -> Axes:
    """The steps from the base to one row's score: its 12 largest reasons, with the row's values.

    Parameters
    ----------
    explained : Explanation
        The result of `Model.explain`.
    row : int
        Its position among the explained rows.
    target : label or name, optional
        Of several classes, by default the likeliest; of several targets, the first.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> X, y = datasets.make_surface(200)
    >>> plot.explanation(nlt.fit_linreg(X, y, 3).explain(X), 7).figure.savefig("row.png")
    """
    if not isinstance(explained, Explanation):
        raise ValueError(f"Pass the result of model.explain(X); got {type(explained).__name__}.")
    explained, unit = explained[row], explained._unit
    if np.isnan(explained.values).any():
        raise ValueError(f"Row {row} has a gap, and so no score to explain. Choose another.")
    names = list(map(level_name, unit.targets))
    if target is not None and level_name(target) not in names:
        raise ValueError(f"target must be one of {list(unit.targets[:20])}; got {target!r}.")
    t = explained._targets_by_score()[0] if target is None else names.index(level_name(target))
    reasons, base = explained._reasons(t, _MOST_REASONS), np.ravel(explained.base)[t]
    values = np.array([reason.value for reason in reasons])
    places = -np.arange(len(values))
    ends = base + values.cumsum()
    ax = axes_or_new(ax)
    ax.barh(places, values, left=ends - values, color=[ORANGE if v > 0 else BLUE for v in values])
    ax.vlines(ends[:-1], places[1:], places[:-1], color=INK, linewidth=0.5)
    size = np.abs(values).max()
    rights = np.maximum(ends, ends - values)
    for place, right, text in zip(places, rights, number_text(values, size, "+"), strict=True):
        ax.annotate(
            text, (right, place), (3, 0), textcoords="offset points", va="center", size="small"
        )
    ax.axvline(base, color=INK, linewidth=0.8, linestyle=":")
    low = min(base, ends.min())
    high = max(base, ends.max())
    room = high - low or 1.0
    ax.set_xlim(low - 0.05 * room, high + 0.25 * room)
    labels = [" = ".join(shortened(part, 24) for part in reason[:2] if part) for reason in reasons]
    ax.set_yticks(places, labels, **PLAIN)
    ax.locator_params("x", nbins=5)
    ax.set_xlabel(unit.name(t), wrap=True, **PLAIN)
    start, score = number_text([base, ends[-1]], size)
    outcome = unit.outcome(np.ravel(explained.base + explained.values[0].sum(axis=0)), t)
    ax.set_title(f"From a base of {start} to {score}.{outcome}", fontsize="medium", wrap=True)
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
    ax.set_yticks(places, [shortened(indices.columns[j], 36) for j in order], **PLAIN)
    ax.set_xlabel("share of the prediction's variance")
    ax.legend(loc="lower right", fontsize="small", frameon=False)
    return ax
