"""What `grow` takes and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from nltfast._algebra.orthonormal import Polynomials
from nltfast._losses import Loss, Squared
from nltfast._solvers.growth.levels import Groups
from nltfast._solvers.growth.maps import Maps
from nltfast._solvers.growth.terms import Term
from nltfast._support.arrays import Array


class Options(NamedTuple):
    """`maps` is "auto" or None: one for all inputs, or one for each input's number.

    A term holds at most one input of each group in `exclusive`.
    """

    Q: int | None = None
    basis: str = "orthonormal"
    maps: str | Mapping[int, str | None] | None = "auto"
    max_terms: int | None = None
    max_inputs: int | None = None
    cv: int = 5
    seed: int = 0
    exclusive: Groups = ()
    loss: Loss = Squared()


class Task(Protocol):
    """A frozen dataclass whose compared fields say which work it is, given the data."""

    result: ClassVar[Any]

    @property
    def label(self) -> str: ...

    def run(self) -> Any:
        """A `result`: a named tuple of arrays."""


Execute = Callable[[Sequence[Task]], list[Any]]


class Curve(NamedTuple):
    """Each round's number of terms and mean held-out loss, as means over the folds."""

    sizes: Array
    errors: Array
    chosen: int


class Expansion(NamedTuple):
    """One target's or one class's polynomial Σ w·term, its terms by rising degree.

    To fit the same terms again, minimise Σ weight·loss + Σ ridge·w². `residual` is y less the
    score of a model that did not see the row, for the held-out rows.
    """

    terms: tuple[Term, ...]
    w: Array
    ridge: Array
    curve: Curve
    residual: Array


class Grown(NamedTuple):
    """The factors of the terms are `polynomials` of the mapped inputs.

    `held_out` and `weight` are the number and the sample weight of each residual's row.
    """

    maps: Maps
    polynomials: Polynomials
    targets: tuple[Expansion, ...]
    held_out: Array
    weight: Array
    doubts: tuple[str, ...] = ()
