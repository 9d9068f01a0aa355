"""Which solver takes a penalised fit, by what each would cost. See docs/wide.md."""

from collections.abc import Callable

from nltfast._algebra.csr_products import count_nonzeros
from nltfast._algebra.plans import entry_count
from nltfast._algebra.price import dual_bytes, iterative_bytes
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._design.design import gram_bytes, require_gram_memory
from nltfast._solvers.conjugate_gradients import ConjugateGradients
from nltfast._solvers.dual import Dual
from nltfast._solvers.dual_gradients import DualGradients
from nltfast._solvers.lasso import Lasso
from nltfast._solvers.least_squares import LeastSquares
from nltfast._solvers.solver import PenalizedSolver, Solver
from nltfast._sources.csr import SparseTable
from nltfast._support.memory import memory_limit, require_memory
from nltfast._support.options import configured

# Up to this D a factor takes a fraction of a second, and gives the last digits and errors at once.
_ALWAYS_DIRECT = 1000
# Conjugate gradients are charged for this many products, which covers poor conditioning.
_EXPECTED_PRODUCTS = 300
# A product with a sparse row reaches all over memory, at this many times the cost.
_SCATTER = 4
# Below this much memory for a Gram matrix, its sure digits are worth more than their time.
_MODERATE_BYTES = 2 << 30
# The lasso takes all terms as its working set if their moments cost no more than this many
# gradients, about what a few working sets would.
_LASSO_GRADIENTS = 100


def require_room(solver: PenalizedSolver, terms: Terms, targets: int) -> None:
    """Before any pass. Without a penalty, only a factor can tell which terms are dependent."""
    if solver.is_penalized:
        remedy = "Lower Q, use fewer inputs, or let fit_sparse choose the terms."
        require_memory(iterative_bytes(terms.D, targets), terms.D, "the weights", remedy)
    else:
        require_gram_memory(terms, targets)


def by_cost(
    solver: Solver,
    terms: Terms,
    targets: int,
    rows: Callable[[], int],
    sparse: SparseTable | None = None,
) -> list[Solver]:
    """The solvers to try, each if the one before fails. Costs are in multiply-adds."""
    if not isinstance(solver, PenalizedSolver) or not solver.is_penalized:
        return [solver]
    D, options = terms.D, vars(solver)
    moments = entry_count(terms, isinstance(terms, AllTerms))
    if solver.l1:
        whole = D <= _ALWAYS_DIRECT and moments <= _LASSO_GRADIENTS * 2 * D
        return [configured(Lasso, {**options, "whole": whole})]
    if D <= _ALWAYS_DIRECT:
        return [solver]
    N, room, costs = rows(), memory_limit() // 2, dict[Solver, float]()
    steps = 1 if isinstance(solver, LeastSquares) else 8
    # A softmax step factors up to a matrix for each class, and then takes conjugate gradients too.
    softmax = steps > 1 and targets > 2
    needed = gram_bytes(terms, targets)
    if needed <= room:
        costs[solver] = steps * (targets if softmax else 1) * (N * moments + D**3)
    if sparse and not solver.standardize:
        product = 2 * _SCATTER * count_nonzeros(sparse.compressed, terms) * targets
        costs[configured(ConjugateGradients, options)] = _EXPECTED_PRODUCTS * product
        if steps == 1 and N < D:
            costs[configured(DualGradients, options)] = _EXPECTED_PRODUCTS / 2 * product
    # With a penalty on raw weights, conjugate gradients alone need too many products.
    elif (softmax and solver.standardize) or needed > min(room, _MODERATE_BYTES):
        costs[configured(ConjugateGradients, options)] = _EXPECTED_PRODUCTS * 2 * N * D * targets
    has_dual = steps == 1 and isinstance(terms, AllTerms) and N < D
    if has_dual and dual_bytes(N, terms.d, terms.Q) <= room:
        costs[configured(Dual, options)] = N**2 * (terms.Q * terms.d / 2 + N / 6) + 4 * N * D
    ranked = sorted(costs, key=costs.__getitem__)
    # Nothing follows a direct solver, which has its own remedies.
    return ranked[: ranked.index(solver) + 1] if solver in costs else ranked
