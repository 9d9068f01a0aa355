import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._losses import (
    Gamma,
    Huber,
    Logistic,
    Poisson,
    Quantile,
    SmoothedQuantile,
    Softmax,
    Squared,
)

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
