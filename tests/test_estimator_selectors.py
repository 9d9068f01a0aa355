"""scikit-learn's selectors pick the right columns."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nltfast import estimators

X = np.random.default_rng(0).normal(size=(300, 5))
y = 3 * X[:, 3] + 2 * X[:, 4]
SELECTORS = {
    "RFE": lambda estimator, **how: RFE(estimator, n_features_to_select=2, **how),
    "RFECV": lambda estimator, **how: RFECV(estimator, step=3, min_features_to_select=2, **how),
    "SelectFromModel": SelectFromModel,
}


def dense(degree):
    return [
        estimators.PolynomialRegressor(degree),
        estimators.PolynomialGLM(degree),
        estimators.PolynomialLogisticRegression(degree),
        estimators.PocketClassifier(degree, max_updates=5),
    ]


def chosen(selector):
    target = y > 0 if is_classifier(selector.estimator) else np.exp(y / 9)
    return selector.fit(X, target).get_support(indices=True).tolist()


@pytest.mark.parametrize("selector", ["RFE", "SelectFromModel"])
@pytest.mark.parametrize(
    "estimator",
    [
        *dense(2),
        estimators.SparsePolynomialRegressor(max_terms=3, n_splits=2),
        estimators.SparsePolynomialClassifier(max_terms=3, n_splits=2),
    ],
    ids=lambda each: type(each).__name__,
)
def test_terms_are_not_taken_for_columns(selector, estimator):
    assert chosen(SELECTORS[selector](estimator)) == [3, 4]


def test_as_many_terms_as_columns_need_not_be_those():
    reversed_terms = estimators.PolynomialRegressor(terms=np.eye(5, dtype=int)[::-1])
    assert chosen(SelectFromModel(reversed_terms)) == [3, 4]


def test_a_function_as_maps_hides_the_columns():
    with pytest.raises(ValueError, match="feature_importances_"):
        chosen(SelectFromModel(estimators.PolynomialRegressor(1, maps=np.fliplr)))


@pytest.mark.parametrize("estimator", dense(1), ids=lambda each: type(each).__name__)
def test_terms_that_are_the_columns_choose_them(estimator):
    assert chosen(RFE(estimator, n_features_to_select=2)) == [3, 4]
    assert chosen(SelectFromModel(estimator)) == [3, 4]


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("getter", ["named_steps.polynomialregressor.coef_", lambda p: p[-1].coef_])
def test_the_last_step_of_a_pipeline(selector, getter):
    def selecting(degree):
        steps = make_pipeline(StandardScaler(), estimators.PolynomialRegressor(degree))
        return SELECTORS[selector](steps, importance_getter=getter)

    assert chosen(selecting(1)) == [3, 4]
    with pytest.raises(AttributeError, match="a weight for each term"):
        chosen(selecting(2))


def test_importances_are_those_of_the_fitted_rows():
    product = 3 * X[:, 3] * X[:, 4]
    fitted = estimators.PolynomialRegressor(2).fit(X, np.c_[product, X[:, 0]])
    expected = fitted.model_.explain(X).importance.mean(axis=1)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).feature_importances_, expected, atol=1e-12)
    selector = RFECV(estimators.PolynomialRegressor(2), cv=2).fit(X, product + X[:, 0] ** 3 / 99)
    assert selector.support_[3:].all()
    assert not hasattr(estimators.PolynomialRegressor(), "feature_importances_")
