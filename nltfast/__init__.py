"""Learning with the polynomial feature transform Φ_Q, without building its matrix."""

from nltfast._algebra.exponents import dimension, exponents
from nltfast._algebra.price import Price, price, vc_bound
from nltfast._learn.fits import fit_linreg, fit_logreg, fit_pocket, fit_sparse
from nltfast._learn.glm import fit_glm
from nltfast._learn.groups.fit import fit_groups
from nltfast._learn.groups.result import Groups
from nltfast._learn.loading import load
from nltfast._learn.summaries import summarize
from nltfast._learn.sweep.result import Sweep
from nltfast._learn.sweep.search import sweep_Q
from nltfast._learn.transform import transform
from nltfast._model.conics import Conic, conic
from nltfast._model.description import Description
from nltfast._model.effect import Effect
from nltfast._model.explanation import Explanation
from nltfast._model.migrations.paths import restore_paths as _restore_paths
from nltfast._model.model import Model
from nltfast._model.report import Report
from nltfast._model.sensitivity import Sobol
from nltfast._model.summary import Summary
from nltfast._sources.source import Source, scan
from nltfast._support.errors import AccuracyWarning, ConvergenceWarning, ExtrapolationWarning

__version__ = "0.3.0"

__all__ = [
    "AccuracyWarning",
    "Conic",
    "ConvergenceWarning",
    "Description",
    "Effect",
    "Explanation",
    "ExtrapolationWarning",
    "Groups",
    "Model",
    "Price",
    "Report",
    "Sobol",
    "Source",
    "Summary",
    "Sweep",
    "conic",
    "dimension",
    "exponents",
    "fit_glm",
    "fit_groups",
    "fit_linreg",
    "fit_logreg",
    "fit_pocket",
    "fit_sparse",
    "load",
    "price",
    "scan",
    "summarize",
    "sweep_Q",
    "transform",
    "vc_bound",
]

# Pickles name a class by its module, and only this one's path is promised to stay.
_CLASSES = {name: globals()[name] for name in __all__ if isinstance(globals()[name], type)}
for _class in _CLASSES.values():
    _class.__module__ = __name__
_restore_paths(_CLASSES)
