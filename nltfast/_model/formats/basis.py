"""How a model's terms and basis are stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.maps import Maps
from nltfast._algebra.orthonormal import Polynomials
from nltfast._algebra.recurrence_basis import RecurrenceBasis
from nltfast._algebra.terms import ChosenTerms, Terms, all_terms, split_products
from nltfast._model.formats.fields import decode_fields, encode_fields, require_shapes
from nltfast._support.archive import Stored
from nltfast._support.arrays import Array


def encode_basis(basis: Basis) -> Stored:
    """Entries for the model's header, and its members."""
    header, arrays = {"Q": basis.terms.Q}, encode_terms(basis.terms)
    if isinstance(basis, RecurrenceBasis):
        arrays |= encode_fields(basis.maps, "map_")[1]
        arrays |= encode_fields(basis.polynomials, "polynomial_")[1]
        return header, arrays
    for name in ("centre", "gain", "mix", "nodes", "transform"):
        if getattr(basis, name, None) is not None:
            arrays[name] = getattr(basis, name)
    return header, arrays


def decode_basis(header: Mapping[str, Any], arrays: Mapping[str, Array], d: int) -> Basis:
    terms = decode_terms(d, header["Q"], arrays)
    by_input = "centre", "gain", "map_kind", "polynomial_centre", "polynomial_gain"
    require_shapes(arrays, dict.fromkeys(by_input, (d,)))
    if "polynomial_centre" in arrays:
        maps = decode_fields(Maps, {}, arrays, "map_")
        return RecurrenceBasis.of(
            terms, maps, decode_fields(Polynomials, {}, arrays, "polynomial_")
        )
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
