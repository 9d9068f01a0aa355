"""The pocket algorithm: the perceptron, keeping the best weights that it has seen."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.exponents import choose_terms
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.terms import Terms, all_terms
from nltfast._learn.ladder import Care, Ladder
from nltfast._learn.paths import BATCH, cyclic_path, random_path
from nltfast._learn.results import Origin, delivered
from nltfast._learn.solution import Task
from nltfast._learn.survey import FEWER_TERMS, Survey, require_room, take_survey
from nltfast._model.fitted import Fitted
from nltfast._model.model import Model
from nltfast._passes.errors import SumErrors
from nltfast._passes.labels import with_classes
from nltfast._passes.perceptron import CountMistakes, SumSquaredLengths
from nltfast._passes.runner import CHECKPOINT_SECONDS, Execution, Runner, running
from nltfast._sources.reader import Reader
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.errors import Overflow, one_of, whole_number
from nltfast._support.memory import require_memory
from nltfast._support.pairs import as_pair

# A least-squares start is this many times mean ‖z‖², or the first update would swamp it.
_START_SCALE = 10.0


def fit_pocket(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    max_updates: int = 1000,
    init: Any = "linreg",
    order: str = "random",
    standardize: bool = True,
    terms: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Model:
    """Seek the fewest mistakes of sign(w·Φ_Q(x)) with the pocket algorithm.

    Every iterate of the perceptron is judged on all rows, and replaces the pocket's only if it is
    strictly better. The search stops at zero mistakes.

    Parameters
    ----------
    X, Q, terms
        As in `fit_linreg`.
    y : array of shape (N,)
        Any two labels. The larger is the positive class, and sign(0) the negative one.
    max_updates : int
        The most perceptron updates.
    init : "linreg", "zeros" or array of shape (D,)
        The start. Given weights are for raw inputs, like `Model.w`.
    order : {"random", "cyclic"}
        Update on a uniformly random mistake, or on the next one in row order.
    standardize : bool
        Whether steps are taken on inputs of mean 0 and variance 1, or on raw ones.
    seed : int
        Fixes the random order.
    threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.

    Returns
    -------
    Model
        Its ``report.history`` holds the pocket's E_in at the start and after each update.

    Examples
    --------
    >>> nlt.fit_pocket([-2, -1, 0, 1, 2], [1, 0, 0, 0, 1], 2).predict([-3, 0.5])
    array([1, 0])
    """
    learner = Pocket.checked(max_updates, init, order, standardize, seed)
    reader = open_labelled(X, y)
    chosen = choose_terms(reader.width, Q, terms)
    learner.require_suitable(reader, chosen)
    options = {"learner": "pocket", "Q or terms": chosen, **learner._asdict()}
    execution = Execution(threads, progress, checkpoint, checkpoint_every)
    with running(reader, execution, options) as runner:
        fitted = learner.train(with_classes(runner), chosen)
    return delivered(fitted)


class Pocket(NamedTuple):
    max_updates: int
    init: str | Array
    order: str
    standardize: bool
    seed: int

    @classmethod
    def checked(
        cls,
        max_updates: int = 1000,
        init: Any = "linreg",
        order: str = "random",
        standardize: bool = True,
        seed: int = 0,
    ) -> "Pocket":
        return cls(
            whole_number("max_updates", max_updates),
            one_of("init", init, ("linreg", "zeros"))
            if np.ndim(init) == 0
            else np.array(init, float),
            one_of("order", order, ("random", "cyclic")),
            bool(standardize),
            whole_number("seed", seed),
        )

    @property
    def _from_linreg(self) -> bool:
        return isinstance(self.init, str) and self.init == "linreg"

    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        if reader.weighted:
            raise ValueError("The pocket takes no weights. Leave them out, or use fit_logreg.")
        if not isinstance(self.init, str) and not (
            self.init.shape == (terms.D,) and np.isfinite(self.init).all()
        ):
            raise ValueError(
                f"init must hold {terms.D} finite weights, one for each term; "
                f"got shape {self.init.shape}."
            )
        if self._from_linreg:
            require_room(terms)
        needed = 64 * BATCH * terms.D
        require_memory(needed, terms.D, "a batch of iterates", FEWER_TERMS)

    def train(
        self, runner: Runner, terms: Terms, alpha: float = 0.0, below: Fitted | None = None
    ) -> Fitted:
        """`below` is a model of a lower degree, which is the start if it makes fewer mistakes."""
        survey = take_survey(runner, terms if self._from_linreg else all_terms(terms.d, 1))
        survey.require_finite_powers(terms)
        basis = survey.spread().standardized(terms) if self.standardize else Basis.raw(terms)
        starts = [self._start(runner, survey, basis)]
        if below is not None:
            below = below.padded(terms)
            starts.append(_restated(below.basis, below.weights[0, 0], basis))
        counts = _count(runner, basis, np.array(starts), math.inf)
        w, rows = starts[counts.argmin()], survey.rows()
        if self.order == "cyclic":
            path = cyclic_path(runner, basis, w)
        else:
            path = random_path(runner, basis, w, rows, self.seed)
        w, history = self._keep_best(runner, basis, w, counts.min(), path)
        E_in = runner.run(SumErrors(basis, w[None, None], "mistakes")).mean()[0]
        return Origin.of(runner, survey).fitted(
            "pocket",
            basis,
            as_pair(w[None]),
            np.ones(terms.D, bool),
            E_in,
            None,
            solver="pocket",
            condition=math.nan,
            converged=bool(E_in[0] == 0),
            iterations=len(history) - 1,
            loss=float(E_in[0]),
            history=tuple(count / rows for count in history),
        )

    def _start(self, runner: Runner, survey: Survey, basis: Basis) -> Array:
        terms = basis.terms
        reach = np.maximum(survey.high - basis.centre, basis.centre - survey.low) * basis.gain
        if not np.isfinite(1e30 * np.sum(terms.values_at(reach) ** 2)):
            raise Overflow(
                f"The perceptron's steps overflow float64 at degree {terms.Q}. "
                "Lower Q, and keep standardize=True."
            )
        if not isinstance(self.init, str):
            w = np.empty(terms.D)
            w[terms.listed] = self.init
            return _restated(Basis.raw(terms), w, basis)
        if not self._from_linreg:
            return np.zeros(terms.D)
        task = Task(terms.Q, 0.0)
        solution = Ladder(runner, survey, Penalty(), Care.START).solve(terms, [task])[task]
        lengths, rows = runner.run(SumSquaredLengths(basis)).values
        return _restated(solution.basis, solution.weights[0, 0], basis) * (
            _START_SCALE * lengths / rows
        )

    def _keep_best(
        self, runner: Runner, basis: Basis, w: Array, mistakes: float, path: Iterator[Array]
    ) -> tuple[Array, list[float]]:
        history, steps = [float(mistakes)], itertools.islice(path, self.max_updates)
        while history[-1] and (batch := list(itertools.islice(steps, BATCH))):
            counts = _count(runner, basis, np.array(batch), history[-1])
            for iterate, count in zip(batch, counts.tolist(), strict=True):
                if count < history[-1]:
                    w = iterate
                history.append(min(count, history[-1]))
                if not count:
                    break
        return w, history


def _count(runner: Runner, basis: Basis, weights: Array, enough: float) -> Array:
    counts = runner.run(CountMistakes(basis, weights, enough, np.zeros(len(weights)))).values
    return np.minimum(counts, enough)


def _restated(source: Basis, w: Array, target: Basis) -> Array:
    plain = source.mix is None and source.nodes is None
    if plain and np.array_equal([source.centre, source.gain], [target.centre, target.gain]):
        return w
    return source.to_monomials(w[:, None], target.centre, 1 / target.gain)[:, 0]
