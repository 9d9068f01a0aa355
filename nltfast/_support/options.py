"""Options as the fields of a dataclass, each with its default and its check."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any


def option(default: Any, check: Callable[..., Any], *limits: Any) -> Any:
    """A field whose given value is replaced by check(its name, that value, *limits)."""
    return dataclasses.field(default=default, metadata={"check": (check, *limits)})


def optional(check: Callable[..., Any]) -> Callable[..., Any]:
    """The same check, which lets None through."""
    return lambda name, value, *limits: None if value is None else check(name, value, *limits)


def flag(default: bool) -> Any:
    return option(default, lambda _, value: bool(value))


@functools.cache
def option_names(kind: Any) -> tuple[str, ...]:
    if any(isinstance(value, dataclasses.Field) for value in vars(kind).values()):
        raise TypeError(f"{kind.__name__} has options, so it needs the dataclass decorator.")
    return tuple(field.name for field in dataclasses.fields(kind))


def configured(kind: Any, given: Mapping[str, Any]) -> Any:
    """An instance with those of the given options that are its own."""
    own = {}
    for field in dataclasses.fields(kind):
        if field.name in given:
            check, *limits = field.metadata.get("check", [lambda _, value: value])
            own[field.name] = check(field.name, given[field.name], *limits)
    return kind(**own)
