import numpy as np
import pytest
from numpy.testing import assert_allclose

from nltfast._losses import Logistic, Squared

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
