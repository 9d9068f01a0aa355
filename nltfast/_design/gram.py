"""Passes that reduce a least-squares problem to D × D."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nltfast import _kernels
from nltfast._algebra import csr_products
from nltfast._algebra.basis import Basis, IndirectBasis
from nltfast._algebra.conditioning import leja_points
from nltfast._algebra.level_plans import LevelPlan, level_plan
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
from nltfast._algebra.terms import AllTerms, LevelTerms, Terms, all_terms
from nltfast._design.statistics import extent_of
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array
from nltfast._support.csr import CsrRows
from nltfast._support.work import tiles

# Adding a product to its own place in memory costs as much as this many in a tile's registers.
_SCATTER = 6


def gram_cost(terms: Terms) -> int:
    """The multiply-adds of ZᵀZ for each row, in the basis of the first pass."""
    dense = entry_count(terms, isinstance(terms, AllTerms))
    if isinstance(terms, LevelTerms) and terms.closed:
        return min(dense, _SCATTER * terms.most_nonzero**2 // 2)
    return dense


def plan_of_levels(basis: Basis) -> LevelPlan | None:
    """For summing only the nonzero terms of a row, where that is the cheaper way."""
    terms = basis.terms
    if not (isinstance(terms, LevelTerms) and basis.is_plain):
        return None
    keeps_zeros = not basis.centre[terms.indicators].any()
    return level_plan(terms) if keeps_zeros and gram_cost(terms) < terms.D**2 // 2 else None


def _sum_levels(
    plan: LevelPlan, basis: Basis, block: Block, y: Array, rows: Array | None = None
) -> Array:
    data = block.X, y, block.weight_or_ones(), basis.coordinates
    pairs, singles = _kernels.sum_by_cells(*data, plan.layout, plan.cost, rows)
    return np.r_[pairs.take(plan.products), singles[:, plan.projections].ravel(), singles[:, -1]]


def _sum_plan(
    plan: Plan, basis: Basis, block: Block, y_centre: Array, rows: Array | None = None
) -> Array:
    layout = plan.unweighted if block.weight is None else plan.weighted
    return _kernels.sum_products(
        block.X, block.y, y_centre, block.weight, basis.coordinates, layout, rows
    ).take(plan.slots)


def transposed_product(basis: Basis, block: Block, r: Array) -> Array:
    """Σ weight·r·z over a block, for each row of r, by the kernel of the Gram matrix."""
    count, as_targets = len(r), block._replace(y=np.ascontiguousarray(r.T))
    plan = plan_of_levels(basis)
    if plan:
        sums = _sum_levels(plan.without_products(), basis, block, as_targets.y)
    else:
        sums = _sum_plan(projection_plan(basis, count), basis, as_targets, np.zeros(count))
    return sums[:-count].reshape(count, basis.terms.D)


def _sum_by_fold(
    basis: Basis, block: Block, y_centre: Array, folds: Folds | None
) -> tuple[Array, Array]:
    def sums(rows: Array | None) -> Array:
        if isinstance(basis, IndirectBasis):
            return _sum_by_tiles(basis, block, y_centre, rows)
        plan = plan_of_levels(basis)
        if plan:
            return _sum_levels(plan, basis, block, block.y - y_centre, rows)
        return _sum_plan(products_plan(basis, len(y_centre)), basis, block, y_centre, rows)

    if folds is None:
        return sums(None)[None], np.array([len(block.X)])
    by_fold = block.rows_by_fold(folds)
    return np.array(list(map(sums, by_fold))), np.array(list(map(len, by_fold)))


def _tiles(basis: Basis, block: Block, y_centre: Array, rows: Array) -> Iterator[Array]:
    """[Z | y] for a few of the rows at a time, each times the root of its weight."""
    D, size = basis.terms.D, basis.terms.D + len(y_centre)
    for some in map(rows.__getitem__, tiles(len(rows), size, 4 * D**2)):
        tile = np.empty((len(some), size), order="F")
        basis.expand(block.X[some], tile[:, :D])
        tile[:, D:] = block.y[some] - y_centre
        if block.weight is not None:
            tile *= np.sqrt(block.weight[some])[:, None]
        yield tile


def _sum_by_tiles(basis: Basis, block: Block, y_centre: Array, rows: Array | None) -> Array:
    """What a plan gives, by BLAS."""
    D, rows = basis.terms.D, np.arange(len(block.X)) if rows is None else rows
    total = np.zeros((D + len(y_centre),) * 2)
    for tile in _tiles(basis, block, y_centre, rows):
        total += tile.T @ tile
    return np.r_[total[np.tril_indices(D)], total[D:, :D].ravel(), total.diagonal()[D:]]


def _sum_nonzeros(X: CsrRows, basis: Basis, y: Array, weight: Array) -> Array:
    """The same from compressed rows, as one fold."""
    gram = csr_products.gram(X, basis.terms, weight)
    projections = csr_products.transposed(X, basis.terms, y.T * weight)
    return np.r_[gram[np.tril_indices(len(gram))], projections.ravel(), weight @ y**2][None]


@dataclass(frozen=True, eq=False)
class SumMoments(Job[Moments]):
    """Each block is summed about its own centre, so one pass serves however rows are sorted."""

    terms: AllTerms
    targets: int
    folds: Folds | None = None

    result, label = Moments, "moments"
    version = 3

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
    version = 2

    @property
    def cost(self) -> int:
        plan = plan_of_levels(self.basis)
        return plan.cost if plan else entry_count(self.basis.terms, uses_moments(self.basis))

    @property
    def takes_csr(self) -> bool:
        return self.basis.is_raw and not uses_moments(self.basis) and self.folds is None

    def step(self, block: Block) -> Array:
        if isinstance(block.X, CsrRows):
            return _sum_nonzeros(
                block.X, self.basis, block.y - self.y_centre, block.weight_or_ones()
            )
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

    @property
    def takes_csr(self) -> bool:
        return self.basis.is_raw and self.folds is None

    def step(self, block: Block) -> Array:
        empty = np.zeros((self.basis.terms.D + len(self.y_centre),) * 2)
        by_fold = (
            _tiles(self.basis, block, self.y_centre, rows)
            for rows in block.rows_by_fold(self.folds)
        )
        return np.array([functools.reduce(absorb, each, empty) for each in by_fold])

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
