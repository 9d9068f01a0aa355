"""The one list of learners, which the fits, the sweep and the command line all read."""

import functools
from typing import Any, NamedTuple, cast

from nltfast._algebra.terms import Terms
from nltfast._design.offsets import require_offsets_suit, with_offsets
from nltfast._growth.solver import Grow
from nltfast._learn.class_weight import ClassWeight, checked_class_weight, with_class_weight
from nltfast._losses import LOSSES, Logistic, Loss, Squared, ZeroOne
from nltfast._passes.classes import with_classes
from nltfast._passes.runner import Runner
from nltfast._solvers.costs import require_room
from nltfast._solvers.least_squares import LeastSquares
from nltfast._solvers.newton import Newton
from nltfast._solvers.pocket import Pocket
from nltfast._solvers.solver import PenalizedSolver, Solver
from nltfast._sources.reader import Reader
from nltfast._support.errors import one_of
from nltfast._support.options import configured, option_names


class AnyLoss(NamedTuple):
    """In place of one loss: the option `loss` chooses among all that are offered."""

    default: str | None = None


LEARNERS: dict[str, tuple[type[Loss] | AnyLoss, type[Solver]]] = {
    "linreg": (Squared, LeastSquares),
    "logreg": (Logistic, Newton),
    "glm": (AnyLoss(), Newton),
    "pocket": (ZeroOne, Pocket),
    "sparse": (AnyLoss("squared"), Grow),
}
# The options that belong to neither the loss nor the solver, and the learners that take each.
_OWN_OPTIONS = {
    "class_weight": ("logreg", "glm", "sparse"),
    "repeats": ("linreg", "logreg", "glm"),
}


def losses_of(name: str) -> tuple[type[Loss], ...]:
    loss = LEARNERS[one_of("learner", name, list(LEARNERS))][0]
    if isinstance(loss, AnyLoss):
        return tuple(LOSSES[each] for each in sorted(LOSSES) if LOSSES[each].is_offered)
    return (loss,)


def options_of(name: str) -> tuple[str, ...]:
    losses: tuple[Any, ...] = losses_of(name)
    names = [*option_names(LEARNERS[name][1]), *(["loss"] if len(losses) > 1 else [])]
    names += dict.fromkeys(option for loss in losses for option in option_names(loss))
    if len(set(names)) < len(names):
        raise TypeError(f"The loss and the solver of {name} share an option's name, among {names}.")
    return (*names, *(option for option, learners in _OWN_OPTIONS.items() if name in learners))


def _chosen_loss(name: str, options: dict[str, Any]) -> Loss:
    entry = LEARNERS[name][0]
    if not isinstance(entry, AnyLoss):
        return cast(Loss, configured(entry, options))
    by_name: dict[str, Any] = {loss.name: loss for loss in losses_of(name)}
    chosen = by_name[one_of("loss", options.get("loss", entry.default), list(by_name))]
    foreign = {option: options[option] for option in options.keys() - option_names(chosen)}
    for other in by_name.values():
        for option, value in vars(configured(other, foreign)).items():
            if value != getattr(other(), option):
                raise ValueError(
                    f"{option} is an option of the {other.name} loss, and the loss is "
                    f"{chosen.name}. Leave it out, or use loss={other.name!r}."
                )
    return cast(Loss, configured(chosen, options))


class Learner(NamedTuple):
    """A loss and a solver, with their options set."""

    name: str
    loss: Loss
    solver: Solver
    class_weight: ClassWeight = None
    repeats: bool = False
    """Whether sample weights count copies of their rows. It bears only on standard errors."""

    @classmethod
    def named(cls, name: str, **options: Any) -> "Learner":
        if set(map(type, options.values())) <= {bool, int, float, str, type(None)}:
            entry: Any = LEARNERS[one_of("learner", name, list(LEARNERS))]
            return _remembered(name, entry, **options)
        return cls.checked(name, options)

    @classmethod
    def checked(cls, name: str, options: dict[str, Any]) -> "Learner":
        known = options_of(name)
        unknown = sorted(options.keys() - known)
        if unknown:
            raise TypeError(f"{name} has no option {unknown[0]!r}. It takes {', '.join(known)}.")
        loss, solver = _chosen_loss(name, options), configured(LEARNERS[name][1], options)
        class_weight = checked_class_weight(options.get("class_weight"))
        if class_weight is not None and not loss.classifies:
            raise ValueError(
                f"class_weight is for a classifier, and the {loss.name} loss has no classes. "
                "Use sample_weight."
            )
        return cls(name, loss, solver, class_weight, bool(options.get("repeats")))

    @property
    def options(self) -> dict[str, Any]:
        """For a checkpoint."""
        own = {"class_weight": self.class_weight, "repeats": self.repeats}
        named = {"loss": self.loss.name} if len(losses_of(self.name)) > 1 else {}
        return own | named | vars(self.loss) | vars(self.solver)

    def require_roles_suit(self, reader: Reader) -> None:
        if not self.loss.classifies:
            reader.require_numeric_target()
        require_offsets_suit(reader.roles, self.loss)

    def with_targets(self, runner: Runner) -> Runner:
        """The same data, with y as the loss takes it."""
        if not self.loss.classifies:
            return with_offsets(runner, self.loss)
        runner = with_classes(runner, refuses_proportions=self.loss.has_probabilities)
        require_offsets_suit(runner.reader.roles, self.loss, runner.spec.classes)
        return with_class_weight(runner, self.class_weight)

    def with_options(self, **changes: Any) -> "Learner":
        """Those of the solver."""
        return self._replace(solver=configured(type(self.solver), vars(self.solver) | changes))

    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        if reader.targets > 1 and not (self.solver.several_targets or self.loss.classifies):
            raise ValueError(f"y has several columns, and {self.name} takes one. Fit each alone.")
        if isinstance(self.solver, PenalizedSolver):
            require_room(self.solver, terms, reader.targets)
        self.solver.require_suitable(reader, terms)


@functools.lru_cache(maxsize=64, typed=True)
def _remembered(name: str, entry: object, /, **options: Any) -> Learner:
    """Checking the options takes a tenth of a small fit. The `entry` of a name may be replaced."""
    return Learner.checked(name, options)
