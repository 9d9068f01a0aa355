"""How a fit went."""

from dataclasses import dataclass, field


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
        Of the equilibrated Gram matrix in the solver's coordinates; NaN where there is none.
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
        At the start and after each iteration: the pocket's E_in, the logistic loss, or for
        `fit_sparse` each round's mean loss on held-out rows, as the mean over the folds. For
        Huber's loss, whose threshold changes from round to round, that is the absolute error.
    sizes, best_round : tuple of float, int or None
        For `fit_sparse`, the number of terms in each round, likewise, and the round that was best.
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


def held_out_measure(loss: str) -> str:
    """What the history of a sparse fit with this loss holds the means of."""
    return {"squared": "squared error", "huber": "absolute error"}.get(loss, "loss")
