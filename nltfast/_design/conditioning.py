"""Newton's form and double-double, for terms that are much alike. See docs/numerics.md."""

from dataclasses import dataclass, replace

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.systems import System
from nltfast._algebra.terms import Terms, all_terms
from nltfast._design.design import Design
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array
from nltfast._support.double_double import as_dd

# The condition of one input's powers beyond which they give way to Newton's form.
_ALIKE = 1e4
# Up to this D and this N·D², a pass in double-double takes a second or two.
_CHEAP_TERMS, _CHEAP_WORK = 300, 2e9
# Beyond this D, the products of two transforms alone would take minutes.
_MOST_TERMS = 1000
# Each sweep of Gram-Schmidt gains up to 16 digits, and double-double has 32.
MOST_SWEEPS = 3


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
        values = self.basis.over(all_terms(self.basis.terms.d, 1)).expand(block.X).T[1:]
        return _kernels.leja_points(values, self.middle, self.basis.terms.Q + 1)

    def merge(self, a: Array, b: Array) -> Array:
        return _kernels.leja_points(np.hstack([a, b]), self.middle, a.shape[1])


def with_nodes(design: Design, system: System) -> Design:
    """With nodes for each input whose powers are too much alike. One pass, if any is."""
    basis, mix = design.basis, design.basis.mix
    chosen = _has_like_powers(design.terms, system.gram())
    if not (design.terms.closed and chosen.any()):
        return design
    # Nodes do their own centring, and exactly; a centre would only round the inputs.
    unmixed = mix is None or np.count_nonzero(mix, 0) + np.count_nonzero(mix, 1) == 2
    basis = replace(basis, centre=np.where(chosen & unmixed, 0.0, basis.centre))
    middle = (design.basis.centre - basis.centre) * basis.gain
    points = design.runner.run(ChooseNodes(basis, middle))
    # On a range near 4, products keep their size.
    stretch = np.where(chosen, np.ldexp(4.0, -np.frexp(np.ptp(points, axis=1) * 0.7)[1]), 1.0)
    nodes = points[:, :-1] * (stretch * chosen)[:, None]
    if mix is None:
        return design.in_basis(replace(basis, gain=basis.gain * stretch, nodes=nodes))
    return design.in_basis(replace(basis, mix=mix * stretch[:, None], nodes=nodes))


def _has_like_powers(terms: Terms, gram: Array) -> Array:
    """Marks the inputs whose own powers are too much alike, whatever the other inputs do."""
    powers: dict[int, list[int]] = {}
    for term in range(1, terms.D):
        factors = terms.factors_of(term)
        if len(factors) == 1:
            powers.setdefault(factors[0][0], [0]).append(term)
    marks = np.zeros(terms.d, bool)
    for j, own in powers.items():
        cholesky = factorize(gram[np.ix_(own, own)])
        alike = len(cholesky.dropped) > 0 or cholesky.inverse_norm(len(own)) > _ALIKE
        marks[j] = len(own) > 2 and alike
    return marks


def affords_double_double(design: Design, essential: bool) -> bool:
    """A few more digits are worth seconds. Where the fit would be wrong, any N is affordable."""
    D = design.terms.D
    if essential:
        return D <= _MOST_TERMS
    return D <= _CHEAP_TERMS and design.marginals.rows * D**2 <= _CHEAP_WORK


def transformed(design: Design, T: Array) -> Design:
    """Z·T, multiplied in double-double."""
    return design.in_basis(DoubleDoubleBasis.of(design.basis, as_dd(T)))
