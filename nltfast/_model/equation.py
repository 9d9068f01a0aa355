"""A model's scores as text that a person can read and a program can evaluate."""

import math

import numpy as np

from nltfast._algebra.feature_basis import FeatureBasis, refuse_monomials
from nltfast._algebra.product_form import ProductForm
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._expr.languages.python import Python
from nltfast._expr.nodes import Expr, node, number
from nltfast._expr.printer import Program
from nltfast._expr.rewriting import tabulated
from nltfast._model.fitted import Fitted
from nltfast._model.trees import DigitsLost, accurate_form, scores, weighted_sum
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import AccuracyWarning, digits_left, warn

_MOST_ROUNDING = 1e-11


def write_equation(fitted: Fitted, raw: bool, steps: bool) -> str:
    maps, basis = fitted.schema.column_maps, fitted.basis
    cells = maps.cells() if maps else [number(*each) for each in enumerate(fitted.schema.inputs)]
    inputs = list(map(tabulated, maps.exprs())) if maps else cells
    is_plain = not isinstance(basis, FeatureBasis) or basis.are_powers
    if raw and not is_plain:
        refuse_monomials()
    lines = None if isinstance(basis, FeatureBasis) else _in_powers(fitted, inputs, raw)
    lines = lines or scores(_form(fitted), inputs, flat=is_plain)
    printer = Python(Program(node("lines", *lines), [cell.data for cell in cells]))
    if steps:
        return printer.steps(numbered=bool(fitted.schema.target_shape), shares=not is_plain)
    return printer.source()


def _form(fitted: Fitted) -> ProductForm:
    try:
        return accurate_form(fitted)
    except DigitsLost as error:
        # An equation is also for reading, so it is not refused.
        warn(str(error), AccuracyWarning)
        return ProductForm.of(fitted.basis, fitted.w)


def _round_frame(fitted: Fitted) -> tuple[Array, Array]:
    """A centre and a scale of few digits that take each fitted range to about [-1, 1]."""
    lows, highs = fitted.domain.low.tolist(), fitted.domain.high.tolist()
    centre, scale = np.zeros(len(lows)), np.ones(len(lows))
    for j, (low, high) in enumerate(zip(lows, highs, strict=True)):
        if not fitted.basis.terms.closed:
            low, high = -max(-low, high), max(-low, high)
        centre[j], radius = low, high / 2 - low / 2
        if radius > 0:
            decimals = 1 - math.floor(math.log10(radius))
            centre[j], scale[j] = round(low + radius, decimals), round(radius, decimals)
    maps = fitted.schema.column_maps
    if maps:
        centre[list(maps.indicators)], scale[list(maps.indicators)] = 0.0, 1.0
    return centre, scale


def _in_powers(fitted: Fitted, inputs: list[Expr], raw: bool) -> list[Expr] | None:
    """The form that is easiest to read. None if that loses digits, and was not asked for."""
    terms = fitted.basis.terms
    centre, scale = _round_frame(fitted)
    w = fitted.monomials(centre, scale)
    typical = fitted.domain.y_size
    if fitted.classes is not None or raw:
        # A classifier's scores can be far above its targets of ±1.
        typical = np.maximum(typical, np.abs(w[: max(terms.count(2), 3)]).sum(axis=0))
    if raw:
        centre, scale = np.zeros(terms.d), np.ones(terms.d)
        w = fitted.monomials(centre, scale)
    if raw or isinstance(terms, AllTerms):
        w[~fitted.kept] = 0.0
    rounding = np.max(EPS * (fitted.term_bounds(centre, scale) @ np.abs(w)) / (typical + 1e-300))
    if not raw and not rounding <= _MOST_ROUNDING:
        return None
    if not rounding <= 1e-9:
        warn(
            f"This equation's terms cancel, so in float64 it gives about {digits_left(rounding)} "
            "correct digits. Leave out raw=True, or use predict.",
            AccuracyWarning,
        )
    variables = [(x - centre[j]) / scale[j] for j, x in enumerate(inputs)]
    return [_polynomial(terms, variables, each) for each in w.T]


def _polynomial(terms: Terms, variables: list[Expr], w: Array) -> Expr:
    listed = [term for term in np.arange(terms.D)[terms.listed] if w[term]]
    powers = [[variables[j] ** k for j, k in terms.factors_of(term)] for term in listed]
    return weighted_sum(list(zip(w[listed].tolist(), powers, strict=True)), flat=True)
