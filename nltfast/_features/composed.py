"""Features that are made of another, and keep the names of its functions."""

from dataclasses import dataclass, replace

import numpy as np

from nltfast._expr.nodes import Expr, broken_line
from nltfast._features.feature import Feature, KernelForm
from nltfast._features.rank import Rank
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property


class _Derived(Feature):
    outer: Feature

    @property
    def width(self) -> int:
        return self.outer.width

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        outer, numbers = self.outer.only(chosen)
        return replace(self, outer=outer), numbers  # type: ignore[type-var]

    def names(self, variable: str) -> list[str]:
        return self.outer.names(variable)

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return self.outer.powers(variable)

    @property
    def separator(self) -> str:
        return self.outer.separator


@dataclass(frozen=True)
class Composed(_Derived):
    """The functions of `outer`, at function number `place` of `inner`."""

    inner: Feature
    outer: Feature
    place: int = 0

    name = "composed"

    def _inner_values(self, x: Array) -> Array:
        return np.asarray(self.inner.chosen_values(x, np.array([self.place]))[:, 0], float)

    def values(self, x: Array) -> Array:
        return self.outer.values(self._inner_values(x))

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        return self.outer.chosen_values(self._inner_values(x), chosen)

    def write(self, x: Array, zeros: Array) -> None:
        self.outer.write(self._inner_values(x), zeros)

    def slopes(self, x: Array) -> Array:
        return self.outer.slopes(self._inner_values(x)) * self.inner.slopes(x)[:, [self.place]]

    def exprs(self, x: Expr) -> list[Expr]:
        return self.outer.exprs(self.inner.exprs(x)[self.place])

    def kernel_form(self) -> KernelForm | None:
        form = self.outer.kernel_form()
        if form is None or form.inner:
            return None
        return form._replace(inner=self.inner, place=self.place)

    def inverse(self, values: Array) -> Array | None:
        between = self.outer.inverse(values)
        return None if between is None else self.inner.inverse(between)

    @property
    def are_indicators(self) -> bool:
        return self.outer.are_indicators

    @property
    def remark(self) -> str | None:
        return self.inner.remark or self.outer.remark

    def breaks(self, low: float, high: float) -> Array:
        """Those of `outer` are known only if `inner` can be undone."""
        own = self.inner.breaks(low, high)
        others = self.inner.inverse(self.outer.breaks(*self._inner_values(np.array([low, high]))))
        return own if others is None else np.union1d(own, others)

    @property
    def degree(self) -> int | None:
        inner, outer = self.inner.degree, self.outer.degree
        if inner == 0:
            return 0
        if inner is None or outer is None or self.inner.inverse(np.empty(0)) is None:
            return None
        return inner * outer


@dataclass(frozen=True)
class Interpolated(_Derived):
    """The functions of `outer` at the knots, straight between them, and flat beyond.

    It is for polynomials that hold only at the few values which a variable takes.
    """

    outer: Feature
    knots: tuple[float, ...]

    name = "interpolated"
    degree = 1
    remark = "Straight between their values"

    @cached_property
    def _lines(self) -> list[Rank]:
        heights = self.outer.values(np.array(self.knots)).T.tolist()
        return [Rank(self.knots, tuple(each)) for each in heights]

    def values(self, x: Array) -> Array:
        return np.hstack([line.values(x) for line in self._lines])

    def slopes(self, x: Array) -> Array:
        return np.hstack([line.slopes(x) for line in self._lines])

    def exprs(self, x: Expr) -> list[Expr]:
        return [broken_line(x, line.knots, line.heights) for line in self._lines]

    def breaks(self, low: float, high: float) -> Array:
        return np.array(self.knots)
