"""The option `class_weight`, by which each row's weight is multiplied."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._passes.classes import WeighClasses, with_signs
from nltfast._passes.runner import Runner
from nltfast._sources.column_types import level_name
from nltfast._support.arrays import Array
from nltfast._support.errors import non_negative

ClassWeight = str | Mapping[Any, float] | None


def checked_class_weight(given: Any) -> ClassWeight:
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    if not isinstance(given, Mapping):
        raise ValueError(
            f"class_weight must be 'balanced' or a dict from label to weight; got {given!r}."
        )
    weights = {label: non_negative(f"class_weight[{label!r}]", w) for label, w in given.items()}
    unweighted = [label for label, weight in weights.items() if not weight]
    if unweighted:
        raise ValueError(
            f"class_weight[{unweighted[0]!r}] must be above 0. To leave a class out, give its rows "
            "a sample weight of 0."
        )
    return weights


def with_class_weight(runner: Runner, class_weight: ClassWeight) -> Runner:
    """The same data, whose classes have been found, with the rows weighted."""
    classes = runner.spec.classes
    assert classes is not None
    if class_weight is None:
        return runner
    if not isinstance(class_weight, str):
        return with_signs(runner, classes, _in_order(class_weight, classes.tolist()))
    totals = runner.run(WeighClasses(len(classes)))  # Balanced classes get equal shares of them.
    return with_signs(runner, classes, totals.mean() / totals)


def _in_order(weights: Mapping[Any, float], labels: list[Any]) -> Array:
    """Where every class has a weight, any other label is one that these rows happen to lack."""
    if not isinstance(labels[0], str):  # The command line and JSON give every key as text.
        by_name = {level_name(label): label for label in labels}
        weights = {by_name.get(level_name(key), key): weight for key, weight in weights.items()}
    unknown = [label for label in weights if label not in labels]
    if unknown and not all(label in weights for label in labels):
        raise ValueError(
            f"class_weight has the label {unknown[0]!r}, but the classes are {labels}. "
            "Use the same labels."
        )
    return np.array([weights.get(label, 1.0) for label in labels])
