"""All that is known of what earlier releases stored. It is converted as plain data."""

from collections.abc import Callable, Mapping
from typing import Any

from nltfast._model.migrations import models, pickles
from nltfast._support.archive import VERSIONS, State, Stored
from nltfast._support.arrays import Array


def _groups_to_version_2(header: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    """Groups make their models on demand, and with `repeats` those keep their errors."""
    return {**header, "repeats": True, "maps": None}, {**arrays, "missing": 0 * arrays["rows"]}


# For a kind and a version, the step to the next version. It may change its arguments.
_STEPS: dict[tuple[str, int], Callable[[dict[str, Any], dict[str, Array]], Stored]] = {
    ("model", 1): models.to_version_2,
    ("model", 2): models.to_version_3,
    ("groups", 1): _groups_to_version_2,
    ("summary", 1): lambda header, arrays: ({**header, "repeats": False, "maps": None}, arrays),
}
_UNVERSIONED = {
    "sweep": pickles.sweep_state,
    "description": pickles.description_state,
    "estimator": pickles.estimator_state,
}


def upgraded(
    kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> Stored:
    """In today's version."""
    if version > VERSIONS[kind]:
        raise ValueError(
            f"This {kind} is in format version {version}, from a newer nltfast. "
            "Upgrade nltfast to read it."
        )
    stored = dict(header), dict(arrays)
    for step in range(version, VERSIONS[kind]):
        stored = _STEPS[kind, step](*stored)
    return stored


def unpickled(kind: str, state: State | dict[str, Any]) -> Stored:
    """The same, for a kind that was once pickled without a version."""
    return upgraded(kind, *(_UNVERSIONED[kind](state) if isinstance(state, dict) else state))
