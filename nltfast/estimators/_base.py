"""What the estimators share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import base, exceptions, metrics
from sklearn.utils import validation

from nltfast._model.model import Model
from nltfast._sources.blocks import is_missing
from nltfast._sources.frames import warn_if_reordered
from nltfast._support import errors
from nltfast._support.arrays import Array
from nltfast.estimators._inputs import complete, may_hold_text


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter for either ours or scikit-learn's catches it."""


class Estimator(base.BaseEstimator):
    threads: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _execution(self) -> dict[str, Any]:
        """A search makes many fits, and reports its own progress."""
        return {"threads": self.threads, "progress": False}


class Learning:
    """The mixin of an estimator whose parameters are those of a function that fits a `Model`."""

    get_params: Callable[..., dict[str, Any]]
    predict: Callable[[Any], Array]
    _execution: dict[str, Any]
    # Pickles from release 0.1 have none of their own.
    maps: Any = None
    missing = "error"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² for a regressor and the accuracy for a classifier, as in scikit-learn."""
        warn_if_reordered({"X": X, "y": y, "sample_weight": sample_weight})
        y, sample_weight = complete(y, "y"), complete(sample_weight, "sample_weight")
        if self.missing != "drop":
            return super().score(X, y, sample_weight)  # type: ignore[misc]
        # A row with a gap has no prediction, and is left out as in `Model.error`.
        predicted = self.predict(X)
        scored = ~is_missing(predicted).reshape(len(predicted), -1).any(axis=1)
        y, predicted = np.asarray(y)[scored], np.array(predicted[scored].tolist())
        sample_weight = None if sample_weight is None else np.asarray(sample_weight)[scored]
        measure = metrics.accuracy_score if base.is_classifier(self) else metrics.r2_score
        return float(measure(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = self.missing != "error"
        tags.input_tags.string = may_hold_text(self)
        return tags

    def _options(self) -> dict[str, Any]:
        """The parameters, as the function names them."""
        options = self.get_params(deep=False)
        if (degree := options.pop("degree")) is not None or "max_terms" not in options:
            options["Q"] = errors.whole_number("degree", degree)
        if "n_splits" in options:
            options["cv"] = errors.whole_number("n_splits", options.pop("n_splits"), 2)
        if "random_state" in options:
            options["seed"] = _seed(options.pop("random_state"))
        return {**options, **self._execution}


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = validation.check_random_state(random_state).randint(2**31 - 1)
    return errors.whole_number("random_state", random_state)


def fitted_by(fit: Callable[..., Model], X: Any, y: Array, **options: Any) -> Model:
    with errors.warning_as(errors.ConvergenceWarning, ConvergenceWarning):
        return fit(X, y, **options)


def intercept_and_coefficients(model: Model) -> tuple[Any, Array]:
    """The weight of the constant term, or 0, and those of the others along the last axis."""
    terms = model._fitted.basis.terms
    constant = (np.arange(terms.D)[terms.listed] == 0) & terms.has_constant
    return model.w[constant].sum(axis=0), model.w[~constant].T
