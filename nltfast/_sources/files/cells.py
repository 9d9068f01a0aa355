"""From Arrow's columns to NumPy's, for text and Parquet alike."""

from collections.abc import Sequence
from typing import Any

from nltfast._sources.column_types import MISSING_WORDS
from nltfast._support.arrays import Array
from nltfast._support.errors import import_extra


def arrow() -> Any:
    """PyArrow, with the submodules in use loaded."""
    pa = import_extra("pyarrow", "files")
    for module in ("compute", "csv"):
        if not hasattr(pa, module):
            import_extra(f"pyarrow.{module}", "files")
    return pa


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


def to_numpy(cells: Any) -> Array:
    """Nulls become NaN among numbers, and None among text and bools."""
    values: Array = cells.to_numpy(zero_copy_only=False)
    return values.copy()
