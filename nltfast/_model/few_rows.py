"""A short way for a few ordinary rows, on which opening a reader would take most of the time.

It only tells that nothing needs to be said of the rows. Wherever something may, such as of a NaN
or a far value, it gives None, and the usual pass finds the error or the warning.
"""

import itertools
from typing import Any

import numpy as np

from nltfast._model.domain import SAFE_PEAK
from nltfast._model.fitted import Fitted
from nltfast._model.scoring import Values
from nltfast._sources.blocks import Block
from nltfast._sources.rounding import EXACT_UP_TO
from nltfast._support.arrays import Array

# Up to this many multiply-adds, no BLAS starts its threads, and we need none either.
_MOST_WORK = 8192
_PLAIN = (float, int, list, tuple, np.float64)
_NOTHING = np.empty((3, 0))


@np.errstate(under="ignore")
def score_few(function: Values, X: Any, threads: Any, progress: Any) -> Any:
    """What `map_rows` would give, or None."""
    fitted = function.fitted
    if progress or not (threads is None or (type(threads) is int and threads > 0)):
        return None
    X = _few_rows(X, fitted.schema.width, _MOST_WORK // function.cost)
    if X is None or fitted.for_few_rows is None:
        return None
    features, floors, lowest, highest, evaluate = fitted.for_few_rows
    if features:
        cells = zip(X.ravel().tolist(), itertools.cycle(floors))
        if not all(floor < cell < EXACT_UP_TO for cell, floor in cells):
            return None
        X = np.concatenate([each.values(X[:, j]) for j, each in features], axis=1, dtype=float)
        X = np.ascontiguousarray(X)
    if np.count_nonzero((lowest <= X) & (highest >= X)) < X.size:
        return None
    scores, peak = evaluate(X)
    if peak > SAFE_PEAK and not _pass_a_closer_look(fitted, X, scores):
        return None
    results = function.compute(Block(X, _NOTHING, None, _NOTHING, 0, len(X)), scores.T)
    return function.finish(np.ascontiguousarray(results).reshape((len(X), *function.shape)))


def _pass_a_closer_look(fitted: Fitted, X: Array, scores: Array) -> bool:
    domain = fitted.domain
    broken = len(domain.relations) and (domain.excess(fitted.basis, X) > 1).any()
    return bool(np.isfinite(scores).all() and not broken)


def _few_rows(X: Any, width: int, most: int) -> Array | None:
    """As a block has them, if X is an array or a list of numbers with `width` columns."""
    if type(X) in (list, tuple) and 0 < len(X) <= most and type(X[0]) in _PLAIN:
        try:
            X = np.array(X)
        except ValueError:
            return None
    if type(X) is not np.ndarray or X.dtype.kind not in "fiub" or X.itemsize > 8:
        return None
    if X.ndim == width == 1:
        X = X[:, None]
    if X.shape[1:] != (width,) or not 0 < len(X) <= most:
        return None
    return np.array(X, np.float64, order="C")
