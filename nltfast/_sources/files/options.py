"""What the user said about how the files are written."""

import codecs
import numbers
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nltfast._sources.columns import Column, as_list, column_position, is_several
from nltfast._support.errors import one_of, whole_number


class NaValues(NamedTuple):
    """What stands for a missing value in a column, besides the usual words."""

    words: tuple[str, ...] = ()

    @property
    def numbers(self) -> list[float]:
        found = []
        for word in self.words:
            with suppress(ValueError):
                found.append(float(word))
        return found


class FileOptions(NamedTuple):
    """None leaves a matter to detection."""

    header: bool | None = None
    skip_rows: int | tuple[int, ...] = 0
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    skip_footer: int | None = None
    thousands: str | None = None
    na_values: tuple[tuple[Column | None, tuple[str, ...]], ...] = ()
    """The words for each column that has any, where None is every column."""
    keep_default_na: bool = True

    def checked(self) -> "FileOptions":
        """From the forms that `scan` takes to those above."""
        header, skip_rows, delimiter, decimal, encoding = self[:5]
        skip_footer, thousands, na_values, keep_default_na = self[5:]
        if not isinstance(header, bool | None):
            raise ValueError(
                f"header must be True, False or None; got {header!r}. "
                "To pass over lines above the table, use skip_rows=."
            )
        if not isinstance(keep_default_na, bool):
            raise ValueError(f"keep_default_na must be True or False; got {keep_default_na!r}.")
        delimiter = "\t" if delimiter == r"\t" else delimiter
        if delimiter is not None and not re.fullmatch(r"[\x01-\t\x1f !#-~]", str(delimiter)):
            raise ValueError(
                f'delimiter must be one ASCII character, or " " for spaces; got {delimiter!r}.'
            )
        if decimal is not None:
            one_of("decimal", decimal, (".", ","))
        if thousands is not None:
            one_of("thousands", thousands, [mark for mark in ",.'’_ \xa0\u202f" if mark != decimal])
        return FileOptions(
            header,
            _lines_to_skip(skip_rows),
            delimiter,
            decimal,
            _encoding(encoding),
            None if skip_footer is None else whole_number("skip_footer", skip_footer),
            thousands,
            _na_values(na_values),
            keep_default_na,
        )

    @property
    def skipped(self) -> Sequence[int]:
        """The lines to pass over, counting from 0."""
        return range(self.skip_rows) if isinstance(self.skip_rows, int) else self.skip_rows

    @property
    def decimal_mark(self) -> str | None:
        """The one that was given, or that the thousands separator leaves."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def skipping(self, line: int) -> str:
        """The option that would pass over this line too, which counts from 1 as messages do."""
        if len(self.skipped) > 9:
            return f"skip_rows= as a list with {line - 1} in it too"
        return f"skip_rows={sorted({*self.skipped, line - 1})}"

    def na_values_by_column(
        self, names: Sequence[str] | None, width: int, place: str
    ) -> dict[int, NaValues]:
        found: dict[int, NaValues] = {}
        for column, words in self.na_values:
            if column is None:
                return dict.fromkeys(range(width), NaValues(words))
            found[column_position("na_values", column, names, width, place)] = NaValues(words)
        return found

    def fingerprint(self) -> dict[str, str]:
        """The options that the first release lacked appear only where they change the rows."""
        later = {
            "skip_footer": self.skip_footer,
            "thousands": self.thousands,
            "na_values": self.na_values,
            "keep_default_na": not self.keep_default_na,
        }
        return {name: repr(v) for name, v in self._asdict().items() if later.get(name, True)}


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


def _na_values(given: Any) -> tuple[tuple[Column | None, tuple[str, ...]], ...]:
    if given is None:
        return ()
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
