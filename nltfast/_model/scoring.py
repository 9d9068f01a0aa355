"""What a model computes for each row."""

import numpy as np

from nltfast import _kernels
from nltfast._model.fitted import Fitted
from nltfast._passes.mapping import RowFunction, missing_rows, require_finite_results
from nltfast._sources.blocks import Block, BlockSpec
from nltfast._sources.reader import Piece
from nltfast._support.arrays import Array
from nltfast._support.errors import ExtrapolationWarning, warn
from nltfast._support.work import tiles


def warn_if_far(fitted: Fitted, low: Array, high: Array) -> None:
    """Far is beyond the fitted range by more than its width, and than float32's rounding."""
    reach = fitted.high - fitted.low + 1e-6 * np.abs(fitted.high) * (fitted.high == fitted.low)
    far = np.flatnonzero((low < fitted.low - reach) | (high > fitted.high + reach))
    places = [
        f"{fitted.schema.inputs[j]!r} (column {j}) reaches "
        f"{high[j] if high[j] > fitted.high[j] + reach[j] else low[j]:.6g}, and was "
        f"fitted on {fitted.low[j]:.6g} to {fitted.high[j]:.6g}"
        for j in far.tolist()
        if j in fitted.basis.terms.inputs
    ]
    if places:
        warn(
            f"X lies far outside the fitted range, where a polynomial means little: "
            f"{'; '.join(places)}. Check the units and the order of the columns.",
            ExtrapolationWarning,
        )


class Values(RowFunction):
    """w·Φ(x)."""

    label, dtype = "predict", np.dtype(np.float64)

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.D, self.shape = fitted, fitted.basis.terms.D, fitted.schema.target_shape
        self.fitted_ranges = fitted.low, fitted.high

    def review(self, low: Array, high: Array) -> None:
        warn_if_far(self.fitted, low, high)

    def fill(self, spec: BlockSpec, piece: Piece, start: int, out: Array, first: int) -> Block:
        X, basis = spec.numbers(piece.X, "X", start), self.fitted.basis
        rows, ranges = out[first : first + len(X)], np.empty((3, X.shape[1]))
        in_place = rows[None] if rows.ndim == 1 and rows.dtype == float else None
        tables = basis.coordinates, basis.program, self.fitted.w[0]
        values = _kernels.evaluate(X, *tables, in_place, ranges).T
        block = spec.block(Piece(X), start, ranges)
        assert block is not None
        results = self.compute(block, _checked(block, values))
        if in_place is None or results is not values:
            rows[...] = results.reshape(rows.shape)
        return block

    def compute(self, block: Block, values: Array) -> Array:
        """The results, given the (rows, targets) values."""
        return values


def _checked(block: Block, results: Array) -> Array:
    if not np.isfinite(results.sum()):
        require_finite_results(block, results)
    results[missing_rows(block)] = np.nan
    return results


class Means(Values):
    def compute(self, block: Block, values: Array) -> Array:
        return self.fitted.loss.inverse_link(values)


class PredictedLabels(Values):
    """Where rows may be missing, numbers become floats with NaN, and other labels take None."""

    def __init__(self, fitted: Fitted, may_be_missing: bool) -> None:
        super().__init__(fitted)
        assert fitted.classes is not None
        self._choices = fitted.classes
        if may_be_missing and fitted.classes.dtype.kind in "iuf":
            self._choices = np.array([*fitted.classes, np.nan], float)
        elif may_be_missing:
            self._choices = np.array([*fitted.classes.tolist(), None], object)
        self.dtype = self._choices.dtype

    def compute(self, block: Block, values: Array) -> Array:
        choice = (values > 0).view(np.uint8)
        choice[missing_rows(block)] = 2
        return self._choices.take(choice)


class Probabilities(Values):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self.shape = (2,)

    def compute(self, block: Block, values: Array) -> Array:
        return self.fitted.loss.inverse_link(values * [-1.0, 1.0])


class Gradients(Values):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self.shape = (*self.shape, fitted.basis.terms.d)

    def compute(self, block: Block, values: Array) -> Array:
        basis = self.fitted.basis
        slopes = [
            _kernels.differentiate(block.X, basis.coordinates, basis.tree, w)
            for w in self.fitted.w[0]
        ]
        return _checked(block, np.stack(slopes, axis=1))


class Intervals(Values):
    """The lower and the upper end, along the last axis."""

    def __init__(self, fitted: Fitted, level: float) -> None:
        from scipy.special import stdtrit

        super().__init__(fitted)
        assert fitted.covariance is not None
        self._root, variance, freedom = fitted.covariance
        self._margin = -stdtrit(freedom, (1 - level) / 2) * np.sqrt(variance)
        self.shape = (*self.shape, 2)

    @property
    def cost(self) -> int:
        return self._root.size

    def compute(self, block: Block, values: Array) -> Array:
        leverages = np.empty(len(block.X))
        for part in tiles(len(block.X), self.D, self.cost):
            coordinates = self.fitted.basis.expand(block.X[part]) @ self._root
            leverages[part] = np.einsum("ij,ij->i", coordinates, coordinates)
        half = np.sqrt(1 + leverages)[:, None] * self._margin
        return _checked(block, np.stack([values - half, values + half], axis=-1))


def predictions(fitted: Fitted, may_be_missing: bool) -> Values:
    return Means(fitted) if fitted.classes is None else PredictedLabels(fitted, may_be_missing)
