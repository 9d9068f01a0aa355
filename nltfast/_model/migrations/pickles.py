"""Sweeps, descriptions and estimators, which releases 0.1 and 0.2 pickled as their attributes.

Those hold private objects, which arrive as a `Record` or as today's class at the same path. So a
named tuple is read by position, and nothing is called.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._model.migrations.models import PARTS, terms_in
from nltfast._support.archive import State, Stored
from nltfast._support.arrays import Array
from nltfast._support.errors import AccuracyWarning, ConvergenceWarning

_STATISTICS = (
    "penalized observations y_mean y_variance alias_vectors pure_error distinct_rows known_weight "
    "sigma cov robust_roots"
)
_SCHEMA = "width names target_shape target_names"


def sweep_state(old: Mapping[str, Any]) -> State:
    candidates = old["_candidates"]
    if "_measure" in old:
        rows = [_candidate_0_2(each, old["_measure"]) for each in candidates]
    else:
        rows = list(map(_candidate_0_1, candidates))
    header = {
        "rule": old["_rule"],
        "method": old["_method"],
        "measure": old.get("_measure", "error"),
        "shown": _loss(old["_shown"]) if "_shown" in old else _error_0_1(old["best"]),
        "chosen": [each is old["_chosen"] for each in candidates].index(True),
        "best": old["best"],
        "rows": rows,
    }
    return 1, header, {"table": old["table"]}


def description_state(old: Mapping[str, Any]) -> State:
    test = old["lack_of_fit"]
    return 1, {**old, "lack_of_fit": test and tuple(test), "_fitted": _model(old["_fitted"])}, {}


def estimator_state(old: Mapping[str, Any]) -> State:
    attributes = dict(old)
    # Its models_ show whether a fit was of each class against the rest.
    attributes.pop("multi_class", None)
    if "alpha" in attributes:  # Those with standard errors.
        attributes["repeats"] = True
    if "powers_" in attributes:
        table = attributes.pop("powers_")
        degrees = table.sum(axis=1).tolist()
        attributes["_terms"] = {
            "d": table.shape[1],
            "Q": max(degrees),
            "lowest": min(filter(None, degrees), default=1),
            "bias": 0 in degrees,
            "distinct": bool(table.max() <= 1),
        }
    elif "_terms" in attributes:
        attributes["_terms"] = _attributes(old["_terms"], "d Q lowest bias distinct")
    return 1, attributes, {}


def _candidate_0_1(candidate: Any) -> dict[str, Any]:
    row = _named("Q alpha D model estimate problem", candidate)
    row |= {"l1": 0.0, "note": "", "deciding": row.pop("estimate")[0], "warnings": ()}
    if row["model"] is not None:
        fitted = row["model"]
        unsolved = fitted.learner == "logreg" and not fitted.report.converged
        category = ConvergenceWarning if unsolved else AccuracyWarning
        row["warnings"] = tuple(map(category, fitted.report.warnings))
        row["model"] = _model(fitted)
    return row


def _candidate_0_2(candidate: Any, measure: str) -> dict[str, Any]:
    old = _named("Q alpha D outcome error loss problem one_class l1 folds note", candidate)
    row = {name: old[name] for name in ("Q", "alpha", "l1", "D", "problem", "note")}
    row |= {"deciding": old[measure][0], "model": None, "warnings": ()}
    if old["outcome"] is not None:
        row |= {"model": _model(old["outcome"][0]), "warnings": old["outcome"][1]}
    return row


def _error_0_1(best: Any) -> dict[str, Any]:
    return {"name": "squared" if best.classes is None else "zero-one", "options": {}}


def _model(fitted: Any) -> State:
    """As its release would have pickled a Model of it."""
    old = vars(fitted)
    header, arrays = _basis(old["basis"])
    header["learner"], header["report"] = old["learner"], vars(old["report"])
    header["schema"] = _named(_SCHEMA, old["schema"])
    for name in ("w", "weights", "kept", "E_in", "classes", "class_weight", "low", "high"):
        arrays[name] = old.get(name)
    arrays |= _named(PARTS["covariance"], old.get("covariance") or old.get("uncertainty"))
    if "weights" in old:
        return 1, header, _present(arrays)

    maps = old["schema"][4]
    header["loss"], header["maps"] = _loss(old["loss"]), _maps(maps)
    arrays |= _named(PARTS["domain"], old["domain"])
    arrays |= _named("held_out_sizes held_out_levels", old["residual_quantiles"])
    header["statistics"] = _named(_STATISTICS, old["statistics"])
    for name in PARTS["statistics"].split():
        arrays[name] = header["statistics"].pop(name, None)
    if old["deferred"] is not None:
        alpha, penalty, rows = old["deferred"][:3]
        header["deferred"] = alpha, *penalty[:2]
        arrays |= _named("rows_X rows_y rows_weight", rows)
    return 2, header, _present(arrays), getattr(maps, "function", None)


def _basis(basis: Any) -> Stored:
    kind, arguments = type(basis).__name__, _arguments(basis)
    if kind == "DoubleDoubleBasis":
        header, arrays = _basis(arguments[0])
        return header, arrays | {"transform": arguments[1]}
    header, arrays = _terms(arguments[0])
    if kind != "RecurrenceBasis":
        return header, arrays | _named("centre gain mix nodes", arguments[1:])
    arrays |= _named("map_kind map_start map_knot map_value", arguments[1])
    for name, array in _named("centre gain recurrence degree", arguments[2]).items():
        arrays[f"polynomial_{name}"] = array
    return header, arrays


def _terms(terms: Any) -> Stored:
    arguments = _arguments(terms)
    if len(arguments) == 1:
        arrays = terms_in(arguments[0])
    elif isinstance(arguments[1], list):
        inputs = np.array([j for product in arguments[1] for j in product], int)
        arrays = {"term_inputs": inputs, "term_degrees": np.array(list(map(len, arguments[1])))}
    else:
        return {"Q": arguments[1]}, {}
    return {"Q": int(arrays["term_degrees"].max())}, arrays


def _maps(maps: Any) -> dict[str, Any] | None:
    if maps is None:
        return None
    if "function" in vars(maps):
        return {"missing": maps.missing, "function": _attributes(maps, "dated names example")}
    columns = [_named("map dated mean flagged", column) for column in vars(maps)["by_column"]]
    for column in columns:
        kind = type(column["map"]).__name__
        column["map"] = {"name": "none" if kind == "Map" else kind.lower(), **vars(column["map"])}
    return {"missing": maps.missing, "columns": columns}


def _loss(loss: Any) -> dict[str, Any]:
    kind = type(loss).__name__
    return {"name": "zero-one" if kind == "ZeroOne" else kind.lower(), "options": vars(loss)}


def _named(names: str, values: Any) -> dict[str, Any]:
    return dict(zip(names.split(), values or (), strict=False))


def _attributes(old: Any, names: str) -> dict[str, Any]:
    return {name: vars(old)[name] for name in names.split()}


def _arguments(old: Any) -> tuple[Any, ...]:
    """Of what was pickled as a call."""
    return old if isinstance(old, tuple) else old.__reduce__()[1]


def _present(arrays: Mapping[str, Any]) -> dict[str, Array]:
    return {name: np.asarray(array) for name, array in arrays.items() if array is not None}
