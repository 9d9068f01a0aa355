"""A model as one C99 function. Its terms are tables, which compile at once at any size."""

import json
import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nltfast._design.maps.columns import Column
from nltfast._design.maps.named import Category, Cycle, Log, Rank
from nltfast._model.export.plan import ExportPlan, Output
from nltfast._model.expression import signed
from nltfast._support.arrays import Array

_BROKEN_LINE = """\
/* Linear between the points, and flat beyond them. */
static double broken_line(double x, int count, const double points[][2])
{
    int k = 1;
    if (isnan(x)) return x;
    if (x <= points[0][0]) return points[0][1];
    while (k < count && x >= points[k][0]) k++;
    if (k == count) return points[k - 1][1];
    return points[k - 1][1] + (x - points[k - 1][0])
        * ((points[k][1] - points[k - 1][1]) / (points[k][0] - points[k - 1][0]));
}
"""
_SUM = """\
for (i = 0; i < {terms}; i++) {{
    double product = 1.0;
    for (k = 0; k < {width}; k++) product *= p[factors[i][k]];
    for (k = 0; k < {scores}; k++) score[k] += weights[i][k] * product;
}}"""


def write_c(plan: ExportPlan) -> str:
    body = textwrap.indent("\n".join((function := _Function(plan)).lines()), "    ")
    parts = [_comment(plan), "#include <math.h>\n", *[_BROKEN_LINE] * bool(function.broken_lines)]
    return "\n".join([*parts, f"double predict(const double *x)\n{{\n{body}\n}}\n"])


def _quoted(name: Any) -> str:
    """As JSON, with nothing left that could open or close a comment, or form a trigraph."""
    return re.sub(r"\*|\?(?=\?)", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(str(name)))


def _comment(plan: ExportPlan) -> str:
    lines = ["A polynomial model, exported by nltfast. x holds one row:", ""]
    for j, (name, column) in enumerate(zip(plan.maps.columns, plan.maps.by_column, strict=True)):
        lines.append(f"  x[{j}]  {_quoted(name)}")
        if isinstance(column.map, Category):
            lines[-1] += ", as the number of its level. Any other number is a new level."
            lines += [f"          {k}  {_quoted(each)}" for k, each in enumerate(column.map.levels)]
        elif column.dated:
            lines[-1] += ", in seconds: for a date, since 1970-01-01 00:00 UTC."
    fills = plan.maps.missing == "indicate"
    lines += ["", f"A missing value is NAN, and {'is filled in' if fills else 'gives NAN'}."]
    if plan.output is Output.PROBABILITY:
        lines.append(f"It returns the probability of {_quoted(plan.classes[plan.chosen])}.")
    elif plan.output is Output.LABEL and _labels(plan) != plan.classes:
        lines.append("It returns the number of the predicted class:")
        lines += [f"  {k}  {_quoted(label)}" for k, label in enumerate(plan.classes)]
    return "\n".join(["/*", *(f" * {line}".rstrip() for line in lines), " */"])


def _labels(plan: ExportPlan) -> list[float]:
    """The labels themselves, if a double can hold them."""
    exact = all(isinstance(each, int | float) and float(each) == each for each in plan.classes)
    return list(map(float, plan.classes if exact else range(len(plan.classes))))


def _table(kind: str, name: str, rows: Array) -> Iterator[str]:
    yield f"static const {kind} {name}[{len(rows)}][{rows.shape[1]}] = {{"
    cells = [f"{{{', '.join(map(repr, row))}}}," for row in rows.tolist()]
    in_a_line = max(1, 92 // (1 + max(map(len, cells))))
    yield from (
        "    " + " ".join(cells[i : i + in_a_line]) for i in range(0, len(cells), in_a_line)
    )
    yield "};"


def _sum(pieces: Iterable[tuple[float, list[str]]]) -> str:
    return " ".join(signed(*each) for each in pieces if each[0]).removeprefix("+ ") or "0.0"


class _Function:
    def __init__(self, plan: ExportPlan) -> None:
        self._plan, self._form = plan, plan.form
        self.broken_lines: list[Array] = []

    def lines(self) -> list[str]:
        form, top = self._form, self._form.top_degrees()
        before = np.cumsum(top) - top
        factors = np.where(form.degrees > 0, before[form.inputs] + form.degrees, 0)
        steps = [*self._inputs(np.flatnonzero(top)), "p[0] = 1.0;"]
        for j in np.flatnonzero(top).tolist():
            p = [[], *([f"p[{before[j] + k + 1}]"] for k in range(top[j]))]
            for k, (A, B, C) in enumerate(form.recurrence[j, : top[j]].tolist()):
                root = f"(u[{j}] {signed(B / A, [])})" if B else f"u[{j}]"
                product = " * ".join([repr(A)] * (A != 1) + [root, *p[k]])
                steps.append(
                    f"{p[k + 1][0]} = {product}{f' {signed(-C, p[k - 1])}' * bool(k and C)};"
                )
        return [
            "/* Each term is a weight times a product of entries of p. */",
            *_table("int", "factors", factors),
            *_table("double", "weights", form.w.T),
            *(
                s
                for k, each in enumerate(self.broken_lines)
                for s in _table("double", f"line{k}", each)
            ),
            "/* u holds the inputs, centred and scaled, and p their polynomials. */",
            f"double {f'u[{len(top)}], ' * bool(top.any())}p[{top.sum() + 1}];",
            f"double score[{len(form.w)}] = {{0.0}};",
            "int i, k;",
            "",
            *([] if top.any() else ["(void) x;"]),
            *steps,
            _SUM.format(terms=len(factors), width=factors.shape[1], scores=len(form.w)),
            *self._result(),
        ]

    def _inputs(self, used: Array) -> Iterator[str]:
        form, maps = self._form, self._plan.maps
        needed = used if form.mix is None else np.flatnonzero(form.mix[used].any(axis=0))
        for j in needed.tolist():
            owner = int(maps.owners[j])
            place = j - maps.inputs_by_column[owner].start
            value = self._mapped(maps.by_column[owner], f"x[{owner}]", place)
            if len(form.knots(j)[0]):
                yield f"u[{j}] = {self._broken_line(value, *form.knots(j))};"
            else:
                centre, gain = float(form.centre[j]), float(form.gain[j])
                value = f"({value} {signed(-centre, [])})" if centre else value
                yield f"u[{j}] = {value}{f' * {gain!r}' * (gain != 1)};"
        # Downwards, since each mixes only those before it.
        if form.mix is not None:
            for j in reversed(used.tolist()):
                row = enumerate(form.mix[j].tolist())
                yield f"u[{j}] = {_sum((value, [f'u[{i}]']) for i, value in row)};"

    def _mapped(self, column: Column, x: str, place: int) -> str:
        own, fills = column.map, self._plan.maps.missing == "indicate"
        if place == own.width:
            return f"(isnan({x}) ? 1.0 : 0.0)"
        if isinstance(own, Category):
            known, new = f"{x} >= 0 && {x} < {own.width} && {x} == (int) {x}", 1 / own.width
            gap = "0.0" if column.flagged else repr(new) if fills else "NAN"
            return f"(isnan({x}) ? {gap} : {known} ? {x} == {place} : {new!r})"
        if fills:
            x = f"(isnan({x}) ? {column.mean!r} : {x})"
        if isinstance(own, Rank):
            return self._broken_line(x, own.knots, own.heights)
        if isinstance(own, Cycle):
            return f"{('sin', 'cos')[place]}({math.tau / own.period!r} * fmod({x}, {own.period!r}))"
        return f"({x} > 0 ? log({x}) : NAN)" if isinstance(own, Log) else x

    def _broken_line(self, x: str, knots: Any, values: Any) -> str:
        self.broken_lines.append(np.column_stack([knots, values]))
        return f"broken_line({x}, {len(knots)}, line{len(self.broken_lines) - 1})"

    def _result(self) -> list[str]:
        plan, count = self._plan, len(self._form.w)
        if plan.output is Output.LABEL:
            return [
                f"static const double labels[] = {{{', '.join(map(repr, _labels(plan)))}}};",
                f"for (i = 0, k = 1; k < {count}; k++) if (score[k] > score[i]) i = k;",
                "return isnan(score[i]) ? NAN : labels[i];",
            ]
        if plan.output is Output.PROBABILITY:
            return [
                "double odds = 0.0;",
                f"for (k = 0; k < {count}; k++) odds += exp(score[k] - score[{plan.chosen}]);",
                "return 1.0 / odds;",
            ]
        return [
            "return exp(score[0]);" if plan.output is Output.EXPONENTIAL else "return score[0];"
        ]
