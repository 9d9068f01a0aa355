"""From the numbers of a batch to what a user asks of its groups."""

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.moments import Extent
from nltfast._algebra.plans import entry_count, gram_index, uses_moments
from nltfast._algebra.rank import Rounding
from nltfast._algebra.terms import Terms
from nltfast._design.statistics import ColumnSums, Statistics
from nltfast._learn.driver import assemble
from nltfast._learn.fit_statistics import fit_statistics
from nltfast._learn.groups.batch import Batch
from nltfast._learn.learners import Learner
from nltfast._learn.relations import domain_of
from nltfast._model.fitted import Fitted, Schema
from nltfast._solvers.solver import Solution, Stop
from nltfast._support.arrays import Array
from nltfast._support.pairs import add_pairs, two_product


def raw_weights(batch: Batch, terms: Terms) -> Array:
    """(groups, D, targets). The change cancels digits, so it is made in double-double."""
    w = np.ascontiguousarray(batch.w.transpose(1, 3, 2, 0))
    centre, gain = (np.ascontiguousarray(each.T) for each in batch.frame(terms))
    for k in range(terms.D):
        for j, power in terms.factors_of(k):
            for _ in range(power):
                w[:, k] = _times(w[:, k], gain[j])
    for j in terms.inputs if terms.closed else ():
        lower, upper, counts = terms.lowering(j)
        for count in counts[::-1]:
            w[:, lower[:count]] = add_pairs(
                w[:, lower[:count]], _times(w[:, upper[:count]], -centre[j])
            )
    return (w[0] + w[1]).transpose(2, 0, 1)


def _times(pair: Array, factor: Array) -> Array:
    product, error = two_product(pair[0], factor)
    return np.array([product, error + pair[1] * factor])


def fitted_in_batch(group: Batch, terms: Terms, alpha: float, schema: Schema) -> Fitted:
    """The whole model of one group, with its standard errors and its domain."""
    learner, basis = Learner.named("linreg", alpha=alpha), Basis(terms, *group.frame(terms))
    statistics, systems = _statistics(group, terms.d), _systems(group, basis)
    P = learner.solver.penalty.matrix(alpha, basis, statistics.marginals)  # type: ignore[attr-defined]
    rounding = Rounding.of(basis, statistics.marginals)
    factorization = systems.training().factorize(P, systems.offset(), rounding, ~group.kept)
    solution = Solution(
        basis,
        group.w[0],
        float(np.mean(group.losses + factorization.penalty(group.w[0]))),
        Stop.CONVERGED,
        "cholesky + refinement",
        w_residue=group.w[1],
        kept=group.kept,
        training_loss=group.losses,
        factorization=factorization,
    )
    domain = domain_of(solution, statistics, systems, None)[0]
    own = fit_statistics(learner, solution, statistics, None)
    data = group.losses, statistics.marginals, domain, schema
    return assemble(learner, solution, own, *data, None, passes=1, missing=0)


def _statistics(group: Batch, d: int) -> Statistics:
    extent = Extent(group.weight, group.mean, group.low, group.high)
    sums = group.weight * np.array([[np.ones(d), np.zeros(d), group.deviation[:d] > 0]])
    frame, y_squares = (group.mean, group.deviation), group.weight * group.deviation[d:] ** 2
    return Statistics(ColumnSums(extent, *frame, sums, group.rows[None], y_squares))


def _systems(group: Batch, basis: Basis) -> FoldSystems:
    """With ZᵀZ in the layout of a pass. The weights are known, so Zᵀy is not needed."""
    terms, targets, moments = basis.terms, len(group.losses), uses_moments(basis)
    sums = np.zeros(entry_count(terms, moments) + targets * (terms.D + 1))
    sums[gram_index(terms, moments)[np.tril_indices(terms.D)]] = group.gram
    return FoldSystems(basis, np.zeros(targets), sums[None])
