"""All that is known of what earlier releases stored. It is converted as plain data."""

from typing import Any

from nltfast._model.migrations import attributes, versions
from nltfast._support.archive import VERSIONS

# For a kind and a version, the step to the next version. Version 0 is a pickle without one.
_STEPS = {
    ("model", 1): versions.model_2,
    ("model", 2): versions.model_3,
    ("groups", 1): versions.groups_2,
    ("summary", 1): versions.summary_2,
    ("sweep", 0): attributes.sweep_1,
    ("description", 0): attributes.description_1,
    ("estimator", 0): attributes.estimator_1,
}


def nested(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """The header, with each array put at the place that its name gives, as in "domain.low"."""
    for name, array in arrays.items():
        *keys, last = name.split(".")
        part: Any = header
        for key in keys:
            part = part[int(key)] if isinstance(part, list) else part.setdefault(key, {})
        part[last] = array
    return header


def upgraded(kind: str, state: Any) -> dict[str, Any]:
    """The fields of today's version."""
    if isinstance(state, tuple):  # A version, a header, arrays, and perhaps the user's function.
        version, header, arrays, *function = state
        state = {**header, **arrays, "version": version}
        if function:
            state["function"] = function[0]
    fields = dict(state)
    version = fields.pop("version", 0)
    if version > VERSIONS[kind]:
        raise ValueError(
            f"This {kind} is in format version {version}, from a newer nltfast. "
            "Upgrade nltfast to read it."
        )
    for step in range(version, VERSIONS[kind]):
        fields = _STEPS[kind, step](fields)
    return fields
