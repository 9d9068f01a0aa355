"""What each column, and each strong pair of them, does to a model's prediction."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nltfast._losses.links import IDENTITY, Link
from nltfast._model.effect import grid_labels, position_of, value_texts
from nltfast._model.fitted import Fitted
from nltfast._model.intervals import Intervals, intervals
from nltfast._model.model import Model
from nltfast._support.arrays import Array
from nltfast._support.errors import probability
from nltfast.plot._canvas import BLUE, COLOURS, GREY, INK, PLAIN, new_panels, pyplot, shortened
from nltfast.plot._curves import Curve, Curves, Pair
from nltfast.plot._rows import fitted_of, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_PAIRS, _MOST_CURVES, _MOST_TICKS = 12, 4, 10, 17
# A pair is drawn unasked if it moves the score by this share of what the strongest column does.
_WEAKEST_PAIR = 0.05
# The share of a panel's height that the rows' density takes.
_DENSITY = 0.15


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
    curves = Curves(model._background, at or {})
    if columns is not None:
        chosen = _chosen(curves, columns)
    else:
        chosen = [(j,) for j in curves.most_important(_MOST_PANELS)]
    given = None if axes is None else np.array(axes, object).reshape(-1)
    if not chosen or (given is not None and len(given) != len(chosen)):
        raise ValueError(
            f"There are {len(chosen)} column(s) to draw. Name at least one, and pass as many axes "
            "or none."
        )
    pairs = _strongest_pairs(curves, chosen) if columns is None and axes is None else []
    axes = new_panels(len(chosen) + len(pairs)) if given is None else given
    band = None
    with contextlib.suppress(ValueError):  # It says that the model has no band.
        band = intervals(fitted, level, "mean")
    drawn = []
    for ax, entry in zip(axes, chosen + pairs, strict=True):
        if len(entry) == 2:
            _draw_pair(ax, curves, curves.pair(*entry))
        else:
            drawn.append(
                (ax, curves.along(entry[0], band if isinstance(band, Intervals) else None))
            )
    _draw_columns(curves, drawn)
    return axes[: len(chosen)]


def _chosen(curves: Curves, columns: Any) -> list[tuple[int, ...]]:
    chosen = []
    for entry in columns if isinstance(columns, list | tuple) or np.ndim(columns) else [columns]:
        names = entry if isinstance(entry, tuple) else [entry]
        chosen.append(tuple(position_of(curves.background, "columns", name) for name in names))
        if isinstance(entry, tuple) and not len(set(chosen[-1])) == len(entry) == 2:
            raise ValueError(f"A pair takes two different columns; got {entry!r}.")
    return chosen


def _strongest_pairs(curves: Curves, chosen: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    columns = [j for (j,) in chosen]
    least = _WEAKEST_PAIR * max(map(curves.size, columns))
    sizes = {pair: curves.size(*pair) for pair in itertools.combinations(columns, 2)}
    strong = [pair for pair, size in sizes.items() if size > least]
    return [*sorted(strong, key=lambda pair: -sizes[pair])[:_MOST_PAIRS]]


def _draw_columns(curves: Curves, drawn: list[tuple[Axes, Curve]]) -> None:
    """On one scale, so that a steeper curve is a larger effect."""
    fitted = curves.background.fitted
    base, measure = fitted.loss.inverse_link(curves.base[:, None])[:, 0], _measure(fitted)
    # Effects add up in the score, so they are spaced by it. Those of softmax share one sum.
    link = fitted.loss.link if fitted.loss.link.name in ("log", "logit") else IDENTITY
    low, high = _score_range(link, base, [curve for _, curve in drawn])
    for ax, curve in drawn:
        if curve.x.dtype == object:
            _draw_levels(ax, curve, base)
            _set_scale(ax, "x", link, low, high, 0.04)
            labels = measure, curve.name
        else:
            _draw_numbers(ax, curve)
            _set_scale(ax, "y", link, low, high, 1.4 * _DENSITY)
            labels = curve.name, measure
        ax.set_xlabel(shortened(labels[0], 36), **PLAIN)
        ax.set_ylabel(shortened(labels[1], 36), **PLAIN)
    if len(base) > 1 and drawn:
        ax, titles = drawn[0][0], map(shortened, curves.unit.targets)
        legend = ax.legend(ax.lines[: len(base)], titles, fontsize="small")
        pyplot.setp(legend.get_texts(), **PLAIN)


def _score_range(link: Link, base: Array, curves: list[Curve]) -> tuple[float, float]:
    shown = [part for c in curves for part in (c.heights, c.ends, c.at_gap) if part is not None]
    scores = link(np.concatenate([base, *map(np.ravel, shown)]))
    scores = np.append(scores[np.isfinite(scores)], [] if np.isfinite(scores).any() else 0.0)
    room = 0.0 if np.ptp(scores) else abs(scores[0]) / 2 or 0.5
    return scores.min() - room, scores.max() + room


def _set_scale(ax: Axes, axis: str, link: Link, low: float, high: float, below: float) -> None:
    """For scores from low to high, with that share of free room below them."""
    from matplotlib.ticker import MaxNLocator

    count = 3 if axis == "x" else 5
    limits = np.array([low - below * (high - low), high + 0.04 * (high - low)])
    if link is IDENTITY:
        ticks = np.array(MaxNLocator(count).tick_values(low, high))
        ticks = ticks[(low - 0.04 * (high - low) <= ticks) & (ticks <= limits[1])]
        ax.set(**{f"{axis}ticks": ticks, f"{axis}lim": limits})
        return
    # Ticks are rounded by their distance from the nearer bound.
    ticks = link.inverse(np.linspace(low, high, 2 * count + 1)[1::2])
    distances = np.minimum(ticks, 1 - ticks) if link.name == "logit" else ticks
    units = 10 ** np.floor(np.log10(distances * min((high - low) / count, 1) + 1e-300))
    ticks = np.unique(np.round(ticks / units) * units)
    ax.set(**{f"{axis}scale": link.name})
    ax.set(**{f"{axis}ticks": ticks, f"{axis}ticklabels": [f"{tick:.10g}" for tick in ticks]})
    ax.set(
        **{
            f"{axis}lim": link.inverse(limits).clip(
                1e-300, 1 - 1e-16 if link.name == "logit" else None
            )
        }
    )
    getattr(ax, f"{axis}axis").minorticks_off()


def _style(target: int, targets: int) -> tuple[str, str, str]:
    """A colour, a marker and a line."""
    colour = BLUE if targets == 1 else COLOURS[target % len(COLOURS)]
    return (colour, "o", "-") if target < len(COLOURS) else (colour, "s", "--")


def _draw_numbers(ax: Axes, curve: Curve) -> None:
    targets, x = curve.heights.shape[1], curve.x
    for t in range(targets):
        colour, _, line = _style(t, targets)
        drawstyle, step = ("steps-mid", "mid") if curve.has_steps else ("default", None)
        ax.plot(x, curve.heights[:, t], line, color=colour, drawstyle=drawstyle)
        if curve.ends is not None:
            low, high = curve.ends[:, t].T
            ax.fill_between(x, low, high, color=colour, alpha=0.2, lw=0, step=step)  # type: ignore[arg-type]
    if curve.at_gap is not None:
        for t, height in enumerate(curve.at_gap):
            ax.axhline(height, color=_style(t, targets)[0], linestyle=":", linewidth=1)
        ax.set_title(f"dotted: missing, {curve.gap_share:.1%}", fontsize="small", loc="right")
    if np.isfinite(curve.shares).all() and curve.shares.any():
        assert curve.edges is not None
        density, below = curve.shares * _DENSITY / curve.shares.max(), ax.get_xaxis_transform()
        ax.stairs(density, curve.edges, fill=True, color=GREY, transform=below, zorder=0)
    if curve.is_logarithmic:
        ax.set_xscale("log")
        ax.tick_params("x", which="minor", labelrotation=90, labelsize="x-small")
    elif x.dtype.kind == "M":
        from matplotlib import dates

        locator = dates.AutoDateLocator(minticks=3, maxticks=6)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params("x", nbins=4, integer=curve.has_steps)


def _draw_levels(ax: Axes, curve: Curve, base: Array) -> None:
    places, targets = -np.arange(len(curve.x)), len(base)
    for t in range(targets):
        colour, marker, _ = _style(t, targets)
        if targets == 1:
            ax.barh(places, curve.heights[:, t] - base, left=base, color=colour)
            ax.axvline(base[0], color=INK, linewidth=0.8)
        else:
            ax.plot(curve.heights[:, t], places, marker, color=colour)
        if curve.ends is not None:
            ax.hlines(places, *curve.ends[:, t].T, color=INK if targets == 1 else colour)
    levels = zip(value_texts(curve.x), curve.shares, strict=True)
    labels = [f"{shortened(name)}  {share:.0%}".replace(" 0%", " <1%") for name, share in levels]
    ax.set_yticks(places, labels, fontsize="small", **PLAIN)
    if curve.left_out:
        ax.set_title(f"and {curve.left_out} rarer", fontsize="small", loc="right")


def _draw_pair(ax: Axes, curves: Curves, pair: Pair) -> None:
    maps, target = curves.background.maps, int(pair.sizes.argmax())
    size = np.abs(pair.score[..., target]).max() or 1.0
    cells = ax.pcolormesh(pair.score[..., target].T, cmap="RdBu_r", vmin=-size, vmax=size)
    bar = ax.figure.colorbar(cells, cax=ax.inset_axes((1.03, 0, 0.05, 1)))
    bar.ax.tick_params(labelsize="small")
    of = f" for {shortened(curves.unit.targets[target])}" if len(pair.sizes) > 1 else ""
    ax.set_title(f"the pair adds to the score{of}", fontsize="small", **PLAIN)
    for axis, j, x in zip((ax.xaxis, ax.yaxis), pair.columns, pair.grids, strict=True):
        labels = list(map(shortened, grid_labels(x, maps.by_column[j])))
        step = -(-len(x) // _MOST_TICKS)
        axis.set_ticks(np.arange(0.5, len(x), step), labels[::step], fontsize="small", **PLAIN)
        axis.set_label_text(shortened(maps.columns[j], 36), **PLAIN)
    pyplot.setp(ax.get_xticklabels(), rotation=60, ha="right", rotation_mode="anchor")


def _measure(fitted: Fitted) -> str:
    if fitted.classes is None:
        return "prediction" if fitted.schema.targets > 1 else f"predicted {target_name(fitted)}"
    measure = "probability" if fitted.loss.has_probabilities else "score"
    return measure if fitted.schema.targets > 1 else f"{measure} of {fitted.classes.tolist()[1]}"
