"""`PolynomialTransformer`."""

import numbers
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import base
from sklearn.utils import validation

from nltfast._algebra.exponents import DegreeRange
from nltfast._algebra.terms import terms_of
from nltfast._learn.csr_transform import csr_transform
from nltfast._learn.transform import transform
from nltfast._passes.runner import Execution
from nltfast._sources.csr import SparseTable
from nltfast._support.arrays import Array
from nltfast._support.errors import one_of, whole_number
from nltfast.estimators._base import Estimator
from nltfast.estimators._inputs import (
    FORMATS,
    as_given,
    complete,
    in_fitted_order,
    remember_columns,
)


@dataclass(eq=False, repr=False)
class PolynomialTransformer(base.TransformerMixin, Estimator):
    """`nltfast.transform`, with the arguments, columns and names of ``PolynomialFeatures``.

    Sparse input gives CSR, or CSC if it is CSC, as it does there.

    Parameters
    ----------
    degree : int or (int, int)
        The highest degree, or the lowest and the highest.
    interaction_only : bool
        No input appears twice in a term.
    include_bias : bool
        Whether a column of ones comes first.
    order : {"C", "F"}
        The layout of a dense result.
    threads : int, optional
        As in `nltfast.fit_linreg`.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponents of each column. The table is built only when it is needed.
    n_output_features_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from nltfast.estimators import PolynomialTransformer
    >>> PolynomialTransformer(2, include_bias=False).fit_transform([[2, 3]])
    array([[2., 3., 4., 6., 9.]])
    """

    degree: int | tuple[int, int] = 2
    _: KW_ONLY
    interaction_only: bool = False
    include_bias: bool = True
    order: Literal["C", "F"] = "C"
    threads: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the terms for X's columns. y is ignored."""
        lowest, highest = _degree_range(self.degree, self.include_bias)
        one_of("order", self.order, ("C", "F"))
        d = validation.validate_data(self, complete(X, "X"), accept_sparse=FORMATS).shape[1]
        remember_columns(self, X)
        bias, distinct = bool(self.include_bias), bool(self.interaction_only)
        highest = min(highest, d) if distinct else highest
        self._terms = DegreeRange(d, highest, max(lowest, 1), bias, distinct)
        self.n_output_features_ = self._terms.D
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_terms" in state:
            state["_terms"] = asdict(self._terms)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_terms" in vars(self):
            self._terms = DegreeRange(**vars(self)["_terms"])

    @property
    def powers_(self) -> Array:
        validation.check_is_fitted(self)
        return self._terms.table

    def transform(self, X: Any) -> Any:
        """The terms of each row, in float32 if X is and otherwise in float64."""
        X = in_fitted_order(self, X)
        checked = validation.validate_data(
            self, complete(X, "X"), reset=False, accept_sparse=FORMATS
        )
        dtype = np.float32 if checked.dtype == np.float32 else np.float64
        if issparse(checked):
            execution = Execution(**self._execution)
            Z = csr_transform(SparseTable(checked, "X"), self._terms, dtype, execution)
            return Z.asformat(checked.format)
        if not self.n_output_features_:
            return np.empty((len(checked), 0), dtype)
        X = as_given(X, checked)
        return transform(X, terms=self.powers_, dtype=dtype, order=self.order, **self._execution)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column, such as "x0^2 x1"."""
        inputs = base.OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        if not self.n_output_features_:
            return np.array([], object)
        terms = terms_of(len(inputs), self._terms.products())
        return np.array(terms.names(inputs), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _degree_range(degree: Any, include_bias: bool) -> tuple[int, int]:
    """The messages hold scikit-learn's phrases, which its users may match."""
    single = np.ndim(degree) == 0
    ends = (0, whole_number("degree", degree)) if single else tuple(degree)
    if len(ends) != 2:
        raise ValueError(
            "degree must be an int or tuple (min_degree, max_degree): one number, or the pair "
            f"(lowest, highest); got {degree}."
        )
    if not (all(isinstance(end, numbers.Integral) for end in ends) and 0 <= ends[0] <= ends[1]):
        raise ValueError(
            "degree=(min_degree, max_degree) must be the pair (lowest, highest) of whole numbers, "
            f"0 or more; got {degree}."
        )
    if not (ends[1] or include_bias):
        raise ValueError(
            f"Setting {'degree' if single else 'both min_degree and max_degree'} to zero and "
            "include_bias to False would result in an empty output array. Change either, since "
            "that leaves no column."
        )
    return int(ends[0]), int(ends[1])
