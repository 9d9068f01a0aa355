"""How a fit went."""

from dataclasses import dataclass, field, fields

from nltfast._support.printing import encodable


@dataclass(frozen=True)
class Report:
    """How a model was fitted.

    Attributes
    ----------
    solver : str
        The method that gave the weights, such as "cholesky" or "qr + refinement".
    passes : int
        How often the data was read. The models of a sweep share their passes.
    rank, dropped : int, tuple of str
        The number of terms in use, and the names of those that depend on earlier ones.
    condition : float
        How nearly some terms are combinations of others: the condition number of ZᵀZ as the solver
        saw it, scaled to a unit diagonal. NaN for a solver that has no such matrix.
    converged : bool
        Whether the optimum was reached; for the pocket, whether no mistake is left.
    iterations : int
        Steps of refinement, Newton steps, perceptron updates or rounds of growth.
    loss : float
        The objective, penalty included, divided by the total weight of the rows.
    rows, missing : int
        The rows that were used, and those left out for a missing value.
    warnings : tuple of str
        What the fit warned of.
    history : tuple of float
        The progress of the fit, at the start and after each iteration. For the pocket it is E_in,
        and for Newton's method the loss. For `fit_sparse` it is each round's loss on held-out rows,
        averaged over the folds. Where a threshold or a theta changes from round to round, that
        is the absolute error or Poisson's loss.
    sizes, best_round : tuple of float, int or None
        For `fit_sparse`, the number of terms in each round, averaged over the folds; and the round
        that was best.
    relative_gradient : float or None
        For conjugate gradients, the size of the last gradient as a share of the first.
    """

    solver: str
    passes: int
    rank: int
    dropped: tuple[str, ...]
    condition: float
    converged: bool
    iterations: int
    loss: float
    rows: int
    missing: int
    warnings: tuple[str, ...] = ()
    history: tuple[float, ...] = field(default=(), repr=False)
    sizes: tuple[float, ...] = field(default=(), repr=False)
    best_round: int | None = field(default=None, repr=False)
    relative_gradient: float | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
        return encodable(f"Report({', '.join(shown)})")
