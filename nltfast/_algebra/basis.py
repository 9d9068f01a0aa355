"""The coordinates in which a polynomial is fitted and evaluated, and changes between them."""

import dataclasses
import decimal
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from nltfast import _kernels
from nltfast._algebra import csr_products
from nltfast._algebra.cholesky import substitute
from nltfast._algebra.horner import factor_numbers, horner_program
from nltfast._algebra.layers import layers_of
from nltfast._algebra.shifts import shifted
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._kernels.arguments import (
    NO_GUARD,
    Coordinates,
    Guard,
    Program,
    Tree,
    plain_coordinates,
)
from nltfast._support.arrays import Array, frozen, may_overflow
from nltfast._support.caching import cached_property
from nltfast._support.csr import CsrRows
from nltfast._support.work import stretches, tiles

Evaluator = Callable[[Array], tuple[Array, float]]

_EXACT = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
# Above these sizes of Φ_Q, matrix products beat Horner's rule, and building tiles of all of Z.
_WIDE_FOR_HORNER, _WIDE_FOR_TILES = 10_000, 500
# Decimals take a hundred bytes and a microsecond each. No larger fit has the digits to need them.
_MOST_DECIMALS = 30_000
# For more, double-double is quicker, and decimals serve only those that cancel too far for it.
_FEW_POLYNOMIALS = 8
_to_decimal: Callable[[Any], Array] = np.frompyfunc(decimal.Decimal, 1, 1)


def _to_dd(decimals: Array) -> Array:
    rounded = decimals.astype(float)
    return np.array([rounded, decimals - _to_decimal(rounded)], float)


@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    """One polynomial for each term, with the same nested spans as the raw monomials.

    Inputs become v = mix @ ((x - centre) * gain), with `mix` lower triangular. In each term v_j^k
    stands for (v_j - nodes[j, 0]) ... (v_j - nodes[j, k - 1]): Newton's form, or with no nodes
    the plain power.
    """

    terms: Terms
    centre: Array
    gain: Array
    mix: Array | None = None
    nodes: Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """The tables are rebuilt on arrival, since a pickle may not keep them read-only."""
        return Basis, (self.terms, self.centre, self.gain, self.mix, self.nodes)

    @classmethod
    def raw(cls, terms: Terms) -> "Basis":
        return cls(terms, np.zeros(terms.d), np.ones(terms.d))

    @property
    def is_plain(self) -> bool:
        """Whether the polynomials are just the monomials of (x - centre) * gain."""
        return type(self) is Basis and self.mix is None and self.nodes is None

    @property
    def is_raw(self) -> bool:
        """Whether they are those of x itself. Only such a basis takes `CsrRows` as X."""
        return self.is_plain and not self.centre.any() and bool((self.gain == 1).all())

    def name(self, term: int, inputs: Sequence[str]) -> str:
        return self.terms.name(term, inputs)

    def over(self, terms: Terms) -> "Basis":
        """The same coordinates, for a set of terms that ours begins or is the beginning of."""
        if terms is self.terms:
            return self
        nodes = self.nodes
        if nodes is not None:
            nodes = np.pad(nodes, ((0, 0), (0, terms.Q)))[:, : terms.Q]
        return dataclasses.replace(self, terms=terms, nodes=nodes)

    @cached_property
    def coordinates(self) -> Coordinates:
        coordinates = plain_coordinates(self.centre, self.gain)
        if self.mix is not None:
            coordinates = coordinates._replace(mix=frozen(self.mix))
        if self.nodes is not None:
            inputs = frozen(np.repeat(np.arange(self.terms.d), self.nodes.shape[1]), np.int32)
            coordinates = coordinates._replace(node_input=inputs, node=frozen(self.nodes.ravel()))
        return coordinates

    @property
    def _node_count(self) -> int:
        return 0 if self.nodes is None else self.nodes.shape[1]

    @cached_property
    def tree(self) -> Tree:
        parent, _, _, partials = self.terms.ancestry
        return Tree.of(parent, factor_numbers(self.terms, self._node_count), partials)

    @cached_property
    def program(self) -> Program:
        return horner_program(self.terms, self._node_count)

    def evaluate(self, X: Array, w: Array) -> Array:
        """The (m, n) values on a block of the m polynomials in the rows of `w`."""
        if isinstance(X, CsrRows):
            return csr_products.evaluate(X, self.terms, w)
        if not self._is_wide(_WIDE_FOR_HORNER):
            return _kernels.evaluate(X, self.coordinates, self.program, w, unrolls=self._unrolls)[0]
        out = np.empty((len(w), len(X)))
        layers_of(self.terms).evaluate(self._lower_tiles(X), w, out)
        return out

    @property
    def _unrolls(self) -> bool:
        """Only Φ_Q comes up so often that code of its own is worth making and keeping."""
        return isinstance(self.terms, AllTerms) and self.terms.Q > 0

    def transposed(self, X: Array, r: Array) -> Array:
        """The (m, D) products Zᵀr, for the m rows of r."""
        if isinstance(X, CsrRows):
            return csr_products.transposed(X, self.terms, r)
        if self._is_wide(_WIDE_FOR_TILES):
            return layers_of(self.terms).transposed(self._lower_tiles(X), r)
        parts = tiles(len(X), self.terms.D, self.terms.D)
        return functools.reduce(np.add, (r[:, rows] @ self.expand(X[rows]) for rows in parts))

    def transposed_squares(self, X: Array, r: Array) -> Array:
        """The same with each entry of Z squared: Z of the squared inputs, for a plain basis."""
        if isinstance(X, CsrRows):
            return self.transposed(dataclasses.replace(X, values=X.values**2), r)
        return Basis.raw(self.terms).transposed(np.square((X - self.centre) * self.gain), r)

    def _is_wide(self, least: int) -> bool:
        return least < self.terms.D and isinstance(self.terms, AllTerms) and self.terms.d > 1

    def _lower_tiles(self, X: Array) -> Iterator[tuple[slice, Array]]:
        lower = self.over(layers_of(self.terms).lower)
        for rows in stretches(len(X), self.terms.D, max(128, (1 << 17) // lower.terms.D)):
            yield rows, lower.expand(X[rows]).T

    def pruned(self, w: Array) -> tuple["Basis", Array]:
        """The same polynomials on only the terms that they use, if that saves most."""
        used = np.flatnonzero(w.any(axis=0))
        if not self.is_plain or not 0 < len(used) <= min(self.terms.D // 2, _WIDE_FOR_HORNER):
            return self, w
        return dataclasses.replace(self, terms=self.terms.subset(used)), w[:, used]

    def guard(self, w: Array) -> Guard:
        """One polynomial, at the cost of only the terms that it uses."""
        used = np.flatnonzero(w)
        if not len(used):
            return NO_GUARD
        few = dataclasses.replace(self, terms=self.terms.subset(used))
        return Guard(few.program.steps, frozen(np.append(w[used], 0.0)))

    def evaluator(self, w: Array, guard: Guard) -> Evaluator:
        """For a few dense rows at a time, with no ranges: see `evaluate_and_watch`."""
        return _kernels.evaluator(self.coordinates, self.program, w, guard, self._unrolls)

    def evaluate_and_watch(
        self, X: Array, w: Array, guard: Guard, out: Array | None = None
    ) -> tuple[Array, Array, float]:
        """The values, perhaps in `out`; the ranges of X; and the largest size of the guard.

        A size of infinity asks the caller for a closer look, at the values too.
        """
        if isinstance(X, CsrRows):
            return self.evaluate(X, w), X.ranges(), np.inf
        if self._is_wide(_WIDE_FOR_HORNER) and not len(guard.w):
            return self.evaluate(X, w), _kernels.column_ranges(X), np.inf
        ranges = np.empty((3, X.shape[1]))
        values, peak = _kernels.evaluate(
            X, self.coordinates, self.program, w, out, ranges, guard, self._unrolls
        )
        return values, ranges, peak

    def expand(self, X: Array, out: Array | None = None) -> Array:
        out = np.empty((len(X), self.terms.D), order="F") if out is None else out
        if isinstance(X, CsrRows):
            return csr_products.expand_chosen(X, self.terms).toarray(out=out)
        _kernels.expand(X, self.coordinates, self.tree, out)
        return out

    def differentiate(self, X: Array, w: Array) -> Array:
        """The (n, d) derivatives of one polynomial with respect to the raw inputs."""
        return _kernels.differentiate(X, self.coordinates, self.tree, w)

    def precise_residuals(self, X: Array, y: Array, weight: Array, w: Array) -> tuple[Array, Array]:
        """y - Z·w, and Zᵀ(weight·that). That and w are double-double, of shape (2, D)."""
        return _kernels.precise_residuals(X, y, weight, self.coordinates, self.tree, w)

    def precise_rounding(self, X: Array, w: Array) -> Array:
        """What even double-double may get wrong on each row, where that can matter."""
        return np.zeros(len(X))

    @may_overflow  # The weights of raw inputs can be beyond float64.
    def to_monomials(self, w: Array, centre: Array, scale: Array) -> Array:
        """The polynomials in the columns of `w`, as powers of (x - centre) / scale."""
        return self._multiply_out(np.array(w, float), centre, scale, np.asarray)

    @may_overflow
    def to_monomials_exactly(self, w_dd: Array, centre: Array, scale: Array) -> Array:
        """The same for double-double weights, rounded once: the change cancels many digits."""
        if self.terms.D > _MOST_DECIMALS and not w_dd[1].any():
            return self.to_monomials(w_dd[0], centre, scale)
        result, sure = np.empty(w_dd.shape[1:]), np.zeros(w_dd.shape[2], bool)
        with decimal.localcontext(_EXACT):
            if self.mix is None and len(sure) > _FEW_POLYNOMIALS:
                result, sure = self._multiply_out_dd(w_dd, centre, scale)
            if not sure.all():
                w = _to_decimal(w_dd[0][:, ~sure]) + _to_decimal(w_dd[1][:, ~sure])
                result[:, ~sure] = self._multiply_out(w, centre, scale, _to_decimal)
        return result

    def to_raw_transposed(self, g: Array) -> Array:
        """Pᵀg, where P·w is `to_monomials` of a plain basis for raw inputs."""
        g = g * self.terms.values_at(self.gain)
        for j in self.terms.inputs:
            shift = -self.centre[j] * self.gain[j]
            if shift:
                lower, upper, counts = self.terms.lowering(j)
                for count in counts:
                    g[upper[:count]] += shift * g[lower[:count]]
        return g

    def convert(self, w: Array, source: "Basis") -> Array:
        """Our (D,) weights of a polynomial in another basis, whose terms ours begin with."""
        source, w = source.over(self.terms), np.pad(w, (0, self.terms.D - len(w)))
        same_frame = np.array_equal([source.centre, source.gain], [self.centre, self.gain])
        if not (source.is_plain and same_frame):
            w = source.to_monomials(w[:, None], self.centre, 1 / self.gain)[:, 0]
        if self.is_plain:
            return w
        return substitute(self.to_monomials(np.eye(len(w)), self.centre, 1 / self.gain), w)

    def _multiply_out(
        self, w: Array, centre: Array, scale: Array, number: Callable[[Any], Any]
    ) -> Array:
        terms, gain = self.terms, number(self.gain)
        mix = None if self.mix is None else number(self.mix)
        shift = (number(centre) - number(self.centre)) * gain
        shift = shift if mix is None else mix @ shift
        for j in terms.inputs:
            nodes = np.zeros(terms.Q) if self.nodes is None else self.nodes[j]
            self._substitute(w, j, shift[j] - number(nodes))
        if mix is not None:
            w *= terms.values_at(np.diagonal(mix))[:, None]
            for j, i in zip(*np.nonzero(np.tril(mix, -1)), strict=True):
                self._substitute(w, j, [mix[j, i] / mix[j, j]] * terms.Q, times=i)
        w *= terms.values_at(gain * number(scale))[:, None]
        return w

    def _multiply_out_dd(self, w_dd: Array, centre: Array, scale: Array) -> tuple[Array, Array]:
        gain = _to_decimal(self.gain)
        shift = (_to_decimal(centre) - _to_decimal(self.centre)) * gain
        nodes = np.zeros((1, self.terms.Q)) if self.nodes is None else self.nodes
        shifts = shift[:, None] - _to_decimal(nodes)
        scales = self.terms.values_at(gain * _to_decimal(scale))
        return shifted(self.terms, w_dd, _to_dd(shifts), _to_dd(scales))

    def _substitute(
        self, w: Array, j: int, shifts: Sequence[Any] | Array, times: int | None = None
    ) -> None:
        """Multiply out, where the k-th factor v_j of a term means v_j + shifts[k] (· v_times)."""
        if not any(shifts):
            return
        lower, upper, counts = self.terms.lowering(j)
        if times is not None:
            lower = all_terms(self.terms.d, self.terms.Q).times[lower, times]
        for k in reversed(range(len(counts))):
            w[lower[: counts[k]]] += shifts[k] * w[upper[: counts[k]]]


class IndirectBasis(Basis):
    """One that the float64 kernels cannot take from raw rows, so that its sums go by `expand`."""

    @property
    def coordinates(self) -> NoReturn:
        raise TypeError("The float64 kernels cannot work in this basis.")

    def _is_wide(self, least: int) -> bool:
        return False

    def guard(self, w: Array) -> Guard:
        return NO_GUARD

    def evaluator(self, w: Array, guard: Guard) -> Evaluator:
        return lambda X: (self.evaluate(X, w), np.inf)

    def evaluate_and_watch(
        self, X: Array, w: Array, guard: Guard, out: Array | None = None
    ) -> tuple[Array, Array, float]:
        """Nothing is watched, so the caller must look closer."""
        return self.evaluate(X, w), _kernels.column_ranges(X), np.inf
