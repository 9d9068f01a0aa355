"""Learning with the polynomial feature transform, without building its matrix."""

from nltfast._support.errors import AccuracyWarning, ConvergenceWarning, ExtrapolationWarning

__version__ = "0.1.0"

__all__ = ["AccuracyWarning", "ConvergenceWarning", "ExtrapolationWarning"]
