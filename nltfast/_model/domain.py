"""Where a model's data lay, and the check for new rows outside it. See docs/numerics.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.maps.columns import ColumnMaps
from nltfast._model.observed import Evidence, Observed
from nltfast._support.arrays import Array, may_overflow

# The most that a long tail widens the range, as a ratio of the two sides of the mean.
_MOST_SKEW = 5.0
_MOST_NAMED = 8
# Where the sum of the relations stays below this, no row breaks one.
SAFE_PEAK = 0.5


@may_overflow  # A limit may be infinite.
def range_limits(low: Array, high: Array, mean: Array) -> tuple[Array, Array]:
    """A width beyond each end, and more along a long tail. A constant may have been rounded."""
    width = high - low + 1e-6 * np.abs(high) * (high == low)
    sides = np.array([mean - low, high - mean])
    skew = np.minimum(sides / np.maximum(sides[::-1], 1e-300), _MOST_SKEW)
    below, above = np.fmax(width, sides * (skew + skew**2))
    return low - below, high + above


class Findings(NamedTuple):
    """Of some new rows."""

    low: Array
    high: Array
    breaches: Array
    """For each relation, the number of rows that break it."""
    first: Array
    """And the first of them."""

    def union(self, other: "Findings") -> "Findings":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Findings(low, high, self.breaches + other.breaches, np.fmin(self.first, other.first))


class Domain(NamedTuple):
    low: Array
    high: Array
    mean: Array
    deviation: Array
    y_size: Array
    """The largest |y| of each target."""
    relations: Array
    """The (m, D) weights of polynomials that are far below 1 on the data."""
    relation_degrees: Array
    aliased: Array
    """Marks the relations that come from dropped terms."""
    observed: Observed | None = None
    evidence: Evidence | None = None
    """A model has one of these two, unless release 0.1 or 0.2 stored it."""

    @property
    def ranges(self) -> tuple[Array, Array]:
        return self.low, self.high

    @may_overflow
    def excess(self, basis: Basis, X: Array) -> Array:
        """The (m, n) sizes of the relations, less what a row's distance explains."""
        u = (X - self.mean) / np.where(self.deviation > 0, self.deviation, np.inf)
        distance = np.sqrt(1 + np.einsum("ij,ij->i", u, u) / u.shape[1])
        sizes = np.abs(basis.evaluate(X, self.relations))
        return sizes / distance ** self.relation_degrees[:, None]

    def inspect(self, basis: Basis, X: Array, ranges: Array, start: int) -> Findings:
        breaches = np.zeros(len(self.relations))
        first = np.full(len(self.relations), np.inf)
        if len(breaches):
            broken = self.excess(basis, X) > 1
            breaches = broken.sum(axis=1)
            first = np.where(breaches, start + broken.argmax(axis=1), np.inf)
        return Findings(ranges[1], ranges[2], breaches, first)

    @may_overflow
    def warning(
        self, basis: Basis, names: Sequence[str], found: Findings, maps: ColumnMaps | None = None
    ) -> str:
        """Empty where the rows are like the data."""
        lowest, highest = range_limits(self.low, self.high, self.mean)
        farthest = np.where(found.high > highest, found.high, found.low)
        places = [
            self._place(j, farthest[j], names, maps)
            for j in np.flatnonzero((found.low < lowest) | (found.high > highest)).tolist()
            if j in basis.terms.inputs and not (maps and maps.described[j].category)
        ]
        if places:
            more = " and more" if len(places) > _MOST_NAMED else ""
            return (
                "X lies far outside the fitted range, where the model is untested: "
                f"{'; '.join(places[:_MOST_NAMED])}{more}. Check the units and the order of the "
                "columns."
            )
        if not found.breaches.any():
            return ""
        k = np.flatnonzero(found.breaches)[0]
        rows = f"{found.breaches[k]:.0f} row(s), from row {found.first[k]:.0f} on"
        if self.aliased[k]:
            return (
                f"The training data cannot tell what happens at {rows}: some terms were equal on "
                "it, and got weight 0 (see report.dropped), but there they differ. Add such rows "
                "to the data, or drop the terms that you know to have no effect with terms=."
            )
        sizes = np.abs(self.relations[k])
        inputs = basis.terms.subset(np.flatnonzero(sizes >= 0.1 * sizes.max())).inputs
        named = ", ".join(repr(names[j]) for j in inputs) if len(inputs) > 1 else "columns"
        return (
            f"X lies far outside the training data at {rows}, although each column may be within "
            f"its range: {named} moved together there, and here they do not. The model is "
            "untested at such rows."
        )

    def _place(self, j: int, value: float, names: Sequence[str], maps: ColumnMaps | None) -> str:
        """In the column's own units, where its map can be undone."""
        values = [value, float(self.low[j]), float(self.high[j])]
        name, column, texts = names[j], j, [f"{each:.6g}" for each in values]
        if maps:
            column = int(maps.owners[j])
            raw = maps.by_column[column].raw_texts(values)
            if raw and j == maps.inputs_by_column[column].start:
                name, texts = maps.columns[column], raw
        reached, low, high = texts
        return f"{name!r} (column {column}) reaches {reached}, and was fitted on {low} to {high}"
