"""One formula for a cell of an Excel table, which reads the other cells of its row."""

import math
import re
from typing import ClassVar

from nltfast._expr import spellings
from nltfast._expr.nodes import Cell, Expr, in_order
from nltfast._expr.printer import Printer, TooLong, nesting, require_distinct_names
from nltfast._expr.rewriting import table_values

# Excel's limits on a formula, on its nested calls, and on a text within it.
_MOST_CHARACTERS, _MOST_NESTING, _LONGEST_TEXT = 8192, 64, 255
# CHOOSE takes 254 values.
_MOST_LEVELS = 250
_QUOTED = r"""\[(?:'.|[^\]])*\]|"[^"]*\""""
_DAYS_TO_1970 = 25569
# A cell of fewer days than ten years have is more likely a duration, or a time of day.
_FIRST_DATE = 3653


class Excel(Printer):
    language = "excel"
    forms: ClassVar = {
        **{op: f"{op.upper()}({{}})" for op in ("abs", "exp", "sin", "cos")},
        "log": "LN({})",
        "floor": "INT({})",
        "mod": "MOD({},{})",
        "where": "IF({},{},{})",
        "nan": "NA()",
        "==": "=",
        "and": "*",
    }
    space, most_characters = "", _MOST_CHARACTERS

    def source(self) -> str:
        require_distinct_names(self.program.cells, "Excel")
        try:
            formula = self._guarded(self.expression())
            if len(formula) <= _MOST_CHARACTERS and nesting(formula, _QUOTED) <= _MOST_NESTING:
                return formula
        except TooLong:
            pass
        raise ValueError(
            f"This model's formula is too long for a cell, which holds {_MOST_CHARACTERS:,} "
            f"characters and {_MOST_NESTING} levels of brackets. Fit a model with fewer terms, or "
            'export it as "c" or "sql".'
        )

    def _guarded(self, formula: str) -> str:
        """A sheet takes an empty cell or a text for 0. Each is tested once, to save characters."""
        nodes, faults = in_order(self.program.root), []
        filled = {x.data for x in nodes if x.op == "gap"}
        for x in nodes:
            if x.op == "state":
                faults.append(_is_doubtful(x.data))
            elif x.op == "cell":
                cell, empty = _reference(x.data), self.write_gap(x)
                wrong = f"(N({cell})<{_FIRST_DATE})" if x.data.kind == "date" else f"ISTEXT({cell})"
                faults.append(f"{wrong}*NOT{empty}" if x.data in filled else f"{wrong}+{empty}")
        return f"=IF({'+'.join(faults)},NA(),{formula})" if faults else f"={formula}"

    def number(self, value: float) -> str:
        return "NA()" if math.isnan(value) else repr(value).removesuffix(".0").upper()

    def write_cell(self, x: Expr) -> str:
        number = f"N({_reference(x.data)})"
        return number if x.data.kind == "number" else f"ROUND(({number}-{_DAYS_TO_1970})*86400,3)"

    def write_gap(self, x: Expr) -> str:
        return f'(TRIM({_reference(x.data)})="")'

    def write_power(self, x: Expr) -> str:
        return f"POWER({self.text(x.args[0])},{self.number(x.data)})"

    def write_clip(self, x: Expr) -> str:
        text = self.text(x.args[0])
        for call, end in zip(("MAX", "MIN"), x.data, strict=True):
            text = f"{call}({text},{self.number(end)})" if math.isfinite(end) else text
        return text

    def write_choice(self, x: Expr) -> str:
        cases = [f"IF({condition},{value}," for condition, value in self.cases(x)]
        return "".join(cases) + self.text(x.args[-1]) + ")" * len(cases)

    def write_label(self, x: Expr) -> str:
        label = self.program.labels[x.data]
        return repr(label).upper() if isinstance(label, int | float) else _text(str(label))

    def write_table(self, x: Expr) -> str:
        values = ",".join(map(self.number, table_values(x).tolist()))
        return f"CHOOSE({self.text(x.args[0])}+1,{values})"

    def write_state(self, x: Expr) -> str:
        levels, cell = x.data.levels, _reference(x.data)
        is_distinct = len(set(map(_trimmed, levels))) == len(levels)
        if len(levels) > _MOST_LEVELS or all(map(spellings.is_duration, levels)) or not is_distinct:
            raise ValueError(
                f"A formula cannot find the levels of {x.data.name!r}: they are durations, over "
                f"{_MOST_LEVELS}, or alike but for their blanks. Export the model as SQL instead."
            )
        texts = list(spellings.texts(levels).items())
        texts += [(t + end, k) for t, k in texts if spellings.is_whole(t) for end in (".0", ".00")]
        text = f'TRIM(SUBSTITUTE(CLEAN({cell}),"\N{NO-BREAK SPACE}"," "))'
        state = _match(f"EXACT({text},", [(_text(_trimmed(t)), k) for t, k in texts], len(levels))
        value, numbers = f"N({cell})", spellings.numbers(levels)
        for k, date in enumerate(spellings.instants(levels)):
            value = f"ROUND(N({cell}),8)"
            numbers.append((round(date.timestamp() / 86400 + _DAYS_TO_1970, 8), k))
        if numbers:
            by_value = _match(f"({value}=", [(self.number(v), k) for v, k in numbers], len(levels))
            state = f"IF(ISTEXT({cell}),{state},{by_value})"
        return f'IF({text}="",{len(levels) + 1},{state})'


def _trimmed(text: str) -> str:
    """As CLEAN and TRIM leave it."""
    return re.sub("[ \xa0]+", " ", re.sub("[\0-\x1f]", "", text))


def _is_doubtful(cell: Cell) -> str:
    """Whether a cell has what a fit may strip from a level, and the formula does not."""
    marks = [blank for blank in spellings.BLANKS if blank > "\xa0"]
    if any(map(spellings.is_whole, cell.levels)):
        marks.append(".000")
    marks = [_text(mark) for mark in marks if not any(mark in level for level in cell.levels)]
    return f"SUMPRODUCT(--ISNUMBER(FIND({{{','.join(marks)}}},T({_reference(cell)}))))"


def _match(test: str, forms: list[tuple[str, int]], count: int) -> str:
    """The position whose form passes the test, which lacks its last operand; or else `count`."""
    array = ",".join(form for form, _ in forms)
    steps = ",".join(str(count - k) for _, k in forms)
    return f"{count}-SUMPRODUCT(MAX({test}{{{array}}})*{{{steps}}}))"


def _reference(cell: Cell) -> str:
    return "[@[" + re.sub(r"[\[\]#'@]", r"'\g<0>", cell.name) + "]]"


def _text(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(
            f"A formula cannot hold a text of over {_LONGEST_TEXT} characters, such as "
            f"{text[:40]!r}…. Shorten it, and fit again."
        )
    return '"' + text.replace('"', '""') + '"'
