"""`fit_groups` itself."""

from typing import Any

import numpy as np

from nltfast._algebra.terms import ListedTerms, Terms
from nltfast._design.maps.columns import ColumnMaps
from nltfast._design.maps.learning import with_maps
from nltfast._design.maps.request import Request
from nltfast._design.maps.terms import terms_for
from nltfast._learn.driver import solve
from nltfast._learn.groups.batch import Batch, GroupedRows, solve_groups
from nltfast._learn.groups.keys import key_table, number_groups, run_starts
from nltfast._learn.groups.member import schema_of_group
from nltfast._learn.groups.result import Groups, require_in_memory, shown, whole_piece
from nltfast._learn.learners import Learner
from nltfast._learn.outcome import Outcome, conclude
from nltfast._model.fitted import Schema
from nltfast._passes.runner import Execution, running
from nltfast._sources.blocks import Block, BlockSpec
from nltfast._sources.columns import column_label
from nltfast._sources.frames import require_one_order
from nltfast._sources.reader import Reader
from nltfast._sources.roles import POSITION
from nltfast._sources.rounding import warn_if_rounded
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array, frozen
from nltfast._support.errors import AccuracyWarning, Overflow, non_negative, warn
from nltfast._support.memory import require_memory

_MOST_NAMED = 5


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    Q: int = 1,
    *,
    alpha: float = 0.0,
    terms: Any = None,
    sample_weight: Any = None,
    repeats: bool = False,
    missing: str = "error",
    threads: int | None = None,
    progress: bool | None = None,
) -> Groups:
    """Fit least squares to each group of rows, as `fit_linreg` would to that group alone.

    Parameters
    ----------
    X, y : arrays or frames of numbers, in memory
        X may hold dates too, which count in seconds.
    groups : array, list, series or frame, of length N
        Each row's key: a number, text, a date or a tuple. The rows of a group may stand anywhere,
        and groups may differ in size.
    Q, alpha, terms, sample_weight, repeats, missing, threads, progress
        As in `fit_linreg`. The penalty's standardization and a gap's fill are the group's own.

    Returns
    -------
    Groups

    Warns
    -----
    AccuracyWarning
        Once for all groups that cannot determine their terms, or that have lost digits.

    Examples
    --------
    >>> lines = nlt.fit_groups([0, 1, 0, 1, 2], [1, 3, 5, 4, 3], ["a", "a", "b", "b", "b"])
    >>> lines.keys.tolist(), lines.w.round(9).tolist()
    (['a', 'b'], [[1.0, 2.0], [5.0, -1.0]])
    >>> lines.predict([1.5, 1.5], ["b", "a"]).round(9)
    array([3.5, 4. ])
    """
    require_one_order({"X": X, "groups": groups})
    reader: Reader = require_in_memory(open_labelled(X, y, sample_weight))
    request = _request(reader, missing)
    alpha, table = non_negative("alpha", alpha), key_table(groups)
    keys, places = number_groups(table, reader.length or 0)
    with running(reader, Execution(threads, progress)) as runner:
        reader = with_maps(runner, request, has_labels=False).reader
        schema, chosen = Schema.of(reader), terms_for(reader, Q, terms, penalized=False)
        if isinstance(chosen, ListedTerms):  # Each group centres its flags like any other input.
            chosen = ListedTerms(chosen.d, chosen.as_listed())
        piece = whole_piece(reader, "numbers")
        block = piece and BlockSpec(reader.names, False, "numbers").block(piece, 0)
        if not (piece and block):
            raise ValueError("The data has no complete rows with a weight above 0. One is needed.")
        dropped = np.bincount(places, minlength=len(keys))
        places = places[piece.roles.get(POSITION, slice(None))]
        dropped -= np.bincount(places, minlength=len(keys))
        places = places if block.kept is None else places[block.kept]
        if schema.column_maps:
            _fill_by_group(block, places, schema.column_maps)
        fitted_groups, data = _grouped(block, places, len(keys))
        keys, dropped = keys[fitted_groups], dropped[fitted_groups]
        size = 16 * len(keys) * chosen.D * (chosen.D + 4 * reader.targets)
        require_memory(size, chosen.D, f"{len(keys):,} groups", "Lower Q, or fit them in parts.")
        batch = solve_groups(data, chosen, alpha, runner)
        warn_if_rounded(reader, *_narrowest_ranges(batch))
    alone, learner = {}, Learner.named("linreg", alpha=alpha, repeats=repeats)
    for g in np.flatnonzero(~batch.settled).tolist():
        try:
            rows = _reader_of(*data.of_group(g), schema_of_group(schema, batch.pick(g)))
            with running(rows, Execution(threads, False)) as runner:
                alone[g] = conclude(learner, *solve(learner, runner, chosen))
        except Overflow as error:
            raise Overflow(f"In group {shown(keys, g)}: {error}") from None
    _warn_of_poor_groups(keys, batch, alone, _unused_terms(schema, chosen, batch))
    own_fits = {g: outcome.fitted for g, outcome in alone.items()}
    options = schema, chosen, alpha, learner.repeats
    return Groups(frozen(keys), table.labels, *options, batch, own_fits, dropped)


def _request(reader: Reader, missing: str) -> Request | None:
    request = Request.of(reader, None, missing, may_choose=False)
    for j, wanted in enumerate(request.by_column if request else ()):
        if wanted.kind.reads == "level":
            raise ValueError(
                f"Column {column_label(reader.names, j)} of X holds levels, and fits by group take "
                "numbers and dates. Make it a part of the key, or give each level a 0/1 column."
            )
    return request


def _fill_by_group(block: Block, places: Array, maps: ColumnMaps) -> None:
    """In place, with each group's own mean. One that has only gaps keeps that of all rows."""
    count = int(places.max()) + 1
    for column, at in zip(maps.by_column, maps.inputs_by_column, strict=True):
        if not column.has_flag:
            continue
        x, is_gap = block.X[:, at[0]], block.X[:, at[-1]] == 1
        own, weight = places[~is_gap], block.weight_or_ones()[~is_gap]
        # About one of the group's values, so that a constant column stays constant.
        origin = np.full(count, column.fill)
        origin[own] = x[~is_gap]
        sums = np.bincount(own, weight * (x[~is_gap] - origin[own]), count)
        weights = np.bincount(own, weight, count)
        x[is_gap] = (origin + sums / np.where(weights > 0, weights, 1.0))[places[is_gap]]


def _grouped(block: Block, places: Array, count: int) -> tuple[Array, GroupedRows]:
    """Which of the `count` groups have any rows, and those rows."""
    # Up to 16 bits, NumPy sorts by counting.
    places = places.astype(np.min_scalar_type(count), copy=False)
    if (places[1:] >= places[:-1]).all():
        rows = np.arange(len(places), dtype=np.int32)
    else:
        rows = np.argsort(places, kind="stable").astype(np.int32)
        places = places[rows]
    first = run_starts(places)
    weight = np.empty((0, 1)) if block.weight is None else block.weight[:, None]
    size = np.diff(first, append=len(places))
    return places[first], GroupedRows(block.X, block.y, rows, first, size, weight)


def _narrowest_ranges(batch: Batch) -> tuple[Array, Array]:
    """For each column, that of the group in which a rounding counts for most."""
    widths = np.where(batch.high > batch.low, batch.high - batch.low, np.inf)
    worst = np.arange(len(widths)), (np.maximum(-batch.low, batch.high) / widths).argmax(axis=1)
    return batch.low[worst], batch.high[worst]


def _reader_of(X: Array, y: Array, weight: Array | None, schema: Schema) -> Reader:
    """Of one group's inputs, which stand for the columns of the schema."""
    reader = open_labelled(X, y.reshape(len(y), *schema.target_shape), weight)
    reader.names = schema.inputs if schema.maps else schema.names
    for fact in ("maps", "date_formats", "number_labels", "target_names", "target_number_labels"):
        setattr(reader, fact, getattr(schema, fact))
    return reader


def _unused_terms(schema: Schema, terms: Terms, batch: Batch) -> Array:
    """For each group, how many have the flag of a column in which it has no gap."""
    flags = list(schema.column_maps.indicators) if schema.column_maps else []
    is_unused = (terms.table[:, flags] > 0) @ (batch.high[flags] == 0)
    return np.count_nonzero(is_unused, axis=0)


def _warn_of_poor_groups(
    keys: Array, batch: Batch, alone: dict[int, Outcome], unused: Array
) -> None:
    """Terms that all groups lose, such as the square of a flag, are no fault of any group."""
    ranks = batch.kept.sum(axis=0)
    for g, outcome in alone.items():
        ranks[g] = outcome.fitted.report.rank
    D = len(batch.kept) - unused
    lost = np.maximum(D - ranks, 0)  # A penalty drops none.
    short = (lost > lost.min()) | ((lost > 0) & (batch.rows < D))
    inexact = [g for g, outcome in alone.items() if outcome.warnings and not short[g]]

    def named(places: Any) -> str:
        first = ", ".join(shown(keys, g) for g in places[:_MOST_NAMED])
        more = ", and more" if len(places) > _MOST_NAMED else ""
        return f"{len(places):,} of {len(keys):,} groups ({first}{more})"

    messages = []
    if short.any():
        messages += [
            f"{named(np.flatnonzero(short))} cannot tell all terms apart on their rows, so "
            "some got weight 0 (see groups[key].report.dropped). Use a lower Q, or an alpha."
        ]
    if inexact:
        messages += [f"{named(inexact)} are in doubt. The first: {alone[inexact[0]].warnings[0]}"]
    if messages:
        warn(" ".join(messages), AccuracyWarning)
