"""What the user said about how the files are written."""

import codecs
import dataclasses
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

from nltfast._sources.columns import as_list, is_several
from nltfast._support.errors import one_of, whole_number


@dataclasses.dataclass
class FileOptions:
    """Those of `scan`. None leaves a matter to detection."""

    header: bool | None
    skip_rows: Any
    """A count, or a sorted tuple."""
    delimiter: str | None
    decimal: str | None
    encoding: str
    skip_footer: int | None
    thousands: str | None
    na_values: Any
    """Pairs of a column, or None for every column, and its words."""
    keep_default_na: bool

    def __post_init__(self) -> None:
        if not isinstance(self.header, bool | None):
            raise ValueError(
                f"header must be True, False or None; got {self.header!r}. "
                "To pass over lines above the table, use skip_rows=."
            )
        if not isinstance(self.keep_default_na, bool):
            raise ValueError(
                f"keep_default_na must be True or False; got {self.keep_default_na!r}."
            )
        if self.delimiter is not None:
            self.delimiter = _delimiter(self.delimiter)
        if self.decimal is not None:
            one_of("decimal", self.decimal, (".", ","))
        if self.thousands is not None:
            marks = [mark for mark in ",.'’_ \xa0\u202f" if mark != self.decimal]
            one_of("thousands", self.thousands, marks)
        if self.skip_footer is not None:
            self.skip_footer = whole_number("skip_footer", self.skip_footer)
        self.skip_rows, self.encoding = _lines_to_skip(self.skip_rows), _encoding(self.encoding)
        self.na_values = () if self.na_values is None else _na_values(self.na_values)

    @property
    def skipped(self) -> Sequence[int]:
        """The lines to pass over, counting from 0."""
        return range(self.skip_rows) if isinstance(self.skip_rows, int) else self.skip_rows

    def skipping(self, line: int) -> str:
        """The option that would pass over this line too, which counts from 1 as messages do."""
        if len(self.skipped) > 9:
            return f"skip_rows= as a list with {line - 1} in it too"
        return f"skip_rows={sorted({*self.skipped, line - 1})}"

    def fingerprint(self) -> dict[str, str]:
        """The options that the first release lacked appear only where they change the rows."""
        later = {
            "skip_footer": self.skip_footer,
            "thousands": self.thousands,
            "na_values": self.na_values,
            "keep_default_na": not self.keep_default_na,
        }
        return {name: repr(value) for name, value in vars(self).items() if later.get(name, True)}


def _delimiter(given: str) -> str:
    delimiter = "\t" if given == r"\t" else given
    if not re.fullmatch(r"[\x01-\t\x1f !#-~]", str(delimiter)):
        raise ValueError(
            f'delimiter must be one ASCII character, or " " for spaces; got {given!r}.'
        )
    return delimiter


def _lines_to_skip(skip_rows: Any) -> int | tuple[int, ...]:
    if is_several(skip_rows):
        return tuple(sorted({whole_number("Each of skip_rows", line) for line in skip_rows}))
    return 0 if skip_rows is None else whole_number("skip_rows", skip_rows)


def _encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f'encoding={encoding!r} is unknown. Try "utf-8" or "cp1252".') from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def _na_values(given: Any) -> tuple[tuple[Any, tuple[str, ...]], ...]:
    found = []
    for column, values in given.items() if isinstance(given, Mapping) else [(None, given)]:
        words = set()
        for value in as_list(values):
            if not isinstance(value, str | numbers.Real):
                raise ValueError(
                    "na_values must be a number or a word, a list of them, or a dict of such by "
                    f"column; got {value!r}."
                )
            words.add(str(value).strip())
        found += [(column, tuple(sorted(words)))] if words else []
    return tuple(found)
