"""One SQL expression over a table's columns."""

import collections
import contextlib
import math
from typing import ClassVar

from nltfast._expr.dialects import DIALECTS
from nltfast._expr.nodes import Expr
from nltfast._expr.printer import (
    Definition,
    Printer,
    Program,
    TooLong,
    nesting,
    require_distinct_names,
)
from nltfast._expr.rewriting import simpler, table_values
from nltfast._expr.sql_cells import CellReader, number

# SQLite's parser holds 100 open symbols, and a bracket or a CASE takes up to six.
_MOST_NESTING = 16
# PostgreSQL allows a subquery 1,664 columns.
_MOST_NAMES = 1000
# DuckDB copies the operand of a CASE for each WHEN, so among more levels it should be a name.
_FEW_LEVELS = 30
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""


class SQL(Printer):
    language = "sql"
    dialects = tuple(name for name in DIALECTS if name)
    forms: ClassVar = {
        **{op: f"{op.upper()}({{}})" for op in ("abs", "exp", "ln", "sin", "cos", "floor")},
        "pow": "POWER({}, {})",
        "nan": "NULL",
        "==": "=",
        "and": "AND",
    }

    def __init__(self, program: Program, dialect: str | None = None) -> None:
        super().__init__(program)
        self._dialect = DIALECTS[dialect]
        require_distinct_names(program.cells, "SQL", self._dialect.ignores_case)

    def source(self) -> str:
        text = self._inline() or self._with_names()
        return text if self.program.labels else self._dialect.as_double(text)

    def _inline(self) -> str | None:
        self.most_characters = self._dialect.most_inline
        with contextlib.suppress(TooLong):
            text = self.expression()
            return text if nesting(text, _QUOTED) <= _MOST_NESTING else None
        return None

    def _with_names(self) -> str:
        def saves_enough(x: Expr, uses: int, text: str) -> bool:
            # A cell's text is deeply nested, so it gets a name even for one use.
            return (uses - 1 if x.args else uses + 1) * len(text) >= least_saving

        self.most_characters, least_saving = math.inf, 200
        result = self.expression(saves_enough)
        while len(self.definitions) > _MOST_NAMES:
            least_saving *= 2
            result = self.expression(saves_enough)
        layers = collections.defaultdict(list)
        for name, text, layer in self.definitions.values():
            layers[f"{self.prefix}{layer}"].append((name, text))
        return self._dialect.with_names(layers, result) if layers else result

    def lowered(self, x: Expr) -> Expr:
        if x.op == "table" and len(x.args[0].data.levels) > _FEW_LEVELS:
            return simpler(x)
        return super().lowered(x)

    def reference(self, definition: Definition) -> str:
        return self._dialect.reference(f"{self.prefix}{definition.layer}", definition.name)

    def number(self, value: float) -> str:
        return number(value)

    def write_cell(self, x: Expr) -> str:
        return CellReader(x.data, self._dialect).value()

    def write_gap(self, x: Expr) -> str:
        return CellReader(x.data, self._dialect).is_gap()

    def write_state(self, x: Expr) -> str:
        return CellReader(x.data, self._dialect).state()

    def write_table(self, x: Expr) -> str:
        values = enumerate(table_values(x).tolist())
        cases = [f"WHEN {k} THEN {number(value)}" for k, value in values if not math.isnan(value)]
        return f"CASE {self.text(x.args[0])} {' '.join(cases)} END"

    def write_choice(self, x: Expr) -> str:
        cases = [f"WHEN {condition} THEN {value}" for condition, value in self.cases(x)]
        if x.args[-1].op != "nan":
            cases.append(f"ELSE {self.text(x.args[-1])}")
        return f"CASE {' '.join(cases)} END"

    def write_label(self, x: Expr) -> str:
        label = self.program.labels[x.data]
        if isinstance(label, int | float):
            return number(label) if isinstance(label, float) else str(label).upper()
        return self._dialect.string(label.decode() if isinstance(label, bytes) else str(label))
