"""The loss of one row, as a function of its target y and its score w·Φ(x)."""

from nltfast._losses.base import LOSSES, SATURATED, Loss, Pearson, Smoothing
from nltfast._losses.classes import Logistic, Softmax, ZeroOne
from nltfast._losses.counts import Binomial, NegativeBinomial, Poisson
from nltfast._losses.means import Gamma, LogLink, Squared, Tweedie
from nltfast._losses.robust import Huber, Quantile

__all__ = [
    "LOSSES",
    "SATURATED",
    "Binomial",
    "Gamma",
    "Huber",
    "LogLink",
    "Logistic",
    "Loss",
    "NegativeBinomial",
    "Pearson",
    "Poisson",
    "Quantile",
    "Smoothing",
    "Softmax",
    "Squared",
    "Tweedie",
    "ZeroOne",
]
