"""`scan`, and the reader for whatever a public function is given as its data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nltfast._sources.arrays import ArrayReader
from nltfast._sources.columns import Column, Columns, choose_columns
from nltfast._sources.containers import as_table, whole_table, without_index
from nltfast._sources.date_formats import with_date_format
from nltfast._sources.frames import require_one_order
from nltfast._sources.partitions import DaskReader, FilesOnDask, columns_of, is_dask, without_rows
from nltfast._sources.reader import Reader
from nltfast._sources.roles import ROLES, offsets_among
from nltfast._sources.tables import Table, are_positions
from nltfast._support.errors import one_of
from nltfast._support.printing import encodable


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
        return encodable(f"Source({', '.join(parts)})")


def scan(
    data: Any,
    *,
    target: Column | Sequence[Column] | None = None,
    features: Sequence[Column] | None = None,
    weight: Column | None = None,
    groups: Column | None = None,
    offset: Column | None = None,
    exposure: Column | None = None,
    missing: str = "error",
    exclude: Column | Sequence[Column] | None = None,
    date_format: str | Mapping[Column, str] | None = None,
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
    data : path, list of paths, folder, glob, frame, array, Arrow stream or Dask collection
        Files are .npy, Parquet or text, also compressed. Folders and globs go in natural order.
        A folder may have Hive's partitions, or be a Delta table.
    target : name, number or list of them, optional
        The column or columns of y. Numbers count from 0, or from the end if negative.
    features : list of names or numbers, optional
        By default, all columns that no other option names.
    weight : name or number, optional
        The column of sample weights.
    groups : name or number, optional
        The column of keys whose rows cross-validation keeps in one fold.
    offset, exposure : name or number, optional
        The columns of those options of `fit_glm`. Predictions use them too.
    missing : {"error", "drop"}
        With "drop", a fit leaves out and counts rows that have a missing cell, and `predict`
        scores them as missing. To fill gaps, pass ``missing="indicate"`` to the fit instead.
    exclude : name, number or list of them, optional
        Columns that are no features, such as an ID.
    date_format : str, or dict of str by feature, optional
        How dates are written, in the codes of `strptime`, as "%d/%m/%Y". A model remembers it.
    header, delimiter, decimal, encoding : optional
        For text files, where detection is not enough: whether the first row holds names, the
        field separator, "." or ",", and the encoding, which a byte order mark also sets.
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
    choice = {"target": target, "features": features, "weight": weight, "group": groups}
    choice |= {"offset": offset, "exposure": exposure}
    several = isinstance(data, list | tuple)
    choice["exclude"] = exclude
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
        return Source(
            with_date_format(open_files(data, missing=missing, **choice, **how), date_format)
        )
    if na_values is not None or skip_footer or np.ndim(skip_rows):  # type: ignore[arg-type]
        raise ValueError(
            "na_values=, skip_rows= and skip_footer= apply to files. In a frame or an array, "
            "replace such values with NaN, and slice off such rows."
        )
    reader = _scan_dask(data, choice, drops) if is_dask(data) else _scan_table(data, choice, drops)
    return Source(with_date_format(reader, date_format))


def _scan_table(data: Any, choice: dict[str, Any], drops: bool) -> Reader:
    whole = whole_table(data, "data")
    chosen = _choose(whole, choice)
    X = whole.columns(chosen.features, "X")
    roles = {role: whole.columns(at, ROLES[role].argument) for role, at in chosen.roles.items()}
    if are_positions(whole.number_labels):  # Such a frame is scanned as an array is.
        for table in (X, *roles.values()):
            table.number_labels = ()
    return ArrayReader(X, roles, drops_missing=drops, whole=whole)


def _choose(table: Table, choice: dict[str, Any]) -> Columns:
    if len(table.shape) != 2:
        raise ValueError(f"The data has shape {table.shape}; scan needs rows and columns.")
    return choose_columns(
        table.names,
        table.shape[1],
        place="the data",
        index_columns=table.index_columns,
        number_labels=table.number_labels,
        **choice,
    )


def _scan_dask(data: Any, choice: dict[str, Any], drops: bool) -> Reader:
    chosen = _choose(without_rows(data, "data"), choice)
    roles = {"X": chosen.features, **chosen.roles}
    return DaskReader({role: columns_of(data, at) for role, at in roles.items()}, drops, data)


def on_dask(source: Source) -> Source:
    """The same files, each read by a task of the active scheduler."""
    files = source._reader.split()  # type: ignore[attr-defined]
    return Source(FilesOnDask(source._reader, files))


def open_reader(X: Any, y: Any = None, sample_weight: Any = None, **others: Any) -> Reader:
    """`others` are the values of further roles, by their names in `ROLES`."""
    roles = {"y": y, "weight": sample_weight, **others}
    roles = {role: data for role, data in roles.items() if data is not None}
    if isinstance(X, Source):
        if roles:
            raise ValueError(
                "A Source carries its own y, weights and offsets: name them with scan(..., "
                "target=, weight=, offset=, exposure=), and pass the degree by name, as in Q=2."
            )
        return X._reader
    require_one_order({"X": X, **{ROLES[role].argument: data for role, data in roles.items()}})
    if any(map(is_dask, (X, *roles.values()))):
        return DaskReader({"X": X, **roles})
    whole = whole_table(X, "X")
    tables = {role: as_table(data, ROLES[role].argument) for role, data in roles.items()}
    return ArrayReader(without_index(whole), tables, whole=whole)


def open_labelled(X: Any, y: Any, sample_weight: Any = None, **others: Any) -> Reader:
    """A caller that can use offsets says so by passing them, if only as None."""
    reader = open_reader(X, y, sample_weight, **others)
    for role in set(offsets_among(reader.roles)) - others.keys():
        raise ValueError(f"This function cannot use an {role}. Leave {role}= out of scan.")
    if reader.target_shape is None:
        raise ValueError("There is no target: pass y, or name its column with scan(..., target=).")
    return reader
