"""The axes, colours and labels that all pictures share."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from nltfast import Model
from nltfast._model.display import printable
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import Array

BLUE, ORANGE, GREEN, INK, GREY = "#0072b2", "#d55e00", "#009e73", "#222222", "#cccccc"
# Of classes or targets, in turn.
COLOURS = ORANGE, BLUE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#777777"
# Names come from the user's data, where a dollar sign is no formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GRID, _PANELS_IN_A_ROW = 301, 4


def fitted_of(model: Model) -> Fitted:
    if not isinstance(model, Model):
        raise ValueError(
            f"model must be a Model, such as a learner's result or a sweep's best; "
            f"got {type(model).__name__}."
        )
    return model._fitted


def target_name(fitted: Fitted) -> str:
    """With three or more classes, the targets' names are the labels."""
    names = fitted.schema.target_names or ()
    return names[0] if len(names) == 1 else "y"


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def panels(axes: Any, count: int, subject: str) -> Array:
    """The given axes, or else those of a new figure."""
    if axes is not None:
        axes = np.array(axes, object).reshape(-1)
        if len(axes) != count:
            raise ValueError(
                f"There are {count} {subject}(s) to draw, but axes holds {len(axes)}. Pass as "
                "many axes, or none."
            )
        return axes
    rows = math.ceil(count / _PANELS_IN_A_ROW)
    columns = math.ceil(count / rows)
    figure = pyplot.figure(figsize=(4 * columns, 3.2 * rows), layout="constrained")
    return np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)], object)


def plain_legend(ax: Axes, *entries: Any, **style: Any) -> Legend:
    legend = ax.legend(*entries, **style)
    pyplot.setp(legend.get_texts(), **PLAIN)
    return legend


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


def draw_points(ax: Axes, across: Array, up: Array, size: float = 1.0) -> None:
    ax.scatter(across, up, marker_area(len(up), size), color=BLUE, alpha=0.6, linewidths=0)


def label_axes(ax: Axes, across: str, up: str) -> None:
    ax.set_xlabel(across, **PLAIN)
    ax.set_ylabel(up, **PLAIN)
    ax.locator_params("x", nbins=6)
