"""Models as a JSON header and arrays, for files and pickles alike. See docs/file-formats.md."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.conformal import ResidualQuantiles
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.maps import Maps
from nltfast._algebra.orthonormal import Polynomials
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.recurrence_basis import RecurrenceBasis
from nltfast._algebra.terms import (
    ChosenTerms,
    Product,
    Terms,
    all_terms,
    products_in,
    split_products,
)
from nltfast._design.maps.formats import decode_maps, encode_maps
from nltfast._losses import LOSSES
from nltfast._model.covariance import Covariance
from nltfast._model.deferred import Deferred
from nltfast._model.domain import Domain
from nltfast._model.fit_statistics import FitStatistics
from nltfast._model.fitted import Fitted, Schema
from nltfast._model.report import Report
from nltfast._passes.sample import Rows
from nltfast._support.arrays import Array, frozen

Stored = tuple[dict[str, Any], dict[str, Array]]


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """JSON gives lists for them."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}


def require_shapes(arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    """The kernels trust their tables, so a file's must agree with its header."""
    for name, shape in shapes.items():
        if name in arrays and arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {arrays[name].shape} and not {shape}")


_FITTED = ("w", "kept", "E_in")


def encode_model(fitted: Fitted) -> Stored:
    basis, terms = fitted.basis, fitted.basis.terms
    statistics, statistics_arrays = fitted.statistics.encode() if fitted.statistics else (None, {})
    header = {
        "learner": fitted.learner,
        "loss": {"name": fitted.loss.name, "options": vars(fitted.loss)},
        "Q": terms.Q,
        "schema": fitted.schema.as_header(),
        "maps": encode_maps(fitted.schema.maps),
        "report": dataclasses.asdict(fitted.report),
        "statistics": statistics,
        "deferred": fitted.deferred and [fitted.deferred.alpha, *fitted.deferred.penalty],
    }
    arrays = {
        **_prefixed("rows", fitted.deferred and fitted.deferred.rows),
        **encode_terms(terms),
        **_encode_basis(basis),
        **{name: getattr(fitted, name) for name in (*_FITTED, "classes", "class_weight")},
        **_prefixed("held_out", fitted.residual_quantiles),
        **fitted.domain._asdict(),
        **statistics_arrays,
        **(fitted.covariance._asdict() if fitted.covariance else {}),
    }
    return header, {name: array for name, array in arrays.items() if array is not None}


def _prefixed(prefix: str, part: Any) -> dict[str, Array]:
    return {f"{prefix}_{name}": value for name, value in part._asdict().items()} if part else {}


def _unprefixed(prefix: str, kind: Any, arrays: Mapping[str, Array]) -> Any:
    names = [f"{prefix}_{name}" for name in kind._fields]
    return kind(*(frozen(arrays[name]) for name in names)) if names[0] in arrays else None


def _encode_basis(basis: Basis) -> dict[str, Any]:
    if isinstance(basis, RecurrenceBasis):
        return {**_prefixed("map", basis.maps), **_prefixed("polynomial", basis.polynomials)}
    transform = basis.transform if isinstance(basis, DoubleDoubleBasis) else None
    frame = {name: getattr(basis, name) for name in ("centre", "gain", "mix", "nodes")}
    return {**frame, "transform": transform}


def _decode_basis(terms: Terms, arrays: Mapping[str, Array]) -> Basis:
    d, D = terms.d, terms.D
    by_input = "centre", "gain", "map_kind", "polynomial_centre", "polynomial_gain"
    require_shapes(arrays, dict.fromkeys(by_input, (d,)))
    if polynomials := _unprefixed("polynomial", Polynomials, arrays):
        return RecurrenceBasis.of(terms, _unprefixed("map", Maps, arrays), polynomials)
    require_shapes(arrays, {"mix": (d, d), "nodes": (d, terms.Q), "transform": (2, D, D)})
    basis = Basis(terms, arrays["centre"], arrays["gain"], arrays.get("mix"), arrays.get("nodes"))
    return DoubleDoubleBasis.of(basis, arrays["transform"]) if "transform" in arrays else basis


def encode_terms(terms: Terms) -> dict[str, Array]:
    """Φ_Q needs no list."""
    return _encode_products(terms.as_listed()) if isinstance(terms, ChosenTerms) else {}


def decode_terms(d: int, Q: int, arrays: Mapping[str, Array]) -> Terms:
    if (inputs := arrays.get("term_inputs")) is None:
        return all_terms(d, Q)
    if not ((inputs >= 0) & (inputs < d)).all():
        raise ValueError("a term has an input that the model lacks")
    return ChosenTerms(d, split_products(inputs, arrays["term_degrees"]))


def _encode_products(products: list[Product]) -> dict[str, Array]:
    inputs = np.array([j for product in products for j in product], np.int32)
    return {"term_inputs": inputs, "term_degrees": np.array(list(map(len, products)), np.int32)}


def _from_version_1(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Stored:
    name = {"linreg": "squared", "logreg": "logistic", "pocket": "zero-one"}[header["learner"]]
    options = {"classify": "classes" in arrays} if name == "squared" else {}
    terms = _encode_products(products_in(arrays["terms"])) if "terms" in arrays else {}
    loss = {"name": name, "options": options}
    # It knows only the ranges of its data, and y's size shows in the weights of its first terms.
    low, high, w = arrays["low"], arrays["high"], arrays["weights"]
    no_relations = np.empty((0, w.shape[-1])), np.empty(0, int), np.empty(0, bool)
    spread = low / 2 + high / 2, high / 2 - low / 2
    domain = Domain(low, high, *spread, np.abs(w[0, :, :3]).sum(axis=1), *no_relations)
    return {**header, "loss": loss}, {**arrays, **terms, **domain._asdict(), "w": w}


def decode_model(
    header: Mapping[str, Any], arrays: Mapping[str, Array], function: Any = None
) -> Fitted:
    """`function` is the user's own map, which is not stored."""
    if header["version"] == 1:
        header, arrays = _from_version_1(header, arrays)
    schema = Schema(**with_tuples(header["schema"]))
    schema = schema._replace(maps=decode_maps(header.get("maps"), schema.names, function))
    d = len(schema.inputs) if schema.maps else schema.width
    terms = decode_terms(d, header["Q"], arrays)
    shapes = {"w": (2, schema.targets, terms.D), "relations": (len(arrays["aliased"]), terms.D)}
    require_shapes(arrays, {**shapes, "low": (d,), "high": (d,)})
    if (loss := header["loss"]["name"]) not in LOSSES:
        raise ImportError(f"The model's loss, {loss!r}, is not in this nltfast. Upgrade it.")
    covariance = [np.asarray(arrays[name]) for name in Covariance._fields if "root" in arrays]
    if deferred := header.get("deferred"):
        deferred = Deferred(deferred[0], Penalty(*deferred[1:]), _unprefixed("rows", Rows, arrays))
    if statistics := header.get("statistics"):
        statistics = FitStatistics.decode(statistics, arrays)
    return Fitted(
        statistics=statistics,
        deferred=deferred,
        learner=header["learner"],
        loss=LOSSES[loss](**header["loss"]["options"]),
        schema=schema,
        basis=_decode_basis(terms, arrays),
        residual_quantiles=_unprefixed("held_out", ResidualQuantiles, arrays),
        domain=Domain(*(arrays[name] for name in Domain._fields)),
        classes=arrays.get("classes"),
        class_weight=arrays.get("class_weight"),
        report=Report(**with_tuples(header["report"])),
        covariance=Covariance(*covariance) if covariance else None,
        **{name: arrays[name] for name in _FITTED},
    )
