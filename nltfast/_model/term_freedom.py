"""Errors that go by each row's leverage: HC1 and HC3, and the terms that rest on few rows.

See "Unequal noise" and "Few rows" in docs/inference.md.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.cholesky import Cholesky, factorize
from nltfast._algebra.rank import with_dropped_zeroed
from nltfast._design.residuals import FREE_SHARE
from nltfast._design.scores import ScoringJob, scores_of
from nltfast._losses import Loss
from nltfast._model.fit_statistics import Covariance
from nltfast._model.minimum import Minimum, Sandwich, SumRows, Weighing, precision_of
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array
from nltfast._support.work import matmul, tiles

# With this much freedom, a test that takes it for infinite rejects 8% of true nulls, and not 5%.
ENOUGH_FREEDOM = 10.0
# Where the noise is measured on all rows, a term needs only enough rows for a near-normal mean.
_ENOUGH_TO_AVERAGE = 5.0
# Below this, a residual shows next to nothing of its row's noise.
_SEEN = 1e-5
# A term has no test if more than this share of its variance comes from such rows.
_MOST_UNSEEN = 0.1
# Rows of less leverage cannot carry a term. So many random polynomials estimate it.
_LOW_LEVERAGE, _PROBES = 2e-3, 4
# A smaller share of a direction is rounding.
_ROUNDING = 1e-9


def _directions(minimum: Minimum, cholesky: Cholesky) -> tuple[Array, Array]:
    """Orthonormal polynomials; and for each raw term, its weights in them as a unit vector."""
    basis = minimum.design.basis
    orthonormal = cholesky.orthonormal(basis.terms.D)
    with np.errstate(all="ignore"):  # Raw weights may overflow, and a dropped term has none.
        raw = basis.to_raw(with_dropped_zeroed(basis, cholesky, orthonormal))
        directions = np.nan_to_num(raw / np.hypot.reduce(raw, axis=1, keepdims=True))
    return orthonormal, directions * minimum.kept[:, None]


def _shares(q: Array, count: Array, directions: Array) -> Array:
    """For each term, three sums of the share s that each observation has in its variance.

    They are Σ s², with an allowance for the correlation among residuals; Σ s·leverage; and Σ s
    where the leverage is 1. The rows of q are orthonormal coordinates.
    """
    leverage, s = np.einsum("ij,ij->i", q, q), np.square(q @ directions.T)
    squares = count / np.maximum(1 - leverage, 0.5) @ np.square(s)
    return np.array([squares, count * leverage @ s, count * (1 - leverage < _SEEN) @ s])


@dataclass(frozen=True, eq=False)
class SumShares(SumRows[Array]):
    """The function gives each observation's weight u, and Σ u·qqᵀ = I for q = orthonormalᵀz."""

    orthonormal: Array
    directions: Array

    label, takes_csr = "degrees of freedom", False

    @property
    def cost(self) -> int:
        return 2 * self.orthonormal.size

    def step(self, block: Block) -> Array:
        counts, u = self.by_row(block)
        D = len(self.orthonormal)
        # This spares nearly all rows of a large fit the D² operations below.
        probes = np.random.default_rng(0).normal(size=(_PROBES, D)) @ self.orthonormal.T
        rough_leverage = u * np.square(self.basis.evaluate(block.X, probes)).mean(axis=0)
        candidates, sums = np.flatnonzero(rough_leverage > _LOW_LEVERAGE), np.zeros((3, D))
        for part in tiles(len(candidates), D, self.cost):
            rows = candidates[part]
            q = self.basis.expand(block.X[rows]) @ self.orthonormal * np.sqrt(u[rows, None])
            sums += _shares(q, counts[rows], self.directions)
        return sums


def with_own_freedom(
    covariance: Covariance, minimum: Minimum, sandwich: Sandwich, most: float | None = None
) -> Covariance:
    """With `most`, each term's error is measured on its own rows, with up to that freedom."""
    if minimum.P is not None:  # There are no tests to correct.
        return covariance
    orthonormal, directions = _directions(minimum, sandwich.cholesky)
    u = sandwich.bread.function, sandwich.bread.arguments
    shares = minimum.run(SumShares, *u, orthonormal=orthonormal, directions=directions)
    return _by_shares(covariance, minimum, shares, most)


def _by_shares(
    covariance: Covariance, minimum: Minimum, shares: Array, most: float | None
) -> Covariance:
    squares, leverage, unseen = shares
    spare = max(minimum.observations - minimum.rank, 1.0)
    limit = spare if most is None else max(min(spare, most), 1.0)
    freedom = np.clip(1 / np.maximum(squares, 1e-300), 1.0, limit)
    freedom[unseen > _MOST_UNSEEN] = 0.0
    few = minimum.kept & (freedom < (_ENOUGH_TO_AVERAGE if most is None else ENOUGH_FREEDOM))
    # Wald's F inverts the whole covariance, whose many entries each add their error.
    tested = minimum.rank - minimum.design.terms.has_constant
    if most is not None and tested**2 * squares[minimum.kept].mean() > 1.5:
        covariance = covariance._replace(allows_F=False)
    if covariance.cov == "HC1":  # It takes residuals as they are, which leverage has made small.
        expected = np.maximum(1 - leverage, 1e-300) * minimum.observations / spare
        inflation = np.where(few, np.maximum(expected**-0.5, 1.0), 1.0)
        covariance = covariance._replace(term_inflation=inflation)
    return _with_freedom(covariance, minimum, few, freedom)


def _with_freedom(covariance: Covariance, minimum: Minimum, few: Array, freedom: Any) -> Covariance:
    allows_F = covariance.allows_F and not few[int(minimum.design.terms.has_constant) :].any()
    freedom = np.where(few, freedom, covariance.term_freedom)
    return covariance._replace(term_freedom=freedom, allows_F=allows_F)


def _unsaturated(y: Array, score: Array, precision: Array, loss: Loss, y_mean: float) -> Array:
    return precision * ~loss.saturated(y, score, y_mean)


def without_unbounded_terms(covariance: Covariance, minimum: Minimum) -> Covariance:
    """Those that only saturated rows determine have no limit to their weights, and get no test."""
    orthonormal, directions = _directions(minimum, minimum.factor(minimum.products(precision_of)))
    others = minimum.products(_unsaturated, minimum.loss, minimum.y_mean).system
    held, axes = np.linalg.eigh(others.transformed_gram(orthonormal))
    unbounded = np.square(directions @ axes[:, held < _ROUNDING]).sum(axis=1) > _ROUNDING
    return _with_freedom(covariance._replace(unbounded=True), minimum, unbounded, 0.0)


class Meat(NamedTuple):
    products: Array
    """Of shape (targets, D, D)."""
    shares: Array


@dataclass(frozen=True, eq=False)
class SumMeat(ScoringJob[Meat]):
    """Σ (precision·r)²·qqᵀ for each target, where q = orthonormalᵀz and r is the residual of w."""

    weighing: Weighing
    orthonormal: Array
    directions: Array
    leave_one_out: bool
    """Whether r is divided by 1 - leverage."""
    deviation: Array
    """Each target's noise on average. It stands in where a row alone decides its own fit."""

    result, label, version = Meat, "robust errors", 2

    @property
    def cost(self) -> int:
        return self.orthonormal.size * (1 + len(self.w))

    def step(self, block: Block) -> Meat:
        targets, D = self.w.shape
        counts, precision = self.weighing.split(block.weight_or_ones())
        residuals = (block.y.T - scores_of(self.basis, block, self.w)) * np.sqrt(precision)
        products, shares = np.zeros((targets, D, D)), np.zeros((3, D))
        for part in tiles(len(block.X), D, self.cost):
            q = self.basis.expand(block.X[part]) @ self.orthonormal
            q *= np.sqrt(precision[part, None])
            leverage, count, noise = np.einsum("ij,ij->i", q, q), counts[part], residuals[:, part]
            if self.leave_one_out:
                noise = noise / np.maximum(1 - leverage, FREE_SHARE)
            noise = np.where(1 - leverage > FREE_SHARE, noise, self.deviation[:, None])
            for total, r in zip(products, noise * np.sqrt(count), strict=True):
                scaled = q * r[:, None]
                total += scaled.T @ scaled
            high = leverage > _LOW_LEVERAGE
            shares += _shares(q[high], count[high], self.directions)
        return Meat(products, shares)


def with_robust_roots(classical: Covariance, minimum: Minimum, w: Array, cov: str) -> Covariance:
    """For least squares, with the weights w of all targets."""
    assert minimum.solved is not None
    cholesky, design = minimum.solved.cholesky, minimum.design
    orthonormal, directions = _directions(minimum, cholesky)
    orthonormal = orthonormal * math.sqrt(minimum.unit)
    noise = np.sqrt(np.nan_to_num(classical.variance))
    job = SumMeat(design.basis, w, minimum.weighing, orthonormal, directions, cov == "HC3", noise)
    meat = design.runner.run(job)
    own = (matmul(orthonormal, factorize(each.copy()).root()) for each in meat.products)
    roots = np.array([with_dropped_zeroed(design.basis, cholesky, root) for root in own])
    if not classical.freedom > 0:
        return classical._replace(cov=cov, robust_roots=roots * math.nan)
    if cov == "HC1":
        roots *= math.sqrt(minimum.observations / classical.freedom)
    robust = classical._replace(cov=cov, robust_roots=roots)
    return _by_shares(robust, minimum, meat.shares, math.inf) if minimum.P is None else robust
