import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nltfast as nlt
from nltfast.datasets import make_conic, make_surface

CURVED = ["circle", "ellipse", "hyperbola", "parabola", "parallel lines", "crossing lines"]


@pytest.mark.parametrize("kind", [*CURVED, "line"])
def test_each_kind_needs_just_its_degree(kind):
    X, y = make_conic(kind, 400, margin=0.1)
    assert X.shape == (400, 2)
    assert np.abs(X).max() <= 1
    assert set(y.tolist()) == {-1, 1}
    assert abs(y.mean()) < 0.5
    Q = 1 if kind == "line" else 2
    assert nlt.fit_pocket(X, y, Q).E_in == 0
    assert nlt.fit_pocket(X, y, Q - 1, max_updates=200).E_in > 0.1


def test_circle_is_positive_inside():
    X, y = make_conic(N=70_000)
    assert_array_equal(y > 0, np.hypot(*X.T) < 0.75)


def test_margin_is_a_distance():
    X, _ = make_conic("line", 2000, margin=0.2)
    assert 0.2 <= np.abs(X @ [-0.6, 0.8]).min() < 0.21


@pytest.mark.parametrize("noise", [0.1, 1])
def test_noise_flips_that_share_of_the_same_points(noise):
    (X, clean), (same, noisy) = make_conic(N=300), make_conic(N=300, noise=noise)
    assert_array_equal(X, same)
    assert np.mean(clean != noisy) == noise


@pytest.mark.parametrize("make", [make_conic, make_surface])
def test_the_seed_fixes_the_data(make):
    first, again, other = (np.column_stack(make(noise=0.1, seed=seed)) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_surface_is_the_documented_cubic():
    X, y = make_surface(2000, noise=0)
    coded = (X - [1e5, 300, 1.7e9]) / [5e3, 20, 43_200]
    assert_allclose([-coded.min(axis=0), coded.max(axis=0)], 1, atol=0.01)
    p, T, t = coded.T
    quadratic = 80 + 3 * p + 5 * T - 2 * t - 4 * p**2 + 3 * p * T - 6 * T**2 + 2 * T * t
    assert_allclose(y, quadratic - 3 * T**3 + 2 * t**3)
    assert_allclose(naive.ridge(X, y, 3)(X), y)
    assert np.std(make_surface(2000, noise=0.3)[1] - y) == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (make_conic, "kind", "point"),
        (make_conic, "N", 0),
        (make_conic, "noise", 1.5),
        (make_conic, "margin", 0.5),
        (make_conic, "seed", -1),
        (make_surface, "N", 2.5),
        (make_surface, "noise", -1),
    ],
)
def test_bad_arguments_are_named(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})
