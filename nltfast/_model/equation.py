"""A model's polynomial as an expression that a person can read and a program can evaluate."""

import math
import re

import numpy as np

from nltfast._algebra.recurrence_basis import RecurrenceBasis, refuse_monomials
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._model.expression import affine, joined, signed
from nltfast._model.fitted import Fitted
from nltfast._model.input_expressions import input_expressions
from nltfast._model.sparse_equation import SparseEquation
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import AccuracyWarning, digits_left, warn


def round_frame(fitted: Fitted) -> tuple[Array, Array]:
    """A centre and a scale of few digits that take each fitted range to about [-1, 1]."""
    centre, scale = np.zeros(len(fitted.domain.low)), np.ones(len(fitted.domain.low))
    for j, (low, high) in enumerate(
        zip(fitted.domain.low.tolist(), fitted.domain.high.tolist(), strict=True)
    ):
        if not fitted.basis.terms.closed:
            low, high = -max(-low, high), max(-low, high)
        centre[j] = low
        if (radius := high / 2 - low / 2) > 0:
            decimals = 1 - math.floor(math.log10(radius))
            centre[j], scale[j] = round(low + radius, decimals), round(radius, decimals)
    if maps := fitted.schema.column_maps:
        centre[list(maps.indicators)], scale[list(maps.indicators)] = 0.0, 1.0
    return centre, scale


def write_steps(fitted: Fitted, raw: bool) -> str:
    """Our own names get underscores in front until they differ from every column's."""
    inputs, prefix = (*fitted.schema.columns, *fitted.schema.inputs), ""
    while any(re.fullmatch(rf"{prefix}(u\d+|P\d+_\d+|score\d*)", name) for name in inputs):
        prefix += "_"
    if isinstance(basis := fitted.basis, RecurrenceBasis) and not (raw or basis.are_powers):
        lines, sums = SparseEquation(basis, input_expressions(fitted.schema)).steps(
            fitted.w[0], prefix
        )
    else:
        lines, sums = [], write_equation(fitted, raw).split("\n")
    numbers = range(len(sums)) if fitted.schema.target_shape else [""]
    return "\n".join(
        lines + [f"{prefix}score{t} = {s}" for t, s in zip(numbers, sums, strict=False)]
    )


def write_equation(fitted: Fitted, raw: bool) -> str:
    terms, names = fitted.basis.terms, input_expressions(fitted.schema)
    if isinstance(fitted.basis, RecurrenceBasis):
        if raw and not fitted.basis.are_powers:
            refuse_monomials()
        return "\n".join(map(SparseEquation(fitted.basis, names).write, fitted.w[0]))
    centre, scale = round_frame(fitted)
    w = fitted.monomials(centre, scale)
    # The size of the values. A classifier's scores can be far above its targets of ±1.
    typical = np.maximum(fitted.domain.y_size, np.abs(w[: max(terms.count(2), 3)]).sum(axis=0))
    if raw:
        centre, scale = np.zeros(terms.d), np.ones(terms.d)
        w = fitted.monomials(centre, scale)
    if raw or isinstance(terms, AllTerms):
        w[~fitted.kept] = 0.0
    rounding = np.max(EPS * (fitted.term_bounds(centre, scale) @ np.abs(w)) / (typical + 1e-300))
    if not rounding <= 1e-9:
        digits = digits_left(rounding)
        warn(
            f"This equation's terms cancel, so in float64 it gives about {digits} correct digits. "
            + ("Leave out raw=True, or use predict." if raw else "Use predict, or a lower Q."),
            AccuracyWarning,
        )
    variables = list(map(affine, names, centre.tolist(), scale.tolist()))
    return "\n".join(_sum(terms, variables, each) for each in w.T)


def _sum(terms: Terms, variables: list[str], w: Array) -> str:
    pieces = []
    for term in np.arange(terms.D)[terms.listed]:
        if value := float(w[term]):
            powers = [variables[j] + f"**{k}" * (k > 1) for j, k in terms.factors_of(term)]
            pieces.append(signed(value, powers))
    return joined(pieces)
