"""Models as a JSON header and arrays, for files and pickles alike. See docs/file-formats.md."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import AllTerms, ChosenTerms, all_terms
from nltfast._model.fitted import Fitted, Schema, Uncertainty
from nltfast._model.report import Report
from nltfast._support.arrays import Array

Stored = tuple[dict[str, Any], dict[str, Array]]


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """JSON gives lists for them."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}


def require_shapes(arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    """The kernels trust their tables, so a file's must agree with its header."""
    for name, shape in shapes.items():
        if name in arrays and arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {arrays[name].shape} and not {shape}")


def encode_model(fitted: Fitted) -> Stored:
    basis, terms = fitted.basis, fitted.basis.terms
    header = {
        "learner": fitted.learner,
        "Q": terms.Q,
        "schema": fitted.schema._asdict(),
        "report": dataclasses.asdict(fitted.report),
    }
    arrays = {
        "terms": None if isinstance(terms, AllTerms) else terms.table[terms.listed],
        **{name: getattr(basis, name) for name in ("centre", "gain", "mix", "nodes")},
        **{
            name: getattr(fitted, name)
            for name in ("weights", "kept", "low", "high", "classes", "E_in")
        },
        **(fitted.uncertainty._asdict() if fitted.uncertainty else {}),
    }
    return header, {name: array for name, array in arrays.items() if array is not None}


def decode_model(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Fitted:
    schema = Schema(**with_tuples(header["schema"]))
    d, targets = schema.width, schema.targets
    terms = ChosenTerms(arrays["terms"]) if "terms" in arrays else all_terms(d, header["Q"])
    require_shapes(
        arrays,
        {
            **dict.fromkeys(("centre", "gain", "low", "high"), (d,)),
            "terms": (terms.D, d),
            "mix": (d, d),
            "nodes": (d, terms.Q),
            "weights": (2, targets, terms.D),
        },
    )
    uncertain = "root" in arrays
    return Fitted(
        header["learner"],
        schema,
        Basis(terms, arrays["centre"], arrays["gain"], arrays.get("mix"), arrays.get("nodes")),
        arrays["weights"],
        arrays["kept"],
        arrays["low"],
        arrays["high"],
        arrays.get("classes"),
        arrays["E_in"],
        Report(**with_tuples(header["report"])),
        Uncertainty(*(np.asarray(arrays[n]) for n in Uncertainty._fields)) if uncertain else None,
    )
