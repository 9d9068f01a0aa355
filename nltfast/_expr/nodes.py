"""The nodes of an expression in the cells of one row.

Every node is a float64. NaN stands for no value, and passes through every node but `is_gap`.
Equal nodes are one object, so a part that occurs twice is shared.
"""

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

Operand: TypeAlias = "Expr | float"
CONDITIONS = ("<", "<=", ">", ">=", "==", "gap")


class Cell(NamedTuple):
    """Where a leaf reads, and how."""

    column: int
    name: str
    kind: str = "number"
    """"number", "date" or "level"."""
    levels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """Made by the functions below, and by + - * / ** % abs < <= > >=. A comparison is 1 or 0."""

    op: str
    args: tuple["Expr", ...]
    data: Any

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Operand) -> Any:
        """So a function that was written for arrays, such as a link, gives its own formula."""
        build = _UFUNCS.get(ufunc.__name__)
        return build(*map(constant, operands)) if build else NotImplemented

    def __add__(self, other: Operand) -> "Expr":
        return total([self, other])

    def __radd__(self, other: float) -> "Expr":
        return total([other, self])

    def __sub__(self, other: Operand) -> "Expr":
        return total([self, -other])

    def __rsub__(self, other: float) -> "Expr":
        return total([other, -self])

    def __neg__(self) -> "Expr":
        return product([-1.0, self])

    def __mul__(self, other: Operand) -> "Expr":
        return product([self, other])

    def __rmul__(self, other: float) -> "Expr":
        return product([other, self])

    def __truediv__(self, other: Operand) -> "Expr":
        return self if other == 1 else node("/", self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return node("/", other, self)

    def __pow__(self, exponent: float) -> "Expr":
        if exponent == 0:
            return constant(1.0)
        return self if exponent == 1 else node("power", self, data=float(exponent))

    def __mod__(self, period: float) -> "Expr":
        """From 0 up to the period, which is positive, as in Python."""
        return node("mod", self, period)

    def __abs__(self) -> "Expr":
        return node("abs", self)

    def __lt__(self, other: Operand) -> "Expr":
        return node("<", self, other)

    def __le__(self, other: Operand) -> "Expr":
        return node("<=", self, other)

    def __gt__(self, other: Operand) -> "Expr":
        return node(">", self, other)

    def __ge__(self, other: Operand) -> "Expr":
        return node(">=", self, other)

    def __bool__(self) -> bool:
        raise TypeError("An Expr has no truth value until a row is given. Use where.")


_NODES = weakref.WeakValueDictionary[Any, Expr]()


def node(op: str, *args: Operand, data: Any = None) -> Expr:
    operands = tuple(map(constant, args))
    return _NODES.setdefault((op, operands, data), Expr(op, operands, data))


def constant(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    return node("nan") if math.isnan(value) else node("constant", data=float(value) + 0.0)


_ZERO = constant(0.0)


def number(column: int, name: str) -> Expr:
    return node("cell", data=Cell(column, name))


def seconds(column: int, name: str) -> Expr:
    """A date, from 1970-01-01 00:00 UTC, or a duration."""
    return node("cell", data=Cell(column, name, "date"))


def position(column: int, name: str, levels: Sequence[str]) -> Expr:
    """That of the cell's level, from 0. For a new level it is negative."""
    return node("cell", data=Cell(column, name, "level", tuple(levels)))


def is_gap(x: Expr) -> Expr:
    """1 where the cell that the leaf x reads is empty. One that cannot be read is no gap."""
    if x.op != "cell":
        raise TypeError("Only a cell can be a gap.")
    return node("gap", data=x.data)


def filled(x: Expr, value: float) -> Expr:
    """The leaf x, with this value in a gap."""
    return where(is_gap(x), value, x)


def total(parts: Iterable[Operand]) -> Expr:
    kept = [each for each in map(constant, parts) if each is not _ZERO]
    if len(kept) < 2:
        return kept[0] if kept else constant(0.0)
    return node("+", *kept)


def product(factors: Iterable[Operand]) -> Expr:
    """Its constants become one, which stands first."""
    coefficient, rest = 1.0, list[Expr]()
    for factor in map(constant, factors):
        own, others = split_coefficient(factor)
        coefficient *= own
        rest += others
    if coefficient == 0 or not rest:
        return constant(coefficient)
    if coefficient != 1:
        return node("*", coefficient, *rest)
    return rest[0] if len(rest) == 1 else node("*", *rest)


def split_coefficient(x: Expr) -> tuple[float, tuple[Expr, ...]]:
    """x as a constant times other factors."""
    factors = x.args if x.op == "*" else (x,)
    return (factors[0].data, factors[1:]) if factors[0].op == "constant" else (1.0, factors)


def choice(cases: Iterable[tuple[Expr, Operand]], otherwise: Operand = math.nan) -> Expr:
    """The value of the first condition that holds. One on a NaN does not.

    An equation cannot print it, so a Feature uses `where`.
    """
    return node("choice", *(each for case in cases for each in case), otherwise)


def log(x: Expr) -> Expr:
    """NaN unless x is positive."""
    return node("log", x)


def exp(x: Expr) -> Expr:
    return node("exp", x)


def sin(x: Expr) -> Expr:
    return node("sin", x)


def cos(x: Expr) -> Expr:
    return node("cos", x)


def floor(x: Expr) -> Expr:
    return node("floor", x)


def equal(a: Operand, b: Operand) -> Expr:
    return node("==", a, b)


def where(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    """The condition is a comparison, or `is_gap`."""
    return node("where", condition, then, otherwise)


def clip(x: Expr, low: float, high: float) -> Expr:
    """With an infinite end, it is a minimum or a maximum."""
    if low == -math.inf and high == math.inf:
        return x
    return node("clip", x, data=(float(low), float(high)))


def lookup(x: Expr, values: Iterable[float], other: float) -> Expr:
    """values[x], or `other` where x is no place in them, as for a new level."""
    return node("lookup", x, data=(tuple(map(float, values)), float(other)))


def broken_line(x: Expr, knots: Iterable[float], heights: Iterable[float]) -> Expr:
    """Linear between the knots, and flat beyond them."""
    knots, heights = tuple(map(float, knots)), tuple(map(float, heights))
    if knots == heights:
        return clip(x, knots[0], knots[-1])
    return node("broken_line", x, data=(knots, heights))


def polynomials(u: Expr, recurrence: Iterable[Sequence[float]]) -> list[Expr]:
    """P₀ = 1, and Pₖ₊₁ = (A·u + B)·Pₖ - C·Pₖ₋₁ for each row (A, B, C) of the recurrence."""
    rows = tuple(tuple(map(float, row)) for row in recurrence)
    return [constant(1.0), *(node("polynomial", u, data=rows[: k + 1]) for k in range(len(rows)))]


def in_order(root: Expr) -> list[Expr]:
    """Each node once, after its arguments."""
    seen: dict[Expr, None] = {}

    def visit(x: Expr) -> None:
        if x not in seen:
            for each in x.args:
                visit(each)
            seen[x] = None

    visit(root)
    return list(seen)


def rewritten(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """With the rule applied from the leaves up, until it changes nothing."""

    @functools.cache
    def visit(x: Expr) -> Expr:
        x = node(x.op, *map(visit, x.args), data=x.data) if x.args else x
        result = rule(x)
        return x if result is x else visit(result)

    return visit(root)


_UFUNCS: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x**2,
    "sqrt": lambda x: x**0.5,
    "absolute": abs,
    "exp": exp,
    "log": log,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
