"""A model as one SQL expression.

Without a subquery, an expression cannot name a result to use it twice. So terms share their factors
in brackets, and each polynomial is a product over its roots: a recurrence would double each degree.
"""

import collections
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.product_form import leading_and_roots
from nltfast._design.maps.named import Category
from nltfast._model.export import sql_columns
from nltfast._model.export.plan import ExportPlan, Output
from nltfast._model.export.sql_columns import literal, number, plus
from nltfast._model.expression import joined
from nltfast._support.arrays import Array

# SQLite's parser holds 100 open symbols, and each bracket of shared factors takes about ten.
_MOST_BRACKETS = 3
# POWER is an option in SQLite's build, which ordinary degrees should not need.
_MOST_REPEATS = 8
# A subquery is barred from a generated column, so it is used only where the text would otherwise
# have this many characters, and be this many times as long.
_LONG_TEXT, _WORTHWHILE = 100_000, 4
# SQLite's limit on the columns of a subquery.
_MOST_NAMES = 2000


@dataclass(frozen=True)
class Case:
    """1 where a category is in a state: at a level's position, then new, then missing."""

    column: int
    state: int


class Polynomial(NamedTuple):
    input: int
    degree: int


Term = tuple[tuple[Case | Polynomial, ...], float]


def write_sql(plan: ExportPlan) -> str:
    _require_distinct_names(plan.maps.columns)
    prefix = "u"
    while any(re.fullmatch(rf"{prefix}\d+_", name.lower()) for name in plan.maps.columns):
        prefix += "u"
    named = _Writer(plan, prefix)
    text = _result(plan, named.polynomial)
    written_out = len(text) + sum(text.count(name) * len(s) for name, s in named.inputs.items())
    if written_out < max(_LONG_TEXT, _WORTHWHILE * len(text)) or len(named.inputs) > _MOST_NAMES:
        return _result(plan, _Writer(plan).polynomial)
    inputs = ", ".join(f"{source} AS {name}" for name, source in named.inputs.items())
    return f"(SELECT {text} FROM (SELECT {inputs}) AS inputs)"


def _result(plan: ExportPlan, write: Callable[[Array], str]) -> str:
    w = plan.form.w
    if plan.output is Output.LABEL:
        return _label(plan, write)
    if plan.output is Output.PROBABILITY:
        others = (k for k in range(len(w)) if k != plan.chosen)
        odds = [f"+ EXP({write(w[k] - w[plan.chosen])})" for k in others]
        return f"(1e0 / (1e0 + {joined(odds)}))"
    return f"{'EXP' * (plan.output is Output.EXPONENTIAL)}({write(w[0])})"


def _require_distinct_names(names: tuple[str, ...]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (folded := name.encode().lower()) in seen:
            raise ValueError(
                f"SQL takes the columns {seen[folded]!r} and {name!r} for one. Rename either, and "
                "fit again."
            )
        seen[folded] = name


def _label(plan: ExportPlan, write: Callable[[Array], str]) -> str:
    """The first class that no later one beats. The last has a test too, so that NULL stays NULL."""
    w, cases = plan.form.w, []
    for k, label in enumerate(plan.classes[:-1]):
        wins = " AND ".join(f"{write(later - w[k])} <= 0" for later in w[k + 1 :])
        cases.append(f"WHEN {wins} THEN {literal(label)}")
    last = f"WHEN {write(w[-1] - w[-2])} > 0 THEN {literal(plan.classes[-1])}"
    return f"CASE {' '.join(cases)} {last} END"


class _Writer:
    """With a `prefix`, each input goes by a name, and `inputs` has what those stand for."""

    def __init__(self, plan: ExportPlan, prefix: str = "") -> None:
        self._form, self._maps, self._prefix = plan.form, plan.maps, prefix
        self._names = plan.maps.columns
        self.inputs: dict[str, str] = {}
        self._scaled = functools.cache(self._write_scaled)
        self._factor = functools.cache(self._write_factor)
        self._states = functools.cache(self._inputs_by_state)
        self._expanded = list(map(self._expand, plan.form.inputs, plan.form.degrees))

    def polynomial(self, w: Array) -> str:
        terms = collections.defaultdict[tuple[Case | Polynomial, ...], float](float)
        for weight, expanded in zip(w.tolist(), self._expanded, strict=True):
            for factors, multiplier in expanded if weight else ():
                terms[factors] += weight * multiplier
        counts = collections.Counter(itertools.chain.from_iterable(terms))

        def saving(factor: Case | Polynomial) -> tuple[float, tuple[int, ...]]:
            """What is shared saves the most text if it stands outermost."""
            if isinstance(factor, Case):
                return -math.inf, (factor.column,)
            return -counts[factor] * len(self._factor(factor)[1]), factor

        return self._sum([(tuple(sorted(f, key=saving)), v) for f, v in terms.items() if v], 0)

    def _expand(self, inputs: Array, degrees: Array) -> list[Term]:
        """One term of weight 1, as products of cases and of polynomials that lead with 1."""
        choices: list[list[Term]] = []
        by_category = collections.defaultdict(list)
        for factor in map(Polynomial, inputs[degrees > 0].tolist(), degrees[degrees > 0].tolist()):
            column = int(self._maps.owners[factor.input])
            if isinstance(self._maps.by_column[column].map, Category):
                by_category[column].append(factor)
            else:
                choices.append([((factor,), self._factor(factor)[0])])
        choices += [list(self._as_cases(*each)) for each in by_category.items()]
        return [
            (sum((factors for factors, _ in chosen), ()), math.prod(v for _, v in chosen))
            for chosen in itertools.product(*choices)
        ]

    def _inputs_by_state(self, column: int) -> Array:
        own = self._maps.by_column[column]
        inputs = np.empty((own.map.width + 2, own.width))
        own.write(np.array([*range(own.map.width), Category.UNSEEN, np.nan]), True, inputs)
        return inputs

    def _as_cases(self, column: int, factors: list[Polynomial]) -> Iterator[Term]:
        """A function of a category is its usual value, and an excess in a few states."""
        inputs, first = self._states(column), self._maps.inputs_by_column[column].start
        values = np.ones(len(inputs))
        for j, degree in factors:
            u = self._form.scaled(j, 0.0, inputs[:, j - first])
            values *= self._form.polynomials(j, u, degree)[-1]
        distinct, counts = np.unique(values, return_counts=True)
        yield (), (usual := float(distinct[counts.argmax()]))
        for state in np.flatnonzero(values != usual).tolist():
            yield (Case(column, state),), float(values[state] - usual)

    def _sum(self, terms: list[Term], depth: int) -> str:
        pieces, groups, cases = [], collections.defaultdict(list), collections.defaultdict(list)
        for factors, value in terms:
            if factors and isinstance(factors[0], Case):
                cases[factors[0].column].append((factors, value))
            else:
                groups[factors[:1] if depth < _MOST_BRACKETS else factors].append((factors, value))
        for shared, members in groups.items():
            if len(members) == 1:
                [(factors, value)] = members
                product = " * ".join([number(abs(value)), *(self._factor(f)[1] for f in factors)])
                pieces.append(f"{'-' if value < 0 else '+'} {product}")
            else:
                rest = self._sum([(factors[1:], value) for factors, value in members], depth + 1)
                pieces.append(f"+ {self._factor(shared[0])[1]} * ({rest})")
        pieces += [f"+ {self._case(column, own, depth)}" for column, own in cases.items()]
        return joined(pieces or ["+ 0e0"])

    def _case(self, column: int, terms: list[Term], depth: int) -> str:
        name = sql_columns.identifier(self._names[column])
        category = self._maps.by_column[column].map
        assert isinstance(category, Category)
        by_state: list[list[Term]] = [[] for _ in range(category.width + 2)]
        for factors, value in terms:
            assert isinstance(factors[0], Case)
            by_state[factors[0].state].append((factors[1:], value))
        *by_level, new, gap = by_state
        levels = collections.defaultdict(list)
        for position, own in enumerate(by_level):
            levels[self._sum(own, depth + 1)].append(position)
        if_gap = self._sum(gap, depth + 1) if self._maps.missing == "indicate" else "NULL"
        cases = [f"WHEN {sql_columns.is_gap(name, category)} THEN {if_gap}"]
        for text, positions in levels.items():
            cases.append(f"WHEN {sql_columns.is_among(name, category, positions)} THEN {text}")
        return f"CASE {' '.join(cases)} ELSE {self._sum(new, depth + 1)} END"

    def _write_factor(self, factor: Polynomial) -> tuple[float, str]:
        """Its leading coefficient, and the rest of it."""
        j, degree = factor
        u = self._mixed(j)
        if self._prefix:
            self.inputs[f"{self._prefix}{j}_"], u = u, f"{self._prefix}{j}_"
        leading, roots = leading_and_roots(self._form.recurrence[j, :degree])
        if degree > _MOST_REPEATS and not any(roots):
            return leading, f"POWER({u}, {degree})"
        return leading, " * ".join(f"({u}{plus(-root)})" if root else u for root in roots)

    def _mixed(self, j: int) -> str:
        if self._form.mix is None:
            return self._scaled(j)
        row = [(i, value) for i, value in enumerate(self._form.mix[j].tolist()) if value]
        return f"({joined([f'{plus(value)[1:]} * {self._scaled(i)}' for i, value in row])})"

    def _write_scaled(self, j: int) -> str:
        form, maps, owner = self._form, self._maps, int(self._maps.owners[j])
        name, place = self._names[owner], j - maps.inputs_by_column[owner].start
        x = sql_columns.mapped(sql_columns.identifier(name), maps.by_column[owner], place)
        if len((line := form.knots(j))[0]):
            return sql_columns.broken_line(x, line[0].tolist(), line[1].tolist())
        x = f"({x}{plus(-form.centre[j])})" if form.centre[j] else x
        return x if form.gain[j] == 1 else f"({x} * {number(form.gain[j])})"
