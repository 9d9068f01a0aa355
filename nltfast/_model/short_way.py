"""A short way for a plain array, on which opening a reader and a pass would take much time."""

import functools
import itertools
import math
from contextlib import closing
from typing import Any

import numpy as np

from nltfast._design.maps.columns import ColumnMaps
from nltfast._model.scoring import Means, PredictedLabels, Probabilities, Values
from nltfast._passes.progress import Progress
from nltfast._passes.threads import ordered_map, thread_count
from nltfast._sources.blocks import BlockSpec
from nltfast._sources.reader import Piece
from nltfast._sources.rounding import EXACT_UP_TO
from nltfast._support.arrays import Array

# Up to this many multiply-adds, no BLAS starts its threads, and we need none either.
_LITTLE_WORK = 8192
# These call no BLAS where the basis has a program. Each holds so many scores at a time.
_MOST_SCORES = {Values: 1 << 21, Means: 1 << 21, PredictedLabels: 1 << 17, Probabilities: 1 << 17}
# A thread takes as long to start as this many multiply-adds. An input counts as several.
_START_WORK, _WORK_PER_INPUT = 5_000_000, 8
_MOST_WORK = 2_000_000_000
_PLAIN_CELLS = (float, int, list, tuple, np.float64)
_SPEC = BlockSpec(None, False, "none")


@np.errstate(under="ignore")
def score_array(function: Values, X: Any, threads: Any, progress: Any) -> Any:
    """What `map_rows` would give, or None."""
    fitted, few = function.fitted, _LITTLE_WORK // function.cost
    maps, X = fitted.schema.maps, _as_array(X, fitted.schema.width, few)
    if X is None or not fitted.is_moderate:
        return None
    if threads is not None:
        thread_count(threads)
    if len(X) > few or progress:
        is_plain = type(function) in _MOST_SCORES and fitted.for_scoring[0].has_program
        is_block = X.dtype == float and X.flags.c_contiguous and X.flags.aligned
        if maps or len(fitted.domain.relations) or not (is_plain and is_block):
            return None
        return _score_many(function, X, threads, progress)
    if maps:
        X = _inputs(fitted.schema.column_maps, X)
        if X is None:
            return None
    out = np.empty((len(X), *function.shape), function.dtype)
    found = function.fill(_SPEC, Piece(X), 0, out, 0)
    if found is not None:
        if maps:  # They may have more to say.
            return None
        function.review(found)
    return function.finish(out)


def _score_many(function: Values, X: Array, threads: Any, progress: Any) -> Any:
    """In equal parts, which end together. The results do not depend on them."""
    n, d = X.shape
    targets = function.fitted.schema.targets
    work = n * (function.cost * targets + _WORK_PER_INPUT * d)
    threads = min(thread_count(threads), math.isqrt(work // _START_WORK) or 1)
    cuts = max(n * targets // _MOST_SCORES[type(function)], work // _MOST_WORK)
    count = threads * (1 + cuts // threads)
    rows = -(-n // count)
    out = function.allocate(n)
    found = []

    def fill(start: int) -> Any:
        return function.fill(_SPEC, Piece(X[start : start + rows]), start, out, start)

    starts = range(0, n, rows)
    done = ordered_map(fill, starts, threads, at_hand=True, calls_blas=False)
    with closing(Progress(progress)) as bar, closing(done):
        bar.begin(function.label, n)
        for start, each in zip(starts, done, strict=True):
            bar.advance(min(rows, n - start))
            if each is not None:
                found.append(each)
    if found:
        function.review(functools.reduce(function.merge, found))
    return function.finish(out)


def _as_array(X: Any, width: int, longest_list: int) -> Array | None:
    """If X is an array or a list of numbers, with some rows and `width` columns."""
    if type(X) in (list, tuple) and 0 < len(X) <= longest_list and type(X[0]) in _PLAIN_CELLS:
        try:
            X = np.array(X)
        except ValueError:
            return None
    if type(X) is not np.ndarray or X.dtype.kind not in "fiub" or X.itemsize > 8:
        return None
    if X.ndim == width == 1:
        X = X[:, None]
    return X if X.shape[1:] == (width,) and len(X) else None


def _inputs(maps: ColumnMaps | None, X: Array) -> Array | None:
    """If named maps take only numbers, and have nothing to say of these."""
    if maps is None or any(each.kind != "number" for each in maps.types):
        return None
    floors = itertools.cycle([0.0 if each.positive else -EXACT_UP_TO for each in maps.types])
    if not all(next(floors) < cell < EXACT_UP_TO for cell in X.ravel().tolist()):
        return None
    X = X.astype(float)
    inputs = [feature.values(X[:, j]) for j, feature, place in maps.sources if place == 0]
    return np.concatenate(inputs, axis=1, dtype=float) if inputs else None
