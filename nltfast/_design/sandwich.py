"""The passes behind standard errors that the fit's own sums do not give. See docs/inference.md."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.gram import SumProducts, Triangularize
from nltfast._design.residuals import FREE_SHARE
from nltfast._design.scores import scores_of, targets_of
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array
from nltfast._support.work import tiles

# Below this, a residual shows next to nothing of its row's noise.
_SEEN = 1e-5
# Rows of less leverage cannot carry a term. So many random polynomials estimate it.
_LOW_LEVERAGE, _PROBES = 2e-3, 4


class Weighing(NamedTuple):
    """What the sample weights mean."""

    repeats: bool
    unit: float
    """The weight of an average observation: 1 for repeats, and otherwise the mean weight."""
    whole_rows: bool = False
    """Whether under one repeat is one observation of that precision, as a short exposure is."""

    def split(self, weight: Array) -> tuple[Array, Array]:
        """How many observations each row stands for, and the precision of each, whose mean is 1."""
        ones = np.ones(len(weight))
        if self.repeats and self.whole_rows:
            return np.maximum(weight, ones), np.minimum(weight, ones)
        return (weight, ones) if self.repeats else (ones, weight / self.unit)


class RowValues(NamedTuple):
    """function(y, score, precision, *arguments) on the rows of a fit."""

    basis: Basis
    w: Array
    weighing: Weighing
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    @property
    def identity(self) -> tuple[Any, ...]:
        """For a checkpoint."""
        return tuple(self._replace(function=self.function.__name__))  # type: ignore[arg-type]

    def by_tile(self, block: Block) -> Iterator[tuple[Array, Any]]:
        """The count and the values of each row, a few at a time so that they stay in the cache."""
        y, score = targets_of(block, self.w), scores_of(self.basis, block, self.w)
        weight = block.weight_or_ones()
        for part in tiles(len(weight), 8, 100):
            count, precision = self.weighing.split(weight[part])
            yield count, self.function(y[..., part], score[..., part], precision, *self.arguments)

    def on(self, block: Block) -> tuple[Array, Array]:
        """The same for all rows, if the function gives one value."""
        counts, values = zip(*self.by_tile(block), strict=True)
        return np.concatenate(counts), np.concatenate(values)


@dataclass(frozen=True, eq=False)
class SumRows(Job[Array]):
    """The sums over all observations of a function that gives several values."""

    rows: RowValues

    label, outputs = "noise", 16

    @property
    def cost(self) -> int:
        return 4 * self.rows.w.size

    @property
    def takes_csr(self) -> bool:
        return self.rows.basis.is_raw

    def step(self, block: Block) -> Array:
        sums = [[each @ count for each in values] for count, values in self.rows.by_tile(block)]
        return np.sum(sums, axis=0)


class WeightedProducts(NamedTuple):
    system: Array
    total: Array


@dataclass(frozen=True, eq=False)
class SumWeightedProducts(Job[WeightedProducts]):
    """Σ u·zzᵀ and Σ u over all observations, where the function gives u."""

    reduce: SumProducts | Triangularize
    rows: RowValues

    result, label, outputs = WeightedProducts, "standard errors", 16

    @property
    def cost(self) -> int:
        return self.reduce.cost

    @property
    def takes_csr(self) -> bool:
        return self.reduce.takes_csr

    def step(self, block: Block) -> WeightedProducts:
        weight = np.multiply(*self.rows.on(block))
        system = self.reduce.step(block._replace(y=np.zeros((len(weight), 1)), weight=weight))
        return WeightedProducts(system, np.asarray(weight.sum()))

    def merge(self, a: WeightedProducts, b: WeightedProducts) -> WeightedProducts:
        return WeightedProducts(self.reduce.merge(a.system, b.system), a.total + b.total)


def _shares(q: Array, count: Array, directions: Array) -> Array:
    """For each term, three sums of the share s that each observation has in its variance.

    They are Σ s², with an allowance for the correlation among residuals; Σ s·leverage; and Σ s
    where the leverage is 1. The rows of q are orthonormal coordinates, and `directions` has the
    unit vector along which they move each term's weight.
    """
    leverage, s = np.einsum("ij,ij->i", q, q), np.square(q @ directions.T)
    squares = count / np.maximum(1 - leverage, 0.5) @ np.square(s)
    return np.array([squares, count * leverage @ s, count * (1 - leverage < _SEEN) @ s])


@dataclass(frozen=True, eq=False)
class SumShares(Job[Array]):
    """The function gives each observation's weight u, and Σ u·qqᵀ = I for q = orthonormalᵀz."""

    rows: RowValues
    orthonormal: Array
    directions: Array

    label, outputs = "degrees of freedom", 16

    @property
    def cost(self) -> int:
        return 2 * self.orthonormal.size

    def step(self, block: Block) -> Array:
        basis, D = self.rows.basis, len(self.orthonormal)
        counts, u = self.rows.on(block)
        # This spares nearly all rows of a large fit the D² operations below.
        probes = np.random.default_rng(0).normal(size=(_PROBES, D)) @ self.orthonormal.T
        rough_leverage = u * np.square(basis.evaluate(block.X, probes)).mean(axis=0)
        candidates, sums = np.flatnonzero(rough_leverage > _LOW_LEVERAGE), np.zeros((3, D))
        for part in tiles(len(candidates), D, self.cost):
            rows = candidates[part]
            q = basis.expand(block.X[rows]) @ self.orthonormal * np.sqrt(u[rows, None])
            sums += _shares(q, counts[rows], self.directions)
        return sums


class Meat(NamedTuple):
    products: Array
    """Of shape (targets, D, D)."""
    shares: Array


@dataclass(frozen=True, eq=False)
class SumMeat(Job[Meat]):
    """Σ (precision·r)²·qqᵀ for each target, where q = orthonormalᵀz and r is the residual of w."""

    basis: Basis
    orthonormal: Array
    directions: Array
    w: Array
    weighing: Weighing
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
