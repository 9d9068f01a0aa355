"""What both ways of scoring a sweep's candidates have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nltfast._algebra.terms import Terms
from nltfast._design.design import Design
from nltfast._learn.learners import Learner
from nltfast._learn.outcome import Outcome
from nltfast._learn.sweep.holdout import Holdout
from nltfast._learn.sweep.validation import Candidate, Estimate, Measures
from nltfast._passes.runner import Runner
from nltfast._solvers.solver import Solution
from nltfast._sources.folds import Folds


@dataclass
class Scorer(ABC):
    """Of one learner, and so of one l1."""

    runner: Runner
    learner: Learner
    alphas: Sequence[float]
    holdout: Holdout
    measures: Measures
    folds_to_check: Folds | None = None
    """The folds, if one may have too few distinct rows."""
    tie_tolerance: float = 0.0
    """Errors that differ by less than this differ by rounding."""

    @abstractmethod
    def require_suitable(self, terms: Terms) -> None: ...

    @abstractmethod
    def score(self, degrees: dict[int, Terms]) -> list[Candidate]:
        """Each set of terms begins with the one before it."""

    def unscored(self, Q: int, D: int, problem: str) -> list[Candidate]:
        return [Candidate(Q, alpha, D, problem=problem) for alpha in self.alphas]


def scored(
    Q: int, alpha: float, outcome: Outcome, design: Design, estimates: Sequence[Estimate]
) -> Candidate:
    """`estimates` are those of `Measures.losses`."""
    fitted, signs = outcome.fitted, design.statistics.y_mean
    others = (1 - (abs(signs[0]) if len(signs) == 1 else signs.max())) / 2
    one_class = fitted.classes is not None and bool(fitted.E_in[0] >= others * (1 - 1e-9))
    D = fitted.basis.terms.D
    return Candidate(Q, alpha, D, outcome, estimates[0], estimates[-1], one_class=one_class)


def rank_deficient_folds(whole: Solution, by_fold: Mapping[int, Solution]) -> tuple[int, ...]:
    return tuple(fold for fold, each in by_fold.items() if each.rank < whole.rank)
