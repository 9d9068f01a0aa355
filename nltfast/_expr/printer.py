"""What the printers of all languages share: arithmetic, brackets, and names for shared parts."""

import collections
import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple

from nltfast._expr.nodes import CONDITIONS, Cell, Expr, in_order, node, rewritten, where
from nltfast._expr.rewriting import simpler

# Each printer with a `language` enters itself.
LANGUAGES: dict[str, type["Printer"]] = {}
# A parser goes one level deeper for each part of a sum, so long sums are nested in brackets.
_GROUP = 12
_INFIX = ("+", "*", "/", "<", "<=", ">", ">=", "==", "and", "%")
_NAMELESS = ("constant", "nan", "label", "and", *CONDITIONS)


class Program(NamedTuple):
    """What is to be printed."""

    root: Expr
    cells: Sequence[Cell]
    """One for each column, whether the expression reads it or not."""
    name: str = "predict"
    labels: Sequence[Any] = ()
    """What the nodes "label" stand for, by their data."""
    meaning: str = "the prediction"


class Definition(NamedTuple):
    name: str
    text: str
    layer: int
    """Its text has only names of lower layers."""


class TooLong(ValueError):
    pass


class Printer:
    """A language says how it writes each kind of node: in `forms`, or by a method `write_<op>`.

    It needs "cell", "gap", "state", "choice" and "label", the calls abs, exp, ln, pow, sin, cos and
    floor, and "nan" and "and". Any other node that it has no word for is rewritten in those.
    """

    language: ClassVar[str]
    dialects: ClassVar[Sequence[str]] = ()
    forms: ClassVar[dict[str, str]] = {}
    """Templates for `str.format`, which gets the arguments' texts."""
    flat = False
    """Whether sums are wanted term by term, with no factor before a bracket."""
    space = " "
    most_characters: float = math.inf

    def __init_subclass__(cls) -> None:
        if "language" in vars(cls):
            LANGUAGES[cls.language] = cls

    def __init__(self, program: Program, dialect: str | None = None) -> None:
        self.program = program
        # As many underscores as set our names apart from every column's.
        lead = ""
        while any(re.fullmatch(rf"{lead}([uU]\d+|score\d*)", cell.name) for cell in program.cells):
            lead += "_"
        self.prefix = f"{lead}u"
        self.definitions: dict[Expr, Definition] = {}
        """The parts that have a name, each after those that it uses."""
        self._texts: dict[Expr, str] = {}

    def source(self) -> str:
        """The whole text."""
        return self.expression()

    def expression(self, gets_name: Callable[[Expr, int, str], bool] | None = None) -> str:
        """`gets_name` is asked about each part, given the number of its uses and its text."""
        nodes = in_order(rewritten(self.program.root, self.lowered))
        uses = collections.Counter(each for x in nodes for each in x.args)
        self.definitions, self._texts, layers = {}, {}, dict[Expr, int]()
        for x in nodes:
            if sum(map(len, map(self._texts.__getitem__, x.args))) > self.most_characters:
                raise TooLong
            text = self._texts[x] = self._write(x)
            layers[x] = max((layers[each] for each in x.args), default=0)
            if gets_name and x.op not in _NAMELESS and gets_name(x, uses[x], text):
                name = f"{self.prefix}{len(self.definitions)}"
                self.definitions[x] = Definition(name, text, layers[x])
                self._texts[x] = self.reference(self.definitions[x])
                layers[x] += 1
        return self._texts[nodes[-1]]

    def reference(self, definition: Definition) -> str:
        return definition.name

    def lowered(self, x: Expr) -> Expr:
        """x in nodes that the language has."""
        if x.op not in ("where", "choice", "and") and any(a.op in CONDITIONS for a in x.args):
            args = [where(a, 1.0, 0.0) if a.op in CONDITIONS else a for a in x.args]
            return node(x.op, *args, data=x.data)
        return x if x.op in self.forms or hasattr(self, f"write_{x.op}") else simpler(x)

    def number(self, value: float) -> str:
        return repr(value)

    def text(self, x: Expr) -> str:
        return self._texts[x]

    def operand(self, x: Expr) -> str:
        """Its text, in brackets if an operator beside it could split it."""
        text = self._texts[x]
        whole = x in self.definitions or not (x.op in (*_INFIX, "sum") or text.startswith("-"))
        return text if whole else f"({text})"

    def cases(self, x: Expr) -> list[tuple[str, str]]:
        """The conditions and the values of a "choice", without its last value."""
        return list(zip(map(self.text, x.args[:-1:2]), map(self.text, x.args[1::2]), strict=True))

    def _write(self, x: Expr) -> str:
        if x.op == "constant":
            return self.number(x.data)
        if x.op == "+":
            return self._sum([self.text(a) if a.op == "sum" else self._part(a) for a in x.args])
        if x.op == "*":
            return self._infix("*", [self._part(x.args[0]), *map(self._factor, x.args[1:])])
        if x.op in _INFIX:
            return self._infix(self.forms.get(x.op, x.op), map(self.operand, x.args))
        if x.op in self.forms:
            return self.forms[x.op].format(*map(self.text, x.args))
        return getattr(self, f"write_{x.op}")(x)

    def write_sum(self, x: Expr) -> str:
        factors = {each: self._factor(each) for each in set(x.args)}
        texts = map(factors.__getitem__, x.args)
        return self._sum([self._infix("*", [self.number(w), *islice(texts, k)]) for w, k in x.data])

    def _infix(self, sign: str, operands: Iterable[str]) -> str:
        return f"{self.space}{sign}{self.space}".join(operands)

    def _part(self, x: Expr) -> str:
        return self.text(x) if x.op in ("constant", "*") else self.operand(x)

    def _factor(self, x: Expr) -> str:
        text = self._part(x)
        return f"({text})" if text.startswith("-") else text

    def _sum(self, parts: list[str]) -> str:
        if len(parts) > 2 * _GROUP:
            starts = range(0, len(parts), _GROUP)
            return self._sum([f"({self._sum(parts[i : i + _GROUP])})" for i in starts])
        words = parts[:1]
        for part in parts[1:]:
            words += ["-", part[1:]] if part.startswith("-") else ["+", part]
        return self.space.join(words)


def nesting(text: str, quoted: str) -> int:
    """The greatest depth of brackets and CASEs, outside of what the pattern `quoted` matches."""
    depth = deepest = 0
    for word in re.findall(r"[()]|CASE|END", re.sub(quoted, "", text)):
        depth += 1 if word in ("(", "CASE") else -1
        deepest = max(deepest, depth)
    return deepest


def require_distinct_names(cells: Sequence[Cell], reader: str, any_case: bool = True) -> None:
    """For a reader that finds a column by its name."""
    seen: dict[str, str] = {}
    for name in (cell.name for cell in cells):
        if not name:
            raise ValueError(
                f"{reader} has no column with an empty name. Rename it, and fit again."
            )
        if any_case and name.lower() in seen:
            raise ValueError(
                f"{reader} takes the columns {seen[name.lower()]!r} and {name!r} for one. Rename "
                "either, and fit again."
            )
        seen[name.lower()] = name
