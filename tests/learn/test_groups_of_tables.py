"""Fits by group with gaps and dates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt


def table(random):
    """Group 0 has no gap, and in group 3 x is all but a function of the day."""
    keys = random.permutation(np.arange(240) % 4)
    days = random.uniform(0, 300, 240)
    x = np.where(keys == 3, days + random.normal(0, 0.1, 240), random.normal(10 * keys, 1))
    X = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "x": x})
    y = x * keys + days / 100 + random.normal(size=240)
    X["x"] = X.x.mask((keys > 0) & (random.random(240) < 0.3))
    X["day"] = X.day.mask((keys == 2) & (random.random(240) < 0.3))
    return X, y, keys


@pytest.mark.parametrize("missing", ["drop", "indicate"])
@pytest.mark.parametrize(("Q", "alpha"), [(1, 0.0), (2, 0.0), (2, 3.0)])
def test_each_group_gets_its_own_fit(random, missing, Q, alpha):
    X, y, keys = table(random)
    weight, options = random.uniform(0.5, 2, 240), {"alpha": alpha, "missing": missing}
    fitted = nlt.fit_groups(X, y, keys, Q, sample_weight=weight, **options)
    for groups in (fitted, pickle.loads(pickle.dumps(fitted))):
        predicted = groups.predict(X, keys)
        for key in groups:
            own = keys == key
            alone = nlt.fit_linreg(X[own], y[own], Q, sample_weight=weight[own], **options)
            assert_allclose(predicted[own], alone.predict(X[own]), atol=1e-6)
            assert_allclose(groups[key].predict(X[own]), predicted[own], atol=1e-6)
            w = dict(zip(groups.term_names, groups.w[key], strict=True))
            assert_allclose(
                [
                    w[name.replace(" ", "*") if missing == "indicate" else name]
                    for name in alone.term_names
                ],
                alone.w,
                rtol=1e-6,
            )
            assert groups[key].report.missing == alone.report.missing


def test_a_first_gap_gets_the_mean_of_its_group():
    groups = nlt.fit_groups([0, 2, 10, 30], [0, 2, 10, 30], [*"aabb"], missing="indicate")
    with pytest.warns(nlt.ExtrapolationWarning, match="is missing"):
        assert_allclose(groups.predict([np.nan, np.nan], ["b", "a"]), [20, 1])


def test_a_gap_in_y_and_levels_in_x():
    groups = nlt.fit_groups([0, 1, 2, 0], [1, np.nan, 5, np.nan], [*"aaab"], missing="drop")
    assert groups.keys.tolist() == ["a"] and groups.w.round(9).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="Column 'g' of X holds levels"):
        nlt.fit_groups(pd.DataFrame({"g": [*"uvuv"]}), [1, 2, 3, 4], [*"aabb"])
