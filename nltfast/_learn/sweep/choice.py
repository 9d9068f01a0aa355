"""The choice among a sweep's candidates."""

import math
from collections.abc import Sequence

import numpy as np

from nltfast._learn.sweep.validation import FEW_ROWS, FULL_LEVERAGE, Candidate, Estimate, Measures
from nltfast._passes.distinct import FindDistinctRows, distinct_counts
from nltfast._passes.runner import Runner
from nltfast._sources.folds import Folds
from nltfast._support.errors import AccuracyWarning, warn

RULES = {"one_se": "the simplest within one standard error of the lowest", "min": "the lowest"}
# With fewer distinct rows than this to a term, a fold that loses rank guesses at many of its own.
_FEW = 3


def without_undetermined(
    candidates: list[Candidate], earlier: Sequence[Candidate], runner: Runner, folds: Folds
) -> list[Candidate]:
    """Pass over what a fold cannot determine. Its held-out error would be that of a guess."""
    doubtful = [each.D for each in candidates if each.outcome and not each.penalized]
    if not doubtful:
        return candidates
    in_all, fewest = distinct_counts(runner.run(FindDistinctRows(folds, _FEW * max(doubtful))))
    plain = [each for each in (*earlier, *candidates) if each.outcome and not each.penalized]
    ranks = {each.Q: each.outcome.fitted.report.rank for each in plain if each.outcome}

    def undetermined(each: Candidate) -> bool:
        if each.penalized or not each.outcome or fewest >= each.D:
            return False
        # Where every fold has seen every row, as with a few flags, all that a degree adds counts.
        adds = all(rank < ranks[each.Q] for Q, rank in ranks.items() if Q < each.Q)
        return not (fewest == in_all and adds)

    def judged(each: Candidate) -> Candidate:
        if undetermined(each):
            return each.passed_over(FEW_ROWS.format(fewest))
        short, counted = each.rank_deficient_folds, np.count_nonzero(each.error.fold_weight)
        if each.penalized or not 0 < len(short) <= counted - 2 or in_all >= _FEW * each.D:
            return each
        note = f"{len(short)} fold(s) could not determine every term, and were passed over."
        return each._replace(
            error=each.error.without(short), loss=each.loss.without(short), note=note
        )

    return list(map(judged, candidates))


def deciding_measure(
    candidates: Sequence[Candidate], measures: Measures, rule: str, tie_tolerance: float
) -> str:
    """The field of a candidate that chooses. The "loss" is compared fold by fold.

    A fold's mean loss can depend far more on its y than on the fit: on its outliers, the size of
    its counts, or its share of a rare class. The sign of the last is that the "error" would choose
    a classifier that says the same of every row.
    """
    if not measures.loss.classifies:
        return "error" if measures.loss.is_quadratic else "loss"
    by_error = _simplest_good(candidates, "error", rule, tie_tolerance)
    has_loss = measures.metric != "error" and measures.loss != measures.loss.error
    return "loss" if by_error and by_error.one_class and has_loss else "error"


def _simplest_good(
    candidates: Sequence[Candidate], measure: str, rule: str, tie_tolerance: float
) -> Candidate | None:
    """The simplest is the lowest degree, and then the largest penalty."""

    def estimate(each: Candidate) -> Estimate:
        return getattr(each, measure)

    scored = [each for each in candidates if math.isfinite(estimate(each).mean)]
    if not scored:
        return None
    lowest = min(map(estimate, scored), key=lambda each: each.mean)

    def is_good(each: Candidate) -> bool:
        error = each.loss.paired_error(lowest) if measure == "loss" else lowest.standard_error
        margin = tie_tolerance + (error if rule == "one_se" else 0.0)
        return not estimate(each).mean > lowest.mean + margin

    return min(filter(is_good, scored), key=lambda each: (each.Q, -each.l1, -each.alpha))


def choose(
    candidates: Sequence[Candidate], measure: str, rule: str, tie_tolerance: float
) -> Candidate:
    chosen = _simplest_good(candidates, measure, rule, tie_tolerance)
    if chosen is None:
        cause = candidates[0].problem or "The held-out errors overflow float64. Check the units."
        raise ValueError(f"No degree could be scored. At Q={candidates[0].Q}: {cause}")
    above = [each for each in candidates if each.Q > chosen.Q]
    # One odd row can spoil leave-one-out for degrees that the other rows would support.
    if above and all(each.problem for each in above) and above[0].problem == FULL_LEVERAGE:
        assert above[0].outcome is not None
        report = above[0].outcome.fitted.report
        if report.rank < report.rows - 1:
            warn(
                f"No degree above Q={chosen.Q} could be scored, so a better one may have been "
                "missed: some row is alone in its category or far from the rest. Use folds, such "
                "as cv=10.",
                AccuracyWarning,
            )
    return chosen
