"""The basis of a fit that chooses its terms: any products of the functions of Features."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from nltfast._algebra.basis import Basis, IndirectBasis
from nltfast._algebra.functions import Functions
from nltfast._algebra.term_matrix import TermMatrix
from nltfast._algebra.terms import ChosenTerms, LevelNames, Terms
from nltfast._features.feature import Feature
from nltfast._features.products import by_feature
from nltfast._kernels.arguments import Factors
from nltfast._support.arrays import Array, frozen
from nltfast._support.caching import cached_property
from nltfast._support.work import stretches, tiles


def refuse_monomials(*arguments: Any) -> NoReturn:
    raise ValueError(
        "This needs plain monomials of the inputs, and the model has maps or orthonormal "
        'polynomials. Fit one with basis="raw" and no maps, or with fit_linreg.'
    )


class FeatureTerms(Terms):
    """Feature i reads input `reads[i]`, of d. Term k multiplies the functions in `factors[k]`.

    Those are numbered through all features in turn, and -1 stands for none. The terms keep their
    order. A constant term must be the first, where the solvers look for it.
    """

    closed, listed = False, slice(None)
    # Only monomials form a tree.
    count = up_to = _raised = refuse_monomials  # type: ignore[assignment]
    ancestry = property(refuse_monomials)

    def __init__(
        self, d: int, features: Sequence[Feature], reads: Sequence[int], factors: Array
    ) -> None:
        self.d, self.D, self.factors = d, len(factors), frozen(factors, np.int32)
        self.features, self.reads = tuple(features), tuple(map(int, reads))
        widths = [feature.width for feature in self.features]
        self.feature_of = np.repeat(np.arange(len(widths)), widths)
        """The feature of each function."""
        if len(reads) != len(features) or not all(0 <= j < d for j in self.reads):
            raise ValueError("a feature reads an input that the model lacks")
        if not -1 <= self.factors.min(initial=-1) <= self.factors.max(initial=-1) < sum(widths):
            raise ValueError("a term has a function that the model lacks")
        self.has_constant = bool((self.factors[0] < 0).all())
        self._names: dict[tuple[str, ...], list[str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureTerms, self.identity

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.d, self.features, self.reads, self.factors

    @cached_property
    def used(self) -> Array:
        """The functions that appear in some term."""
        return np.unique(self.factors[self.factors >= 0])

    @cached_property
    def used_features(self) -> list[int]:
        return np.unique(self.feature_of[self.used]).tolist()

    @cached_property
    def inputs(self) -> list[int]:
        return sorted({self.reads[i] for i in self.used_features})

    def _powers(self, inputs: Sequence[str]) -> tuple[tuple[str, ...], Array, Array]:
        """The variables; and for each function, and last for none, its variable and its degree."""
        powers = [
            (j, *power)
            for feature, j in zip(self.features, self.reads, strict=True)
            for power in feature.powers(inputs[j])
        ]
        read = {j for j, _, _ in powers}
        unread = [(j, inputs[j]) for j in range(self.d) if j not in read]
        variables = dict.fromkeys([(j, name) for j, name, _ in powers] + unread)
        number = {each: k for k, each in enumerate(sorted(variables, key=lambda each: each[0]))}
        return (
            tuple(name for _, name in number),
            np.array([*(number[j, name] for j, name, _ in powers), 0]),
            np.array([*(degree for _, _, degree in powers), 0]),
        )

    def variables(self, inputs: Sequence[str]) -> tuple[str, ...]:
        return self._powers(inputs)[0]

    @cached_property
    def Q(self) -> int:  # type: ignore[override]
        degrees = self._powers(["x"] * self.d)[2]
        return int(degrees[self.factors].sum(axis=1).max())

    def dense_order(self) -> Array:
        """The terms in the order of a dense fit: by degree, and then by their variables."""
        _, places, degrees = self._powers(["x"] * self.d)
        keys = [np.repeat(places[row], degrees[row]).tolist() for row in self.factors]
        return np.array(sorted(range(self.D), key=lambda term: (len(keys[term]), keys[term])))

    @property
    def table(self) -> Array:
        variables, places, degrees = self._powers(["x"] * self.d)
        table = np.zeros((self.D, len(variables)), np.int64)
        np.add.at(table, (np.arange(self.D)[:, None], places[self.factors]), degrees[self.factors])
        return table

    def name(self, term: int, inputs: Any) -> str:
        """Levels and flags stand first, as in a dense fit."""
        if inputs not in self._names:
            pairs = zip(self.features, self.reads, strict=True)
            self._names[inputs] = [name for each, j in pairs for name in each.names(inputs[j])]
        levels = inputs.levels if isinstance(inputs, LevelNames) else frozenset()

        def is_level(function: int) -> bool:
            i = self.feature_of[function]
            feature = self.features[i]
            is_flag = self.reads[i] in levels and feature.separator == " "
            return feature.are_indicators or feature.reads == "level" or is_flag

        functions = [k for k in self.factors[term].tolist() if k >= 0]
        functions.sort(key=is_level, reverse=True)
        separator = "*" if levels else self._separator
        return separator.join(self._names[inputs][k] for k in functions) or "1"

    @cached_property
    def _separator(self) -> str:
        return " " if all(each.separator == " " for each in self.features) else "*"

    def products(self, variable_of: Array, degree_of: Array) -> list[tuple[int, ...]]:
        """The terms as monomials, where function k is variable_of[k] to the power degree_of[k]."""
        rows = [row[row >= 0] for row in self.factors]
        return [tuple(sorted(variable_of[row].repeat(degree_of[row]).tolist())) for row in rows]


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureBasis(IndirectBasis):
    """The weights are for the terms just as they are: no other form of them exists."""

    terms: FeatureTerms

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureBasis.of, self.terms.identity

    @classmethod
    def of(
        cls, d: int, features: Sequence[Feature], reads: Sequence[int], factors: Array
    ) -> "FeatureBasis":
        return cls(FeatureTerms(d, features, reads, factors), np.zeros(d), np.ones(d))

    @cached_property
    def are_powers(self) -> bool:
        """Whether the terms are products of plain powers of inputs, and of levels."""
        return all(each.are_raw for each in self.terms.features)

    @cached_property
    def functions(self) -> Functions:
        return Functions(self.terms.d, self.terms.features, self.terms.reads)

    @cached_property
    def numbered_factors(self) -> Array:
        """As `functions` takes them."""
        return -np.sort(-1 - self.terms.factors, axis=1)

    @cached_property
    def _factors(self) -> Factors:
        return self.functions.factors(self.numbered_factors)

    def _matrices(self, X: Array) -> Iterator[tuple[slice, TermMatrix]]:
        for rows in stretches(
            len(X), 8 * self.terms.D, max(1024, (1 << 18) // self.functions.columns)
        ):
            columns = self.functions.columns_of(X[rows])
            yield rows, TermMatrix(columns, np.arange(len(columns), dtype=np.int32), self._factors)

    def evaluate(self, X: Array, w: Array) -> Array:
        out = np.empty((len(w), len(X)))
        for rows, matrix in self._matrices(X):
            out[:, rows] = matrix.times(w)
        return out

    def expand(self, X: Array, out: Array | None = None) -> Array:
        out = np.empty((len(X), self.terms.D), order="F") if out is None else out
        for rows, matrix in self._matrices(X):
            for part, Z in matrix.tiles(np.ones(len(matrix.rows))):
                out[rows][part] = Z.T
        return out

    def transposed(self, X: Array, r: Array) -> Array:
        sums = np.zeros((len(r), self.terms.D))
        for rows, matrix in self._matrices(X):
            sums += [matrix.transposed(own) for own in r[:, rows]]
        return sums

    @cached_property
    def _products(self) -> Basis:
        """Our terms as monomials of the used functions, which the dense kernels can take."""
        terms = self.terms
        places = np.searchsorted(terms.used, np.arange(len(terms.feature_of)))
        products = terms.products(places, np.ones_like(places))
        return Basis.raw(ChosenTerms(max(len(terms.used), 1), products))

    def differentiate(self, X: Array, w: Array) -> Array:
        slopes, w = np.zeros(X.shape), _reordered(w, self._products)
        terms, width = self.terms, self._products.terms.d
        parts = [
            (terms.features[i], terms.reads[i], chosen, where)
            for i, chosen, where in by_feature(terms.features, terms.used)
        ]
        for rows in tiles(len(X), width // 4 + 1, 8 * terms.D):
            values = np.zeros((rows.stop - rows.start, width))
            for feature, j, chosen, where in parts:
                values[:, where] = feature.chosen_values(X[rows, j], chosen)
            by_function = self._products.differentiate(values, w)
            for feature, j, chosen, where in parts:
                own = by_function[:, where] * feature.chosen_slopes(X[rows, j], chosen)
                slopes[rows, j] += own.sum(axis=1)
        return slopes

    @property
    def has_monomials(self) -> bool:
        return all(each.are_powers for each in self.terms.features)

    def as_monomials(self, w: Array) -> tuple[Basis, Array]:
        """A plain basis of the same terms, and the (D, ...) weights in its order."""
        if not self.has_monomials:
            refuse_monomials()
        terms = self.terms
        inputs = np.array(terms.reads, int)[terms.feature_of]
        degrees = np.array([k + 1 for each in terms.features for k in range(each.width)], int)
        plain = Basis.raw(ChosenTerms(terms.d, terms.products(inputs, degrees)))
        return plain, _reordered(w, plain)

    def to_monomials(self, w: Array, centre: Array, scale: Array) -> Array:
        plain, w = self.as_monomials(w)
        return plain.to_monomials(w, centre, scale)[plain.terms.listed]

    def to_monomials_exactly(self, w_dd: Array, centre: Array, scale: Array) -> Array:
        plain, w = self.as_monomials(w_dd.swapaxes(0, 1))
        return plain.to_monomials_exactly(w.swapaxes(0, 1), centre, scale)[plain.terms.listed]


def _reordered(w: Array, basis: Basis) -> Array:
    """From the order in which its terms were listed to its own, along the first axis."""
    reordered = np.zeros((basis.terms.D, *w.shape[1:]))
    np.add.at(reordered, np.asarray(basis.terms.listed), w)
    return reordered
