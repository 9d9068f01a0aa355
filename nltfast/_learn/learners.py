"""The one list of learners, which the fits, the sweep and the command line all read."""

from typing import Any, NamedTuple

from nltfast._algebra.terms import Terms
from nltfast._learn.class_weight import ClassWeight, checked_class_weight, with_weighted_classes
from nltfast._losses import Logistic, Loss, Squared, ZeroOne
from nltfast._passes.runner import Runner
from nltfast._solvers.costs import require_room
from nltfast._solvers.least_squares import LeastSquares
from nltfast._solvers.newton import Newton
from nltfast._solvers.pocket import Pocket
from nltfast._solvers.solver import PenalizedSolver, Solver
from nltfast._solvers.sparse import Sparse
from nltfast._sources.reader import Reader
from nltfast._support.errors import one_of
from nltfast._support.options import configured, option_names

LEARNERS: dict[str, tuple[type[Loss], type[Solver]]] = {
    "linreg": (Squared, LeastSquares),
    "logreg": (Logistic, Newton),
    "pocket": (ZeroOne, Pocket),
    "sparse": (Squared, Sparse),
}
_WITH_CLASS_WEIGHT = ("logreg", "sparse")


def options_of(name: str) -> tuple[str, ...]:
    loss, solver = LEARNERS[one_of("learner", name, list(LEARNERS))]
    names = option_names(solver) + option_names(loss)
    if len(set(names)) < len(names):
        raise TypeError(f"The loss and the solver of {name} share an option's name, among {names}.")
    return names + ("class_weight",) * (name in _WITH_CLASS_WEIGHT)


class Learner(NamedTuple):
    """A loss and a solver, with their options set."""

    name: str
    loss: Loss
    solver: Solver
    class_weight: ClassWeight = None

    @classmethod
    def named(cls, name: str, **options: Any) -> "Learner":
        if unknown := sorted(options.keys() - (known := options_of(name))):
            raise TypeError(f"{name} has no option {unknown[0]!r}. It takes {', '.join(known)}.")
        loss, solver = (configured(kind, options) for kind in LEARNERS[name])
        class_weight = checked_class_weight(options.get("class_weight"))
        if class_weight is not None and not loss.classifies:
            raise ValueError(
                f"class_weight is for a classifier, and the {loss.name} loss has no classes. "
                "Use sample_weight."
            )
        return cls(name, loss, solver, class_weight)

    @property
    def options(self) -> dict[str, Any]:
        own = {"class_weight": self.class_weight} if self.name in _WITH_CLASS_WEIGHT else {}
        return {**vars(self.loss), **vars(self.solver), **own}

    def with_targets(self, runner: Runner) -> Runner:
        """The same data, with y as the loss takes it."""
        return with_weighted_classes(runner, self.class_weight) if self.loss.classifies else runner

    def with_options(self, **changes: Any) -> "Learner":
        return self.named(self.name, **{**self.options, **changes})

    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        if reader.targets > 1 and not (self.solver.several_targets or self.loss.classifies):
            raise ValueError(f"y has several columns, and {self.name} takes one. Fit each alone.")
        if isinstance(self.solver, PenalizedSolver):
            require_room(self.solver, terms, reader.targets)
        self.solver.require_suitable(reader, terms)
