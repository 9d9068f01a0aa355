"""All that a model is made of."""

import dataclasses
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import Terms
from nltfast._losses import Loss
from nltfast._model.report import Report
from nltfast._sources.reader import Reader
from nltfast._support.arrays import Array


class Schema(NamedTuple):
    """The columns of the data that a model or a summary was made from."""

    width: int
    names: tuple[str, ...] | None
    target_shape: tuple[int, ...]
    target_names: tuple[str, ...] | None

    @classmethod
    def of(cls, reader: Reader) -> "Schema":
        return cls(reader.width, reader.names, reader.target_shape or (), reader.target_names)

    @property
    def targets(self) -> int:
        return (*self.target_shape, 1)[0]

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{j}" for j in range(self.width))

    def dropped_names(self, terms: Terms, kept: Array) -> tuple[str, ...]:
        inputs = self.inputs
        return tuple(terms.name(term, inputs) for term in np.flatnonzero(~kept).tolist())

    def matched(self, reader: Reader, *, with_target: bool) -> Reader:
        """New data with these features, in this order."""
        reader = reader.select(self.names, with_target=with_target)
        if reader.width != self.width and reader.length != 0:
            hint = " A single row is written [[...]]." if reader.width == 1 else ""
            raise ValueError(
                f"X has {reader.width} column(s), but the model was fitted on {self.width}. "
                f"Pass the same columns, in the same order.{hint}"
            )
        if with_target and reader.targets != self.targets:
            raise ValueError(
                f"y has {reader.targets} column(s), but the model was fitted on "
                f"{self.targets}. Pass the same targets."
            )
        ours, theirs = self.target_names or (), reader.target_names or ()
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise ValueError(
                f"y has the columns {list(theirs)}, but the model's are {list(ours)}. Reorder them."
            )
        return reader


class Covariance(NamedTuple):
    """The weights of target t have the covariance variance[t] · root @ root.T."""

    root: Array
    variance: Array
    freedom: Array
    """The residual degrees of freedom, a scalar."""


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    learner: str
    loss: Loss
    schema: Schema
    basis: Basis
    w: Array
    """A pair of shape (2, targets, D), in the basis."""
    kept: Array
    low: Array
    high: Array
    classes: Array | None
    E_in: Array
    report: Report
    covariance: Covariance | None = None

    def monomials(self, centre: Array, scale: Array) -> Array:
        """The (D, targets) weights of the powers of (x - centre) / scale."""
        w = self.basis.to_monomials_exactly(self.w.transpose(0, 2, 1), centre, scale)
        # What refinement leaves of an exact zero would only clutter the weights.
        sizes = np.abs(w) * self.reach(centre, scale)[:, None]
        w[(sizes < 1e-26 * sizes.max(axis=0)) & (sizes > 0) & np.isfinite(sizes).all()] = 0.0
        return w + 0.0

    def reach(self, centre: Array, scale: Array) -> Array:
        """The largest size of each of those powers on the fitted ranges."""
        return self.basis.terms.values_at(np.maximum(self.high - centre, centre - self.low) / scale)
