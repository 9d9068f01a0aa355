"""The relations that hold among the inputs on the training rows. See docs/numerics.md."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import Cholesky, factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.rank import CHEAP_FACTOR_TERMS, multiples_of
from nltfast._algebra.terms import Terms
from nltfast._design.statistics import Statistics
from nltfast._model.domain import Domain
from nltfast._model.observed import Evidence
from nltfast._passes.sample import thinned
from nltfast._passes.subsample import Subsample
from nltfast._solvers.solver import Solution
from nltfast._support.arrays import Array

# A new row breaks a linear relation at this many of its deviations, and a quadratic one, whose
# tails are longer, at this many.
_LINEAR, _QUADRATIC = 12.0, 30.0
# It breaks an exact relation at this share of the size of its terms, far above float32's rounding.
_EXACT = 1e-4
_ROWS_PER_TERM = 4
_FLOAT32 = 2.0**-24

Sampler = Callable[[int], Array]


class Relation(NamedTuple):
    """A term less its projection on earlier ones, as weights, scaled to be broken above 1."""

    term: int
    degree: int
    w: Array


def domain_of(
    solution: Solution,
    statistics: Statistics,
    systems: FoldSystems | None,
    sample: Sampler | None,
    subsample: Subsample | None = None,
) -> tuple[Domain, list[int]]:
    """And the kept terms that differ from earlier ones only by the rounding of float32."""
    marginals, basis = statistics.marginals, solution.basis
    near = _near_relations(systems, marginals, solution, sample) if systems else []
    groups = [_aliases(solution, marginals), *([r for r in near if r.degree == q] for q in (1, 2))]
    combined = list(map(_combined, filter(None, groups)))
    has_all_terms = systems and systems.basis.terms.D >= basis.terms.D
    domain = Domain(
        marginals.low,
        marginals.high,
        marginals.mean,
        marginals.deviation,
        np.maximum(-statistics.y_low, statistics.y_high),
        np.array([each.w for each in combined]).reshape(len(combined), basis.terms.D),
        np.array([each.degree for each in combined], int),
        np.arange(len(combined)) < bool(groups[0]),
        evidence=_evidence(systems if has_all_terms else None, subsample, marginals.rows),
    )
    if not (near and sample):
        return domain, []
    # Rare or light rows may be far from a relation, and what was seen must raise no alarm.
    X = sample(1 << 16)
    excess = domain.excess(basis, X).max(axis=1, keepdims=True)
    domain = domain._replace(relations=domain.relations / np.fmax(1.0, 2 * excess))
    unpenalised = solution.factorization and solution.factorization.P is None
    return domain, _float32_copies(near, basis, thinned(X, 1024)) if unpenalised else []


def _evidence(systems: FoldSystems | None, subsample: Subsample | None, rows: int) -> Evidence:
    if systems is None or (subsample and len(subsample.X) == rows):
        return Evidence(subsample)
    basis = systems.basis
    are_powers = type(basis) is Basis and basis.nodes is None
    term_means = (basis, systems.term_means()) if are_powers and basis.terms.closed else None
    return Evidence(subsample, None if subsample else _covariance(systems), term_means)


def _covariance(systems: FoldSystems) -> Array | None:
    """From the sums of the constant and the linear terms. An input without such a term gets 0."""
    terms, mix = systems.basis.terms, systems.basis.mix
    if not terms.has_constant or type(systems.basis) is not Basis:
        return None
    gram = systems.training().gram(terms.count(1))
    inputs = [terms.factors_of(k)[0][0] for k in range(1, len(gram))]
    covariance = np.zeros((terms.d, terms.d))
    covariance[np.ix_(inputs, inputs)] = gram[1:, 1:] - np.outer(
        gram[0, 1:], gram[0, 1:] / gram[0, 0]
    )
    return covariance if mix is None else np.linalg.solve(mix, np.linalg.solve(mix, covariance).T)


def _combined(relations: list[Relation]) -> Relation:
    """Unrelated multipliers keep two breaches from cancelling."""
    count = len(relations)
    multipliers = np.random.default_rng(0).uniform(0.7, 1.3, count) / math.sqrt(count)
    degree = max(each.degree for each in relations)
    return Relation(-1, degree, multipliers @ [each.w for each in relations])


def _exact(cholesky: Cholesky, null_vector: Array, weight: float) -> Array:
    sizes = np.abs(null_vector) * cholesky.norms[: len(null_vector)] / math.sqrt(weight)
    return np.where(sizes > 1e-7 * sizes.sum(), null_vector, 0.0) / (_EXACT * sizes.sum())


def _aliases(solution: Solution, marginals: Marginals) -> list[Relation]:
    """Not for multiples of dropped terms, which vanish with them, nor for a fit that has warned."""
    terms, factorization = solution.basis.terms, solution.factorization
    if not factorization or not len(factorization.cholesky.dropped) or solution.warnings:
        return []
    cholesky, relations = factorization.cholesky, []
    dropped = cholesky.dropped[cholesky.dropped < terms.D]
    own = ~np.isin(dropped, multiples_of(dropped, factorization.rounding.terms))
    vectors = cholesky.null_vectors(terms.D, own).T
    for term, vector in zip(dropped[own].tolist(), vectors, strict=True):
        if all(marginals.deviation[j] for j, _ in terms.factors_of(term)):
            degree = terms.degree_of(term)
            relations.append(Relation(term, degree, _exact(cholesky, vector, marginals.weight)))
    return relations


def _rules_them_out(fit: Solution) -> bool:
    """Whether the fit's own factor shows that no term is close to earlier ones."""
    own = fit.factorization
    if not own or not fit.basis.is_plain:
        return False
    cholesky, terms = own.cholesky, fit.basis.terms
    if own.P is None:  # A dropped term has the distance 0.
        linear = terms.count(1)
        distances = cholesky.distances[: terms.count(2)].tolist()
        return not any(
            0 < distance * (_LINEAR if term < linear else _QUADRATIC) < 1
            for term, distance in enumerate(distances)
        )
    # The least eigenvalue, less the penalty's part, bounds the squares of all distances.
    penalty = np.square(own.P / cholesky.norms).sum()
    least = 1 / max(cholesky.inverse_norm(terms.D), 1.0) ** 2 - penalty
    return not len(cholesky.dropped) and least >= _LINEAR**-2


def _near_relations(
    systems: FoldSystems, marginals: Marginals, fit: Solution, sample: Sampler | None
) -> list[Relation]:
    """The kept terms up to degree 2 that earlier ones all but give."""
    degree = min(systems.basis.terms.Q, 2)
    terms = None if _rules_them_out(fit) else fit.basis.terms.within(CHEAP_FACTOR_TERMS, degree)
    if not terms or terms.D < 3:
        return []
    is_linear = np.arange(terms.D) < terms.count(1)
    left_out = np.zeros(terms.D, bool) if fit.kept is None else ~fit.kept[: terms.D]
    limits = np.where(is_linear, _LINEAR, _QUADRATIC)
    theirs, gram = _unmixed(systems, terms)
    cholesky = factorize(gram, left_out)
    close = (cholesky.distances * limits < 1) & ~left_out
    # Few rows make terms close by chance. An exact relation counts if a row is left to confirm it.
    enough = marginals.rows >= _ROWS_PER_TERM * np.where(is_linear, terms.count(1), terms.D)
    if sample and (close & ~enough).any():
        distinct = len(np.unique(sample(_ROWS_PER_TERM * terms.D), axis=0))
        enough |= ~cholesky.kept & (cholesky.kept.sum() < distinct)
    close &= enough
    if not close.any():
        return []
    # Products with a 0/1 flag are mostly 0. Those with a close input repeat its relation.
    plain = marginals.two_valued & (marginals.low == 0) & (marginals.high == 1)
    plain[terms.subset(np.r_[0, np.flatnonzero(close & is_linear)]).inputs] = True
    polynomials = cholesky.orthonormal(terms.D) * math.sqrt(marginals.weight) / limits
    for k, vector in zip(cholesky.dropped, cholesky.null_vectors(terms.D).T, strict=True):
        polynomials[:, k] = _exact(cholesky, vector, marginals.weight)
    ours, relations = fit.basis.over(terms), []
    # The other levels all but give the last one wherever some level is rare.
    indicators = set(fit.basis.terms.indicators)
    for term in np.flatnonzero(close).tolist():
        inputs, quadratic = [j for j, _ in terms.factors_of(term)], not is_linear[term]
        natural = (quadratic and plain[inputs].any()) or not indicators.isdisjoint(inputs)
        if marginals.deviation[inputs].all() and not natural:
            w = np.pad(ours.convert(polynomials[:, term], theirs), (0, fit.basis.terms.D - terms.D))
            relations.append(Relation(term, 1 + quadratic, w))
    return relations


def _unmixed(systems: FoldSystems, terms: Terms) -> tuple[Basis, Array]:
    """A basis of these terms, and its ZᵀZ. A mix would hide how close the inputs are."""
    basis = systems.basis.over(terms)
    gram = systems.training().gram(terms.D)
    if basis.mix is None:
        return basis, gram
    T = np.linalg.inv(basis.change_to(basis))
    return Basis(terms, basis.centre, basis.gain), T.T @ gram @ T


def _float32_copies(relations: list[Relation], basis: Basis, X: Array) -> list[int]:
    """Whole numbers that float32 holds exactly were not rounded."""
    with np.errstate(over="ignore"):
        is_float32 = (X.astype(np.float32) == X).all(axis=0)
    rounded = is_float32 & ((X % 1 != 0) | (abs(X) > 2**24)).any(axis=0)
    copies = []
    for term, _, w in relations if rounded.any() else ():
        rounding = np.abs(basis.differentiate(X, w) * X) @ (_FLOAT32 * rounded)
        if np.linalg.norm(basis.evaluate(X, w[None])) <= 4 * np.linalg.norm(rounding):
            copies.append(term)
    return copies
