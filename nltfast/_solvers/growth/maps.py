"""The map that growth tries for each input: none, "clip" or "rank"."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nltfast._features.clip import Clip
from nltfast._features.feature import Feature
from nltfast._features.rank import Rank
from nltfast._support.arrays import Array


class Maps(NamedTuple):
    features: tuple[Feature | None, ...]

    @classmethod
    def fit(cls, X: Array, kinds: Sequence[str | None], weight: Array | None = None) -> "Maps":
        """A row of weight 2 counts as two rows."""

        def fit_one(x: Array, kind: str | None) -> Feature | None:
            if kind == "rank":
                return Rank.of(x, np.ones(len(x)) if weight is None else weight)
            return Clip(float(x.min()), float(x.max())) if kind else None

        return cls(tuple(map(fit_one, X.T, kinds)))

    @property
    def kinds(self) -> tuple[str | None, ...]:
        return tuple(each.name if each else None for each in self.features)

    def apply(self, X: Array) -> Array:
        """The mapped rows, in C order: X itself if no input has a map."""
        if not any(self.features):
            return np.ascontiguousarray(X, np.float64)
        U = np.array(X, np.float64, order="C")
        for j, feature in enumerate(self.features):
            if feature:
                U[:, j] = feature.values(U[:, j])[:, 0]
        return U
