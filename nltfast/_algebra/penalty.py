"""The ridge penalty, which the user states in other coordinates than we solve in."""

import math
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.marginals import Marginals
from nltfast._support.arrays import Array
from nltfast._support.errors import Overflow


class Penalty(NamedTuple):
    penalize_intercept: bool = False
    standardize: bool = True

    def matrix(self, alpha: float, basis: Basis, marginals: Marginals) -> Array | None:
        """P for this alpha, or None for no penalty."""
        return math.sqrt(alpha) * self.root(basis, marginals) if alpha else None

    def root(self, basis: Basis, marginals: Marginals) -> Array:
        """The upper triangular P for which ‖Pw‖² is the penalty at alpha = 1."""
        terms = basis.terms
        stated = marginals.standardized(terms) if self.standardize else Basis.raw(terms)
        P = basis.to_monomials(np.eye(terms.D), stated.centre, 1 / stated.gain)
        if self.standardize and terms.closed:
            residue = marginals.mean_residue * stated.gain
            if np.abs(residue).max() > 1e-14:
                P = Basis.raw(terms).to_monomials(P, residue, np.ones(terms.d))
        if terms.has_constant and not self.penalize_intercept:
            P[0] = 0.0
        if not np.isfinite(np.einsum("ij,ij", P, P)):
            raise Overflow(
                f"The penalty on raw weights overflows at degree {terms.Q}. "
                "Use standardize=True, or rescale the inputs."
            )
        return P
