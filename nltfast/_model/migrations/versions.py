"""The versions of releases 0.1 and 0.2, which had the arrays of all their parts side by side.

A record reads only its own fields, so the whole of an old state can stand for each of its parts.
"""

from collections import Counter
from typing import Any

import numpy as np

from nltfast._support.arrays import Array

Fields = dict[str, Any]


def summary_2(old: Fields) -> Fields:
    return old | {"repeats": False, "summed": old | {"moments": old | {"extent": old}}}


def groups_2(old: Fields) -> Fields:
    """Groups make their models on demand, and with `repeats` those keep their errors."""
    alone = {
        g: header | old[g] | {"version": old["model_version"]} for g, header in old["alone"].items()
    }
    parts = {"batch": old, "terms": _terms(old, old["schema"]["width"]), "alone": alone}
    return old | parts | {"repeats": True, "missing": 0 * old["rows"]}


def model_2(old: Fields) -> Fields:
    name = {"linreg": "squared", "logreg": "logistic", "pocket": "zero-one"}[old["learner"]]
    new = {**old, "w": old["weights"], **(terms_in(old["terms"]) if "terms" in old else {})}
    new["loss"] = {"name": name, "options": {"classify": "classes" in old}}
    # It knows only the ranges of its data, and y's size shows in the weights of its first terms.
    low, high, w = old["low"], old["high"], old["weights"]
    new["mean"], new["deviation"] = low / 2 + high / 2, (high / 2 - low / 2) / np.sqrt(3)
    new["y_size"] = np.abs(w[0, :, :3]).sum(axis=1)
    new["relations"] = np.empty((0, w.shape[-1]))
    new["relation_degrees"], new["aliased"] = np.empty(0, int), np.empty(0, bool)
    return new


def terms_in(exponents: Array) -> Fields:
    terms, inputs = np.nonzero(exponents)
    repeated = np.repeat(inputs, exponents[terms, inputs])
    return {"term_inputs": repeated, "term_degrees": exponents.sum(axis=1)}


def model_3(old: Fields) -> Fields:
    statistics = old | (old.get("statistics") or _recovered_statistics(old))
    # Its intervals had one width, which was the same on either side.
    held_out = zip(old.get("held_out_sizes", ()), old.get("held_out_levels", ()), strict=True)
    tails = [{"sizes": sizes, "levels": levels} for sizes, levels in held_out]
    return old | {
        "loss": old["loss"] | old["loss"]["options"],
        "schema": old["schema"] | {"maps": _maps(old) if old.get("maps") else None},
        "basis": _feature_basis(old) if "polynomial_centre" in old else _basis(old),
        "domain": old,
        "classes": old.get("classes"),
        "statistics": statistics,
        "covariance": statistics | {"freedom": float(old["freedom"])} if "root" in old else None,
        "held_out_errors": [{"below": tail, "above": tail} for tail in tails],
        "deferred": _deferred(old) if old.get("deferred") else None,
    }


def _recovered_statistics(old: Fields) -> Fields:
    """Release 0.1 kept none. What does not follow from the rest is NaN, or None."""
    E_in, report = old["E_in"], old["report"]
    penalized = None if "classes" in old else bool(report["loss"] > E_in.mean() * (1 + 1e-12))
    unknown = np.full(len(E_in), np.nan)
    new = {"penalized": penalized, "observations": np.nan, "y_mean": unknown, "y_variance": unknown}
    if penalized is not False or not old.get("freedom", 0) > 0:
        return new
    new["observations"] = float(old["freedom"]) + report["rank"]
    # The squares that the terms explain are the size of their weights, in standard errors.
    has_constant = 0 in old.get("term_degrees", [0])
    tested = np.flatnonzero(old["kept"])[int(has_constant) :]
    R: Any = np.linalg.qr(old["root"][tested].T, "r")
    if np.diagonal(R).all():
        explained = np.sum(np.linalg.solve(R.T, old["w"][0][:, tested].T) ** 2, axis=0)
        new["y_variance"] = E_in + explained / new["observations"]
        if not has_constant:  # Those squares are then about 0.
            new["y_mean"] = np.zeros(len(E_in))
    return new


def _deferred(old: Fields) -> Fields:
    alpha, penalize_intercept, standardize = old["deferred"]
    penalty = {"penalize_intercept": penalize_intercept, "standardize": standardize}
    rows = {name: old.get(f"rows_{name}") for name in ("X", "y", "weight")}
    return {"alpha": alpha, "penalty": penalty, "rows": rows if "rows_X" in old else None}


def _terms(old: Fields, d: int) -> Fields:
    listed = {"inputs": old.get("term_inputs"), "degrees": old.get("term_degrees")}
    return {"d": d, "Q": old.get("Q"), **listed}


def _basis(old: Fields) -> Fields:
    basis = old | {"terms": _terms(old, len(old["centre"]))}
    return old | {"inner": basis} if "transform" in old else basis


def _feature_basis(old: Fields) -> Fields:
    """In a model of fit_sparse, the power k of an input stood for its k-th polynomial."""
    centre, gain, recurrence, degree = (
        old[f"polynomial_{name}"] for name in ("centre", "gain", "recurrence", "degree")
    )
    kind, start, knot, value = (
        old[f"map_{name}"].tolist() for name in ("kind", "start", "knot", "value")
    )
    unscaled = np.isin(recurrence[:, :, 0], (0, 1)).all() and (gain == 1).all()
    are_powers = unscaled and not recurrence[:, :, 1:].any() and not centre.any()
    features = []
    for j, top in enumerate(degree.tolist()):
        name = "powers" if are_powers else "orthonormal"
        feature = {"name": name, "recurrence": recurrence[j, :top].tolist()}
        feature |= {"centre": float(centre[j]), "gain": float(gain[j])}
        if kind[j]:
            knots, heights = knot[start[j] : start[j + 1]], value[start[j] : start[j + 1]]
            inner = {"name": "clip" if kind[j] == 1 else "rank", "knots": knots, "heights": heights}
            inner |= {"low": knots[0], "high": knots[-1]}
            feature = {"name": "composed", "inner": inner, "outer": feature}
        features.append(feature)
    # The terms were listed in the order of their weights.
    firsts = np.cumsum(degree) - degree
    products = np.split(old["term_inputs"], old["term_degrees"].cumsum()[:-1])
    rows = [[firsts[j] + k - 1 for j, k in Counter(each.tolist()).items()] for each in products]
    most = max(1, *map(len, rows))
    d = len(degree)
    factors = np.array([row + [-1] * (most - len(row)) for row in rows])
    return {"d": d, "features": features, "reads": range(d), "factors": factors}


def _maps(old: Fields) -> Fields:
    maps = old["maps"] | {"column_names": old["schema"]["names"]}
    if "columns" in maps:
        fills = maps["missing"] == "indicate"
        return maps | {"by_column": [_column(each, fills) for each in maps["columns"]]}
    maps |= maps["function"]
    maps["training_example"] = maps.pop("example")
    return maps | {"function": old.get("function")}


def _column(old: Fields, fills: bool) -> Fields:
    own, fill = dict(old["map"]), old["mean"]
    if own["name"] == "category":
        # A new level got the plain mean over the levels, in which gaps had no part.
        count = len(own["levels"])
        own["shares"] = [1 / count] * count + ([0.0] if old["flagged"] else [])
        fill = count if old["flagged"] else -1
    if "knots" in own:
        own["low"], own["high"] = own["knots"][0], own["knots"][-1]
    ends = (own["low"], own["high"]) if "low" in own else None
    return old | {"map": own, "fill": fill if fills else None, "ends": ends}
