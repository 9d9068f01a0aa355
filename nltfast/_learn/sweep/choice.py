"""The choice among a sweep's candidates."""

import math
from collections.abc import Sequence

from nltfast._learn.sweep.validation import Candidate
from nltfast._support.errors import AccuracyWarning, warn

RULES = {"one_se": "the simplest within one standard error of the lowest", "min": "the lowest"}


def choose(candidates: Sequence[Candidate], rule: str, noise: float) -> Candidate:
    """The simplest is the lowest degree, and then the largest penalty."""
    scored = [each for each in candidates if math.isfinite(each.estimate.mean)]
    if not scored:
        cause = candidates[0].problem or "The held-out errors overflow float64. Check the units."
        raise ValueError(f"No degree could be scored. At Q={candidates[0].Q}: {cause}")
    lowest = min(scored, key=lambda each: each.estimate.mean).estimate
    limit = lowest.mean + noise + (lowest.standard_error if rule == "one_se" else 0.0)
    good = (each for each in scored if not each.estimate.mean > limit)
    chosen = min(good, key=lambda each: (each.Q, -each.alpha))
    if chosen.Q == scored[-1].Q:
        _warn_if_cut_short(chosen, candidates)
    return chosen


def _warn_if_cut_short(chosen: Candidate, candidates: Sequence[Candidate]) -> None:
    """One odd row can spoil leave-one-out for degrees that the other rows would support."""
    above = next((each for each in candidates if each.Q > chosen.Q), None)
    if above and above.fitted and above.fitted.report.rank < above.fitted.report.rows - 1:
        warn(
            f"No degree above Q={chosen.Q} could be scored, so a better one may have been missed: "
            "some row is alone in its category or far from the rest. Use folds, such as cv=10.",
            AccuracyWarning,
        )
