"""`sweep_Q` itself, and the order in which it tries the degrees."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nltfast._algebra.exponents import HIGHEST_DEGREE
from nltfast._algebra.terms import Terms
from nltfast._design.maps.learning import with_maps
from nltfast._design.maps.request import Request
from nltfast._design.maps.terms import count_terms, terms_for
from nltfast._learn.learners import LEARNERS, Learner, options_of
from nltfast._learn.sweep.choice import RULES, deciding_measure, without_undetermined
from nltfast._learn.sweep.holdout import Holdout, open_validation
from nltfast._learn.sweep.refits import Refits
from nltfast._learn.sweep.result import Sweep
from nltfast._learn.sweep.scorer import Scorer
from nltfast._learn.sweep.shared_passes import SharedPasses
from nltfast._learn.sweep.validation import Candidate, Measures
from nltfast._model.fitted import Schema
from nltfast._passes.runner import CHECKPOINT_SECONDS, Execution, Runner, running
from nltfast._passes.splits import CrossValidation
from nltfast._solvers.least_squares import LeastSquares
from nltfast._sources.source import open_labelled
from nltfast._support.atomic import PathLike
from nltfast._support.errors import non_negative, one_of, whole_number
from nltfast._support.memory import TooLarge


def sweep_Q(
    X: Any,
    y: Any = None,
    Qs: int | Iterable[int] = 5,
    *,
    learner: str = "linreg",
    alphas: Iterable[float] = (0.0,),
    l1s: Iterable[float] = (0.0,),
    metric: str | None = None,
    cv: Any = 5,
    groups: Any = None,
    offset: Any = None,
    exposure: Any = None,
    shuffle: bool = True,
    validation: Any = None,
    rule: str = "one_se",
    patience: int | None = None,
    seed: int = 0,
    maps: Any = None,
    missing: str = "error",
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
    **learner_options: Any,
) -> Sweep:
    """Measure each degree and penalty on held-out rows, and choose the simplest that serves.

    For least squares, one pass at the top degree gives every degree, penalty and fold. A degree
    that cannot be fitted is marked and passed over.

    Parameters
    ----------
    X, y
        As in `fit_linreg`.
    Qs : int or iterable of int
        The degrees; an int stands for 0 to Qs.
    learner : {"linreg", "logreg", "glm", "pocket"}
        The fit to sweep: `fit_linreg`, `fit_logreg`, `fit_glm` or `fit_pocket`.
    alphas, l1s : iterable of float
        The penalties of ridge and of the lasso; each pair is tried. The pocket has none.
    metric : {"error", "loss"}, optional
        Whether a classifier's E_in and E_val are error rates or mean losses. By default they are
        error rates. But if those would choose a model that gives every row the same class, the
        loss makes the choice.
    cv : int, "loo", array of shape (N,), splitter, or iterable of (train, test) rows
        A count of folds, leave-one-out, each row's fold, or splits such as scikit-learn's
        ``TimeSeriesSplit(5)`` makes. Rows are numbered as given, with those that have a gap.
        For least squares, "loo" needs no refits, and standardizes a penalty once on all rows.
    groups : array of shape (N,), optional
        Each row's group. A count of folds keeps each group whole, and a splitter is given them.
    offset, exposure
        As in `fit_glm`. Rows of `validation` then need theirs too, so give those as a Source.
    shuffle : bool
        For a count of k folds. If True, the rows are taken k at a time, and one of them goes to
        each fold, at random. If False, each fold is one stretch of consecutive rows.
    validation : (X, y) or Source, optional
        Separate rows to measure on, which replace `cv`.
    rule : {"one_se", "min"}
        Choose the simplest model within one standard error of the lowest E_val, or the lowest.
    patience : int, optional
        Go up from the lowest degree, and stop after this many without a lower E_val.
    seed : int
        Fixes the folds, and the pocket's order.
    maps, missing
        As in `fit_linreg`. Maps are learned once, from the inputs of all rows.
    threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.
    **learner_options
        Other options of the learner's own function, such as `loss`, `sample_weight` or `repeats`,
        but not `sigma`, `cov` or `bounds`. With `terms`, each degree takes those of the
        table up to it.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> y = x**3 - x + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> nlt.sweep_Q(x, y, 8).best_Q
    3
    """
    degrees, penalties = _checked_degrees(Qs), _checked_penalties("alphas", alphas)
    lassos = _checked_penalties("l1s", l1s)
    rule, seed = one_of("rule", rule, list(RULES)), whole_number("seed", seed)
    metric = None if metric is None else one_of("metric", metric, ("error", "loss"))
    scheme = CrossValidation.of(cv, groups, X, y, shuffle=shuffle, seed=seed)
    patience = None if patience is None else whole_number("patience", patience, 1)
    roles = {"offset": offset, "exposure": exposure, **scheme.roles}
    reader = open_labelled(X, y, learner_options.pop("sample_weight", None), **roles)
    table = learner_options.pop("terms", None)
    request, penalized = Request.of(reader, maps, missing, False), any(penalties + lassos)
    # With maps, the inputs and so the terms are known only after a pass.
    asked = None
    if table is not None:
        asked = np.array(table) if request else terms_for(reader, 0, table, penalized)
    swept = _learner(learner, learner_options, {"alpha": penalties, "l1": lassos}, seed)
    held_out = open_validation(validation, reader)
    for each in filter(None, (reader, held_out)):
        swept.require_roles_suit(each)
    options = {
        **{"learner": f"sweep of {learner}", "Qs": degrees, "terms": asked, "alphas": penalties},
        **scheme.options,
        **{"patience": patience, "rule": rule},
        "validation": sorted(held_out.fingerprint().items()) if held_out and checkpoint else None,
        **swept.options,
        **{"l1s": lassos, "metric": metric, "maps or missing": request},
    }
    execution = Execution(threads, progress, checkpoint, checkpoint_every)
    with running(reader, execution, options) as runner:
        runner = with_maps(runner, request, swept.loss.classifies)
        chosen = None if table is None else terms_for(runner.reader, 0, table, penalized)
        runner, measures = swept.with_targets(runner), Measures(swept.loss, metric)
        if held_out is None:
            holdout = Holdout.of(scheme, runner)
        else:
            held_out = Schema.of(runner.reader).matched(held_out, with_target=True)
            holdout = Holdout(rows=runner.beside(held_out))
        scorers = {l1: _scorer(runner, swept, l1, penalties, holdout, measures) for l1 in lassos}
        search = _Search(scorers, runner, chosen, penalized, measures, rule)
        if patience is None and chosen is None:
            candidates = search.score(degrees)
        else:
            candidates = search.ascend(degrees, patience or math.inf)
    return Sweep(candidates, measures, rule, search.tie_tolerance, str(holdout))


def _checked_degrees(Qs: Any) -> list[int]:
    if not isinstance(Qs, Iterable):
        Qs = range(whole_number("Qs", Qs) + 1)
    degrees = set()
    for Q in Qs:
        degrees.add(whole_number("Each of Qs", Q))
        if Q > HIGHEST_DEGREE:
            raise ValueError(f"Qs goes past the highest degree, {HIGHEST_DEGREE}; stop it sooner.")
    if not degrees:
        raise ValueError("Qs is empty. Give at least one degree.")
    return sorted(degrees)


def _checked_penalties(name: str, given: Any) -> list[float]:
    listed = given if isinstance(given, Iterable) else [given]
    penalties = list(dict.fromkeys(non_negative(f"Each of {name}", each) for each in listed))
    if not penalties:
        raise ValueError(f"{name} is empty. Give at least one; 0 means no penalty.")
    return penalties


def _learner(name: str, given: dict[str, Any], tried: dict[str, list[float]], seed: int) -> Learner:
    known = options_of(name)
    if LEARNERS[name][1].chooses_terms:
        raise ValueError(f"The {name} learner chooses its own degrees, so fit it without a sweep.")
    for penalty, values in tried.items():
        if penalty in given:
            raise TypeError(f"A sweep has no option {penalty!r}. Give those to try as {penalty}s.")
        if any(values) and penalty not in known:
            raise ValueError(f"A sweep of {name} takes no {penalty}s, since it has no penalty.")
    for option in {"sigma", "cov"} & given.keys():
        raise TypeError(
            f"A sweep has no option {option!r}, which is for the standard errors of one fit. "
            "Choose Q without it, and then pass it to fit_linreg."
        )
    if given.get("bounds"):
        raise ValueError("A sweep takes no bounds, since each degree has other terms. Fit one Q.")
    if np.ndim(given.get("init", "")):
        raise ValueError("A sweep takes no weights as init, since each degree has other terms.")
    return Learner.named(name, **given, **({"seed": seed} if "seed" in known else {}))


def _scorer(
    runner: Runner,
    learner: Learner,
    l1: float,
    alphas: list[float],
    holdout: Holdout,
    measures: Measures,
) -> Scorer:
    if l1:
        return Refits(runner, learner.with_options(l1=l1), alphas, holdout, measures)
    kind = SharedPasses if isinstance(learner.solver, LeastSquares) else Refits
    return kind(runner, learner, alphas, holdout, measures)


@dataclasses.dataclass
class _Search:
    scorers: dict[float, Scorer]
    """For each l1."""
    runner: Runner
    chosen: Terms | None
    penalized: bool
    measures: Measures
    rule: str

    @property
    def tie_tolerance(self) -> float:
        return max(scorer.tie_tolerance for scorer in self.scorers.values())

    def score(self, degrees: Sequence[int], earlier: Sequence[Candidate] = ()) -> list[Candidate]:
        candidates = []
        for l1, scorer in self.scorers.items():
            own = [each._replace(l1=l1) for each in self._score_by(scorer, degrees)]
            if scorer.folds_to_check:
                own = without_undetermined(own, earlier, self.runner, scorer.folds_to_check)
            candidates += own
        return sorted(candidates, key=lambda each: each.Q)

    def _score_by(self, scorer: Scorer, degrees: Iterable[int]) -> list[Candidate]:
        reader, possible, candidates = self.runner.reader, {}, []
        for Q in degrees:
            D = self.chosen.count(Q) if self.chosen else count_terms(reader, Q, self.penalized)
            if not D:
                candidates += scorer.unscored(Q, D, "The table has no term of so low a degree.")
                continue
            try:
                terms = self._terms(Q)
                scorer.require_suitable(terms)
                possible[Q] = terms
            except TooLarge as error:
                candidates += scorer.unscored(Q, D, str(error))
        return candidates + (scorer.score(possible) if possible else [])

    def _terms(self, Q: int) -> Terms:
        if self.chosen:
            return self.chosen.up_to(Q)
        return terms_for(self.runner.reader, Q, None, self.penalized)

    def ascend(self, degrees: Iterable[int], patience: float) -> list[Candidate]:
        candidates, fruitless = list[Candidate](), 0
        for Q in degrees:
            earlier, loss_before = candidates, self.measures.loss
            scored = self.score([Q], earlier)
            if earlier and self.measures.loss != loss_before:
                earlier = self.score(sorted({each.Q for each in earlier}))
            candidates = earlier + scored
            if (earlier[-1].D if earlier else 0) == scored[0].D:  # A table may skip a degree.
                continue
            measure = deciding_measure(candidates, self.measures, self.rule, self.tie_tolerance)
            lowest, latest = (
                np.fmin.reduce([getattr(each, measure).mean for each in some], initial=math.inf)
                for some in (earlier, scored)
            )
            gains = latest < lowest - self.tie_tolerance or lowest == math.inf
            fruitless = 0 if gains else fruitless + 1
            if fruitless >= patience:
                break
        return candidates
