"""The ridge penalty, which the user states in other coordinates than we solve in."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import Array
from nltfast._support.errors import Overflow


class Penalty(NamedTuple):
    penalize_intercept: bool = False
    standardize: bool = True

    def basis(self, terms: Terms, marginals: Marginals) -> Basis:
        """That in which the penalty is stated."""
        return marginals.standardized(terms) if self.standardize else Basis.raw(terms)

    def frees_intercept(self, terms: Terms) -> bool:
        return terms.has_constant and not self.penalize_intercept

    def operator(
        self, alpha: float, basis: Basis, marginals: Marginals
    ) -> tuple[Callable[[Array], Array], Array]:
        """alpha·PᵀP as a function of rows of weights, and about its diagonal, in O(D) of memory.

        For a basis that is the stated one, or any plain one if the penalty is on raw weights.
        """
        terms, stated = basis.terms, self.basis(basis.terms, marginals)
        covered = np.full(terms.D, alpha)
        covered[0] *= not self.frees_intercept(terms)
        if np.array_equal([basis.centre, basis.gain], [stated.centre, stated.gain]):
            return covered.__mul__, covered

        def apply(w: Array) -> Array:
            raw = basis.to_monomials(w.T, stated.centre, stated.gain).T
            return np.array([basis.to_raw_transposed(covered * row) for row in raw])

        diagonal = terms.values_at(basis.gain**2 * (1 + basis.centre**2))
        if self.frees_intercept(terms):
            diagonal -= terms.values_at((basis.gain * basis.centre) ** 2)
        return apply, alpha * np.maximum(diagonal, 0.0)

    def matrix(self, alpha: float, basis: Basis, marginals: Marginals) -> Array | None:
        """P for this alpha, or None for no penalty."""
        return math.sqrt(alpha) * self.root(basis, marginals) if alpha else None

    def root(self, basis: Basis, marginals: Marginals) -> Array:
        """The upper triangular P for which ‖Pw‖² is the penalty at alpha = 1."""
        terms = basis.terms
        stated = self.basis(terms, marginals)
        P = basis.change_to(stated)
        if self.standardize and terms.closed:
            residue = marginals.mean_residue * stated.gain
            if np.abs(residue).max() > 1e-14:
                P = Basis.raw(terms).to_monomials(P, residue, np.ones(terms.d))
        if self.frees_intercept(terms):
            P[0] = 0.0
        if not np.isfinite(np.einsum("ij,ij", P, P)):
            raise Overflow(
                f"The penalty on raw weights overflows at degree {terms.Q}. "
                "Use standardize=True, or rescale the inputs."
            )
        return P
