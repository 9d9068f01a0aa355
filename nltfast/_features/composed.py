"""One Feature on the result of another."""

from dataclasses import dataclass, replace

import numpy as np

from nltfast._expr.nodes import Expr
from nltfast._features.feature import Feature, KernelForm
from nltfast._support.arrays import Array


@dataclass(frozen=True)
class Composed(Feature):
    """The functions of `outer`, at function number `place` of `inner`. They keep their names."""

    inner: Feature
    outer: Feature
    place: int = 0

    name = "composed"

    @property
    def width(self) -> int:
        return self.outer.width

    def _inner_values(self, x: Array) -> Array:
        return np.asarray(self.inner.chosen_values(x, np.array([self.place]))[:, 0], float)

    def values(self, x: Array) -> Array:
        return self.outer.values(self._inner_values(x))

    def chosen_values(self, x: Array, chosen: Array) -> Array:
        return self.outer.chosen_values(self._inner_values(x), chosen)

    def slopes(self, x: Array) -> Array:
        return self.chosen_slopes(x, np.arange(self.width))

    def chosen_slopes(self, x: Array, chosen: Array) -> Array:
        inner_slopes = self.inner.chosen_slopes(x, np.array([self.place]))
        return self.outer.chosen_slopes(self._inner_values(x), chosen) * inner_slopes

    def kernel_form(self) -> KernelForm | None:
        form = self.outer.kernel_form()
        if form is None or form.inner:
            return None
        return form._replace(inner=self.inner, place=self.place)

    def only(self, chosen: Array) -> tuple[Feature, Array]:
        outer, numbers = self.outer.only(chosen)
        return replace(self, outer=outer), numbers

    def exprs(self, x: Expr) -> list[Expr]:
        return self.outer.exprs(self.inner.exprs(x)[self.place])

    def inverse(self, values: Array) -> Array | None:
        between = self.outer.inverse(values)
        return None if between is None else self.inner.inverse(between)

    def names(self, variable: str) -> list[str]:
        return self.outer.names(variable)

    def powers(self, variable: str) -> list[tuple[str, int]]:
        return self.outer.powers(variable)

    @property
    def separator(self) -> str:
        return self.outer.separator

    @property
    def are_indicators(self) -> bool:
        return self.outer.are_indicators

    @property
    def remark(self) -> str | None:
        return self.inner.remark or self.outer.remark

    def breaks(self, low: float, high: float) -> Array:
        own = self.inner.breaks(low, high)
        if not self._is_invertible:
            return own
        outer_breaks = self.outer.breaks(*self._inner_values(np.array([low, high])))
        return np.union1d(own, self.inner.inverse(outer_breaks))  # type: ignore[arg-type]

    @property
    def degree(self) -> int | None:
        inner, outer = self.inner.degree, self.outer.degree
        if inner == 0:
            return 0
        if inner is None or outer is None or not self._is_invertible:
            return None
        return inner * outer

    @property
    def _is_invertible(self) -> bool:
        """Only then can the breaks of `outer` be found in x."""
        return self.inner.inverse(np.empty(0)) is not None
