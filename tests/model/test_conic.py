import itertools

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast.datasets import make_conic

# Weights about the origin, then kind, whether there is a centre, semi-axes and angle.
UPRIGHT = {
    "circle": ([-4, 0, 0, 1, 0, 1], "circle", True, (2, 2), None),
    "ellipse": ([-9, 0, 0, 1, 0, 9], "ellipse", True, (3, 1), 0),
    "hyperbola": ([-4, 0, 0, 1, 0, -4], "hyperbola", True, (2, 1), 0),
    "steep hyperbola": ([4, 0, 0, 1, 0, -4], "hyperbola", True, (1, 2), np.pi / 2),
    "parabola": ([0, 0, -1, 1, 0, 0], "parabola", False, None, np.pi / 2),
    "line": ([0, 0, 1, 0, 0, 0], "line", False, None, 0),
    "double line": ([0, 0, 0, 0, 0, 1], "line", False, None, 0),
    "parallel lines": ([-1, 0, 0, 0, 0, 1], "parallel lines", False, None, 0),
    "crossing lines": ([0, 0, 0, 1, 0, -4], "crossing lines", True, None, None),
    "point": ([0, 0, 0, 1, 0, 4], "point", True, None, None),
    "constant": ([3, 0, 0, 0, 0, 0], "constant", False, None, None),
    "zero": ([0, 0, 0, 0, 0, 0], "constant", False, None, None),
    "imaginary ellipse": ([1, 0, 0, 1, 0, 4], "constant", False, None, None),
    "imaginary lines": ([1, 0, 0, 0, 0, 1], "constant", False, None, None),
}


def moved(w, turn=0.0, shift=(0, 0), zoom=1.0):
    one, x, y, xx, xy, yy = w
    form = np.array([[one, x / 2, y / 2], [x / 2, xx, xy / 2], [y / 2, xy / 2, yy]])
    back = np.eye(3)
    back[1:, 1:] = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) / zoom
    back[1:, 0] = -back[1:, 1:] @ shift
    form = back.T @ form @ back
    return form[[0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]] * [1, 2, 2, 1, 2, 1]


def check(found, case, turn, shift, zoom=1.0, rtol=1e-9):
    _, kind, centred, semi_axes, angle = UPRIGHT[case]
    assert found.kind == kind
    if centred:
        assert_allclose(found.centre, shift, rtol=1e-13, atol=rtol * zoom)
    else:
        assert found.centre is None
    if semi_axes:
        assert_allclose(found.semi_axes, np.multiply(semi_axes, zoom), rtol=rtol)
    else:
        assert found.semi_axes is None
    if angle is None:
        assert found.angle is None
    else:
        assert 0 <= found.angle < np.pi
        assert abs(np.sin(found.angle - angle - turn)) < 1e-9


@pytest.mark.parametrize("case", UPRIGHT)
def test_exact_weights_turned_shifted_and_rescaled(case):
    for turn, shift, zoom, factor in itertools.product(
        [0, 0.3, np.pi / 4, np.pi / 2, 2.5, np.pi],
        [(0, 0), (2, 0), (3, -7)],
        [1, 1e-9, 1e9],
        [1, -1e-200, 1e200],
    ):
        shift = np.multiply(shift, zoom)
        found = nlt.conic(factor * moved(UPRIGHT[case][0], turn, shift, zoom))
        check(found, case, turn, shift, zoom)


@pytest.mark.parametrize("case", UPRIGHT)
def test_exact_weights_far_from_the_origin(case, random):
    for _ in range(50):
        turn, shift = random.uniform(0, np.pi), random.uniform(-1e6, 1e6, 2)
        check(nlt.conic(moved(UPRIGHT[case][0], turn, shift)), case, turn, shift, rtol=1e-2)


@pytest.mark.parametrize("case", UPRIGHT)
def test_model_of_inputs_with_large_offsets(case, random):
    shift = np.array([1.7e9, -3e11])
    X = shift + random.uniform(-3, 5, (60, 2))
    y = naive.phi(X - shift, 2) @ moved(UPRIGHT[case][0], 0.3)
    check(nlt.conic(nlt.fit_linreg(X, y, 2)), case, 0.3, shift)


def test_model_of_inputs_in_unlike_units(random):
    coded = random.uniform(-1, 1, (60, 2))
    model = nlt.fit_linreg([1e9, 5] + coded * [1e7, 1e-3], (coded**2).sum(axis=1) - 0.25, 2)
    found = nlt.conic(model)
    assert found.kind == "ellipse"
    assert_allclose([*found.centre, *found.semi_axes], [1e9, 5, 5e6, 5e-4], rtol=1e-9)


@pytest.mark.parametrize(
    ("terms", "w", "expected"),
    [
        ([[0, 2], [0, 0], [2, 0]], [4, -4, 1], nlt.Conic("ellipse", (0, 0), (2, 1), 0)),
        ([[1, 1]], [2], nlt.Conic("crossing lines", (0, 0))),
        ([[0, 0], [1, 1]], [-2, 1], nlt.Conic("hyperbola", (0, 0), (2, 2), np.pi / 4)),
        ([[0, 1], [2, 0]], [1, -1], nlt.Conic("parabola", angle=np.pi / 2)),
        ([[1, 0], [0, 0], [0, 1]], [1, -9, 1], nlt.Conic("line", angle=3 * np.pi / 4)),
        ([[0, 0]], [2], nlt.Conic("constant")),
    ],
)
def test_model_of_chosen_terms(terms, w, expected, random):
    X = random.uniform([1, -5], [4, 2], (40, 2))
    found = nlt.conic(nlt.fit_linreg(X, naive.phi(X, terms=terms) @ w, terms=terms))
    for field, value in vars(expected).items():
        assert getattr(found, field) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    "kind", ["circle", "ellipse", "hyperbola", "parabola", "parallel lines", "crossing lines"]
)
@pytest.mark.parametrize("learner", [nlt.fit_pocket, nlt.fit_logreg])
def test_boundary_learned_from_points(kind, learner):
    X, y = make_conic(kind, 3000)
    options = {"alpha": 1e-3} if learner is nlt.fit_logreg else {"max_updates": 3000}
    found = nlt.conic(learner(1.7e9 + 100 * X, y, 2, **options), tol=0.05)
    assert found.kind == kind
    if found.centre:
        assert_allclose(found.centre, 1.7e9, rtol=0, atol=2)
    semi_axes = {"circle": (75, 75), "ellipse": (90, 50), "hyperbola": (40, 40)}.get(kind)
    assert found.semi_axes == (semi_axes and pytest.approx(semi_axes, rel=0.05))
    if found.angle is not None:
        turn = np.arctan2(3, 4) + np.pi / 2 * (kind == "parabola")
        assert found.angle == pytest.approx(turn, abs=0.03)


def test_tolerance_decides_near_cases():
    nearly_round, thin = [-1, 0, 0, 1, 0, 1.01], [-1, 0, 0, 1e-12, 0, 1]
    assert [nlt.conic(nearly_round, tol=tol).kind for tol in (1e-3, 1e-2)] == ["ellipse", "circle"]
    assert nlt.conic(thin).kind == "parallel lines"
    assert nlt.conic(thin, tol=0).semi_axes == pytest.approx((1e6, 1))
    assert nlt.conic([0.3, 1, 2, 1e-17, 0, -1e-17]).kind == "line"


def test_loose_tolerance_keeps_a_small_circle(random):
    X = random.uniform(-1, 1, (40, 2))
    found = nlt.conic(nlt.fit_linreg(X, (X**2).sum(axis=1) - 1e-4, 2), tol=0.1)
    assert (found.kind, found.semi_axes) == ("circle", pytest.approx((0.01, 0.01)))


@pytest.mark.parametrize(
    ("w", "options", "message"),
    [
        ([1, 2, 3], {}, r"shape \(3,\)"),
        ([1, 2, np.nan, 4, 5, 6], {}, "Weight 2 is nan"),
        ("circle", {}, "real numbers"),
        ([1j] * 6, {}, "real numbers"),
        ([1] * 6, {"tol": -1}, "tol"),
        ([1] * 6, {"tol": 1}, "tol"),
    ],
)
def test_bad_weights(w, options, message):
    with pytest.raises(ValueError, match=message):
        nlt.conic(w, **options)


@pytest.mark.parametrize(
    ("d", "Q", "targets", "message"),
    [(3, 2, (), "3 input"), (2, 3, (), "Q=3"), (2, 2, (2,), "2 targets")],
)
def test_unsuitable_models(d, Q, targets, message, random):
    model = nlt.fit_linreg(random.normal(size=(30, d)), random.normal(size=(30, *targets)), Q)
    with pytest.raises(ValueError, match=message):
        nlt.conic(model)
