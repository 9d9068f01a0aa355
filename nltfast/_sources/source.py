"""`scan`, and the reader for whatever a public function is given as its data."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from nltfast._sources.arrays import ArrayReader
from nltfast._sources.columns import Column, choose_columns
from nltfast._sources.containers import as_table
from nltfast._sources.frames import column_names, warn_if_reordered
from nltfast._sources.partitions import DaskReader, FilesOnDask, is_dask
from nltfast._sources.reader import Reader
from nltfast._support.errors import one_of


class Source:
    """Rows with their target, read a block at a time. `scan` makes one.

    Attributes
    ----------
    features : tuple of str or None
        The names of the feature columns, where the data has names.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @property
    def features(self) -> tuple[str, ...] | None:
        return self._reader.names

    def __repr__(self) -> str:
        reader = self._reader
        parts = [f"features={list(reader.names) if reader.names else reader.width}"]
        parts += [f"target={list(reader.target_names)}"] if reader.target_names else []
        parts += [f"files={len(reader.paths)}"] if reader.paths else []
        return f"Source({', '.join(parts)})"


def scan(
    data: Any,
    *,
    target: Column | Sequence[Column] | None = None,
    features: Sequence[Column] | None = None,
    weight: Column | None = None,
    missing: str = "error",
    header: bool | None = None,
    skip_rows: int | Sequence[int] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    skip_footer: int | None = None,
    thousands: str | None = None,
    na_values: Any = None,
    keep_default_na: bool = True,
) -> Source:
    """Point at a table, to be read block by block wherever X is taken.

    Parameters
    ----------
    data : path, list of paths, folder, glob, frame, array or Dask collection
        Files are .npy, Parquet or text, also compressed. Folders and globs go in natural order.
    target : name, number or list of them, optional
        The column or columns of y. Numbers count from 0, or from the end if negative.
    features : list of names or numbers, optional
        By default, all columns but the target and the weight.
    weight : name or number, optional
        The column of sample weights.
    missing : {"error", "drop"}
        With "drop", a fit leaves out and counts rows that have a missing cell, and `predict`
        scores them as missing. To fill gaps, pass ``missing="indicate"`` to the fit instead.
    header, delimiter, decimal, encoding : optional
        For text files, where detection is not enough: whether the first row holds names, the
        field separator, "." or ",", and the encoding.
    skip_rows : int or list of int, optional
        How many lines precede the table, or which lines to pass over, counting from 0. With the
        names on the first line, [1] is a row of units under them.
    skip_footer : int, optional
        How many lines follow the table.
    thousands : str, optional
        The thousands separator in text, such as "," or " ".
    na_values : number, word, list of them, or dict of such by column, optional
        What else marks a missing cell in a file, such as -9999.
    keep_default_na : bool
        With False, a word such as NA in a text file is a label or a level, and not a gap.

    Returns
    -------
    Source

    Examples
    --------
    >>> table = np.array([[0.0, 1.0], [1.0, 3.0], [2.0, 5.0]])
    >>> nlt.fit_linreg(nlt.scan(table, target=-1)).w
    array([1., 2.])
    """
    drops = one_of("missing", missing, ("error", "drop")) == "drop"
    choice: dict[str, Any] = {"target": target, "features": features, "weight": weight}
    several = isinstance(data, list | tuple)
    if all(isinstance(path, str | os.PathLike) for path in (data if several else [data])):
        from nltfast._sources.files import open_files

        how: dict[str, Any] = {
            "header": header,
            "skip_rows": skip_rows,
            "delimiter": delimiter,
            "decimal": decimal,
            "encoding": encoding,
            "skip_footer": skip_footer,
            "thousands": thousands,
            "na_values": na_values,
            "keep_default_na": keep_default_na,
        }
        return Source(open_files(data, missing=missing, **choice, **how))
    if na_values is not None or skip_footer or np.ndim(skip_rows):  # type: ignore[arg-type]
        raise ValueError(
            "na_values=, skip_rows= and skip_footer= apply to files. In a frame or an array, "
            "replace such values with NaN, and slice off such rows."
        )
    if is_dask(data):
        return Source(_scan_dask(data, choice, drops))
    return Source(_scan_table(data, choice, drops))


def _scan_table(data: Any, choice: dict[str, Any], drops: bool) -> Reader:
    whole = as_table(data, "data")
    if len(whole.shape) != 2:
        raise ValueError(f"The data has shape {whole.shape}; scan needs rows and columns.")
    chosen = choose_columns(whole.names, whole.shape[1], **choice, place="the data")
    return ArrayReader(
        whole.columns(chosen.features, "X"),
        None if chosen.target is None else whole.columns(chosen.target, "y"),
        None if chosen.weight is None else whole.columns(chosen.weight, "sample_weight"),
        drops_missing=drops,
        whole=whole,
    )


def _scan_dask(data: Any, choice: dict[str, Any], drops: bool) -> Reader:
    if data.ndim != 2:
        raise ValueError("The data has one dimension; scan needs rows and columns.")
    is_frame = hasattr(data, "columns")
    names, count = (column_names(data), len(data.columns)) if is_frame else (None, data.shape[1])

    def chosen(which: Any) -> Any:
        if which is None:
            return None
        if not isinstance(which, int):
            return (data.iloc if is_frame else data)[:, list(which)]
        if is_frame and data.columns.nlevels > 1:  # Dask would take the label for a list of them.
            return data.map_partitions(_column, which)
        return (data.iloc if is_frame else data)[:, which]

    X, y, weight = map(chosen, choose_columns(names, count, **choice, place="the data")[:3])
    return DaskReader(X, y, weight, drops, whole=data)


def _column(frame: Any, position: int) -> Any:
    return frame.iloc[:, position]


def on_dask(source: Source) -> Source:
    """The same files, each read by a task of the active scheduler."""
    files = source._reader.split()  # type: ignore[attr-defined]
    return Source(FilesOnDask(source._reader, files))


def open_reader(X: Any, y: Any = None, sample_weight: Any = None) -> Reader:
    if isinstance(X, Source):
        if y is not None or sample_weight is not None:
            raise ValueError(
                "A Source carries its own y and weights: name them with scan(..., target=, "
                "weight=), and pass the degree by name, as in Q=2."
            )
        return X._reader
    warn_if_reordered({"X": X, "y": y, "sample_weight": sample_weight})
    if any(map(is_dask, (X, y, sample_weight))):
        return DaskReader(X, y, sample_weight)
    return ArrayReader(
        as_table(X, "X"),
        None if y is None else as_table(y, "y"),
        None if sample_weight is None else as_table(sample_weight, "sample_weight"),
    )


def open_labelled(X: Any, y: Any, sample_weight: Any = None) -> Reader:
    reader = open_reader(X, y, sample_weight)
    if reader.target_shape is None:
        raise ValueError("There is no target: pass y, or name its column with scan(..., target=).")
    return reader
