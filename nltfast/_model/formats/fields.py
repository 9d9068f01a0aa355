"""Any named tuple or dataclass as a header and arrays, so that a new field needs no code here."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from nltfast._passes.sample import Rows
from nltfast._passes.subsample import Subsample
from nltfast._sources.reader import Reader
from nltfast._support.archive import Stored
from nltfast._support.arrays import Array, frozen


def encode_fields(record: Any, prefix: str = "", without: Collection[str] = ()) -> Stored:
    """An array is named by its path, as in "domain.low". Training data is always left out."""
    header: dict[str, Any] = {}
    arrays: dict[str, Array] = {}
    for name in _fields_of(record.__class__):
        value = getattr(record, name)
        if name in without:
            continue
        if isinstance(value, Rows | Subsample | Reader):
            header[name] = None
        elif isinstance(value, np.ndarray):
            arrays[prefix + name] = value
        elif _is_record(type(value)):
            header[name], own = encode_fields(value, f"{prefix}{name}.")
            arrays.update(own)
        else:
            header[name] = _plain(value)
    return header, arrays


def decode_fields(
    kind: Any,
    header: Mapping[str, Any],
    arrays: Mapping[str, Array],
    prefix: str = "",
    **given: Any,
) -> Any:
    """A field that is neither stored nor `given` has its default."""
    fields = {}
    for name, inner in _fields_of(kind).items():
        if name in given:
            fields[name] = given[name]
        elif prefix + name in arrays:
            fields[name] = frozen(arrays[prefix + name])
        elif inner and header.get(name) is not None:
            fields[name] = decode_fields(inner, header[name], arrays, f"{prefix}{name}.")
        elif name in header:
            fields[name] = _plain(header[name])
    return kind(**fields)


@functools.cache
def _fields_of(kind: type) -> dict[str, type | None]:
    """With the class of each that is a record itself."""
    return {
        name: next(filter(_is_record, (hint, *typing.get_args(hint))), None)
        for name, hint in inspect.get_annotations(kind).items()
    }


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def _plain(value: Any) -> Any:
    """Python's own numbers, and tuples where JSON gives lists."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def require_shapes(arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    """The kernels trust their tables, so a file's must agree with its header."""
    for name, shape in shapes.items():
        if name in arrays and arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {arrays[name].shape} and not {shape}")
