"""What an expression is worth on some rows: the meaning that every printer must keep."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nltfast._expr.nodes import UFUNCS, Expr, in_order
from nltfast._support.arrays import Array


def evaluate(root: Expr, columns: Sequence[Array]) -> Array:
    """Each column holds what its leaf reads: numbers, seconds or positions, with NaN in a gap."""
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for x in in_order(root):
            values[x] = value_of(x, [values[each] for each in x.args], columns)
    return np.broadcast_to(values[root], len(columns[0]))


def value_of(x: Expr, args: list[Any], columns: Sequence[Array] = ()) -> Any:
    """That of one node, given those of its arguments."""
    if x.op == "choice":
        return np.select([each == 1 for each in args[:-1:2]], args[1::2], args[-1])
    needed = args[:1] if x.op == "where" else args
    unknown = functools.reduce(np.logical_or, map(np.isnan, needed), False)
    return np.where(unknown, np.nan, _if_known(x, args, columns))


def _if_known(x: Expr, args: list[Any], columns: Sequence[Array]) -> Any:
    match x.op:
        case "constant":
            return x.data
        case "nan":
            return np.nan
        case "cell":
            return columns[x.data.column]
        case "gap":
            return np.isnan(columns[x.data.column])
        case "+" | "clock":
            return functools.reduce(np.add, args)
        case "*":
            return functools.reduce(np.multiply, args)
        case "/":
            return np.divide(*args)
        case "power":
            return args[0] ** x.data
        case "log":
            return np.where(args[0] > 0, np.log(args[0]), np.nan)
        case "where":
            return np.where(*args)
        case "clip":
            return np.clip(args[0], *x.data)
        case "lookup":
            values, other = x.data
            places = np.where(np.isin(args[0], range(len(values))), args[0], -1)
            return np.take([*values, other], places.astype(int))
        case "broken_line":
            return np.interp(args[0], *x.data)
        case "polynomial":
            before, last = 0.0, 1.0
            for A, B, C in x.data:
                before, last = last, (A * args[0] + B) * last - C * before
            return last
    return UFUNCS[x.op](*args)
