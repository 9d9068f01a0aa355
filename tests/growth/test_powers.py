import numpy as np
import pandas as pd
import pytest

import nltfast as nlt

POWERS = (-2, -1, -0.5, 0.5)
LAWS = {
    "6.674 * m1 * m2 / r**2": {"m1 m2 r^-2": 6.674},
    "6.283 * (m1 / r) ** 0.5": {"m1^0.5 r^-0.5": 6.283},
    "2 + 3 * m1**2 / r - 5 * m2**0.5": {"1": 2, "m1^2 r^-1": 3, "m2^0.5": -5},
    "4 / r**2 - 3 / r + m1 * idle": {"r^-2": 4, "r^-1": -3, "m1 idle": 1},
}


def measured(law, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(0.5, 5, (400, 4)), columns=["m1", "m2", "r", "idle"])
    y = frame.eval(law).to_numpy()
    return frame, y + noise * y.std() * random.normal(size=len(y))


@pytest.mark.parametrize("noise", [0.0, 0.01])
@pytest.mark.parametrize("law", LAWS)
def test_a_law_is_found(law, noise):
    model = nlt.fit_sparse(*measured(law, noise), basis="raw", powers=POWERS, cv=2)
    found = dict(zip(model.term_names, model.w, strict=True))
    assert found == pytest.approx(LAWS[law], rel=10 * noise + 1e-10)


def test_a_law_is_printed_saved_and_differentiated(tmp_path):
    frame, y = measured("6.674 * m1 * m2 / r**2")
    nlt.fit_sparse(frame, y, basis="raw", powers={"r": POWERS}).save(tmp_path / "law.npz")
    model = nlt.load(tmp_path / "law.npz")
    np.testing.assert_allclose(frame.eval(model.equation()), y, rtol=1e-12)
    np.testing.assert_allclose(model.gradient(frame)[:, 2], -2 * y / frame["r"], rtol=1e-10)
    with pytest.raises(ValueError, match="'r' holds 0, which has no power -2"):
        model.predict(frame.assign(r=0.0))


@pytest.mark.parametrize(("law", "noise"), [("6.674 * m1 * m2 / r**2", 0.01), ("r**1.5", 1e-4)])
def test_powers_are_suggested_where_they_shorten_the_equation(law, noise):
    with pytest.warns(nlt.AccuracyWarning, match=r"1 with negative or fractional powers.*powers="):
        nlt.fit_sparse(*measured(law, noise), basis="raw", cv=2)


def test_no_powers_are_suggested_for_a_polynomial():
    frame, y = measured("1 + m1 + m2 * r + r**3 + idle**2", 0.001)
    assert len(nlt.fit_sparse(frame, y, basis="raw", cv=2).w) == 5


@pytest.mark.parametrize("loss", ["poisson", "negative_binomial"])
def test_other_powers_do_not_stand_in_for_a_rate(loss):
    for random in map(np.random.default_rng, range(2)):
        x, years = random.uniform(1, 4, 200), random.uniform(1, 50, 200)
        counts = random.poisson(years * np.exp(3 / x))
        options = {"loss": loss, "exposure": years, "basis": "raw", "cv": 2}
        assert nlt.fit_sparse(x, counts, powers=POWERS, **options).term_names == ("x0^-1",)


def test_a_boolean_gets_no_powers():
    frame, y = measured("2 / r")
    frame = frame[["r"]].assign(hot=frame["idle"] > 2)
    model = nlt.fit_sparse(frame, y * frame["hot"], basis="raw", powers=POWERS, cv=2)
    assert model.term_names == ("r^-1 hot",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"powers": (-1,)}, "'b' holds 0, which has no power -1"),
        ({"powers": {"c": (0.5,)}}, "'c' holds -3, which has no power 0.5"),
        ({"powers": {"a": (400.5,)}}, "'a' overflows at the power 400.5"),
        ({"powers": (np.nan,)}, "finite exponents"),
        ({"powers": "-1"}, "finite exponents"),
        ({"powers": (-1,), "basis": "auto"}, 'Add basis="raw"'),
    ],
)
def test_a_power_that_does_not_exist_is_refused(options, message):
    x = np.arange(20.0)
    with pytest.raises(ValueError, match=message):
        nlt.fit_sparse(
            pd.DataFrame({"a": x + 1, "b": x, "c": x - 3}), x, **{"basis": "raw"} | options
        )
