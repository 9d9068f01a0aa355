"""How a model is stored. A field of `Fitted`, or of a part of it, is stored under its own name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from nltfast._algebra.conformal import HeldOutErrors
from nltfast._design.maps.formats import decode_maps, encode_maps
from nltfast._design.maps.function import FunctionMaps
from nltfast._losses import LOSSES, Loss
from nltfast._model.background import Background
from nltfast._model.fitted import Fitted, Schema
from nltfast._model.formats.basis import decode_basis, encode_basis
from nltfast._model.formats.fields import decode_fields, encode_fields, require_shapes
from nltfast._model.migrations import upgraded
from nltfast._support.archive import VERSIONS, State, Stored
from nltfast._support.arrays import Array


def encode_model(fitted: Fitted) -> Stored:
    statistics = fitted.statistics.with_pure_error()
    fitted = Background(fitted).stored(dataclasses.replace(fitted, statistics=statistics))
    maps = fitted.schema.maps
    if isinstance(maps, FunctionMaps):
        maps = maps.without_training_rows()
    header, arrays = encode_fields(fitted, without=("loss", "schema", "basis", "held_out_errors"))
    header["loss"] = encode_loss(fitted.loss)
    header["schema"] = encode_schema(fitted.schema)
    header["maps"] = encode_maps(maps)
    basis_header, basis_arrays = encode_basis(fitted.basis)
    header["held_out_errors"] = []
    for target, errors in enumerate(fitted.held_out_errors or ()):
        own_header, own_arrays = _encode_errors(errors, f"held_out_errors.{target}.")
        header["held_out_errors"].append(own_header)
        arrays |= own_arrays
    return header | basis_header, arrays | basis_arrays


def decode_model(
    version: int, header: Mapping[str, Any], arrays: Mapping[str, Array], function: Any = None
) -> Fitted:
    """`function` is the user's own map, which only a pickle holds."""
    header, arrays = upgraded("model", version, header, arrays)
    schema = decode_schema(header["schema"])
    schema = schema._replace(maps=decode_maps(header["maps"], schema.names, function))
    d = len(schema.inputs) if schema.maps else schema.width
    basis = decode_basis(header, arrays, d)
    shapes = {
        "w": (2, schema.targets, basis.terms.D),
        "domain.relations": (len(arrays["domain.aliased"]), basis.terms.D),
        "domain.low": (d,),
        "domain.high": (d,),
    }
    require_shapes(arrays, shapes)
    loss = decode_loss(header["loss"])
    errors = tuple(
        _decode_errors(own, arrays, f"held_out_errors.{target}.", d)
        for target, own in enumerate(header["held_out_errors"])
    )
    parts: dict[str, Any] = {
        "loss": loss,
        "schema": schema,
        "basis": basis,
        "held_out_errors": errors,
    }
    return decode_fields(Fitted, header, arrays, **parts)


def _encode_errors(errors: HeldOutErrors, prefix: str) -> Stored:
    header, arrays = encode_fields(errors, prefix, without=("basis",))
    basis_header, basis_arrays = encode_basis(errors.basis) if errors.basis else ({}, {})
    return header | basis_header, arrays | {prefix + name: v for name, v in basis_arrays.items()}


def _decode_errors(
    header: Mapping[str, Any], arrays: Mapping[str, Array], prefix: str, d: int
) -> HeldOutErrors:
    own = {name.removeprefix(prefix): v for name, v in arrays.items() if name.startswith(prefix)}
    basis = decode_basis(header, own, d + 1) if "features" in header else None
    return decode_fields(HeldOutErrors, header, own, basis=basis)


def model_state(fitted: Fitted) -> State:
    """What a pickle holds: the arguments of `decode_model`."""
    function = getattr(fitted.schema.maps, "function", None)
    return VERSIONS["model"], *encode_model(fitted), function


def encode_schema(schema: Schema) -> dict[str, Any]:
    """Without the maps, which have an entry of their own."""
    return encode_fields(schema, without=("maps",))[0]


def decode_schema(stored: Mapping[str, Any]) -> Schema:
    return decode_fields(Schema, stored, {})


def encode_loss(loss: Loss) -> dict[str, Any]:
    return {"name": loss.name, "options": vars(loss)}


def decode_loss(stored: Mapping[str, Any]) -> Loss:
    name = stored["name"]
    if name not in LOSSES:
        raise ImportError(f"The model's loss, {name!r}, is not in this nltfast. Upgrade it.")
    return LOSSES[name](**stored["options"])
