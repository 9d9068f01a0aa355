"""`fit_groups` itself."""

from typing import Any

import numpy as np

from nltfast._algebra.terms import ChosenTerms, Terms
from nltfast._design.maps.learning import with_maps
from nltfast._design.maps.request import Request
from nltfast._design.maps.terms import terms_for
from nltfast._learn.driver import solve
from nltfast._learn.groups.batch import Batch, GroupedRows, solve_groups
from nltfast._learn.groups.gaps import fill_by_group, schema_of_group, unused_terms
from nltfast._learn.groups.keys import key_table, number_groups, run_starts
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
    alpha = non_negative("alpha", alpha)
    table = key_table(groups)
    keys, places = number_groups(table, reader.length or 0)
    execution = Execution(threads, progress)
    with running(reader, Execution(threads, False)) as runner:
        reader = with_maps(runner, request, has_labels=False).reader
        schema, chosen = Schema.of(reader), terms_for(reader, Q, terms, penalized=False)
        if chosen.indicators:  # Each group centres its flags like any other input.
            chosen = ChosenTerms(chosen.d, chosen.as_listed())
        piece = whole_piece(reader, "numbers")
        block = piece and BlockSpec(reader.names, False, "numbers").block(piece, 0)
        if not (piece and block):
            raise ValueError("The data has no complete rows with a weight above 0. One is needed.")
        dropped = np.bincount(places, minlength=len(keys))
        places = places[piece.extras.get(POSITION, slice(None))]
        dropped -= np.bincount(places, minlength=len(keys))
        places = places if block.kept is None else places[block.kept]
        if schema.column_maps:
            fill_by_group(block, places, schema.column_maps)
        fitted_groups, data = _grouped(block, places, len(keys))
        keys, dropped = keys[fitted_groups], dropped[fitted_groups]
        size = 16 * len(keys) * chosen.D * (chosen.D + 4 * reader.targets)
        require_memory(size, chosen.D, f"{len(keys):,} groups", "Lower Q, or fit them in parts.")
        batch = solve_groups(data, chosen, alpha, execution)
        warn_if_rounded(reader, *_narrowest_ranges(batch))
    alone, learner = {}, Learner.named("linreg", alpha=alpha, repeats=repeats)
    for g in np.flatnonzero(~batch.settled).tolist():
        try:
            own = schema_of_group(schema, batch.pick(g))
            alone[g] = _fit_alone(*data.of_group(g), own, chosen, learner, threads)
        except Overflow as error:
            raise Overflow(f"In group {shown(keys, g)}: {error}") from None
    _warn_of_poor_groups(keys, batch, alone, unused_terms(schema, chosen, batch))
    return Groups(
        frozen(keys),
        table.labels,
        schema,
        chosen,
        alpha,
        learner.repeats,
        batch,
        {g: e.fitted for g, e in alone.items()},
        dropped,
    )


def _request(reader: Reader, missing: str) -> Request | None:
    request = Request.of(reader, None, missing, may_choose=False)
    for j, wanted in enumerate(request.by_column if request else ()):
        if wanted.kind.reads == "level":
            raise ValueError(
                f"Column {column_label(reader.names, j)} of X holds levels, and fits by group take "
                "numbers and dates. Make it a part of the key, or give each level a 0/1 column."
            )
    return request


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


def _fit_alone(
    X: Array,
    y: Array,
    weight: Array | None,
    schema: Schema,
    terms: Terms,
    learner: Learner,
    threads: int | None,
) -> Outcome:
    reader = open_labelled(X, y.reshape(len(y), *schema.target_shape), weight)
    reader.names, reader.target_names = (
        schema.inputs if schema.maps else schema.names,
        schema.target_names,
    )
    reader.maps, reader.date_formats = schema.maps, schema.date_formats
    reader.number_labels = schema.number_labels
    reader.target_number_labels = schema.target_number_labels
    with running(reader, Execution(threads, False)) as runner:
        return conclude(learner, *solve(learner, runner, terms))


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
