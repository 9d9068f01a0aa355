"""Models of versions 1 (release 0.1) and 2 (release 0.2)."""

from typing import Any

import numpy as np

from nltfast._model.migrations import basis
from nltfast._support.archive import Stored
from nltfast._support.arrays import Array

_LOSSES = {"linreg": "squared", "logreg": "logistic", "pocket": "zero-one"}
# The members of version 2, by the part of a model that they belong to.
PARTS = {
    "domain": "low high mean deviation y_size relations relation_degrees aliased",
    "covariance": "root variance freedom",
    "statistics": "y_mean y_variance alias_vectors pure_error robust_roots",
}
_PREFIXES = {"rows_": "deferred.rows."}


def to_version_2(header: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    name = _LOSSES[header["learner"]]
    options = {"classify": "classes" in arrays} if name == "squared" else {}
    header["loss"] = {"name": name, "options": options}
    if "terms" in arrays:
        arrays |= terms_in(arrays.pop("terms"))
    w = arrays["w"] = arrays.pop("weights")
    # It knows only the ranges of its data, and y's size shows in the weights of its first terms.
    low, high = arrays["low"], arrays["high"]
    arrays["mean"], arrays["deviation"] = low / 2 + high / 2, (high / 2 - low / 2) / np.sqrt(3)
    arrays["y_size"] = np.abs(w[0, :, :3]).sum(axis=1)
    arrays["relations"] = np.empty((0, w.shape[-1]))
    arrays["relation_degrees"], arrays["aliased"] = np.empty(0, int), np.empty(0, bool)
    return header, arrays


def terms_in(exponents: Array) -> dict[str, Array]:
    terms, inputs = np.nonzero(exponents)
    repeated = np.repeat(inputs, exponents[terms, inputs])
    return {"term_inputs": repeated, "term_degrees": exponents.sum(axis=1)}


def to_version_3(header: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    if not header.get("statistics"):
        _recover_statistics(header, arrays)
    header["domain"] = {}
    header["covariance"] = {} if "root" in arrays else None
    # Its intervals had one width, which was the same on either side.
    header["held_out_errors"] = []
    tails = zip(arrays.pop("held_out_sizes", ()), arrays.pop("held_out_levels", ()), strict=True)
    for target, (sizes, levels) in enumerate(tails):
        header["held_out_errors"].append({"below": {}, "above": {}})
        for side in ("below", "above"):
            path = f"held_out_errors.{target}.{side}"
            arrays |= {f"{path}.sizes": sizes, f"{path}.levels": levels}
    header["classes"] = None  # Unless it is a member.
    if header.get("deferred"):
        alpha, penalize_intercept, standardize = header["deferred"]
        penalty = {"penalize_intercept": penalize_intercept, "standardize": standardize}
        rows: dict[str, Any] | None = {} if "rows_X" in arrays else None
        header["deferred"] = {"alpha": alpha, "penalty": penalty, "rows": rows}
    return basis.to_version_3(header, {_path(name): array for name, array in arrays.items()})


def _path(member: str) -> str:
    for part, members in PARTS.items():
        if member in members.split():
            return f"{part}.{member}"
    for old, new in _PREFIXES.items():
        if member.startswith(old):
            return new + member.removeprefix(old)
    return member


def _recover_statistics(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Release 0.1 kept none. What does not follow from the rest is NaN, or None."""
    E_in, report = arrays["E_in"], header["report"]
    penalized = None if "classes" in arrays else bool(report["loss"] > E_in.mean() * (1 + 1e-12))
    header["statistics"] = {"penalized": penalized, "observations": np.nan}
    arrays["y_mean"] = arrays["y_variance"] = np.full(len(E_in), np.nan)
    if penalized is not False or not arrays.get("freedom", 0) > 0:
        return
    observations = float(arrays["freedom"]) + report["rank"]
    header["statistics"]["observations"] = observations
    # The squares that the terms explain are the size of their weights, in standard errors.
    has_constant = 0 in arrays.get("term_degrees", [0])
    tested = np.flatnonzero(arrays["kept"])[int(has_constant) :]
    R: Any = np.linalg.qr(arrays["root"][tested].T, "r")
    if np.diagonal(R).all():
        explained = np.sum(np.linalg.solve(R.T, arrays["w"][0][:, tested].T) ** 2, axis=0)
        arrays["y_variance"] = E_in + explained / observations
        if not has_constant:  # Those squares are then about 0.
            arrays["y_mean"] = np.zeros(len(E_in))
