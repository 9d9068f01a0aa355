"""The model of one group, from its numbers in a batch."""

import dataclasses

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.plans import entry_count, gram_index, uses_moments
from nltfast._algebra.rank import Rounding
from nltfast._algebra.terms import Terms
from nltfast._design.statistics import Statistics
from nltfast._learn.groups.batch import Batch
from nltfast._learn.learners import Learner
from nltfast._learn.outcome import assemble
from nltfast._learn.relations import domain_of
from nltfast._model.fitted import Fitted, Schema
from nltfast._solvers.solver import Progress, Solution, Stop


def schema_of_group(schema: Schema, group: Batch) -> Schema:
    """Filling a column with its mean leaves that mean as it is."""
    maps = schema.column_maps
    if maps is None:
        return schema
    columns = []
    for column, at in zip(maps.by_column, maps.inputs_by_column, strict=True):
        mean, low, high = (float(each[at[0]]) for each in (group.mean, group.low, group.high))
        columns.append(
            column._replace(fill=None if column.fill is None else mean, ends=(low, high))
        )
    return schema._replace(maps=dataclasses.replace(maps, by_column=tuple(columns)))


def fitted_in_batch(
    group: Batch, terms: Terms, alpha: float, repeats: bool, schema: Schema
) -> Fitted:
    """The whole model of one group, with its standard errors and its domain."""
    learner = Learner.named("linreg", alpha=alpha, repeats=repeats)
    mix = group.mix if group.mix is not None and np.tril(group.mix, -1).any() else None
    basis = Basis(terms, *group.frame(terms), mix)
    statistics, systems = _statistics(group, terms.d), _systems(group, basis)
    P = learner.solver.penalty.matrix(alpha, basis, statistics.marginals)  # type: ignore[attr-defined]
    rounding = Rounding.of(basis, statistics.marginals)
    factorization = systems.training().factorize(P, systems.origin(), rounding, ~group.kept)
    solution = Solution(
        basis,
        group.w[0],
        float(np.mean(group.losses + factorization.penalty(group.w[0]))),
        Stop.CONVERGED,
        Progress(f"{systems.method} + refinement"),
        w_residue=group.w[1],
        kept=group.kept,
        training_loss=group.losses,
        factorization=factorization,
    )
    domain = domain_of(solution, statistics, systems, None)[0]
    fitted = assemble(learner, solution, statistics, domain, schema_of_group(schema, group), 1, 0)
    if group.deviation[: terms.d].any() or (group.low == group.high)[: terms.d].all():
        return fitted
    # A stored group of one row has forgotten where that was, and so what its dropped terms equal.
    return dataclasses.replace(fitted, statistics=fitted.statistics._replace(alias_vectors=None))


def _statistics(group: Batch, d: int) -> Statistics:
    (mean, y_mean), (low, y_low), (high, y_high), (deviation, y_deviation) = (
        np.split(each, [d]) for each in (group.mean, group.low, group.high, group.deviation)
    )
    size = float(group.weight), int(group.rows)
    marginals = Marginals(*size, mean, np.zeros(d), deviation, low, high)
    return Statistics(marginals, group.mean, group.deviation, y_mean, y_low, y_high, y_deviation**2)


def _systems(group: Batch, basis: Basis) -> FoldSystems:
    """With ZᵀZ in the layout of a pass. The weights are known, so Zᵀy is not needed."""
    terms = basis.terms
    targets = len(group.losses)
    moments = uses_moments(basis)
    sums = np.zeros(entry_count(terms, moments) + targets * (terms.D + 1))
    sums[gram_index(terms, moments)[np.tril_indices(terms.D)]] = group.gram
    return FoldSystems(basis, np.zeros(targets), sums[None])
