"""The axes, colours and labels that all pictures share."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nltfast._model.tables import printable
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

pyplot = import_extra("matplotlib.pyplot", "plot")

BLUE, ORANGE, GREEN, INK, GREY = "#0072b2", "#d55e00", "#009e73", "#222222", "#cccccc"
# Of classes or targets, in turn.
COLOURS = ORANGE, BLUE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#777777"
RING: dict[str, Any] = {"color": INK, "markersize": 14, "fillstyle": "none", "zorder": 3}
# Names come from the user's data, where a dollar sign is no formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GRID, _PANELS_IN_A_ROW = 301, 4


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def new_panels(count: int) -> Array:
    rows = math.ceil(count / _PANELS_IN_A_ROW)
    columns = math.ceil(count / rows)
    figure = pyplot.figure(figsize=(4 * columns, 3.2 * rows), layout="constrained")
    return np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)], object)


def shortened(name: str, most: int = 20) -> str:
    """Long names tend to differ at their ends, so the middle goes."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def span(values: Array, count: int = GRID) -> Array:
    low, high = values.min(), values.max()
    margin = 0.04 * (high - low or abs(high) or 1.0)
    return np.linspace(low - margin, high + margin, count)


def marker_area(count: int, size: float) -> float:
    return size * min(36, 500 / math.sqrt(count))


def label_axes(ax: Axes, across: str, up: str) -> None:
    ax.set_xlabel(across, **PLAIN)
    ax.set_ylabel(up, **PLAIN)
    ax.locator_params("x", nbins=6)
