"""The transform and the learners as scikit-learn's estimators. This needs the "sklearn" extra.

They hold their data in memory, as scikit-learn does; for files and Dask, call the functions.
"""

import numbers
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import log_expit, softmax

from nltfast._algebra.degrees import DegreeRange
from nltfast._algebra.terms import terms_of
from nltfast._learn.csr_transform import csr_transform
from nltfast._learn.fits import fit_linreg, fit_logreg, fit_pocket
from nltfast._learn.transform import transform
from nltfast._model.model import Model
from nltfast._passes.runner import Execution
from nltfast._solvers.solver import MAX_ITER, TOL
from nltfast._sources.blocks import BlockSpec, is_missing
from nltfast._sources.containers import as_table
from nltfast._sources.csr import SparseTable
from nltfast._sources.frames import column_names, is_pandas, warn_if_reordered
from nltfast._sources.reader import match_names
from nltfast._sources.tables import library_of
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra, one_of, whole_number

import_extra("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

__all__ = [
    "PocketClassifier",
    "PolynomialLogisticRegression",
    "PolynomialRegressor",
    "PolynomialTransformer",
]

# scikit-learn converts other sparse formats to the first.
_FORMATS = ("csr", "csc")


class _Estimator(base.BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class PolynomialTransformer(base.TransformerMixin, _Estimator):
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

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: Literal["C", "F"] = "C",
        threads: int | None = None,
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the terms for X's columns. y is ignored."""
        lowest, highest = _degree_range(self.degree, self.include_bias)
        one_of("order", self.order, ("C", "F"))
        d = validation.validate_data(self, _complete(X, "X"), accept_sparse=_FORMATS).shape[1]
        _remember_columns(self, X)
        bias, distinct = bool(self.include_bias), bool(self.interaction_only)
        highest = min(highest, d) if distinct else highest
        self._terms = DegreeRange(d, highest, max(lowest, 1), bias, distinct)
        self.n_output_features_ = self._terms.D
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (table := state.get("powers_")) is not None:  # As release 0.1 pickled it.
            degrees = table.sum(axis=1).tolist()
            ends = max(degrees), min(filter(None, degrees), default=1)
            terms = DegreeRange(table.shape[1], *ends, 0 in degrees, bool(table.max() <= 1))
            state = {**{k: v for k, v in state.items() if k != "powers_"}, "_terms": terms}
        super().__setstate__(state)

    @property
    def powers_(self) -> Array:
        validation.check_is_fitted(self)
        return self._terms.table

    def transform(self, X: Any) -> Any:
        """The terms of each row, in float32 if X is and otherwise in float64."""
        X, checked = _new_rows(self, X)
        dtype = np.float32 if checked.dtype == np.float32 else np.float64
        if issparse(checked):
            execution = Execution(**_execution(self))
            Z = csr_transform(SparseTable(checked, "X"), self._terms, dtype, execution)
            return Z.asformat(checked.format)
        if not self.n_output_features_:
            return np.empty((len(checked), 0), dtype)
        return transform(X, terms=self.powers_, dtype=dtype, order=self.order, **_execution(self))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column, such as "x0^2 x1"."""
        inputs = base.OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        if not self.n_output_features_:
            return np.array([], object)
        terms = terms_of(len(inputs), self._terms.products())
        return np.array([terms.name(term, inputs) for term in range(terms.D)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _CheckedScore:
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² for a regressor and the accuracy for a classifier, as in scikit-learn."""
        warn_if_reordered({"X": X, "y": y, "sample_weight": sample_weight})
        y, sample_weight = _complete(y, "y"), _complete(sample_weight, "sample_weight")
        return super().score(X, y, sample_weight)  # type: ignore[misc]


class PolynomialRegressor(_CheckedScore, base.MultiOutputMixin, base.RegressorMixin, _Estimator):
    """Least squares on the polynomial terms, by `nltfast.fit_linreg`.

    Parameters
    ----------
    degree : int
        That function's Q.
    alpha, l1, penalize_intercept, standardize, terms, threads
        As in that function.

    Attributes
    ----------
    model_ : nltfast.Model
        With the weights, the equation, intervals and the report.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from nltfast.estimators import PolynomialRegressor
    >>> PolynomialRegressor(2).fit([[0], [1], [2], [3]], [1, 2, 5, 10]).predict([[4]]).round(9)
    array([17.])
    """

    l1 = 0.0  # Pickles from release 0.1 have none of their own.

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 0.0,
        l1: float = 0.0,
        penalize_intercept: bool = False,
        standardize: bool = True,
        terms: Any = None,
        threads: int | None = None,
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.l1 = l1
        self.penalize_intercept = penalize_intercept
        self.standardize = standardize
        self.terms = terms
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target, or one for each column of y."""
        X, y = _training_rows(self, X, y, sample_weight, multi_output=True)
        self.model_ = fit_linreg(X, y, sample_weight=_weights(sample_weight, y), **_options(self))
        return self

    def predict(self, X: Any) -> Array:
        """The fitted value for each row."""
        X, _ = _new_rows(self, X)
        return self.model_.predict(X, **_execution(self))


class _OneAgainstRest(_CheckedScore, base.ClassifierMixin, _Estimator):
    def _fit_each(self, learn: Callable[[Array], Model], y: Array, counted: Any = ...) -> None:
        """`counted` picks the rows whose labels are classes."""
        multiclass.check_classification_targets(y)
        classes = np.unique(y[counted])
        targets = [y] if len(classes) <= 2 else (y == label for label in classes)
        self.models_, self.classes_ = [learn(target) for target in targets], classes

    def decision_function(self, X: Any) -> Array:
        """w·Φ(x): of shape (N,) for two classes, and otherwise with a column for each."""
        X, _ = _new_rows(self, X)
        scores = [model.decision_function(X, **_execution(self)) for model in self.models_]
        return scores[0] if len(scores) == 1 else np.column_stack(scores)

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))


class PocketClassifier(_OneAgainstRest):
    """The pocket algorithm on the polynomial terms, by `nltfast.fit_pocket`.

    Parameters
    ----------
    degree : int
        That function's Q.
    max_updates, init, order, standardize, terms, threads
        As in that function.
    random_state : int, RandomState or None
        An int is that function's seed; from the others one is drawn.

    Attributes
    ----------
    models_ : list of nltfast.Model
        One for two classes, and otherwise one for each class against the rest.
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from nltfast.estimators import PocketClassifier
    >>> X, y = [[-3], [-2], [0], [1], [3], [4]], ["low", "low", "mid", "mid", "high", "high"]
    >>> PocketClassifier(2).fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        degree: int = 2,
        *,
        max_updates: int = 1000,
        init: Any = "linreg",
        order: str = "random",
        standardize: bool = True,
        terms: Any = None,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.degree = degree
        self.max_updates = max_updates
        self.init = init
        self.order = order
        self.standardize = standardize
        self.terms = terms
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any) -> Self:
        """Fit two classes, or each of more against the rest."""
        X, y = _training_rows(self, X, y)
        options = _options(self)
        if not isinstance(seed := options.pop("random_state"), numbers.Integral):
            seed = validation.check_random_state(seed).randint(2**31 - 1)
        options["seed"] = whole_number("random_state", seed)
        self._fit_each(lambda target: fit_pocket(X, target, **options), y)
        return self


class PolynomialLogisticRegression(_OneAgainstRest):
    """Logistic regression on the polynomial terms, by `nltfast.fit_logreg`.

    Parameters
    ----------
    degree : int
        That function's Q.
    alpha : float
        The penalty, 1 / (2·C). The default is scikit-learn's C=1 and not the function's 0, at
        which separable classes have no optimum.
    l1, penalize_intercept, standardize, terms, tol, max_iter, threads
        As in that function.

    Attributes
    ----------
    models_ : list of nltfast.Model
        One for two classes, and otherwise one for each class against the rest.
    n_iter_ : ndarray
        The Newton steps of each model.
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from nltfast.datasets import make_conic
    >>> from nltfast.estimators import PolynomialLogisticRegression
    >>> PolynomialLogisticRegression(2).fit(*make_conic("circle")).predict([[0, 0], [1, 1]])
    array([ 1, -1])
    """

    l1 = 0.0  # Pickles from release 0.1 have none of their own.

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: float = 0.5,
        l1: float = 0.0,
        penalize_intercept: bool = False,
        standardize: bool = True,
        terms: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        threads: int | None = None,
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.l1 = l1
        self.penalize_intercept = penalize_intercept
        self.standardize = standardize
        self.terms = terms
        self.tol = tol
        self.max_iter = max_iter
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit two classes, or each of more against the rest. Rows of weight 0 are left out."""
        X, y = _training_rows(self, X, y, sample_weight)
        weights = _weights(sample_weight, y)
        options = {"sample_weight": weights, **_options(self)}
        counted = ... if weights is None else weights > 0
        self._fit_each(lambda target: fit_logreg(X, target, **options), y, counted)
        self.n_iter_ = np.array([model.report.iterations for model in self.models_])
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. Those against the rest are scaled to sum to 1."""
        scores = self.decision_function(X)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return softmax(log_expit(scores), axis=1)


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


def _training_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, **checks: bool
) -> tuple[Any, Array]:
    warn_if_reordered({"X": X, "y": y, "sample_weight": sample_weight})
    X, y = _complete(X, "X"), _complete(y, "y")
    checked, y = validation.validate_data(estimator, X, y, accept_sparse=_FORMATS, **checks)
    _remember_columns(estimator, X)
    return _as_given(X, checked), y


def _new_rows(estimator: Any, X: Any) -> tuple[Any, Any]:
    """For the model, and as scikit-learn converts them."""
    validation.check_is_fitted(estimator)
    if (names := getattr(estimator, "_columns", None)) and is_pandas(X) and X.ndim == 2:
        X = X.iloc[:, match_names(names, column_names(X) or names, "X")]
    checked = validation.validate_data(
        estimator, _complete(X, "X"), reset=False, accept_sparse=_FORMATS
    )
    return _as_given(X, checked), checked


def _remember_columns(estimator: Any, X: Any) -> None:
    """scikit-learn checks only names that are strings, and so none of several levels."""
    unchecked = is_pandas(X) and not hasattr(estimator, "feature_names_in_")
    estimator._columns = column_names(X) if unchecked else None


def _as_given(X: Any, checked: Array) -> Any:
    """So that the model sees the names of the columns, and integers before they are rounded."""
    has_columns = is_pandas(X) or library_of(X) in ("polars", "pyarrow")
    return X if has_columns or isinstance(X, list) or _holds_objects(X) else checked


def _holds_objects(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype == object


def _complete(values: Any, role: str) -> Any:
    """Refuse the missing cells that scikit-learn would fit, or trip over: masks, NaT and NA."""
    if role != "X" and issparse(values):
        return values.toarray()
    is_column = role != "X" and (isinstance(values, list) or library_of(values) == "pandas")
    if is_column or np.ma.isMaskedArray(values) or _holds_objects(values):
        rows = as_table(values, role).rows(slice(None))
        gaps = np.where(is_missing(rows), np.nan, 0.0)
        BlockSpec(None, False, "none").require_finite(gaps, role, 0)
    return values


def _weights(sample_weight: Any, y: Array) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(len(y), sample_weight)
    sample_weight = _complete(sample_weight, "sample_weight")
    weights = validation.check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (len(y),):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one number for each of {len(y)} rows."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero, which leaves no rows. Make some positive.")
    return weights


def _execution(estimator: Any) -> dict[str, Any]:
    """A search makes many fits, and reports its own progress."""
    return {"threads": estimator.threads, "progress": False}


def _options(estimator: Any) -> dict[str, Any]:
    """The estimator's parameters, as its function names them."""
    options = estimator.get_params(deep=False)
    return {"Q": whole_number("degree", options.pop("degree")), **options, **_execution(estimator)}
