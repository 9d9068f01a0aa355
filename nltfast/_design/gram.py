"""Passes that reduce a least-squares problem to D × D."""

from dataclasses import dataclass

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.conditioning import leja_points
from nltfast._algebra.moments import Moments, frame_basis, merge_moments
from nltfast._algebra.plans import (
    Plan,
    entry_count,
    moments_plan,
    products_plan,
    projection_plan,
    uses_moments,
)
from nltfast._algebra.systems import absorb
from nltfast._algebra.terms import AllTerms, all_terms
from nltfast._design.statistics import extent_of
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array
from nltfast._support.work import tiles


def _sum_plan(
    plan: Plan, basis: Basis, block: Block, y_centre: Array, rows: Array | None = None
) -> Array:
    layout = plan.unweighted if block.weight is None else plan.weighted
    return _kernels.sum_products(
        block.X, block.y, y_centre, block.weight, basis.coordinates, layout, rows
    ).take(plan.slots)


def transposed_product(basis: Basis, block: Block, r: Array) -> Array:
    """Σ weight·r·z over a block, for each row of r."""
    count, as_targets = len(r), block._replace(y=np.ascontiguousarray(r.T))
    sums = _sum_plan(projection_plan(basis, count), basis, as_targets, np.zeros(count))
    return sums[:-count].reshape(count, basis.terms.D)


def _sum_by_fold(
    basis: Basis, block: Block, y_centre: Array, folds: Folds | None
) -> tuple[Array, Array]:
    plan = products_plan(basis, len(y_centre))
    if folds is None:
        return _sum_plan(plan, basis, block, y_centre)[None], np.array([len(block.X)])
    by_fold = block.rows_by_fold(folds)
    sums = np.zeros((folds.count, len(plan.slots)))
    for fold, rows in enumerate(by_fold):
        if len(rows):
            sums[fold] = _sum_plan(plan, basis, block, y_centre, rows)
    return sums, np.array([len(rows) for rows in by_fold])


@dataclass(frozen=True, eq=False)
class SumMoments(Job[Moments]):
    """Each block is summed about its own centre, so one pass serves however rows are sorted."""

    terms: AllTerms
    targets: int
    folds: Folds | None = None

    result, label = Moments, "moments"

    @property
    def cost(self) -> int:
        return moments_plan(self.terms.d, self.terms.Q, self.targets).cost

    def step(self, block: Block) -> Moments:
        extent = extent_of(block)
        centre, scale = extent.frame()
        basis = frame_basis(self.terms, centre, scale)
        return Moments(
            extent, centre, scale, *_sum_by_fold(basis, block, centre[self.terms.d :], self.folds)
        )

    def merge(self, a: Moments, b: Moments) -> Moments:
        return merge_moments(a, b, self.terms)


@dataclass(frozen=True, eq=False)
class SumProducts(Job[Array]):
    """ZᵀZ, Zᵀy and yᵀy in a given basis."""

    basis: Basis
    y_centre: Array
    folds: Folds | None = None

    label = "products"

    @property
    def cost(self) -> int:
        return entry_count(self.basis.terms, uses_moments(self.basis))

    def step(self, block: Block) -> Array:
        return _sum_by_fold(self.basis, block, self.y_centre, self.folds)[0]


@dataclass(frozen=True, eq=False)
class Triangularize(Job[Array]):
    """The R of [Z | y], from a few rows of Z at a time."""

    basis: Basis
    y_centre: Array
    folds: Folds | None = None

    label = "QR"

    @property
    def cost(self) -> int:
        return 4 * self.basis.terms.D**2

    def step(self, block: Block) -> Array:
        D = self.basis.terms.D
        size, triangles = D + len(self.y_centre), []
        for in_fold in block.rows_by_fold(self.folds):
            R = np.zeros((size, size))
            for part in tiles(len(in_fold), size, self.cost):
                rows = in_fold[part]
                tile = np.empty((len(rows), size), order="F")
                self.basis.expand(block.X[rows], tile[:, :D])
                tile[:, D:] = block.y[rows] - self.y_centre
                if block.weight is not None:
                    tile *= np.sqrt(block.weight[rows])[:, None]
                R = absorb(R, tile)
            triangles.append(R)
        return np.array(triangles)

    def merge(self, a: Array, b: Array) -> Array:
        return np.array([absorb(x, y) for x, y in zip(a, b, strict=True)])


@dataclass(frozen=True, eq=False)
class ChooseNodes(Job[Array]):
    """Leja points of each coordinate: those of each block, then those of their union."""

    basis: Basis
    middle: Array

    label = "nodes"

    @property
    def cost(self) -> int:
        return 50 * self.basis.terms.d * self.basis.terms.Q

    def step(self, block: Block) -> Array:
        linear = self.basis.over(all_terms(self.basis.terms.d, 1))
        return leja_points(linear.expand(block.X).T[1:], self.middle, self.basis.terms.Q + 1)

    def merge(self, a: Array, b: Array) -> Array:
        return leja_points(np.hstack([a, b]), self.middle, self.basis.terms.Q + 1)
