"""The loss of one row, as a function of its target y and its score w·Φ(x)."""

from nltfast._losses.base import LOSSES, SATURATED, Loss, Pearson, Smoothing
from nltfast._losses.classes import Logistic, Softmax, ZeroOne
from nltfast._losses.means import Gamma, LogLink, Poisson, Squared
from nltfast._losses.robust import Huber, Quantile

__all__ = [
    "LOSSES",
    "SATURATED",
    "Gamma",
    "Huber",
    "LogLink",
    "Logistic",
    "Loss",
    "Pearson",
    "Poisson",
    "Quantile",
    "Smoothing",
    "Softmax",
    "Squared",
    "ZeroOne",
]
