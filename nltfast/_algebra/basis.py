"""The coordinates in which a polynomial is fitted and evaluated, and changes between them."""

import dataclasses
import decimal
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from nltfast import _kernels
from nltfast._algebra import csr_products
from nltfast._algebra.cholesky import substitute
from nltfast._algebra.horner import Limits, factor_numbers, slope_program, value_program
from nltfast._algebra.layers import Layers, layers_of
from nltfast._algebra.substitution import EXACT, Shift, Substitution, to_decimal
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._kernels.arguments import Coordinates, Program, Tree, plain_coordinates
from nltfast._support.arrays import Array, all_finite, frozen, may_overflow
from nltfast._support.caching import cached_property
from nltfast._support.csr import CsrRows
from nltfast._support.work import stretches, tiles

# Above these numbers of terms, matrix products beat Horner's rule, and building tiles of all of Z.
_WIDE_FOR_HORNER, _WIDE_FOR_TILES = 10_000, 500
# Decimals take a hundred bytes and a microsecond each. No larger fit has the digits to need them.
_MOST_DECIMALS = 30_000
# For more, double-double is quicker, and decimals serve only those that cancel too far for it.
_FEW_POLYNOMIALS = 8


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

    @cached_property
    def tree(self) -> Tree:
        parent, _, _, partials = self.terms.ancestry
        nodes = 0 if self.nodes is None else self.nodes.shape[1]
        return Tree.of(parent, factor_numbers(self.terms, nodes), partials)

    @property
    def has_program(self) -> bool:
        """Whether Horner's rule gives its values."""
        return not (isinstance(self.terms, AllTerms) and self._layers(_WIDE_FOR_HORNER))

    @cached_property
    def program(self) -> Program:
        return value_program(self.terms, self.coordinates)

    @cached_property
    def _horner(self) -> Callable[[Array, Array], Array]:
        return _kernels.Evaluator(self.program, self._unrolls)

    def evaluate(self, X: Array, w: Array) -> Array:
        """The (m, n) values on a block of the m polynomials in the rows of `w`."""
        if isinstance(X, CsrRows):
            return csr_products.evaluate(X, self.terms, w)
        if self.has_program:
            return self._horner(w, X)
        out = np.empty((len(w), len(X)))
        layers = layers_of(self.terms)
        assert layers
        layers.evaluate(self._tiles(layers.lower, X), w, out)
        return out

    @property
    def _unrolls(self) -> bool:
        """Only Φ_Q comes up so often that code of its own is worth making and keeping."""
        return isinstance(self.terms, AllTerms) and self.terms.Q > 0

    def transposed(self, X: Array, r: Array) -> Array:
        """The (m, D) products Zᵀr, for the m rows of r."""
        if isinstance(X, CsrRows):
            return csr_products.transposed(X, self.terms, r)
        layers = self._layers(_WIDE_FOR_TILES)
        if layers:
            return layers.transposed(self._tiles(layers.lower, X), r)
        parts = tiles(len(X), self.terms.D, self.terms.D)
        return functools.reduce(np.add, (r[:, rows] @ self.expand(X[rows]) for rows in parts))

    def transposed_squares(self, X: Array, r: Array) -> Array:
        """The same with each entry of Z squared: Z of the squared inputs, for a plain basis."""
        if isinstance(X, CsrRows):
            return self.transposed(dataclasses.replace(X, values=X.values**2), r)
        return Basis.raw(self.terms).transposed(np.square((X - self.centre) * self.gain), r)

    def _layers(self, least: int) -> Layers | None:
        """Beyond `least` terms. In Newton's form, a power is not the product of its halves."""
        return layers_of(self.terms) if least < self.terms.D and self.nodes is None else None

    def _tiles(self, terms: Terms, X: Array) -> Iterator[tuple[slice, Array]]:
        lower = self.over(terms)
        for rows in stretches(len(X), self.terms.D, max(128, (1 << 17) // lower.terms.D)):
            yield rows, lower.expand(X[rows]).T

    def pruned(self, w: Array) -> tuple["Basis", Array]:
        """The same polynomials on only the terms that they use, if that saves most."""
        used = np.flatnonzero(w.any(axis=0))
        if not self.is_plain or not 0 < len(used) <= min(self.terms.D // 2, _WIDE_FOR_HORNER):
            return self, w
        return dataclasses.replace(self, terms=self.terms.subset(used)), w[:, used]

    def evaluator(self, w: Array, limits: Limits) -> Callable[[Array, Array], bool]:
        """Writes the values on dense rows, and says whether all is finite and within the limits."""
        if self.has_program:
            program = value_program(self.terms, self.coordinates, limits)
            return functools.partial(_kernels.Evaluator(program, self._unrolls).fill, w)

        def fill(X: Array, out: Array) -> bool:
            out[:] = self.evaluate(X, w)
            total, low, high = _kernels.column_ranges(X)
            within = np.isfinite(total) & (low >= limits.lowest) & (high <= limits.highest)
            is_loud = limits.guard.any() and np.abs(self.evaluate(X, limits.guard[None])).max() >= 1
            return bool(within.all() and all_finite(out) and not is_loud)

        return fill

    def expand(self, X: Array, out: Array | None = None) -> Array:
        out = np.empty((len(X), self.terms.D), order="F") if out is None else out
        if isinstance(X, CsrRows):
            return csr_products.expand_chosen(X, self.terms).toarray(out=out)
        _kernels.expand(X, self.coordinates, self.tree, out)
        return out

    def differentiate(self, X: Array, w: Array) -> Array:
        """The (n, d) derivatives of one polynomial with respect to the raw inputs."""
        coordinates, d = self.coordinates, self.terms.d
        program = slope_program(self.terms, coordinates)
        by_factor = _kernels.Evaluator(program, self._unrolls)(w[None], X)
        np.add.at(by_factor, coordinates.node_input, by_factor[d:])
        slopes = by_factor[:d] if self.mix is None else self.mix.T @ by_factor[:d]
        slopes *= self.gain[:, None]
        return slopes.T

    def precise_residuals(self, X: Array, y: Array, weight: Array, w: Array) -> tuple[Array, Array]:
        """y - Z·w, and Zᵀ(weight·that). That and w are double-double, of shape (2, D)."""
        return _kernels.precise_residuals(X, y, weight, self.coordinates, self.tree, w)

    def precise_rounding(self, X: Array, w: Array) -> Array:
        """What even double-double may get wrong on each row, where that can matter."""
        return np.zeros(len(X))

    @may_overflow  # The weights of raw inputs can be beyond float64.
    def to_monomials(self, w: Array, centre: Array, scale: Array) -> Array:
        """The polynomials in the columns of `w`, as powers of (x - centre) / scale."""
        return self._substitution(centre, scale).apply(np.array(w, float))

    @may_overflow
    def to_monomials_exactly(self, w_dd: Array, centre: Array, scale: Array) -> Array:
        """The same for double-double weights, rounded once: the change cancels many digits."""
        if self.terms.D > _MOST_DECIMALS and not w_dd[1].any():
            return self.to_monomials(w_dd[0], centre, scale)
        result, sure = np.empty(w_dd.shape[1:]), np.zeros(w_dd.shape[2], bool)
        with decimal.localcontext(EXACT):
            change = self._substitution(centre, scale, to_decimal)
            if len(sure) > _FEW_POLYNOMIALS:
                result, sure = change.apply_dd(w_dd)
            if not sure.all():
                high, low = to_decimal(w_dd[:, :, ~sure])
                result[:, ~sure] = change.apply(high + low)
        return result

    def to_raw(self, w: Array) -> Array:
        """The polynomials in the columns of `w`, as powers of x itself."""
        return self.to_monomials(w, np.zeros(self.terms.d), np.ones(self.terms.d))

    def to_raw_decimals(self, w_dd: Array) -> Array:
        """The same for double-double weights, in decimals of the current precision."""
        high, low = to_decimal(w_dd)
        frame = np.zeros(self.terms.d), np.ones(self.terms.d)
        return self._substitution(*frame, to_decimal).apply(high + low)

    def change_to(self, other: "Basis") -> Array:
        """The matrix that takes our weights to those of the plain powers in another's frame."""
        return self.to_monomials(np.eye(self.terms.D), other.centre, 1 / other.gain)

    def to_raw_transposed(self, g: Array) -> Array:
        """Pᵀg, where P·w is `to_raw`. It takes sums of those to our sums."""
        return self._substitution(np.zeros(self.terms.d), np.ones(self.terms.d)).transposed(g)

    def convert(self, w: Array, source: "Basis") -> Array:
        """Our (D,) weights of a polynomial in another basis, whose terms ours begin with."""
        source = source.over(self.terms)
        w = np.pad(w, (0, self.terms.D - len(w)))
        same_frame = np.array_equal([source.centre, source.gain], [self.centre, self.gain])
        if not (source.is_plain and same_frame):
            w = source.to_monomials(w[:, None], self.centre, 1 / self.gain)[:, 0]
        if self.is_plain:
            return w
        return substitute(self.change_to(self), w)

    def _substitution(self, centre: Array, scale: Array, number: Any = np.asarray) -> Substitution:
        terms, gain = self.terms, number(self.gain)
        origin, mixing = (number(centre) - number(self.centre)) * gain, []
        if self.mix is not None:
            mix = number(self.mix)
            origin, gain = mix @ origin, np.diagonal(mix) * gain
            for j, i in np.argwhere(np.tril(self.mix, -1)):
                mixing.append(Shift(j, [mix[j, i] / mix[i, i]] * terms.Q, times=i))
        amounts = origin[:, None] - number(np.zeros(terms.Q) if self.nodes is None else self.nodes)
        shifts = [Shift(j, amounts[j]) for j in terms.inputs if any(amounts[j])]
        return Substitution(terms, shifts + mixing, terms.values_at(gain * number(scale)))


class IndirectBasis(Basis):
    """One that the float64 kernels cannot take from raw rows, so that its sums go by `expand`."""

    has_program = False

    @property
    def coordinates(self) -> NoReturn:
        raise TypeError("The float64 kernels cannot work in this basis.")

    def _layers(self, least: int) -> None:
        return None
