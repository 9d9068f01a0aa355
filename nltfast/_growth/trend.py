"""Which inputs have a plain trend, which a model continues beyond their range."""

import numpy as np

from nltfast._growth import terms as tables
from nltfast._growth.dictionary import Dictionary, Fit
from nltfast._passes.sample import thinned
from nltfast._support.arrays import Array

# The slope must be this many standard errors from 0.
_SIGNIFICANT = 5.0
# The score is followed along the input from this many rows, at so many points.
_ROWS, _POINTS = 16, 16
# What departs from the line may have this share of the line's variance.
_MOST_DEPARTURE = 0.25
# Over this share of the range at either end, the slope must be within this factor of the line's.
_END, _FACTOR = 0.25, 2.0


def plain_trends(dictionary: Dictionary, fit: Fit) -> dict[int, int]:
    """For each such input, the place of its linear term."""
    lone = np.flatnonzero(tables.lengths(fit.terms) == 1)
    places = dict(zip(fit.terms[lone, 0].tolist(), lone.tolist(), strict=True))
    reads = np.repeat([-1, *dictionary.reads], [1, *(each.width for each in dictionary.features)])
    inputs = reads[dictionary.numbers(fit.terms)]
    trends = {}
    for j, linear in dictionary.linear_factors.items():
        place = places.get(linear.factor)
        if place is None or fit.w[place] ** 2 * fit.squares[place] < _SIGNIFICANT**2 * fit.noise:
            continue
        own = np.flatnonzero((inputs == j).any(axis=1))
        w = np.array([fit.w[own], fit.w[own] * (own == place)])
        if len(own) == 1 or _follows_line(dictionary, j, fit.terms[own], w):
            trends[j] = place
    return trends


def _follows_line(dictionary: Dictionary, j: int, terms: Array, w: Array) -> bool:
    """w has two rows: for all terms of the input, and for its linear term alone."""
    X = dictionary.inputs.X
    ends = np.linspace(0, _END, _POINTS // 2) * np.ptp(X[:, j])
    points = np.concatenate([X[:, j].min() + ends, X[:, j].max() - ends])
    points = np.append(points, np.quantile(X[:, j], np.linspace(0, 1, _POINTS)))
    rows = thinned(X, _ROWS)
    grid = rows.repeat(len(points), axis=0)
    grid[:, j] = np.tile(points, len(rows))
    curves, lines = dictionary.scores_at(grid, terms, w).reshape(2, len(rows), len(points))
    line = lines[0]
    if (curves - line)[:, _POINTS:].var(axis=1).mean() > _MOST_DEPARTURE * line[_POINTS:].var():
        return False
    for end in np.split(np.arange(_POINTS), 2):
        centred = line[end] - line[end].mean()
        relative_slope = curves[:, end].mean(axis=0) @ centred / (centred @ centred)
        if not 1 / _FACTOR <= relative_slope <= _FACTOR:
            return False
    return True
