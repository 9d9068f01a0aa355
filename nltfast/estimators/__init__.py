"""The transform and the learners as scikit-learn's estimators. This needs the "sklearn" extra.

They hold their data in memory, as scikit-learn does; for files and Dask, call the functions.
"""

from nltfast._support.errors import import_extra

import_extra("sklearn", "sklearn")

from nltfast.estimators._classifiers import (  # noqa: E402
    PocketClassifier,
    PolynomialLogisticRegression,
    SparsePolynomialClassifier,
)
from nltfast.estimators._regressors import (  # noqa: E402
    PolynomialGLM,
    PolynomialRegressor,
    SparsePolynomialRegressor,
)
from nltfast.estimators._transformer import PolynomialTransformer  # noqa: E402

__all__ = [
    "PocketClassifier",
    "PolynomialGLM",
    "PolynomialLogisticRegression",
    "PolynomialRegressor",
    "PolynomialTransformer",
    "SparsePolynomialClassifier",
    "SparsePolynomialRegressor",
]

# Pickles name a class by its module, and only this one's path is promised to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
