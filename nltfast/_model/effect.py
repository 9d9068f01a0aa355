"""`Model.effect`, and its result. See docs/explaining.md."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nltfast._design.maps.columns import Column
from nltfast._model.background import Background
from nltfast._model.grids import as_shown, default_grid, given_grid, row_shares
from nltfast._model.tables import Part, as_html, as_text
from nltfast._model.units import GAP, ScoreUnit, number_text
from nltfast._sources.columns import column_position
from nltfast._support.arrays import Array, frozen
from nltfast._support.errors import Overflow

_MOST_LINES, _MOST_ACROSS, _MOST_TARGETS = 120, 8, 6


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Effect:
    """What one column adds to the mean score at some of its values, or a pair beyond that.

    Attributes
    ----------
    columns : tuple of str
    at : tuple of arrays
        The values of each column. A gap is None among levels, and else NaN or NaT.
    score : array
        It has an axis for each column, and then one for the classes or targets if they are several.
    rows : array
        The share of the fitted rows at or nearest to each point. For a pair it is the product of
        the columns' shares, since a model keeps no more. NaN where the fit kept none.
    base : float or array
        As that of an `Explanation`.
    """

    columns: tuple[str, ...]
    at: tuple[Array, ...]
    score: Array
    rows: Array
    base: Any
    _unit: ScoreUnit = dataclasses.field(kw_only=True)
    _labels: list[list[str]] = dataclasses.field(kw_only=True)

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each point, which is its index."""
        import pandas as pd

        index = pd.Index(self.at[0], name=self.columns[0])
        if len(self.at) == 2:
            index = pd.MultiIndex.from_product(self.at, names=self.columns)
        scores, unit = self.score.reshape(self.rows.size, -1), self._unit
        frame = {}
        for target, score in zip(unit.targets, scores.T, strict=True):
            suffix = f" of {target}" if self.score.ndim > self.rows.ndim else ""
            frame[f"score{suffix}"] = score
            frame |= {f"{title}{suffix}": np.exp(score) for title in unit.factor_title}
        return pd.DataFrame({**frame, "rows": self.rows.ravel()}, index)

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> list[Part]:
        scores = self.score.reshape(*self.rows.shape, -1)
        is_pair = len(self.at) == 2
        parts = self._pair_parts(scores) if is_pair else self._column_parts(scores)
        limits = (_MOST_LINES, _MOST_ACROSS, 1) if is_pair else (_MOST_LINES, _MOST_TARGETS)
        if (np.array(scores.shape) > limits).any():
            parts.append("Only a part is shown. See to_frame() for all.")
        return parts

    def _column_parts(self, scores: Array) -> list[Part]:
        unit, is_single = self._unit, scores.shape[1] == 1
        titles = ["adds", *unit.factor_title] if is_single else unit.targets[:_MOST_TARGETS]
        table, size = [[self.columns[0], *titles, "rows"]], np.abs(scores).max()
        labels = self._labels[0]
        for k in _spread(len(labels), _MOST_LINES):
            factor = unit.factor_text(scores[k, 0]) if is_single else []
            share = "" if np.isnan(self.rows[k]) else f"{self.rows[k]:.1%}"
            table.append([labels[k], *number_text(scores[k, :_MOST_TARGETS], size), *factor, share])
        base = (
            f", from a base of {number_text([self.base], size)[0]}"
            if np.ndim(self.base) == 0
            else ""
        )
        return [f"What {self.columns[0]} adds to {unit.name()}{base}.", table]

    def _pair_parts(self, scores: Array) -> list[Part]:
        (first, second), (down, across) = self.columns, self._labels
        chosen, size = _spread(len(across), _MOST_ACROSS), np.abs(scores[..., 0]).max()
        table = [[f"{first} \\ {second}", *(across[k] for k in chosen)]]
        for k in _spread(len(down), _MOST_LINES):
            table.append([down[k], *number_text(scores[k, chosen, 0], size)])
        name = self._unit.name(0)
        return [f"What {first} and {second} add to {name}, beyond their own effects.", table]


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def grid_labels(x: Array, column: Column) -> list[str]:
    return value_texts(as_shown(column.local_time(x), column))


def value_texts(at: Array) -> list[str]:
    if at.dtype == object:
        return [GAP if level is None else level for level in at.tolist()]
    if at.dtype.kind == "M":
        # Beside other times of day, a bare date would pass for the whole day, not its midnight.
        known = at[~np.isnan(at)]
        exact = (unit for unit in ("D", "m", "s") if (known.astype(f"M8[{unit}]") == known).all())
        texts = np.datetime_as_string(at.astype(f"M8[{next(exact, 'us')}]")).tolist()
    else:
        texts = [str(x) if at.dtype.kind == "m" else f"{x:.9g}" for x in at.tolist()]
    return [GAP if gap else text for text, gap in zip(texts, np.isnan(at).tolist(), strict=True)]


def factors_at(background: Background, column: int, x: Array) -> Array:
    """The (points, factors) values of a column's factors."""
    if column not in background.form.owners:
        return np.empty((len(x), 0))
    return background.form.feature(column, background.maps.sources).values(x)


def added_score(
    background: Background, means: Array, columns: Sequence[int], factors: Sequence[Array]
) -> Array:
    """By the terms that hold all these columns. Given their `factors_at` some points each."""
    form = background.form
    places = np.array([form.factor_in_terms(column) for column in columns])
    held = (places >= 0).all(axis=0)
    score = np.zeros((*(each.shape[1] for each in factors), len(form.w)))
    np.add.at(score, tuple(places[:, held]), (form.w * form.term_means(means, columns)).T[held])
    for axis, (column, values) in enumerate(zip(columns, factors, strict=True)):
        centred = values - means[form.factors_of(column)]
        score = np.moveaxis(np.tensordot(centred, score, (1, axis)), 0, axis)
    return score


def position_of(background: Background, option: str, column: Any) -> int:
    names, schema = background.maps.columns, background.fitted.schema
    labels = schema.number_labels if schema.maps is schema.column_maps else ()
    return column_position(option, column, names, len(names), "the model", labels)


def effect(background: Background, chosen: tuple[Any, ...], at: Any) -> Effect:
    if len(chosen) not in (1, 2):
        raise ValueError(f"An effect is of one column or of two; got {len(chosen)}.")
    maps, means = background.maps, background.known_means("Fit it again, or use explain.")
    columns = [position_of(background, "columns", each) for each in chosen]
    if len(set(columns)) < len(columns):
        raise ValueError(f"A pair takes two different columns; got {chosen[0]!r} twice.")
    grids = [
        default_grid(background, j)
        if values is None
        else given_grid(values, maps.by_column[j], f"at[{maps.columns[j]!r}]")
        for j, values in zip(columns, _lists(background, columns, at), strict=True)
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        factors = [factors_at(background, j, x) for j, x in zip(columns, grids, strict=True)]
        score = added_score(background, means, columns, factors)
    if not np.isfinite(score).all():
        raise Overflow("The score overflows float64 at these values. Check the units of at.")
    shares = [row_shares(background, j, x) for j, x in zip(columns, grids, strict=True)]
    base, shape = (
        background.form.w @ background.form.term_means(means),
        background.fitted.schema.target_shape,
    )
    return Effect(
        tuple(maps.columns[j] for j in columns),
        tuple(frozen(as_shown(x, maps.by_column[j])) for j, x in zip(columns, grids, strict=True)),
        frozen(score if shape else score[..., 0]),
        frozen(shares[0] if len(shares) == 1 else np.outer(*shares)),
        frozen(base) if shape else float(base[0]),
        _unit=ScoreUnit.of(background.fitted),
        _labels=[grid_labels(x, maps.by_column[j]) for j, x in zip(columns, grids, strict=True)],
    )


def _lists(background: Background, columns: list[int], at: Any) -> list[Any]:
    """For each column its values, or None."""
    if at is None:
        return [None] * len(columns)
    if isinstance(at, Mapping):
        given = {position_of(background, "at", name): values for name, values in at.items()}
        if not given.keys() <= set(columns):
            raise ValueError("at names a column that the effect is not of. Leave it out.")
        return [given.get(j) for j in columns]
    is_sequence = isinstance(at, list | tuple) or np.ndim(at) == 2
    if is_sequence and len(at) == len(columns) and (len(at) == 2 or np.ndim(at[0]) == 1):
        return list(at)
    if len(columns) == 2:
        raise ValueError("For a pair, at must hold a list of values for each of the two columns.")
    return [at]
