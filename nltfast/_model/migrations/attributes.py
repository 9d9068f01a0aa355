"""Sweeps, descriptions and estimators, which releases 0.1 and 0.2 pickled as their attributes.

Those hold private objects, which arrive as a `Record` or as today's class at the same path. So a
named tuple is read by position, and nothing is called.
"""

from typing import Any

import numpy as np

from nltfast._model.migrations.versions import Fields, terms_in
from nltfast._support.errors import AccuracyWarning, ConvergenceWarning

_STATISTICS = (
    "penalized observations y_mean y_variance alias_vectors pure_error distinct_rows known_weight "
    "sigma cov robust_roots"
)
_DOMAIN = "low high mean deviation y_size relations relation_degrees aliased"


def sweep_1(old: Fields) -> Fields:
    new, candidates = _without_underscores(old), old["_candidates"]
    new["chosen"] = [each is old["_chosen"] for each in candidates].index(True)
    if "measure" in new:
        rows = [_candidate_0_2(each, new["measure"]) for each in candidates]
        return new | {"candidates": rows, "shown": _loss(new["shown"]) | vars(new["shown"])}
    rows = list(map(_candidate_0_1, candidates))
    shown = {"name": "squared" if old["best"].classes is None else "zero-one"}
    return new | {"candidates": rows, "shown": shown, "measure": "error"}


def description_1(old: Fields) -> Fields:
    test = _named("F p freedom noise_freedom", old["lack_of_fit"])
    return old | {"lack_of_fit": test or None, "fitted": _model(old["_fitted"])}


def estimator_1(old: Fields) -> Fields:
    # Its models_ show whether a fit was of each class against the rest.
    old.pop("multi_class", None)
    if "alpha" in old:  # Those with standard errors.
        old["repeats"] = True
    if "powers_" in old:
        table = old.pop("powers_")
        degrees = table.sum(axis=1).tolist()
        old["_terms"] = {
            "d": table.shape[1],
            "Q": max(degrees),
            "lowest": min(filter(None, degrees), default=1),
            "bias": 0 in degrees,
            "distinct": bool(table.max() <= 1),
        }
    elif "_terms" in old:
        names = "d", "Q", "lowest", "bias", "distinct"
        old["_terms"] = {name: vars(old["_terms"])[name] for name in names}
    return old


def _without_underscores(old: Fields) -> Fields:
    return {name.lstrip("_"): value for name, value in old.items()}


def _candidate_0_1(candidate: Any) -> Fields:
    row = _named("Q alpha D outcome estimate problem", candidate)
    fitted = row["outcome"]
    if fitted is not None:
        unsolved = fitted.learner == "logreg" and not fitted.report.converged
        category = ConvergenceWarning if unsolved else AccuracyWarning
        warnings = list(map(category, fitted.report.warnings))
        row["outcome"] = {"fitted": _model(fitted), "warnings": warnings}
    return row | {"l1": 0.0, "note": "", "deciding": row["estimate"][0]}


def _candidate_0_2(candidate: Any, measure: str) -> Fields:
    row = _named("Q alpha D outcome error loss problem one_class l1 folds note", candidate)
    if row["outcome"] is not None:
        row["outcome"] = {"fitted": _model(row["outcome"][0]), "warnings": row["outcome"][1]}
    return row | {"deciding": row[measure][0]}


def _model(fitted: Any) -> Fields:
    """As its release would have stored a Model of it."""
    old = vars(fitted)
    new = old | _basis(old["basis"]) | {"version": 1, "report": vars(old["report"])}
    new["schema"] = _named("width names target_shape target_names", old["schema"])
    new |= _named("root variance freedom", old.get("covariance") or old.get("uncertainty"))
    if "weights" not in old:
        new |= _named(_DOMAIN, old["domain"])
        new |= _named("held_out_sizes held_out_levels", old["residual_quantiles"])
        new |= {"version": 2, "statistics": _named(_STATISTICS, old["statistics"])}
        maps = old["schema"][4]
        new |= {"loss": _loss(old["loss"]), "function": getattr(maps, "function", None)}
        new["maps"] = None if maps is None else _maps(maps)
    if old.get("deferred"):
        alpha, penalty, rows = old["deferred"][:3]
        new |= {"deferred": (alpha, *penalty[:2]), **_named("rows_X rows_y rows_weight", rows)}
    return {name: value for name, value in new.items() if value is not None}


def _basis(basis: Any) -> Fields:
    kind, arguments = type(basis).__name__, _arguments(basis)
    if kind == "DoubleDoubleBasis":
        return _basis(arguments[0]) | {"transform": arguments[1]}
    new = _terms(_arguments(arguments[0]))
    if kind != "RecurrenceBasis":
        return new | _named("centre gain mix nodes", arguments[1:])
    new |= _named("kind start knot value", arguments[1], "map_")
    return new | _named("centre gain recurrence degree", arguments[2], "polynomial_")


def _terms(arguments: tuple[Any, ...]) -> Fields:
    """Those of chosen terms were a table of exponents, and then d and a list. Φ_Q's are d and Q."""
    if len(arguments) == 1:
        return terms_in(arguments[0])
    if not isinstance(arguments[1], list):
        return {"Q": arguments[1]}
    inputs = np.array([j for product in arguments[1] for j in product], int)
    return {"term_inputs": inputs, "term_degrees": np.array(list(map(len, arguments[1])))}


def _maps(maps: Any) -> Fields:
    old = vars(maps)
    if "function" in old:
        return old | {"function": old}
    columns = [_named("map dated mean flagged", column) for column in old["by_column"]]
    for column in columns:
        kind = type(column["map"]).__name__
        column["map"] = {"name": "none" if kind == "Map" else kind.lower(), **vars(column["map"])}
    return {"missing": old["missing"], "columns": columns}


def _loss(loss: Any) -> Fields:
    kind = type(loss).__name__
    return {"name": "zero-one" if kind == "ZeroOne" else kind.lower(), "options": vars(loss)}


def _named(names: str, values: Any, prefix: str = "") -> Fields:
    return {prefix + name: value for name, value in zip(names.split(), values or (), strict=False)}


def _arguments(old: Any) -> tuple[Any, ...]:
    """Of what was pickled as a call."""
    return old if isinstance(old, tuple) else old.__reduce__()[1]
