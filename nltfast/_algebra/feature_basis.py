"""The basis of a fit that chooses its terms: any products of the functions of Features."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from nltfast._algebra.basis import Basis, IndirectBasis
from nltfast._algebra.functions import Functions
from nltfast._algebra.term_matrix import TermMatrix
from nltfast._algebra.terms import ListedTerms, Product, Terms
from nltfast._features.feature import Feature, by_feature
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
        self.d = d
        self.D = len(factors)
        self.factors = frozen(factors, np.int32)
        self.features = tuple(features)
        self.reads = tuple(map(int, reads))
        self.parts = list(zip(self.features, self.reads, strict=True))
        widths = [feature.width for feature in self.features]
        self.feature_of = np.repeat(np.arange(len(widths)), widths)
        self.input_of = np.array(self.reads, int)[self.feature_of]
        """These two are of each function."""
        if not all(0 <= j < d for j in self.reads):
            raise ValueError("a feature reads an input that the model lacks")
        if not -1 <= self.factors.min(initial=-1) <= self.factors.max(initial=-1) < sum(widths):
            raise ValueError("a term has a function that the model lacks")
        self.has_constant = bool((self.factors[:1] < 0).all())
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

    @property
    def used_features(self) -> list[int]:
        return np.unique(self.feature_of[self.used]).tolist()

    @cached_property
    def inputs(self) -> list[int]:
        return np.unique(self.input_of[self.used]).tolist()

    @cached_property
    def functions(self) -> Functions:
        return Functions(self.d, self.features, self.reads)

    @cached_property
    def kernel_factors(self) -> Factors:
        return self.functions.factors(-np.sort(-1 - self.factors, axis=1))

    def matrix(self, X: Array) -> TermMatrix:
        rows = np.arange(len(X), dtype=np.int32)
        return TermMatrix(self.functions.columns_of(X), rows, self.kernel_factors)

    def subset(self, numbers: Array) -> "FeatureTerms":
        return FeatureTerms(self.d, self.features, self.reads, self.factors[numbers])

    def _powers(self, inputs: Sequence[str]) -> tuple[list[tuple[int, str]], list[Product]]:
        """The variables, each with its input; and each function as a power of one of them."""
        powers = [
            ((j, name), degree)
            for feature, j in self.parts
            for name, degree in feature.powers(inputs[j])
        ]
        read = {j for (j, _), _ in powers}
        variables = list(dict.fromkeys(variable for variable, _ in powers))
        variables += [(j, inputs[j]) for j in range(self.d) if j not in read]
        variables.sort(key=lambda variable: variable[0])
        number = {variable: k for k, variable in enumerate(variables)}
        return variables, [(number[variable],) * degree for variable, degree in powers]

    def variables(self, inputs: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for _, name in self._powers(inputs)[0])

    def multiplied(self, functions: Sequence[Product]) -> list[Product]:
        """Each term as a monomial, given each function as one."""
        rows = self.factors.tolist()
        return [tuple(sorted(j for k in row if k >= 0 for j in functions[k])) for row in rows]

    @cached_property
    def in_variables(self) -> list[Product]:
        return self.multiplied(self._powers(["x"] * self.d)[1])

    @cached_property
    def monomials(self) -> ListedTerms:
        return ListedTerms(len(self.variables(["x"] * self.d)), self.in_variables)

    @cached_property
    def Q(self) -> int:  # type: ignore[override]
        return max(map(len, self.in_variables), default=0)

    @property
    def table(self) -> Array:
        return self.monomials.table[self.monomials.listed]

    def dense_order(self) -> Array:
        """The terms in the order of a dense fit: by degree, and then by their variables."""
        return np.argsort(self.monomials.listed, kind="stable")

    def name(self, term: int, inputs: Any) -> str:
        """Levels and flags stand first, as in a dense fit."""
        if inputs not in self._names:
            self._names[inputs] = [name for each, j in self.parts for name in each.names(inputs[j])]
        levels = getattr(inputs, "levels", ())

        def is_level(function: int) -> bool:
            feature, j = self.parts[self.feature_of[function]]
            is_flag = j in levels and feature.separator == " "
            return feature.are_indicators or feature.reads == "level" or is_flag

        functions = [k for k in self.factors[term].tolist() if k >= 0]
        functions.sort(key=is_level, reverse=True)
        separator = "*" if levels else self._separator
        return separator.join(self._names[inputs][k] for k in functions) or "1"

    @cached_property
    def _separator(self) -> str:
        return " " if all(each.separator == " " for each in self.features) else "*"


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

    def _matrices(self, X: Array) -> Iterator[tuple[slice, TermMatrix]]:
        most = max(1024, (1 << 18) // self.terms.functions.columns)
        for rows in stretches(len(X), 8 * self.terms.D, most):
            yield rows, self.terms.matrix(X[rows])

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
        places = np.searchsorted(terms.used, np.arange(len(terms.feature_of))).tolist()
        products = terms.multiplied([(place,) for place in places])
        return Basis.raw(ListedTerms(max(len(terms.used), 1), products))

    def differentiate(self, X: Array, w: Array) -> Array:
        slopes, w = np.zeros(X.shape), self._products.terms.from_listed(w)
        terms, width = self.terms, self._products.terms.d
        used = by_feature(terms.features, terms.used)
        parts = [(*terms.parts[i], chosen, where) for i, chosen, where in used]
        for rows in tiles(len(X), width // 4 + 1, 8 * terms.D):
            values = np.zeros((rows.stop - rows.start, width))
            for feature, j, chosen, where in parts:
                values[:, where] = feature.chosen_values(X[rows, j], chosen)
            by_function = self._products.differentiate(values, w)
            for feature, j, chosen, where in parts:
                own = by_function[:, where] * feature.slopes(X[rows, j])[:, chosen]
                slopes[rows, j] += own.sum(axis=1)
        return slopes

    @property
    def has_monomials(self) -> bool:
        """Then the variables of its terms are the inputs."""
        return all(each.are_powers for each in self.terms.features)

    def to_monomials_exactly(self, w_dd: Array, centre: Array, scale: Array) -> Array:
        if not self.has_monomials:
            refuse_monomials()
        terms = self.terms.monomials
        w = Basis.raw(terms).to_monomials_exactly(terms.from_listed(w_dd, 1), centre, scale)
        return w[terms.listed]
