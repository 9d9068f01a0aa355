"""Pictures of models and sweeps. This needs Matplotlib, from the "plot" extra.

Each function draws on the Axes that it is given, or on a new figure, and returns them. Data is
taken as the learners take it; of more than 5,000 rows, a fixed random sample is drawn.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nltfast._algebra.exponents import dimension
from nltfast._learn.sweep.result import Sweep
from nltfast._learn.transform import transform
from nltfast._model.fitted import Fitted
from nltfast._model.model import Model
from nltfast._passes.engines import local_visits, rows_for
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra, whole_number
from nltfast._support.memory import format_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["boundaries", "boundary", "growth", "nested_sets", "sweep", "z_space"]

_pyplot = import_extra("matplotlib.pyplot", "plot")
_patches = import_extra("matplotlib.patches", "plot")

_BLUE, _ORANGE, _GREEN, _INK = "#0072b2", "#d55e00", "#009e73", "#222222"
_MOST_POINTS, _GRID, _PANELS_IN_A_ROW = 5000, 301, 4
_RING: dict[str, Any] = {"color": _INK, "markersize": 14, "fillstyle": "none", "zorder": 3}
# Names come from the user's data, where a dollar sign is no formula.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def boundary(model: Model, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """The data, under a classifier's boundary or a regression's curve or contours.

    Parameters
    ----------
    model : Model
        Of one or two inputs and one target.
    X, y
        The rows to show, as in `fit_linreg`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> X, y = datasets.make_conic("ellipse")
    >>> plot.boundary(nlt.fit_pocket(X, y, 2), X, y).figure.savefig("boundary.png")
    """
    fitted = _drawable(_fitted(model))
    X, y = _sample(fitted, X, y)
    ax = _axes(ax)
    _draw_fit(ax, fitted, X, y)
    if fitted.classes is not None:
        _class_legend(ax)
    return ax


def boundaries(sweep: Sweep, X: Any, y: Any = None, axes: Any = None) -> Array:
    """What `boundary` shows, side by side for each degree that a sweep fitted.

    Parameters
    ----------
    sweep : Sweep
        Of one or two inputs and one target. Each degree is shown as ``sweep.model(Q)``.
    X, y
        The rows to show, as in `fit_linreg`.
    axes : sequence of Axes, optional
        One for each degree.

    Returns
    -------
    ndarray of Axes, with one dimension

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> X, y = datasets.make_conic(noise=0.05)
    >>> len(plot.boundaries(nlt.sweep_Q(X, y, [1, 2, 6], learner="pocket"), X, y))
    3
    """
    shown = [(sweep._candidates[row].outcome, sweep.table[row]) for row in _row_per_degree(sweep)]
    X, y = _sample(_drawable(sweep.best._fitted), X, y)
    axes = _panels(len(shown)) if axes is None else np.array(axes, object).reshape(-1)
    if len(axes) != len(shown):
        raise ValueError(
            f"The sweep fitted {len(shown)} degree(s), but axes holds {len(axes)}. "
            "Pass one for each, or leave axes out."
        )
    for ax, (outcome, row) in zip(axes, shown, strict=True):
        assert outcome is not None
        _draw_fit(ax, outcome.fitted, X, y, size=0.4)
        best = row["Q"] == sweep.best_Q
        ax.set_title(
            f"Q = {row['Q']}{' (best)' if best else ''}\n"
            f"E_in {row['E_in']:.3g}, E_val {row['E_val']:.3g}",
            fontsize="medium",
            fontweight="bold" if best else "normal",
        )
    return axes


def z_space(model: Model, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """The points as z = Φ(x), where a classifier's boundary is a plane.

    With two terms besides the constant, those are the axes. Otherwise Z is projected so that the
    plane is seen edge on: the first such term runs across, and w·z runs up.

    Parameters
    ----------
    model : Model
        A classifier, of any number of inputs.
    X, y
        The rows to show, as in `fit_linreg`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> X, y = datasets.make_conic("circle")
    >>> model = nlt.fit_pocket(X, y, terms=[[0, 0], [2, 0], [0, 2]])
    >>> plot.z_space(model, X, y).get_xlabel()
    'x0^2'
    """
    fitted = _fitted(model)
    if fitted.classes is None:
        raise ValueError("A regression has no separating plane. Use boundary, or fit a classifier.")
    varying = model.terms.sum(axis=1) > 0
    if not varying.any():
        raise ValueError("A constant model has no Z space to show. Fit one with Q=1 or more.")
    X, y = _sample(fitted, X, y)
    names = [name for name, shown in zip(model.term_names, varying, strict=True) if shown]
    Z = transform(X, terms=model.terms[varying][:2], progress=False)
    if len(names) == 2:
        offset, normal = model.w[~varying].sum(), model.w[varying]
    else:
        Z, names = np.column_stack([Z[:, 0], _values(fitted, X)]), [names[0], "w·z"]
        offset, normal = 0.0, np.array([0.0, 1.0])
    ax = _axes(ax)
    across, up = np.meshgrid(*(_span(column, 2) for column in Z.T))
    _draw_sides(ax, across, up, offset + normal[0] * across + normal[1] * up)
    _draw_classes(ax, fitted, Z, y)
    _label(ax, *names)
    _class_legend(ax)
    return ax


def sweep(sweep: Sweep, ax: Axes | None = None) -> Axes:
    """E_in, E_val and the price of complexity against d_VC, with the choice marked.

    The price that was measured is the shaded gap between the two errors. For a classifier the VC
    bound on it is drawn too, against a scale of its own on the right.

    Parameters
    ----------
    sweep : Sweep
        With several alphas, each degree is shown as ``sweep.model(Q)``.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> plot.sweep(nlt.sweep_Q(*datasets.make_surface(200), 6)).figure.savefig("sweep.png")
    """
    rows = _row_per_degree(sweep)
    table, ax = sweep.table[rows], _axes(ax)
    d_vc, E_in, E_val = table["d_vc"], table["E_in"], table["E_val"]
    best = table[table["Q"] == sweep.best_Q]
    choice = f"best: Q = {sweep.best_Q}" + f", alpha = {sweep.best_alpha:g}" * (
        sweep.best_alpha > 0
    )
    handles = [
        *ax.plot(d_vc, E_in, "s-", color=_BLUE, markersize=4, label="E_in"),
        ax.errorbar(
            d_vc, E_val, table["E_val_se"], fmt="o-", color=_ORANGE, ms=4, label="E_val ± 1 s.e."
        ),
        ax.fill_between(d_vc, E_in, E_val, color=_ORANGE, alpha=0.12, lw=0, label="E_val − E_in"),
        *ax.plot(best["d_vc"], best["E_val"], "o", **_RING, label=choice),
    ]
    if sweep.best.classes is None:
        ax.set_ylabel("mean squared error")
        errors = np.concatenate([E_in, E_val])
        if 0 < 20 * np.nanmin(errors) < np.nanmax(errors):
            ax.set_yscale("log")
    else:
        ax.set_ylabel("share misclassified")
        ax.set_ylim(bottom=-0.04 * ax.get_ylim()[1])
        right = ax.twinx()
        handles += right.plot(d_vc, table["bound"], "--", color=_GREEN, label="VC bound (right)")
        right.set_ylabel("VC bound on E_out − E_in, at 95%", color=_GREEN)
        right.set_ylim(bottom=-0.04 * right.get_ylim()[1])
        _leave_room_for_legend(right)
    _mark_degrees(ax, table)
    _leave_room_for_legend(ax)
    ax.legend(handles=handles, ncols=3, loc="upper center", fontsize="small", frameon=False)
    return ax


def growth(model: Model, ax: Axes | None = None) -> Axes:
    """The held-out error of each round against its number of terms, with the best marked.

    Parameters
    ----------
    model : Model
        From `fit_sparse`. It can have more terms than the best round, as the mean of the folds.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import datasets, plot
    >>> plot.growth(nlt.fit_sparse(*datasets.make_surface(200))).figure.savefig("growth.png")
    """
    report = _fitted(model).report
    if (best := report.best_round) is None:
        raise ValueError("This model's terms were not chosen in rounds. Fit one with fit_sparse.")
    ax, sizes, errors = _axes(ax), report.sizes, report.history
    ax.plot(sizes, errors, "o-", color=_ORANGE, ms=4, label="held-out error")
    ax.plot(sizes[best], errors[best], "o", **_RING, label=f"best: {sizes[best]:.0f} term(s)")
    ax.set(xlabel="number of terms", ylabel="mean squared error")
    ax.set_xscale("log" if max(sizes) > 30 else "linear")
    ax.set_yscale("log" if 0 < 20 * min(errors) < max(errors) else "linear")
    ax.legend(fontsize="small", frameon=False)
    return ax


def nested_sets(d: int = 2, Q: int = 3, ax: Axes | None = None) -> Axes:
    """The hypothesis sets H₀ ⊂ H₁ ⊂ … ⊂ H_Q, each with the bound on its VC dimension.

    Parameters
    ----------
    d : int
        The number of inputs.
    Q : int
        The degree of the outermost set, at most 8.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from nltfast import plot
    >>> plot.nested_sets(d=2, Q=3).figure.savefig("sets.png")
    """
    d, Q = whole_number("d", d, 1), whole_number("Q", Q)
    if Q > 8:
        raise ValueError(f"The labels of Q={Q} nested sets do not fit in a picture; use 8 or less.")
    ax = _axes(ax)
    for degree in range(Q, -1, -1):
        # The sets share their lowest point, which leaves each a band of its own for its label.
        height = degree + 1
        fill = _pyplot.colormaps["Blues"](0.45 - 0.4 * degree / max(Q, 1))
        width = (Q + 1) * (height / (Q + 1)) ** 0.6
        ax.add_patch(_patches.Ellipse((0, height / 2), width, height, fc=fill, ec=_BLUE))
        label = f"$H_{degree}$:  $d_\\mathrm{{VC}}$ ≤ {format_count(dimension(d, degree))}"
        ax.text(0, height - 0.55, label, ha="center", va="center", color=_INK)
    ax.set(xlim=(-0.52 * (Q + 1), 0.52 * (Q + 1)), ylim=(-0.02 * (Q + 1), 1.02 * (Q + 1)))
    ax.set_title(f"Nested hypothesis sets, for {d} input{'s' * (d > 1)}")
    ax.set_axis_off()
    return ax


def _axes(ax: Axes | None) -> Axes:
    return _pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _panels(count: int) -> Array:
    rows = math.ceil(count / _PANELS_IN_A_ROW)
    columns = math.ceil(count / rows)
    figure = _pyplot.figure(figsize=(3.1 * columns, 3.2 * rows), layout="constrained")
    return np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)], object)


def _fitted(model: Model) -> Fitted:
    if not isinstance(model, Model):
        raise ValueError(
            f"model must be a Model, such as a learner's result or a sweep's best; "
            f"got {type(model).__name__}."
        )
    return model._fitted


def _drawable(fitted: Fitted) -> Fitted:
    if fitted.schema.width > 2 or len(fitted.E_in) > 1:
        raise ValueError(
            f"The model has {fitted.schema.width} input(s) and {len(fitted.E_in)} target(s), and "
            "a picture has room for two and one. Fit fewer columns, or see z_space."
        )
    return fitted


def _row_per_degree(sweep: Sweep) -> list[int]:
    """The rows of the models that `Sweep.model` gives, without their warnings once more."""
    if not isinstance(sweep, Sweep):
        raise ValueError(f"sweep must be the result of sweep_Q; got {type(sweep).__name__}.")
    table = sweep.table
    chosen = (table["Q"] == sweep.best_Q) & (table["alpha"] == sweep.best_alpha)
    chosen &= [each.l1 == sweep.best_l1 for each in sweep._candidates]
    order = np.lexsort((table["E_val"], ~chosen, table["Q"]))
    order = order[~np.isnan(table["E_in"][order])]
    return order[np.unique(table["Q"][order], return_index=True)[1]].tolist()


def _sample(fitted: Fitted, X: Any, y: Any) -> tuple[Array, Array]:
    """Checked rows in the model's order of columns, with a classifier's labels as ±1."""
    reader = fitted.schema.matched(open_labelled(X, y), with_target=True)
    target: Any = "numbers" if fitted.classes is None else "signs"
    spec = BlockSpec(reader.names, reader.drops_missing, target, fitted.classes)
    random, rows = np.random.default_rng(0), rows_for(reader, 1, 1)
    kept = np.empty((0, fitted.schema.width + 2))
    for visit in local_visits(reader, spec, rows=rows):
        # The rows with the lowest lots are a fair sample, however the source is sorted.
        drawn = visit(lambda b: np.column_stack([b.X, b.y, random.random(len(b.X))]))
        kept = np.vstack([kept, drawn])
        if len(kept) > _MOST_POINTS:
            kept = kept[np.argpartition(kept[:, -1], _MOST_POINTS)[:_MOST_POINTS]]
    if not len(kept):
        raise ValueError("X has no rows to draw. Pass at least one.")
    return kept[:, :-2], kept[:, -2]


def _values(fitted: Fitted, X: Array) -> Array:
    """w·Φ(x), with no warning of extrapolation: the points of a grid are not the user's."""
    return fitted.basis.evaluate(np.ascontiguousarray(X), fitted.w[0])[0]


def _span(values: Array, count: int = _GRID) -> Array:
    low, high = values.min(), values.max()
    margin = 0.04 * (high - low or abs(high) or 1.0)
    return np.linspace(low - margin, high + margin, count)


def _draw_fit(ax: Axes, fitted: Fitted, X: Array, y: Array, size: float = 1.0) -> None:
    inputs, target = fitted.schema.inputs, _target_name(fitted)
    if len(inputs) == 1:
        _draw_curve(ax, fitted, X[:, 0], y, size)
        _label(ax, inputs[0], target)
        return
    across, up = np.meshgrid(*map(_span, X.T))
    values = _values(fitted, np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    if fitted.classes is None:
        _draw_contours(ax, across, up, values, X, y, size)
    else:
        _draw_sides(ax, across, up, values)
        _draw_classes(ax, fitted, X, y, size)
    # Like ranges suggest like units, in which a circle should look round.
    if 0.8 < np.ptp(across) / np.ptp(up) < 1.25:
        ax.set_aspect("equal")
    _label(ax, *inputs)


def _draw_curve(ax: Axes, fitted: Fitted, x: Array, y: Array, size: float) -> None:
    grid = _span(x, 4 * _GRID)
    values = _values(fitted, grid[:, None])
    if fitted.classes is None:
        ax.scatter(x, y, _area(len(y), size), color=_BLUE, alpha=0.6, linewidths=0)
        ax.plot(grid, values, color=_ORANGE, linewidth=2)
        # The data sets the limits, or a wild curve would flatten it.
        ax.set(xlim=grid[[0, -1]], ylim=_span(_span(y, 2), 2))
    else:
        _draw_sides(ax, grid, np.array([-2.0, 2.0]), np.array([values, values]))
        _draw_classes(ax, fitted, np.column_stack([x, y]), y, size)
        ax.set_yticks([-1, 1], list(map(str, fitted.classes.tolist())), **_PLAIN)


def _draw_contours(
    ax: Axes, across: Array, up: Array, values: Array, X: Array, y: Array, size: float
) -> None:
    """The surface and the points share one scale of colour, on which the surface is paler."""
    low, high = _span(y, 2)
    colours: dict[str, Any] = {"cmap": "viridis", "vmin": low, "vmax": high}
    ax.pcolormesh(across, up, values, alpha=0.45, rasterized=True, **colours)
    levels = _pyplot.MaxNLocator(8).tick_values(low, high)
    levels = levels[(values.min() < levels) & (levels < values.max())]
    ax.scatter(X[:, 0], X[:, 1], _area(len(y), size), y, linewidths=0, **colours)
    if len(levels):
        ax.clabel(ax.contour(across, up, values, levels, colors=_INK, linewidths=0.8), fontsize=8)


def _draw_sides(ax: Axes, across: Array, up: Array, values: Array) -> None:
    reach = 2 * np.abs(values).max() or 1.0
    ax.contourf(across, up, values, [-reach, 0, reach], colors=[_ORANGE, _BLUE], alpha=0.12)
    if values.min() < 0 < values.max():
        ax.contour(across, up, values, [0], colors=_INK, linewidths=1.5, zorder=3)


def _draw_classes(ax: Axes, fitted: Fitted, points: Array, y: Array, size: float = 1.0) -> None:
    assert fitted.classes is not None
    looks = (y < 0, _ORANGE, "X"), (y > 0, _BLUE, "o")
    for name, (rows, colour, marker) in zip(fitted.classes.tolist(), looks, strict=True):
        style: dict[str, Any] = {"color": colour, "marker": marker, "linewidths": 0}
        label = f"{_target_name(fitted).lstrip('_')} = {name}"
        ax.scatter(points[rows, 0], points[rows, 1], _area(len(y), size), label=label, **style)


def _area(count: int, size: float) -> float:
    return size * min(36, 500 / math.sqrt(count))


def _target_name(fitted: Fitted) -> str:
    return (fitted.schema.target_names or ("y",))[0]


def _label(ax: Axes, across: str, up: str) -> None:
    ax.set_xlabel(across, **_PLAIN)
    ax.set_ylabel(up, **_PLAIN)
    ax.locator_params("x", nbins=6)


def _class_legend(ax: Axes) -> None:
    legend = ax.legend(loc="upper right", framealpha=1)
    for text in legend.get_texts():
        text.set(**_PLAIN)
    # Crowded points are too small to tell apart in a legend.
    _pyplot.setp([each for each in legend.legend_handles if hasattr(each, "set_sizes")], sizes=[36])


def _leave_room_for_legend(ax: Axes) -> None:
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(top=scale.inverted().transform(np.array([high + 0.16 * (high - low)]))[0])


def _mark_degrees(ax: Axes, table: Array) -> None:
    """Tick d_VC at as many of the degrees as have room."""
    places = table["d_vc"].astype(float)
    if places[-1] > 10 * places[0] and np.diff(places).max() > 2 * np.diff(places).min():
        ax.set_xscale("log")
        places = np.log(places)
    ticks = [0]
    for row, place in enumerate(places):
        if place - places[ticks[-1]] > np.ptp(places) / 20:
            ticks.append(row)
    ticks[-1] = len(places) - 1
    ax.set_xticks(table["d_vc"][ticks], [f"{row['d_vc']}\n{row['Q']}" for row in table[ticks]])
    ax.set_xticks([], minor=True)
    ax.set_xlabel("d_VC (upper row) and degree Q (lower row)")
