"""The moments of some rows, which add up and can be solved later."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nltfast._algebra.moments import Extent, Moments
from nltfast._algebra.plans import entry_count
from nltfast._algebra.terms import all_terms
from nltfast._design.summary import Summarize, Summed
from nltfast._model.fitted import Schema
from nltfast._model.formats.fields import require_shapes
from nltfast._model.formats.model import decode_schema, encode_schema
from nltfast._model.migrations import upgraded
from nltfast._support.archive import VERSIONS, State, Stored, write_archive
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike
from nltfast._support.blas import serial_blas


class Summary:
    """All that least squares up to degree Q needs of some rows. `summarize` makes one.

    Summaries of the same columns and degree add, with ``a + b`` or ``sum``, and
    ``fit_linreg(summary, Q=...)`` solves one.
    """

    def __init__(self, Q: int, schema: Schema, summed: Summed, missing: int, repeats: bool) -> None:
        self._Q, self._schema, self._summed, self._missing = Q, schema, summed, missing
        self._repeats = repeats
        self._terms = all_terms(schema.width, max(Q, 1))

    @property
    def Q(self) -> int:
        """The highest degree that can be fitted."""
        return self._Q

    @property
    def rows(self) -> int:
        """The number of rows that were summed."""
        return int(self._summed.moments.rows.sum())

    def __repr__(self) -> str:
        return f"Summary(Q={self.Q}, d={self._schema.width}, rows={self.rows})"

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        for what, ours, theirs in zip(_TRAITS, self._traits(), other._traits(), strict=True):
            if ours != theirs and None not in (ours, theirs):
                raise ValueError(
                    f"These summaries differ in {what}: {ours} and {theirs}. Summarize each part "
                    "with the same options and the same columns, in the same order."
                )
        schema = self._schema.joined(other._schema)
        with serial_blas():
            job = Summarize(self._terms, schema.targets)
            summed = job.merge(self._summed, other._summed)
        return Summary(self.Q, schema, summed, self._missing + other._missing, self._repeats)

    def __radd__(self, other: object) -> "Summary":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _traits(self) -> list[object]:
        width, names, target_shape, target_names = self._schema[:4]
        folded = [each and [name.casefold() for name in each] for each in (names, target_names)]
        return [self.Q, self._repeats, width, target_shape, *folded]

    def save(self, path: PathLike) -> None:
        """Write the summary to `path`, whole or not at all, for `load`."""
        write_archive(path, "summary", *self._encode())

    def __getstate__(self) -> State:
        return VERSIONS["summary"], *self._encode()

    def __setstate__(self, state: State) -> None:
        self.__dict__.update(decode_summary(*state).__dict__)

    def _encode(self) -> Stored:
        header = {"Q": self.Q, "schema": encode_schema(self._schema), "missing": self._missing}
        header["repeats"] = self._repeats
        arrays = self._summed.moments._asdict()
        # The values of a column in which none repeats are no levels, but the cells of a few rows.
        are_cells = (self._summed.level_counts() == self.rows) & (self.rows > 2)
        arrays["levels"] = np.where(are_cells[:, None], np.nan, self._summed.levels)
        return header, arrays.pop("extent")._asdict() | arrays


_TRAITS = (
    "Q",
    "repeats",
    "the number of features",
    "the shape of y",
    "the features",
    "the targets",
)


def decode_summary(version: int, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Summary:
    header, arrays = upgraded("summary", version, header, arrays)
    schema = decode_schema(header["schema"])
    terms, targets = all_terms(schema.width, max(header["Q"], 1)), schema.targets
    require_shapes(arrays, {"sums": (1, entry_count(terms, True) + targets * (terms.D + 1))})
    extent = Extent(*(arrays[name] for name in Extent._fields))
    moments = Moments(extent, *(arrays[name] for name in Moments._fields[1:]))
    summed = Summed(moments, arrays["levels"])
    return Summary(header["Q"], schema, summed, header["missing"], header["repeats"])
