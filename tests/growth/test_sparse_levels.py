"""`fit_sparse` on categories and gaps."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt

BASES = ["ramps", "orthonormal", "raw"]


def table(random, n, levels=("EU", "SA", "US")):
    return pd.DataFrame({"temp": random.uniform(-1, 1, n), "region": random.choice(levels, n)})


@pytest.mark.parametrize("basis", BASES)
def test_an_unseen_level_gets_the_mean_by_frequency(basis, random):
    levels = list("abcde")
    X = table(random, 300, levels)
    slope = X.region.map(dict(zip(levels, [0, 3, -2, 5, 1], strict=True)))
    y = slope * np.exp(X.temp) + random.normal(0, 0.05, 300)
    model = nlt.fit_sparse(X, y, basis=basis, cv=2)
    assert max(name.count("region") for name in model.term_names) == 1
    each = model.predict(pd.DataFrame({"temp": 0.5, "region": levels}))
    assert_allclose(each, np.multiply([0, 3, -2, 5, 1], np.exp(0.5)), atol=0.15)
    with pytest.warns(UserWarning, match="region"):
        unseen = model.predict(pd.DataFrame({"temp": [0.5], "region": "new"}))
    assert unseen[0] == pytest.approx(each @ X.region.value_counts(normalize=True)[levels])


def test_an_equation_names_its_levels(random):
    X = table(random, 200)
    y = 2 * X.temp + 5 * X.temp * (X.region == "US") - (X.region == "EU")
    model = nlt.fit_sparse(X, y, basis="raw", cv=2)
    expected = {"temp": 2, "region[EU]": -1, "region[US]*temp": 5}
    assert dict(zip(model.term_names, model.w, strict=True)) == pytest.approx(expected)
    assert "P1(region[US])*P1(temp)" in nlt.fit_sparse(X, y, basis="orthonormal", cv=2).term_names


def test_a_level_that_another_column_repeats_keeps_its_terms(random):
    X = table(random, 200)
    X.insert(0, "site", np.where(X.region == "US", "far", random.choice(["near", "here"], 200)))
    # Only as a level of region can the shared one multiply what a site's levels may not.
    y = (X.region == "US") * X.temp + random.normal(0, 0.01, 200)
    assert any(
        "region[US]" in name for name in nlt.fit_sparse(X, y, basis="orthonormal", cv=2).term_names
    )


def test_many_levels_leave_the_numbers_their_triples(random):
    effects, level = random.normal(size=120), random.integers(0, 120, 2400)
    X = pd.DataFrame(random.uniform(-1, 1, (2400, 4)), columns=list("abcd")).assign(shop=level)
    truth = effects[level] + np.sin(3 * X.a) + 2 * X.b * X.c * X.d
    y = truth + random.normal(0, 0.7, 2400)
    model = nlt.fit_sparse(X[:1200], y[:1200], maps={"shop": "category"}, basis="orthonormal", cv=3)
    # The mean of a level's ten rows would miss its effect by 0.22, if all else were known.
    missed = np.std(model.predict(X[1200:]) - truth[1200:])
    assert missed < 0.33


@pytest.mark.parametrize("basis", BASES)
def test_a_number_never_multiplies_its_own_gap(basis, random):
    X = pd.DataFrame({"a": random.uniform(1, 2, 300), "b": random.uniform(1, 2, 300)})
    X.loc[::4, "a"] = np.nan
    y = np.where(X.a.isna(), 5 * X.b, X.a**2)
    model = nlt.fit_sparse(X, y, basis=basis, missing="indicate", cv=2)
    assert model.E_in < (1e-4 if basis == "ramps" else 1e-8)
    assert not any(len(re.findall(r"\ba\b", name)) > 1 for name in model.term_names)
