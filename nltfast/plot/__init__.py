"""Pictures of models and sweeps. This needs Matplotlib, from the "plot" extra.

Each function draws on the Axes that it is given, or on a new figure, and returns them. Data is
taken as the learners take it; of more than 5,000 rows, a fixed random sample is drawn.
"""

# ruff: noqa: E402
from nltfast._support.errors import import_extra

import_extra("matplotlib.pyplot", "plot")

from nltfast.plot._bars import explanation, importance, sobol
from nltfast.plot._boundaries import boundaries, boundary, z_space
from nltfast.plot._complexity import growth, nested_sets, sweep
from nltfast.plot._effects import effects
from nltfast.plot._residuals import residuals

__all__ = [
    "boundaries",
    "boundary",
    "effects",
    "explanation",
    "growth",
    "importance",
    "nested_sets",
    "residuals",
    "sobol",
    "sweep",
    "z_space",
]
