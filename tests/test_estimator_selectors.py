"""scikit-learn's selectors pick the right columns, or are refused."""

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SequentialFeatureSelector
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


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize(
    "estimator",
    [
        *dense(2),
        estimators.SparsePolynomialRegressor(max_terms=3, n_splits=2),
        estimators.SparsePolynomialClassifier(max_terms=3, n_splits=2),
        # As many terms as columns, and yet not those.
        estimators.PolynomialRegressor(terms=np.eye(5, dtype=int)[::-1]),
        estimators.PolynomialRegressor(1, maps=np.fliplr),
    ],
    ids=lambda each: type(each).__name__,
)
def test_terms_are_not_taken_for_columns(selector, estimator):
    with pytest.raises(ValueError, match="a weight for each term"):
        chosen(SELECTORS[selector](estimator))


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
    with pytest.raises(ValueError, match="a weight for each term"):
        chosen(selecting(2))


def test_the_remedies_work():
    product = 3 * X[:, 3] * X[:, 4]
    backward = SequentialFeatureSelector(
        estimators.PolynomialRegressor(2), n_features_to_select=2, direction="backward", cv=2
    )
    assert backward.fit(X, product).get_support(indices=True).tolist() == [3, 4]
    among_terms = make_pipeline(
        estimators.PolynomialTransformer(2, include_bias=False),
        SelectFromModel(estimators.PolynomialRegressor(1)),
    )
    assert among_terms.fit(X, product).get_feature_names_out().tolist() == ["x3 x4"]


def test_importances_by_column_are_read_in_place_of_the_weights():
    class WithImportances(estimators.PolynomialRegressor):
        @property
        def feature_importances_(self):
            return np.abs(self.model_.gradient(X)).mean(axis=0)

    assert chosen(SelectFromModel(WithImportances(2))) == [3, 4]
