"""A model's scores as expressions, which its equation and its exports print."""

from collections.abc import Sequence

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._expr.nodes import Expr, number, rewritten
from nltfast._expr.rewriting import simpler, tabulated, weighted_sum
from nltfast._expr.values import evaluate
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import EPS, Array

# Of the scores' size: for a bound on the rounding, and for a measured difference from `predict`.
_MOST_ROUNDING, _MOST_DIFFERENCE = 1e-10, 1e-7


class DigitsLost(ValueError):
    """No expression in float64 gives the model's predictions."""

    def __init__(self, error: float) -> None:
        super().__init__(
            f"This model's terms cancel so far that, written out for float64, it could be wrong "
            f"by {error:.0e} of the size of y. Fit with a lower Q, with centred columns, or with "
            'a map such as "rank" or "log" for a column that has values far from the rest.'
        )


def scores(form: ProductForm, inputs: Sequence[Expr], flat: bool) -> list[Expr]:
    """One for each target. Unless `flat`, terms share their factors."""
    functions = list(map(tabulated, form.exprs(inputs)))
    products = [[functions[k] for k in row if k >= 0] for row in form.terms.factors.tolist()]
    return [weighted_sum(list(zip(w, products, strict=True)), flat) for w in form.w.tolist()]


def usual_size(fitted: Fitted) -> Array:
    """What each score's rounding is small against: the largest y, unless a few dwarf the rest."""
    low, high = fitted.domain.ranges
    mean = fitted.domain.mean
    # Most values of a long-tailed input lie at the end that is nearer to its mean.
    crowded = np.where(mean - low < high - mean, low, high)
    there = np.abs(fitted.basis.evaluate(crowded[None], fitted.w[0])[:, 0])
    return np.clip(1e3 * there, 1e-3 * fitted.domain.y_size, fitted.domain.y_size) + 1e-300


def accurate_form(fitted: Fitted) -> ProductForm:
    """A form whose expression agrees with `predict`, or else DigitsLost."""
    form = ProductForm.of(fitted.basis, fitted.w)
    low, high = fitted.domain.ranges
    if isinstance(fitted.basis, DoubleDoubleBasis):
        forms = form, ProductForm.in_powers(fitted.basis, fitted.w, low, high)
        errors = [EPS * np.max(f.term_sizes(low, high) / usual_size(fitted)) for f in forms]
        if not min(errors) <= _MOST_ROUNDING:
            raise DigitsLost(min(errors))
        return forms[int(np.argmin(errors))]
    if fitted.is_grown:
        _compare_at_ends(fitted, form)
    return form


def _compare_at_ends(fitted: Fitted, form: ProductForm) -> None:
    """An orthonormal polynomial has a root within rounding of a value far from the others."""
    low, high = fitted.domain.ranges
    mean = fitted.domain.mean
    inputs = [number(j, "") for j in range(len(low))]
    at_risk = np.unique(form.terms.input_of[[x.op == "polynomial" for x in form.exprs(inputs)]])
    if not len(at_risk):
        return
    maps = fitted.schema.column_maps
    if maps:  # The mean of a category's codes is no level.
        mean = np.where([own.category is not None for own in maps.described], low, mean)
    is_moved = at_risk[:, None] == np.arange(len(low))
    X = np.vstack([np.where(is_moved, end, rest) for end in (low, high) for rest in (low, mean)])
    expected: Array = fitted.basis.evaluate(X, fitted.w[0])
    by_roots = [rewritten(x, _by_roots) for x in scores(form, inputs, flat=False)]
    found = np.array([evaluate(x, list(X.T)) for x in by_roots])
    sizes = np.abs(expected) + usual_size(fitted)[:, None]
    error = np.max(np.abs(found - expected) / sizes)
    if not error <= _MOST_DIFFERENCE:
        raise DigitsLost(error)


def _by_roots(x: Expr) -> Expr:
    return simpler(x) if x.op == "polynomial" else x
