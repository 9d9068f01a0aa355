"""The basis and the maps of a model of version 2."""

from collections import Counter
from typing import Any

import numpy as np

from nltfast._support.archive import Stored
from nltfast._support.arrays import Array


def to_version_3(header: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    maps = header.setdefault("maps", None)
    if maps and "function" in maps:
        function = dict(maps["function"])
        function["training_example"] = function.pop("example")
        header["maps"] = {**maps, "function": function}
    elif maps:
        fills = maps["missing"] == "indicate"
        header["maps"] = {**maps, "columns": [_column(each, fills) for each in maps["columns"]]}
    if "polynomial_centre" in arrays:
        _polynomials_as_features(header, arrays)
    return header, arrays


def _column(old: dict[str, Any], fills: bool) -> dict[str, Any]:
    own, flagged = dict(old["map"]), old["flagged"]
    column = {"dated": old["dated"], "fill": old["mean"] if fills else None, "flagged": flagged}
    if own["name"] == "category":
        # A new level got the plain mean over the levels, in which gaps had no part.
        count = len(own["levels"])
        own["shares"] = [1 / count for _ in range(count)] + ([0.0] if flagged else [])
        if fills:
            column["fill"] = count if flagged else -1
    elif own["name"] == "cycle":
        column["ends"] = own.pop("low"), own.pop("high")
    elif "knots" in own:
        column["ends"] = own["knots"][0], own["knots"][-1]
        own = _broken_line(own["name"], own["knots"], own["heights"])
    return {**column, "map": own}


def _broken_line(name: str, knots: list[float], heights: list[float]) -> dict[str, Any]:
    if name == "clip":
        return {"name": name, "low": knots[0], "high": knots[-1]}
    return {"name": name, "knots": knots, "heights": heights}


def _polynomials_as_features(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """In a model of fit_sparse, the power k of an input stood for its k-th polynomial."""
    centre, gain, recurrence, degree = (
        arrays.pop(f"polynomial_{name}") for name in ("centre", "gain", "recurrence", "degree")
    )
    kind, start, knot, value = (
        arrays.pop(f"map_{name}").tolist() for name in ("kind", "start", "knot", "value")
    )
    unscaled = np.isin(recurrence[:, :, 0], (0, 1)).all() and (gain == 1).all()
    are_powers = unscaled and not recurrence[:, :, 1:].any() and not centre.any()
    header["features"] = []
    for j, top in enumerate(degree.tolist()):
        feature = {"name": "orthonormal", "recurrence": recurrence[j, :top].tolist()}
        if are_powers:
            feature = {"name": "powers", "nodes": [0.0] * top}
        feature |= {"centre": float(centre[j]), "gain": float(gain[j])}
        if kind[j]:
            own = slice(start[j], start[j + 1])
            inner = _broken_line("clip" if kind[j] == 1 else "rank", knot[own], value[own])
            feature = {"name": "composed", "inner": inner, "outer": feature}
        header["features"].append(feature)
    # The terms were listed in the order of their weights.
    firsts = np.cumsum(degree) - degree
    products = np.split(arrays.pop("term_inputs"), arrays.pop("term_degrees").cumsum()[:-1])
    rows = [[firsts[j] + k - 1 for j, k in Counter(each.tolist()).items()] for each in products]
    most = max(1, *map(len, rows))
    arrays["factors"] = np.array([row + [-1] * (most - len(row)) for row in rows])
    arrays["feature_inputs"] = np.arange(len(degree))
