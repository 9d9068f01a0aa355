"""How a model's terms and basis are stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.terms import ChosenTerms, Terms, all_terms, split_products
from nltfast._features.feature import decode_feature, encode_feature
from nltfast._model.formats.fields import require_shapes
from nltfast._support.archive import Stored
from nltfast._support.arrays import Array


def encode_basis(basis: Basis) -> Stored:
    """Entries for the model's header, and its members."""
    if isinstance(basis, FeatureBasis):
        terms = basis.terms
        tables = {"feature_inputs": np.array(terms.reads, np.int32), "factors": terms.factors}
        return {"Q": terms.Q, "features": encode_feature(terms.features)}, tables
    header, arrays = {"Q": basis.terms.Q}, encode_terms(basis.terms)
    for name in ("centre", "gain", "mix", "nodes", "transform"):
        if getattr(basis, name, None) is not None:
            arrays[name] = getattr(basis, name)
    return header, arrays


def decode_basis(header: Mapping[str, Any], arrays: Mapping[str, Array], d: int) -> Basis:
    if "features" in header:
        features, reads = decode_feature(header["features"]), arrays["feature_inputs"].tolist()
        return FeatureBasis.of(d, features, reads, arrays["factors"])
    terms = decode_terms(d, header["Q"], arrays)
    require_shapes(arrays, {"centre": (d,), "gain": (d,)})
    shapes = {"mix": (d, d), "nodes": (d, terms.Q), "transform": (2, terms.D, terms.D)}
    require_shapes(arrays, shapes)
    basis = Basis(terms, arrays["centre"], arrays["gain"], arrays.get("mix"), arrays.get("nodes"))
    return DoubleDoubleBasis.of(basis, arrays["transform"]) if "transform" in arrays else basis


def encode_terms(terms: Terms) -> dict[str, Array]:
    """Φ_Q needs no list."""
    if not isinstance(terms, ChosenTerms):
        return {}
    products = terms.as_listed()
    inputs = np.array([j for product in products for j in product], np.int32)
    return {"term_inputs": inputs, "term_degrees": np.array(list(map(len, products)), np.int32)}


def decode_terms(d: int, Q: int, arrays: Mapping[str, Array]) -> Terms:
    if "term_inputs" not in arrays:
        return all_terms(d, Q)
    inputs = arrays["term_inputs"]
    if not ((inputs >= 0) & (inputs < d)).all():
        raise ValueError("a term has an input that the model lacks")
    return ChosenTerms(d, split_products(inputs, arrays["term_degrees"]))
