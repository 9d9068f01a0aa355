"""The nodes of Newton's form."""

import numpy as np

from nltfast._kernels.arguments import Floats, OutFloats
from nltfast._kernels.jit import kernel
from nltfast._support.arrays import Array


def leja_points(values: Array, middle: Array, count: int) -> Array:
    """For each row, its value nearest the middle, then each next the furthest from those before.

    Newton's form on these is as well conditioned on the values as an orthogonal basis, within
    a modest factor, and unlike one it is exactly zero past their number.
    """
    points = np.empty((len(values), count))
    for row, centre, chosen in zip(values, middle, points, strict=True):
        distance, choice = np.ones(len(row)), np.abs(row - centre).argmin()
        for k in range(count):
            chosen[k] = row[choice]
            _times_distance(row, chosen[k], 1 / max(distance[choice], 1e-300), distance)
            choice = distance.argmax()
    return points


@kernel
def _times_distance(values: Floats, point: float, gain: float, distance: OutFloats) -> None:
    for i in range(len(values)):
        distance[i] *= gain * abs(values[i] - point)
