"""Choosing among dictionaries by their first rounds, so that only one is grown to the end."""

import numpy as np

from nltfast._growth.growth import Growth
from nltfast._growth.path import Each, advance
from nltfast._growth.working import EXACT

# The race ends once a fold's rows × grown terms² reaches this: some tenths of a second.
_TRIAL_WORK = 1 << 27
# A contestant leaves if it would still trail after falling as it did in this many rounds, twice.
_RECENT_ROUNDS, _LEAST_ROUNDS = 3, 6


def race(contestants: list[list[Growth]], handicaps: list[float], folds: int, each: Each) -> int:
    """The winner. Each has a growth for each of some targets, and is judged on its first folds.

    Its error is multiplied by its handicap.
    """
    left, rounds = list(range(len(contestants))), 0
    rows = len(contestants[0][0].paths[0].folds[0].split.train)
    while len(left) > 1:
        growths = [growth for number in left for growth in contestants[number]]
        paths = [path for growth in growths for path in growth.growing]
        if paths:
            advance(paths, each)
        rounds += 1
        now, hope = np.transpose(
            [_standing(contestants[k], folds) + np.log(handicaps[k]) for k in left]
        )
        if (
            not paths
            or rows
            * min(
                g.grown_terms for g in growths if g.growing or not any(h.growing for h in growths)
            )
            ** 2
            >= _TRIAL_WORK
        ):
            return left[int(now.argmin())]
        if rounds > _LEAST_ROUNDS:
            left = [k for k, own in zip(left, hope, strict=True) if own <= now.min()]
    return left[0]


def _standing(growths: list[Growth], folds: int) -> np.ndarray:
    """The logarithm of the least error, and of what it may yet become. Means over the targets."""
    standings = []
    for growth in growths:
        errors = np.log(growth.least_errors(folds) + EXACT)
        fall = errors[-_RECENT_ROUNDS - 1 :][0] - errors[-1] if growth.growing else 0.0
        standings.append((errors[-1], errors[-1] - 2 * fall))
    return np.mean(standings, axis=0)
