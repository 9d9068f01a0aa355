"""The loss of one row, as a function of its target y and its score w·Φ(x)."""

import importlib
import pkgutil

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

# A loss enters itself in LOSSES when its file is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
