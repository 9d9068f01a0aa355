"""The sums over the rows at a fit's minimum, from which standard errors and tests are made."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.cholesky import Cholesky, factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.rank import Rounding, zeroing_of_dropped
from nltfast._algebra.systems import NormalEquations, System
from nltfast._design.design import Design
from nltfast._design.sandwich import RowValues, SumRows, SumWeightedProducts, Weighing
from nltfast._support.arrays import Array


def precision_of(y: Array, score: Array, precision: Array, power: int = 1) -> Array:
    return precision**power


class Products(NamedTuple):
    """Σ u·zzᵀ over the observations, where `rows` gives u."""

    rows: RowValues
    system: System
    mean: float
    """Of u."""


class Minimum(NamedTuple):
    """A minimum w of Σ weight·loss + ‖Pw‖² over the kept terms, in the design's basis."""

    design: Design
    w: Array
    P: Array | None
    kept: Array
    by_qr: bool
    repeats: bool
    held: Array | None = None
    """As in `Cholesky.holding`, for the weights that are at their bounds."""
    whole_rows: bool = False
    """As in `Weighing`."""
    half_hessian: System | None = None
    """That of the loss alone, if the solver has left it."""

    @property
    def observations(self) -> float:
        return self.design.marginals.weight if self.repeats else self.design.marginals.rows

    @property
    def rank(self) -> int:
        return int(self.kept.sum()) - (0 if self.held is None else len(self.held))

    @property
    def weighing(self) -> Weighing:
        unit = self.design.marginals.weight / self.observations
        return Weighing(self.repeats, unit, self.whole_rows)

    def rows(self, function: Callable[..., Any], *arguments: Any) -> RowValues:
        return RowValues(self.design.basis, self.w, self.weighing, function, arguments)

    def sums(self, function: Callable[..., Any], *arguments: Any) -> list[float]:
        return list(map(float, self.design.runner.run(SumRows(self.rows(function, *arguments)))))

    def products(self, function: Callable[..., Any], *arguments: Any) -> Products:
        rows, reduce = self.rows(function, *arguments), self.design.newton_reduction(self.by_qr)
        sums, total = self.design.runner.run(SumWeightedProducts(reduce, rows))
        system = FoldSystems(self.design.basis, reduce.y_centre, sums).training()
        return Products(rows, system, float(total) / self.observations)

    def known_products(
        self, total: float, function: Callable[..., Any], *arguments: Any
    ) -> Products:
        """As `products`, for a function that gives the loss's own curvature, and has this sum."""
        system = self.half_hessian
        if not isinstance(system, NormalEquations):
            return self.products(function, *arguments)
        system = system._replace(entries=system.entries * (2 / self.weighing.unit))
        return Products(self.rows(function, *arguments), system, total / self.observations)

    def factor(self, products: Products, scale: float = 1.0) -> Cholesky:
        """Of the Hessian over `scale`, where that of the loss alone is scale·products."""
        P = None if self.P is None else self.P * math.sqrt(2 / (scale * self.weighing.unit))
        rounding = Rounding.of(self.design.basis, self.design.marginals)
        offset = np.zeros((len(self.kept), 1))
        return products.system.factorize(P, offset, rounding, ~self.kept).cholesky.holding(
            self.held
        )

    def sandwich(self, cholesky: Cholesky, bread: Products, meat: Products) -> tuple[Array, float]:
        """A root of H⁻¹·meat·H⁻¹, as if u had the mean 1 in both; and the effective terms."""
        inverse = cholesky.orthonormal(len(self.kept))
        used = self.rank if self.P is None else np.trace(bread.system.transformed_gram(inverse))
        root = inverse @ factorize(meat.system.transformed_gram(inverse)).root()
        return self.in_use(root, cholesky) * bread.mean / math.sqrt(meat.mean), float(used)

    def in_use(self, root: Array, cholesky: Cholesky) -> Array:
        """The same polynomials on the data, in which dropped terms have the raw weight 0."""
        return root + zeroing_of_dropped(self.design.basis, cholesky, root)
