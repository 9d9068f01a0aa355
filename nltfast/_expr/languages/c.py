"""One C99 function."""

import json
import re
import textwrap
from typing import Any, ClassVar

from nltfast._expr.nodes import Expr
from nltfast._expr.printer import Printer, Program
from nltfast._expr.rewriting import table_values

_TAKEN = """auto break case char const continue default do double else enum extern float for goto if
inline int long register restrict return short signed sizeof static struct switch typedef union
unsigned void volatile while main cos exp fabs floor isnan log pow sin NAN""".split()  # noqa: SIM905


class C(Printer):
    language = "c"
    forms: ClassVar = {
        **{op: f"{op}({{}})" for op in ("exp", "sin", "cos", "floor")},
        "abs": "fabs({})",
        "ln": "log({})",
        "pow": "pow({}, {})",
        "nan": "NAN",
        "and": "&&",
    }

    def __init__(self, program: Program, dialect: str | None = None) -> None:
        super().__init__(program)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", program.name) or program.name in _TAKEN:
            raise ValueError(
                f"name={program.name!r} cannot name a C function. Use ASCII letters, digits and "
                "underscores, and no word of C's own."
            )
        self._tables: list[str] = []
        labels = program.labels
        self._returns_labels = all(isinstance(k, int | float) and float(k) == k for k in labels)

    def source(self) -> str:
        result = self.expression(lambda x, uses, text: uses > 1 and x.op != "cell")
        steps = [f"const double {name} = {text};" for name, text, _ in self.definitions.values()]
        lines = [*self._tables, *steps, "(void) x;", f"return {result};"]
        wrapper = textwrap.TextWrapper(100, "    ", "        ", break_on_hyphens=False)
        body = "\n".join(map(wrapper.fill, lines))
        header = f"double {self.program.name}(const double *x)"
        return f"{self._comment()}\n#include <math.h>\n\n{header}\n{{\n{body}\n}}\n"

    def write_cell(self, x: Expr) -> str:
        return f"x[{x.data.column}]"

    def write_gap(self, x: Expr) -> str:
        return f"isnan({self.write_cell(x)})"

    def write_state(self, x: Expr) -> str:
        cell, count = self.write_cell(x), len(x.data.levels)
        known = f"{cell} >= 0 && {cell} < {count} && {cell} == (int) {cell}"
        return f"(isnan({cell}) ? {count + 1} : {known} ? {cell} : {count})"

    def write_table(self, x: Expr) -> str:
        name = f"table{len(self._tables)}"
        values = ", ".join(map(repr, table_values(x).tolist())).replace("nan", "NAN")
        self._tables.append(f"static const double {name}[] = {{{values}}};")
        return f"{name}[(int) {self.text(x.args[0])}]"

    def write_choice(self, x: Expr) -> str:
        cases = [f"{condition} ? {value} : " for condition, value in self.cases(x)]
        return f"({''.join(cases)}{self.text(x.args[-1])})"

    def write_label(self, x: Expr) -> str:
        return repr(float(self.program.labels[x.data] if self._returns_labels else x.data))

    def _comment(self) -> str:
        lines = ["A model exported by nltfast. x holds one row, with NAN for a missing value:", ""]
        for cell in self.program.cells:
            lines.append(f"  x[{cell.column}]  {_quoted(cell.name)}")
            if cell.kind == "level":
                lines[-1] += ", as the number of its level. Any other number is a new level."
                lines += [f"          {k}  {_quoted(each)}" for k, each in enumerate(cell.levels)]
            elif cell.kind == "date":
                lines[-1] += ", in seconds: for a date, since 1970-01-01 00:00 UTC."
        lines += ["", f"It returns {_quoted(self.program.meaning)[1:-1]}."]
        if not self._returns_labels:
            lines[-1] = "It returns the number of the predicted class:"
            lines += [f"  {k}  {_quoted(label)}" for k, label in enumerate(self.program.labels)]
        return "\n".join(["/*", *(f" * {line}".rstrip() for line in lines), " */"])


def _quoted(name: Any) -> str:
    """As JSON, with nothing left that could open or close a comment, or form a trigraph."""
    return re.sub(r"\*|\?(?=\?)", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(str(name)))
