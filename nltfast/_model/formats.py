"""Models as a JSON header and arrays, for files and pickles alike. See docs/file-formats.md."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.terms import (
    ChosenTerms,
    Product,
    Terms,
    all_terms,
    products_in,
    split_products,
)
from nltfast._losses import LOSSES
from nltfast._model.domain import Domain
from nltfast._model.fitted import Covariance, Fitted, Schema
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


_BASIS, _FITTED = ("centre", "gain", "mix", "nodes"), ("w", "kept", "E_in")


def encode_model(fitted: Fitted) -> Stored:
    basis, terms = fitted.basis, fitted.basis.terms
    header = {
        "learner": fitted.learner,
        "loss": {"name": fitted.loss.name, "options": vars(fitted.loss)},
        "Q": terms.Q,
        "schema": fitted.schema._asdict(),
        "report": dataclasses.asdict(fitted.report),
    }
    arrays = {
        **(_encode_terms(terms.as_listed()) if isinstance(terms, ChosenTerms) else {}),
        **{name: getattr(basis, name) for name in _BASIS},
        **{name: getattr(fitted, name) for name in (*_FITTED, "classes")},
        "transform": basis.transform if isinstance(basis, DoubleDoubleBasis) else None,
        **fitted.domain._asdict(),
        **(fitted.covariance._asdict() if fitted.covariance else {}),
    }
    return header, {name: array for name, array in arrays.items() if array is not None}


def _encode_terms(products: list[Product]) -> dict[str, Array]:
    inputs = np.array([j for product in products for j in product], np.int32)
    return {"term_inputs": inputs, "term_degrees": np.array(list(map(len, products)), np.int32)}


def _from_version_1(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Stored:
    name = {"linreg": "squared", "logreg": "logistic", "pocket": "zero-one"}[header["learner"]]
    options = {"classify": "classes" in arrays} if name == "squared" else {}
    terms = _encode_terms(products_in(arrays["terms"])) if "terms" in arrays else {}
    loss = {"name": name, "options": options}
    # It knows only the ranges of its data, and y's size shows in the weights of its first terms.
    low, high, w = arrays["low"], arrays["high"], arrays["weights"]
    no_relations = np.empty((0, w.shape[-1])), np.empty(0, int), np.empty(0, bool)
    spread = low / 2 + high / 2, high / 2 - low / 2
    domain = Domain(low, high, *spread, np.abs(w[0, :, :3]).sum(axis=1), *no_relations)
    return {**header, "loss": loss}, {**arrays, **terms, **domain._asdict(), "w": w}


def decode_model(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Fitted:
    if header["version"] == 1:
        header, arrays = _from_version_1(header, arrays)
    schema = Schema(**with_tuples(header["schema"]))
    d = schema.width
    terms: Terms = all_terms(d, header["Q"])
    if (inputs := arrays.get("term_inputs")) is not None:
        if not ((inputs >= 0) & (inputs < d)).all():
            raise ValueError("a term has an input that the model lacks")
        terms = ChosenTerms(d, split_products(inputs, arrays["term_degrees"]))
    shapes = {"mix": (d, d), "nodes": (d, terms.Q), "w": (2, schema.targets, terms.D)}
    shapes |= {"transform": (2, terms.D, terms.D), "relations": (len(arrays["aliased"]), terms.D)}
    require_shapes(arrays, {**shapes, **dict.fromkeys(("centre", "gain", "low", "high"), (d,))})
    basis = Basis(terms, arrays["centre"], arrays["gain"], arrays.get("mix"), arrays.get("nodes"))
    if "transform" in arrays:
        basis = DoubleDoubleBasis.of(basis, arrays["transform"])
    covariance = [np.asarray(arrays[name]) for name in Covariance._fields if "root" in arrays]
    return Fitted(
        learner=header["learner"],
        loss=LOSSES[header["loss"]["name"]](**header["loss"]["options"]),
        schema=schema,
        basis=basis,
        domain=Domain(*(arrays[name] for name in Domain._fields)),
        classes=arrays.get("classes"),
        report=Report(**with_tuples(header["report"])),
        covariance=Covariance(*covariance) if covariance else None,
        **{name: arrays[name] for name in _FITTED},
    )
