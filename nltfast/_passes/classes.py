"""The pass that finds the two classes."""

from dataclasses import dataclass

import numpy as np

from nltfast._passes.job import Job
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class FindLabels(Job[Array]):
    label, cost, takes_csr = "labels", 1, True

    def step(self, block: Block) -> Array:
        y = block.y
        other = y != y[0]
        second = other.argmax()
        third = (other & (y != y[second])).argmax()
        return _distinct(y[[0, second, third]])

    def merge(self, a: Array, b: Array) -> Array:
        return _distinct(np.concatenate([a, b]))


def _distinct(labels: Array) -> Array:
    if labels.dtype.kind in "OT":
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"y mixes text and numbers, as in {labels.tolist()}; use one kind.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biufUS":
        raise ValueError(f"Labels must be numbers, booleans or text; y holds {labels[0]!r}.")
    if len(labels := np.unique(labels)) > 2:
        raise ValueError(
            f"y has three or more classes, among them {labels.tolist()[:3]}, and this learner "
            "needs exactly two. Fit each class against the rest, as nltfast.estimators does."
        )
    return labels.astype(labels.dtype.newbyteorder("="))


def with_classes(runner: Runner) -> Runner:
    """The same data with y as ±1, the larger label being +1."""
    if runner.reader.targets > 1:
        raise ValueError("y has several columns, and a classifier takes one column of labels.")
    classes = runner.with_spec(target="labels").run(FindLabels())
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}; a classifier needs rows of two."
        )
    return runner.with_spec(target="signs", classes=classes)
