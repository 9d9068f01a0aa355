"""Which solver takes a penalised fit, by what each would cost. See docs/wide.md."""

from collections.abc import Callable

from nltfast._algebra.csr_products import count_nonzeros
from nltfast._algebra.price import iterative_bytes
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._design.design import gram_bytes, require_gram_memory
from nltfast._design.gram import gram_cost
from nltfast._solvers.conjugate_gradients import MOST_PRODUCTS, ConjugateGradients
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
# Above this much memory for a Gram matrix, even slow conjugate gradients get their chance.
_MODERATE_BYTES = 2 << 30
# Newton's method takes about this many factors, and sums the moments for this many.
_FACTORS, _HESSIANS = 8, 4
# The lasso takes all terms as its working set if their moments cost no more than this many
# gradients, about what a few working sets would.
_LASSO_GRADIENTS = 100


def require_room(solver: PenalizedSolver, terms: Terms, targets: int) -> None:
    """Before any pass. Without a penalty, only a factor can tell which terms are dependent."""
    if solver.is_penalized and not solver.bounds:
        remedy = "Lower Q, use fewer inputs, or let fit_sparse choose the terms."
        require_memory(iterative_bytes(terms.D, targets), terms.D, "the weights", remedy)
    else:
        require_gram_memory(terms, targets)


def is_always_direct(terms: Terms) -> bool:
    return terms.D <= _ALWAYS_DIRECT


def by_cost(
    solver: Solver,
    terms: Terms,
    targets: int,
    rows: Callable[[], int],
    sparse: SparseTable | None = None,
) -> list[Solver]:
    """The solvers to try, each if the one before fails. Costs are in multiply-adds."""
    if not isinstance(solver, PenalizedSolver) or not solver.is_penalized or solver.bounds:
        return [solver]
    D, options = terms.D, vars(solver)
    moments, is_squares = gram_cost(terms), isinstance(solver, LeastSquares)
    needed, room = gram_bytes(terms, targets), memory_limit() // 2
    if solver.l1:
        allowed = _LASSO_GRADIENTS * 2 * D
        whole = moments <= allowed and needed <= room
        whole = whole and (is_always_direct(terms) or allowed * rows() >= D**3)
        return [configured(Lasso, {**options, "whole": whole})]
    if is_always_direct(terms):
        return [solver]
    N, costs = rows(), dict[Solver, float]()
    if needed <= room and is_squares:
        costs[solver] = N * moments + D**3
    elif needed <= room:  # A softmax step factors up to a matrix for each class.
        costs[solver] = targets * (_HESSIANS * N * moments + _FACTORS * D**3)
    product, products = 2 * N * D * targets, _EXPECTED_PRODUCTS
    if sparse and not solver.standardize:
        product = 2 * _SCATTER * count_nonzeros(sparse.compressed, terms) * targets
        if is_squares and N < D:
            costs[configured(DualGradients, options)] = products / 2 * product
    elif not solver.standardize and needed <= _MODERATE_BYTES:
        products = MOST_PRODUCTS  # A penalty on raw weights conditions the problem poorly.
    costs[configured(ConjugateGradients, options)] = products * product
    # The numbers of a row from which ZZᵀ follows: the powers of its inputs, or else its terms.
    width = terms.Q * terms.d if isinstance(terms, AllTerms) else D
    if is_squares and N < D and 4 * N**2 + 8 * N * (width + 2 * terms.d) <= room:
        costs[configured(Dual, options)] = N**2 * (width / 2 + N / 6) + 4 * N * D
    ranked = sorted(costs, key=costs.__getitem__)
    # Nothing follows a direct solver, which has its own remedies.
    return ranked[: ranked.index(solver) + 1] if solver in costs else ranked
