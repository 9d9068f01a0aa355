"""A model's scores as expressions, which its equation and its exports print."""

from collections.abc import Sequence

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._expr.nodes import Expr, number, rewritten, total
from nltfast._expr.rewriting import Term, factored, simpler, tabulated, weighted
from nltfast._expr.values import evaluate
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import EPS, Array

# Of the largest y: for a bound on the rounding, and for a measured difference from `predict`.
_MOST_ROUNDING, _MOST_DIFFERENCE = 1e-10, 1e-7


class DigitsLost(ValueError):
    """No expression in float64 gives the model's predictions."""

    def __init__(self, error: float) -> None:
        super().__init__(
            f"This model's terms cancel so far that, written out for float64, it could be wrong "
            f"by {error:.0e} of the size of y. Fit with a lower Q, with centred columns, or with "
            'a map such as "rank" or "log" for a column that has values far from the rest.'
        )


def scores(form: ProductForm, inputs: Sequence[Expr], flat: bool = False) -> list[Expr]:
    """One for each target. Unless `flat`, terms share their factors."""
    functions = list(map(tabulated, form.exprs(inputs)))
    products = [[functions[k] for k in row if k >= 0] for row in form.factors.tolist()]
    return [weighted_sum(list(zip(w, products, strict=True)), flat) for w in form.w.tolist()]


def weighted_sum(terms: Sequence[Term], flat: bool) -> Expr:
    terms = [term for term in terms if term[0]]
    return tabulated(total(weighted(*term) for term in terms) if flat else factored(terms))


def accurate_form(fitted: Fitted) -> ProductForm:
    """A form whose expression agrees with `predict`, or else DigitsLost."""
    form, (low, high) = ProductForm.of(fitted.basis, fitted.w), fitted.domain[:2]
    if isinstance(fitted.basis, DoubleDoubleBasis):
        forms = form, ProductForm.in_powers(fitted.basis, fitted.w, low, high)
        errors = [EPS * np.max(f.term_sizes(low, high) / fitted.domain.y_size) for f in forms]
        if not min(errors) <= _MOST_ROUNDING:
            raise DigitsLost(min(errors))
        return forms[int(np.argmin(errors))]
    if isinstance(fitted.basis, FeatureBasis):
        _compare_at_ends(fitted, form)
    return form


def _compare_at_ends(fitted: Fitted, form: ProductForm) -> None:
    """An orthonormal polynomial has a root within rounding of a value far from the others."""
    low, high, mean = fitted.domain[:3]
    inputs = [number(j, "") for j in range(len(low))]
    at_risk = np.unique(form.owners[[x.op == "polynomial" for x in form.exprs(inputs)]])
    if not len(at_risk):
        return
    is_moved = at_risk[:, None] == np.arange(len(low))
    X = np.vstack([np.where(is_moved, end, rest) for end in (low, high) for rest in (low, mean)])
    expected: Array = fitted.basis.evaluate(X, fitted.w[0])
    by_roots = [rewritten(x, _by_roots) for x in scores(form, inputs, flat=True)]
    found = np.array([evaluate(x, list(X.T)) for x in by_roots])
    sizes = np.abs(expected) + fitted.domain.y_size[:, None] + 1e-300
    error = np.max(np.abs(found - expected) / sizes)
    if not error <= _MOST_DIFFERENCE:
        raise DigitsLost(error)


def _by_roots(x: Expr) -> Expr:
    return simpler(x) if x.op == "polynomial" else x
