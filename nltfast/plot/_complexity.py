"""Errors against the size of the model, and the nested hypothesis sets."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from nltfast import Model, Sweep, dimension
from nltfast._support.arrays import Array
from nltfast._support.errors import whole_number
from nltfast._support.memory import format_count
from nltfast.plot._canvas import BLUE, GREEN, INK, ORANGE, axes_or_new, fitted_of

_RING: dict[str, Any] = {"color": INK, "markersize": 14, "fillstyle": "none", "zorder": 3}


def sweep(sweep: Sweep, ax: Axes | None = None) -> Axes:
    """E_in, E_val and the price of complexity against d_VC, with the choice marked.

    The price that was measured is the shaded gap between the two errors. For the error rate of two
    classes the VC bound on it is drawn too, against a scale of its own on the right.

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
    rows = row_per_degree(sweep)
    table, ax = sweep.table[rows], axes_or_new(ax)
    d_vc, E_in, E_val = table["d_vc"], table["E_in"], table["E_val"]
    best = table[table["Q"] == sweep.best_Q]
    choice = f"best: Q = {sweep.best_Q}"
    if sweep.best_alpha > 0:
        choice += f", alpha = {sweep.best_alpha:g}"
    handles = [
        *ax.plot(d_vc, E_in, "s-", color=BLUE, markersize=4, label="E_in"),
        ax.errorbar(
            d_vc, E_val, table["E_val_se"], fmt="o-", color=ORANGE, ms=4, label="E_val ± 1 s.e."
        ),
        ax.fill_between(d_vc, E_in, E_val, color=ORANGE, alpha=0.12, lw=0, label="E_val − E_in"),
        *ax.plot(best["d_vc"], best["E_val"], "o", **_RING, label=choice),
    ]
    if not sweep._shows_error_rates:
        loss = sweep._shown
        ax.set_ylabel(f"mean {loss.measure}" if loss.is_quadratic else f"mean {loss.name} loss")
        errors = np.concatenate([E_in, E_val])
        if 0 < 20 * np.nanmin(errors) < np.nanmax(errors):
            ax.set_yscale("log")
    else:
        ax.set_ylabel("share misclassified")
        ax.set_ylim(bottom=-0.04 * ax.get_ylim()[1])
    if sweep._has_bound:
        right = ax.twinx()
        handles += right.plot(d_vc, table["bound"], "--", color=GREEN, label="VC bound (right)")
        right.set_ylabel("VC bound on E_out − E_in, at 95%", color=GREEN)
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
    report = fitted_of(model).report
    best = report.best_round
    if best is None:
        raise ValueError("This model's terms were not chosen in rounds. Fit one with fit_sparse.")
    ax, sizes, errors = axes_or_new(ax), report.sizes, report.history
    ax.plot(sizes, errors, "o-", color=ORANGE, ms=4, label="held-out error")
    ax.plot(sizes[best], errors[best], "o", **_RING, label=f"best: {sizes[best]:.0f} term(s)")
    measure = fitted_of(model).loss.held_out.measure
    ax.set(xlabel="number of terms", ylabel=f"mean {measure}")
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
    ax = axes_or_new(ax)
    for degree in range(Q, -1, -1):
        # The sets share their lowest point, which leaves each a band of its own for its label.
        height = degree + 1
        fill = colormaps["Blues"](0.45 - 0.4 * degree / max(Q, 1))
        width = (Q + 1) * (height / (Q + 1)) ** 0.6
        ax.add_patch(Ellipse((0, height / 2), width, height, fc=fill, ec=BLUE))
        label = f"$H_{degree}$:  $d_\\mathrm{{VC}}$ ≤ {format_count(dimension(d, degree))}"
        ax.text(0, height - 0.55, label, ha="center", va="center", color=INK)
    ax.set(xlim=(-0.52 * (Q + 1), 0.52 * (Q + 1)), ylim=(-0.02 * (Q + 1), 1.02 * (Q + 1)))
    ax.set_title(f"Nested hypothesis sets, for {d} input{'s' if d > 1 else ''}")
    ax.set_axis_off()
    return ax


def row_per_degree(sweep: Sweep) -> list[int]:
    """The rows of the models that `Sweep.model` gives, without their warnings once more."""
    if not isinstance(sweep, Sweep):
        raise ValueError(f"sweep must be the result of sweep_Q; got {type(sweep).__name__}.")
    rows = map(sweep._place_of, np.unique(sweep.table["Q"]))
    return [row for row in rows if sweep._candidates[row].outcome]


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
