"""Least squares and ridge on a few rows, where Python would take most of the time.

One kernel takes the first pass and the first stage. Whatever that would not answer without a
remark goes through the usual stages, from their start.
"""

import functools

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import Cholesky
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.plans import gram_index
from nltfast._algebra.rank import Rounding
from nltfast._algebra.systems import Factorization, NormalEquations
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._design.design import Design
from nltfast._design.statistics import Statistics
from nltfast._kernels.arguments import Tree
from nltfast._passes.runner import Runner
from nltfast._solvers.costs import is_always_direct
from nltfast._solvers.least_squares import INVERSE_LIMIT, LAST_DIGIT, LeastSquares
from nltfast._solvers.solver import Progress, Solution, Solver, Stop
from nltfast._sources.reader import Reader
from nltfast._sources.rounding import EXACT_UP_TO
from nltfast._support.arrays import Array, frozen

# Beyond this N·D², the kernels of the passes win back their overhead, and BLAS may start threads.
_MOST_WORK, _MOST_TERMS = 2e6, 64
_CENTRED = 3e-15


def is_small(solver: Solver, reader: Reader, terms: Terms) -> bool:
    if type(solver) is not LeastSquares or solver.l1 or solver.is_constrained or reader.targets > 1:
        return False
    if solver.alpha and not (solver.penalty == Penalty() and is_always_direct(terms)):
        return False
    if not (isinstance(terms, AllTerms) and 1 < terms.D <= _MOST_TERMS and reader.length):
        return False
    return reader.length * terms.D**2 <= _MOST_WORK


@functools.lru_cache(maxsize=16)
def _tables(terms: Terms) -> tuple[Tree, Array, Rounding]:
    return Basis.raw(terms).tree, frozen(gram_index(terms, True)), Rounding.none(terms)


def solve_small(runner: Runner, terms: Terms, solver: Solver) -> tuple[Design, Solution] | None:
    """What the first pass and `LeastSquares.solve` would give, to within rounding."""
    assert isinstance(solver, LeastSquares)
    block, alpha = runner.array_block(), solver.alpha
    if block is None:
        return None
    tree, index, settled = _tables(terms)
    d = terms.d
    fit = _kernels.fit_small(
        block.X, block.y[:, 0], block.weight, tree, index, INVERSE_LIMIT, LAST_DIGIT, alpha
    )
    if fit is None or max(map(abs, fit.columns[3:5].ravel().tolist())) >= EXACT_UP_TO:
        return None
    # The penalty needs the centre at the mean, which an offset may round.
    if alpha and max(map(abs, fit.sums[1 : d + 1].tolist())) > _CENTRED * fit.sums[0]:
        return None
    marginals = Marginals(float(fit.sums[0]), len(block.X), *fit.columns[:5, :d])
    y_mean, _, y_deviation, y_low, y_high = fit.columns[:5, d:]
    centre, scale = fit.columns[5:]
    statistics = Statistics(marginals, centre, scale, y_mean, y_low, y_high, y_deviation**2)
    if block.weight is not None and marginals.has_light_far_row:
        return None
    basis = Basis(terms, fit.coordinates.centre, fit.coordinates.gain)
    design = Design(runner, basis, statistics, None, fit.sums[None], for_gram=True)
    kept, loss = fit.norms > 0, np.maximum(fit.loss, 0.0)
    cholesky = Cholesky(fit.R, fit.norms, kept, inverse=fit.inverse)
    system = NormalEquations(fit.sums, index, fit.sums[-1 - terms.D : -1, None], fit.sums[-1:])
    P = np.diag(np.sqrt(fit.ridge)) if alpha else None
    runner.count_passes(1 + fit.steps)
    return design, Solution(
        basis,
        fit.w[:1],
        float(loss[0] + fit.ridge.dot(fit.w[0] ** 2)),
        Stop.CONVERGED,
        Progress("cholesky + refinement", fit.steps),
        w_residue=fit.w[1:],
        kept=kept,
        training_loss=loss,
        factorization=Factorization(system, P, settled, cholesky, fit.projections),
    )
