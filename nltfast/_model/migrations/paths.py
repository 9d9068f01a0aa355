"""The private paths that pickles of releases 0.1 and 0.2 name, and what stands in for them.

The code is free to move or delete what these paths name. While a class stays at its old path,
pickle builds that class, so it must take as many arguments as it did; or else rename it.
"""

import functools
import importlib
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Self

from nltfast._model.migrations import nested

_NAMES = {
    "_algebra.basis": "Basis",
    "_algebra.conformal": "ResidualQuantiles",
    "_algebra.degrees": "DegreeRange",
    "_algebra.double_double": "DoubleDoubleBasis",
    "_algebra.maps": "Maps",
    "_algebra.orthonormal": "Polynomials",
    "_algebra.penalty": "Penalty",
    "_algebra.price": "Price",
    "_algebra.recurrence_basis": "RecurrenceBasis",
    "_algebra.terms": "all_terms ChosenTerms LevelNames LevelTerms",
    "_design.maps.columns": "Column ColumnMaps",
    "_design.maps.function": "FunctionMaps",
    "_design.maps.named": "Category Clip Cycle Log Map Rank",
    "_learn.groups.result": "decode_groups",
    "_learn.outcome": "Outcome",
    "_learn.sweep.result": "Sweep",
    "_learn.sweep.validation": "Candidate Estimate",
    "_learn.sweep_result": "Sweep",
    "_learn.validation": "Candidate Estimate",
    "_losses": "Gamma Huber Logistic Poisson Quantile Softmax Squared ZeroOne",
    "_model.conics": "Conic",
    "_model.covariance": "Covariance",
    "_model.deferred": "Deferred",
    "_model.description": "Description LackOfFit",
    "_model.domain": "Domain",
    "_model.fit_statistics": "FitStatistics",
    "_model.fitted": "Fitted Schema Uncertainty",
    "_model.model": "Model",
    "_model.report": "Report",
    "_model.sensitivity": "Sobol",
    "_model.summary": "Summary",
    "_passes.sample": "Rows",
    "_sources.column_types": "ColumnType",
    "_support.errors": "AccuracyWarning ConvergenceWarning ExtrapolationWarning",
}


class Record(tuple[Any, ...]):
    """The arguments that a pickle gives a class, with the attributes that it then sets."""

    def __new__(cls, *arguments: Any) -> Self:
        return super().__new__(cls, arguments)

    @classmethod
    def of(cls, *arguments: Any) -> Self:
        """Some bases were pickled as a call of this."""
        return cls(*arguments)


def stand_in(name: str, public: Mapping[str, Any]) -> Any:
    if name == "decode_groups":
        return functools.partial(_groups, public["Groups"])
    return public.get(name) or type(name, (Record,), {})


def _groups(kind: Any, header: Mapping[str, Any], arrays: Any, keys: Any) -> Any:
    groups = kind.__new__(kind)
    groups.__setstate__(nested({**header, "keys": keys}, arrays))
    return groups


def restore_paths(public: Mapping[str, Any]) -> None:
    """Fill in each path that is gone. `public` has today's public classes by name."""
    for path, names in _NAMES.items():
        module = _module(f"nltfast.{path}")
        for name in names.split():
            if not hasattr(module, name):
                setattr(module, name, stand_in(name, public))


def _module(path: str) -> ModuleType:
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError:
        _module(path.rpartition(".")[0])
        return sys.modules.setdefault(path, ModuleType(path))
