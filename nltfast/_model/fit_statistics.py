"""What a model keeps of its fit for `describe`, beside the weights and their covariance."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.replicates import pure_error
from nltfast._passes.sample import Rows
from nltfast._support.arrays import Array

COVARIANCES = ("classical", "HC1", "HC3")


class FitStatistics(NamedTuple):
    penalized: bool
    observations: float
    """The total weight of the rows, or with known errors their number."""
    y_mean: Array
    y_variance: Array
    alias_vectors: Array | None = None
    """The (D, dropped) weights of each dropped term less the kept terms that give it."""
    pure_error: Array | None = None
    """For each target, the mean square of y about the mean of the rows with the same inputs."""
    distinct_rows: int | None = None
    known_weight: float | None = None
    """With known errors, the sum of 1/σ² over the rows."""
    sigma: float | None = None
    """The known error, if all rows share it."""
    cov: str = "classical"
    robust_roots: Array | None = None
    """Unless that is classical: the covariance of target t is roots[t] @ roots[t].T."""
    rows: Rows | None = None
    """The data, until `pure_error` has been taken from it. It never leaves the process."""

    def with_pure_error(self) -> "FitStatistics":
        if self.rows is None:
            return self
        error, distinct = pure_error(self.rows)
        if distinct == len(self.rows.X):
            return self._replace(rows=None)
        return self._replace(rows=None, pure_error=error, distinct_rows=distinct)

    def __reduce__(self) -> tuple[Any, ...]:
        return FitStatistics, tuple(self.with_pure_error())

    def encode(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fields = {name: v for name, v in self.with_pure_error()._asdict().items() if v is not None}
        arrays = {name: v for name, v in fields.items() if isinstance(v, np.ndarray)}
        return {name: v for name, v in fields.items() if name not in arrays}, arrays

    @classmethod
    def decode(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> "FitStatistics":
        return cls(**header, **{name: arrays[name] for name in cls._fields if name in arrays})
