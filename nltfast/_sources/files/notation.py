"""How numbers are written in text: the decimal mark, thousands separators and exponents."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nltfast._sources.arrow import arrow
from nltfast._sources.column_types import MISSING_WORDS
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.splitting import Record

_FRACTION = re.compile(r"[-+−]?\d*([.,])\d+([ed][-+]?\d+)?", re.IGNORECASE)
_FRACTION_OR_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
# A spreadsheet's space is one that does not break.
_SEPARATORS = {" ": " \xa0\u202f", "'": "'’"}


class Evidence(NamedTuple):
    """What the first rows of one column say of the decimal mark."""

    clear: Counter[str]
    doubtful: list[tuple[int, str]]
    """The first line with a cell such as 1,234, and that cell."""

    @classmethod
    def of(cls, rows: list[Record], position: int, delimiter: str) -> "Evidence":
        clear, doubtful = Counter[str](), []
        for row in rows:
            fraction = _FRACTION.fullmatch(row.cells[position])
            if fraction and not _FRACTION_OR_THOUSANDS.fullmatch(fraction[0]):
                clear[fraction[1]] += 1
            elif fraction and (fraction[1] == "," or delimiter == ";"):
                doubtful.append((row.line, fraction[0]))
        return cls(clear, doubtful[:1])


class Notation(NamedTuple):
    decimal: str | None
    """None where either mark may come, and the first rows showed neither."""
    thousands: str | None

    @classmethod
    def of(
        cls, options: FileOptions, columns: list[Evidence], delimiter: str, path: Path
    ) -> "Notation":
        given = options.decimal or {",": ".", ".": ","}.get(options.thousands or "")
        clear = sum((column.clear for column in columns), Counter[str]())
        if given or clear:
            return cls(given or max(".,", key=clear.__getitem__), options.thousands)
        doubts = [doubt for column in columns for doubt in column.doubtful]
        if doubts:
            line, cell = min(doubts)
            raise ValueError(
                f"{path}, line {line}: {cell!r} may be a fraction or a number of thousands. Pass "
                f'decimal="{cell[-4]}" for a fraction, or thousands="{cell[-4]}" for thousands.'
            )
        return cls(None if delimiter == ";" else ".", options.thousands)

    def parse(self, cells: Any, wanted: Any) -> Any:
        """Correctly rounded numbers, or bools; ArrowInvalid for anything else."""
        pa = arrow()
        compute = pa.compute
        if self.thousands:
            separator, grouped = _grouping(self.thousands)
            bare = compute.replace_substring_regex(cells, separator, "")
            cells = compute.if_else(compute.match_substring_regex(cells, grouped), bare, cells)
        if self.decimal != ".":
            # No number has "!", so a mark that is not the file's own is refused.
            cells = compute.replace_substring(cells, ".", "!")
        if self.decimal == ",":
            cells = compute.replace_substring(cells, ",", ".")
        for repair in (tidied, _respelled, _without_bare_d):
            try:
                cells[:1].cast(wanted)  # A cast is slow to fail on many cells.
                return cells.cast(wanted)
            except pa.ArrowInvalid:
                cells = repair(cells)
        return cells.cast(wanted)

    def first_unparsed(self, cells: Any, wanted: Any) -> int:
        good, bad = 0, len(cells)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                self.parse(cells[good:middle], wanted)
                good = middle
            except arrow().ArrowInvalid:
                bad = middle
        return good

    def remedy(self, word: str) -> str | None:
        """The option that would make a number of it."""
        for mark in ",.' ":
            if mark != self.thousands and re.match(_grouping(mark)[1], word):
                advice = f'Pass thousands="{mark}" if that separates thousands'
                if _FRACTION.fullmatch(word):
                    advice += f', or decimal="{mark}" if it is the decimal mark throughout'
                return advice + "."
        fraction = _FRACTION.fullmatch(word)
        if fraction:
            return f'Correct it, or pass decimal="{fraction[1]}" if that is the mark throughout.'
        return None


def _respelled(cells: Any) -> Any:
    """With Fortran's 1.0D+00 and the typeset minus sign as Arrow takes them."""
    for theirs, ours in (("−", "-"), ("D+", "e+"), ("D-", "e-")):
        cells = arrow().compute.replace_substring(cells, theirs, ours)
    return cells


def _without_bare_d(cells: Any) -> Any:
    """The rarer forms of such an exponent. With neither point nor sign, as in 1D2, it is a code."""
    return arrow().compute.replace_substring_regex(cells, r"(\.\d*)[dD]|d([-+])", r"\1e\2")


def _grouping(thousands: str) -> tuple[str, str]:
    """Patterns of the separator and of a number that has it, so that 1,5 is never 15."""
    marks = _SEPARATORS.get(thousands, thousands)
    decimal = "".join(mark for mark in ".," if mark != thousands)
    groups = rf"[1-9]\d{{0,2}}([{marks}]\d{{2,3}})*[{marks}]\d{{3}}"  # India groups by two.
    return f"[{marks}]", rf"^\s*[-+−]?{groups}([{decimal}]\d*)?\s*$"


def ungrouped(cell: str, thousands: str | None) -> str:
    if not thousands:
        return cell
    separator, grouped = _grouping(thousands)
    return re.sub(separator, "", cell) if re.match(grouped, cell) else cell


def tidied(cells: Any, words: Sequence[str] = MISSING_WORDS) -> Any:
    """Text without the spaces around it, and null where it stands for a missing value."""
    pa = arrow()
    cells = pa.compute.utf8_trim_whitespace(cells)
    missing = pa.compute.is_in(pa.compute.ascii_lower(cells), pa.array(words, cells.type))
    return pa.compute.if_else(missing, None, cells)


def without(cells: Any, words: Sequence[str]) -> Any:
    """Text with null in place of these words."""
    if not words:
        return cells
    pa = arrow()
    marked = pa.compute.is_in(pa.compute.utf8_trim_whitespace(cells), pa.array(words, cells.type))
    return pa.compute.if_else(marked, None, cells)
