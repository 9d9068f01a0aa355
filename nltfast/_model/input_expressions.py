"""Each input as an expression in the columns' names, for an equation."""

import math
import re

import numpy as np

from nltfast._design.maps.columns import Column
from nltfast._design.maps.named import Category, Cycle, Log, Rank
from nltfast._model.columns import require_formulas
from nltfast._model.expression import broken_line, variable
from nltfast._model.fitted import Schema
from nltfast._model.spellings import is_date, other_numbers, other_texts

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
# As pandas.cut makes them.
_INTERVAL = re.compile(r"[(\[].+, .+[)\]]")


def input_expressions(schema: Schema) -> list[str]:
    if (maps := schema.column_maps) is None:
        return list(map(variable, schema.inputs))
    require_formulas(maps, "equation")
    texts = []
    for column, name in zip(maps.by_column, map(variable, schema.columns), strict=True):
        texts += _mapped(column, name) + [f"{name}.isna()"] * column.flagged
    return texts


def _mapped(column: Column, x: str) -> list[str]:
    if isinstance(own := column.map, Category):
        return [_is_level(x, level) for level in own.levels]
    if column.flagged:
        x = f"{x}.fillna({column.mean!r})"
    if isinstance(own, Rank):
        return [broken_line(x, np.array(own.knots), np.array(own.heights))]
    if isinstance(own, Cycle):
        angle = f"{math.tau / own.period!r} * ({x} % {own.period!r})"
        return [f"sin({angle})", f"cos({angle})"]
    return [f"log({x})" if isinstance(own, Log) else x]


def _is_level(x: str, level: str) -> str:
    """A column may hold a number, a truth value, a date or an interval as such, or as text."""
    forms = [repr(each) for each in (level, *other_texts(level))]
    if _NUMBER.fullmatch(level):
        forms = [level, *map(repr, other_numbers(level)), *forms]
    elif level in ("True", "False"):
        forms = [level, *forms]
    elif is_date(level) or _INTERVAL.fullmatch(level):
        x = f"{x}.astype('str')"
    return f"({x} == {forms[0]})" if len(forms) == 1 else f"({x} in [{', '.join(forms)}])"
