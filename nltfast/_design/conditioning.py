"""The same polynomials in a basis of better condition. See "The stages" in docs/numerics.md."""

from nltfast._algebra import conditioning
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.systems import System
from nltfast._design.design import Design
from nltfast._design.gram import ChooseNodes
from nltfast._support.arrays import Array
from nltfast._support.double_double import as_dd

# Up to this D and this N·D², a pass in double-double takes a second or two.
_CHEAP_TERMS, _CHEAP_WORK = 300, 2e9
# Beyond this D, the products of two transforms alone would take minutes.
_MOST_TERMS = 1000
# Each sweep of Gram-Schmidt gains up to 16 digits, and double-double has 32.
MOST_SWEEPS = 3


def whitened(design: Design, system: System) -> Design | None:
    """With correlated inputs set apart, or None if there are none."""
    basis = conditioning.whitened(design.basis, design.marginals, system)
    return design.in_basis(basis) if basis else None


def with_nodes(design: Design, system: System) -> Design:
    """With nodes for each input whose powers are too much alike. One pass, if any is."""
    chosen = conditioning.ill_conditioned_inputs(design.terms, system.gram())
    if not (design.terms.closed and chosen.any()):
        return design
    uncentred = conditioning.before_nodes(design.basis, chosen)
    middle = (design.basis.centre - uncentred.centre) * design.basis.gain
    points = design.runner.run(ChooseNodes(uncentred, middle))
    return design.in_basis(conditioning.with_nodes(uncentred, chosen, points))


def affords_double_double(design: Design, essential: bool) -> bool:
    """A few more digits are worth seconds. Where the fit would be wrong, any N is affordable."""
    D = design.terms.D
    if essential:
        return D <= _MOST_TERMS
    return D <= _CHEAP_TERMS and design.marginals.rows * D**2 <= _CHEAP_WORK


def transformed(design: Design, T: Array) -> Design:
    """Z·T, multiplied in double-double."""
    return design.in_basis(DoubleDoubleBasis.of(design.basis, as_dd(T)))
