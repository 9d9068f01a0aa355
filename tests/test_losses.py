import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._losses import (
    Gamma,
    Huber,
    Logistic,
    Pearson,
    Poisson,
    Quantile,
    Softmax,
    Squared,
)
from nltfast._losses.robust import SmoothedQuantile

Y, SCORE = np.array([1.0, -1, 1, -1, 1]), np.array([-3.0, -0.2, 0.4, 2, 7])


@pytest.mark.parametrize("loss", [Squared(), Logistic()])
def test_derivatives_parabola_and_link_agree_with_the_value(loss):
    below, value, above = (loss.value(Y, SCORE + step) for step in (-1e-4, 0, 1e-4))
    expected = value, (above - below) / 2e-4, (above - 2 * value + below) / 1e-8
    assert_allclose(loss.derivatives(Y, SCORE), expected, atol=1e-5)
    (a, b), (_, slope, curvature) = loss.parabola, loss.derivatives(Y, 0 * Y)
    assert_allclose([slope, curvature], [-2 * a * b * Y, np.full(5, 2 * a)])
    assert_allclose(loss.link(loss.inverse_link(SCORE)), SCORE)


def test_the_logistic_loss_at_extreme_scores():
    assert_allclose(Logistic().value(Y[:2], np.array([-1e300, -50])), [1e300, np.exp(-50)])


@pytest.mark.parametrize("loss", [Poisson(), Gamma(), Huber(1.3), SmoothedQuantile(0.8, 0.5)])
def test_derivatives_and_link_of_the_other_losses_agree_with_the_value(loss):
    y, score = np.array([1.0, 0.1, 2, 5, 3]), SCORE / 2
    below, value, above = (loss.value(y, score + step) for step in (-1e-4, 0, 1e-4))
    expected = value, (above - below) / 2e-4, (above - 2 * value + below) / 1e-8
    assert_allclose(loss.derivatives(y, score), expected, atol=1e-5)
    assert_allclose(loss.link(loss.inverse_link(score)), score)


def test_values_by_hand():
    y, score = np.array([3.0, 0.5]), np.array([0.0, 1.0])
    assert_allclose(Poisson().value(y, score), [1, np.e - 0.5])
    assert_allclose(Gamma().value(y, score), [3, 0.5 / np.e + 1])
    assert_allclose(Huber(1.0).value(y, score), [5, 0.25])
    assert_allclose(Quantile(0.9).value(y, score), [2.7, 0.05])
    assert_allclose(SmoothedQuantile(0.9, 1e-9).value(y, score), [2.7, 0.05])


def test_the_softmax_loss_keeps_its_digits_at_extreme_scores():
    y = np.array([[1.0, 1, -1], [-1, -1, -1], [-1, -1, 1]])
    score = np.array([[0.0, 50, 1e300], [0, 0, 0], [np.log(2), 0, 0]])
    value, slope, curvature = Softmax().derivatives(y, score)
    assert_allclose(value, [[np.log(4), 2 * np.exp(-50), 1e300]])
    assert_allclose(slope[0], [-0.75, -2 * np.exp(-50), 1])
    assert_allclose(curvature[0], [3 / 16, 2 * np.exp(-50), 0], atol=1e-200)
    assert_allclose(Softmax().inverse_link(score)[:, 0], [0.25, 0.25, 0.5])


@pytest.mark.parametrize(
    ("loss", "deviance"),
    [
        (Squared(), lambda y, mean: (y - mean) ** 2),
        (Poisson(), lambda y, mean: 2 * (y * np.log(y / mean) - y + mean)),
        (Gamma(), lambda y, mean: 2 * (y / mean - 1 - np.log(y / mean))),
    ],
)
def test_deviance_and_pearson_residuals_are_the_textbook_ones(loss, deviance):
    y, mean = np.array([1.0, 0.1, 2, 5, 3]), np.array([0.5, 2, 2, 7, 1])
    assert_allclose(loss.deviance(y, loss.link(mean)), deviance(y, mean), atol=1e-14)
    squares = Pearson(loss).value(y, loss.link(mean))
    assert_allclose(squares, (y - mean) ** 2 / loss.variance(mean), atol=1e-14)


def test_a_count_of_zero_has_a_deviance_and_a_finite_start():
    assert_allclose(Poisson().deviance(np.zeros(1), np.log([3.0])), [6])
    assert -5 < Poisson().start(np.zeros(10)) < -2
    assert 2 < Logistic().start(np.ones(10)) < 5


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.9])
def test_reweighting_a_smoothed_quantile_gains_at_every_step_and_finds_it(quantile):
    y, loss, score = np.random.default_rng(0).normal(size=4000), Quantile(quantile), np.zeros(4000)
    for _ in range(200):
        smooth = loss.smoothed(y, score)
        value, slope, curvature = smooth.working_derivatives(y, score)
        score = score - slope.sum() / curvature.sum()
        assert smooth.value(y, score).sum() <= value.sum() + 1e-9
    assert abs(np.mean(y < score) - quantile) < 0.005
    assert_allclose(loss.start(y), np.quantile(y, quantile))


def test_hubers_threshold_follows_the_residuals_unless_it_is_given():
    y, score = np.array([-2.0, -1, 1, 1, 50]), np.zeros(5)
    assert_allclose(Huber().smoothed(y, score).threshold, 1.345 / 0.67449, rtol=1e-5)
    assert Huber(7.0).smoothed(y, score) == Huber(7.0)
