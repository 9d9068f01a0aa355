"""All that a model is made of."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.conformal import HeldOutErrors
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.horner import Limits
from nltfast._design.maps.columns import ColumnMaps
from nltfast._design.maps.inputs import InputMaps
from nltfast._design.offsets import require_offsets_suit
from nltfast._losses import Loss
from nltfast._model.domain import SAFE_PEAK, Domain, range_limits
from nltfast._model.fit_statistics import Covariance, Deferred, FitStatistics
from nltfast._model.report import Report
from nltfast._sources.columns import Labels, match_names, positions_by_label
from nltfast._sources.reader import Reader
from nltfast._sources.rounding import EXACT_UP_TO
from nltfast._support.arrays import Array, frozen, may_overflow
from nltfast._support.caching import cached_property


class Schema(NamedTuple):
    """The columns of the data that a model or a summary was made from."""

    width: int
    names: tuple[str, ...] | None
    target_shape: tuple[int, ...]
    target_names: tuple[str, ...] | None
    maps: InputMaps | None = None
    """What makes the polynomial's inputs out of the columns, if they are not the same."""
    number_labels: Labels = ()
    """The columns' labels, where those are no names."""
    target_number_labels: Labels = ()
    date_formats: tuple[str | None, ...] = ()

    @classmethod
    def of(cls, reader: Reader) -> "Schema":
        maps = reader.maps
        width, names = reader.width, reader.names
        if maps:
            width, names = len(maps.types), maps.column_names
        targets = reader.target_shape or (), reader.target_names
        labels = reader.number_labels, reader.target_number_labels
        return cls(width, names, *targets, maps, *labels, reader.date_formats)

    @property
    def labels(self) -> Labels:
        return self.names or self.number_labels

    @property
    def target_labels(self) -> Labels:
        return self.target_names or self.target_number_labels

    def joined(self, other: "Schema") -> "Schema":
        """For sums over the same columns, which only one of the two may have labels for."""
        for role in ("labels", "target_labels"):
            ours, theirs = getattr(self, role), getattr(other, role)
            order = positions_by_label(ours, theirs, "One summary") or []
            if order != sorted(order):
                raise ValueError(
                    f"These summaries have their columns in the orders {list(ours)} and "
                    f"{list(theirs)}. Summarize each part with the same order."
                )
        return Schema._make(ours or theirs for ours, theirs in zip(self, other, strict=True))

    def of_scores(self, classes: Array) -> "Schema":
        """A classifier has one score for two classes, and for more a target for each."""
        if len(classes) == 2:
            return self._replace(target_shape=())
        labels = tuple(map(str, classes.tolist()))
        return self._replace(target_shape=(len(labels),), target_names=labels)

    @property
    def targets(self) -> int:
        return (*self.target_shape, 1)[0]

    def per_target(self, values: Array) -> Any:
        """As the user gets them: a number, unless y has columns."""
        return frozen(values) if self.target_shape else float(values[0])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{j}" for j in range(self.width))

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.maps.input_names if self.maps else self.columns

    @property
    def column_maps(self) -> ColumnMaps | None:
        """The maps, if they are named ones."""
        return self.maps if isinstance(self.maps, ColumnMaps) else None

    def matched(self, reader: Reader, *, with_target: bool) -> Reader:
        """The inputs of new data."""
        reader = self.matched_columns(reader, with_target=with_target)
        return self.maps.inputs_of(self.maps.typed(reader), warns=True) if self.maps else reader

    def matched_columns(self, reader: Reader, *, with_target: bool) -> Reader:
        """New data with these columns, in this order."""
        names = self.names
        if not names and positions_by_label(self.number_labels, reader.labels, "X"):
            names = tuple(map(str, self.number_labels))
        reader = reader.select(names, with_target=with_target)
        if reader.width != self.width and reader.length != 0:
            hint = " A single row is written [[...]]." if reader.width == 1 else ""
            raise ValueError(
                f"X has {reader.width} column(s), but the model was fitted on {self.width}. "
                f"Pass the same columns, in the same order.{hint}"
            )
        if with_target and reader.targets != self.targets:
            raise ValueError(
                f"y has {reader.targets} column(s), but the model was fitted on "
                f"{self.targets}. Pass the same targets."
            )
        ours = list(map(str, self.target_labels))
        theirs = list(map(str, reader.target_names or reader.target_number_labels))
        if ours != theirs and sorted(ours) == sorted(theirs):
            reader = reader.with_targets(match_names(ours, theirs, "y"))
        return reader.with_date_formats(self.date_formats)


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    learner: str
    loss: Loss
    schema: Schema
    basis: Basis
    w: Array
    """Double-double, of shape (2, targets, D), in the basis."""
    kept: Array
    domain: Domain
    classes: Array | None
    E_in: Array
    report: Report
    statistics: FitStatistics
    covariance: Covariance | None = None
    held_out_errors: tuple[HeldOutErrors, ...] | None = None
    deferred: Deferred | None = None
    class_weight: Array | None = None

    def matched(self, reader: Reader, *, with_target: bool) -> Reader:
        """The inputs of rows that are to be scored."""
        require_offsets_suit(reader.roles, self.loss, self.classes)
        return self.schema_of_rows.matched(reader, with_target=with_target)

    @property
    def schema_of_rows(self) -> Schema:
        """A classifier's y is one column, however many scores it has."""
        if self.classes is None:
            return self.schema
        return self.schema._replace(target_shape=(), target_names=None)

    @property
    def is_grown(self) -> bool:
        """Whether the fit chose its terms. Then its weights have no form but their own."""
        return isinstance(self.basis, FeatureBasis)

    @property
    def held(self) -> Array:
        """Marks the terms whose weights are at their bounds."""
        bounds = self.statistics.bounds
        return np.zeros(len(self.kept), bool) if bounds is None else bounds[0] == bounds[1]

    @cached_property
    def for_scoring(self) -> tuple[Basis, Array, Array]:
        """The basis, the weights and the relations, without the terms that a lasso has set to 0."""
        relations, targets = self.domain.relations, self.w.shape[1]
        basis = self.basis
        w = np.vstack([self.w[0], relations]) if len(relations) else self.w[0]
        if self.covariance is None:
            basis, w = basis.pruned(w)
        return basis, w[:targets], w[targets:]

    @cached_property
    def evaluator(self) -> Callable[[Array, Array], bool]:
        """Writes the scores of dense rows, and says whether no error or warning can be due."""
        basis, w, relations = self.for_scoring
        guard = relations.sum(axis=0) / SAFE_PEAK
        return basis.evaluator(
            w, Limits(*range_limits(*self.domain.ranges, self.domain.mean), guard)
        )

    @cached_property
    def is_moderate(self) -> bool:
        """Whether float64 holds every integer in the fitted ranges."""
        return bool(np.abs(self.domain.ranges).max() < EXACT_UP_TO)

    @property
    def takes_csr(self) -> bool:
        """Whether rows can be scored by their nonzeros. Relations are checked on dense ones."""
        return self.basis.is_raw and not len(self.domain.relations)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is derived, which a pickle may not keep read-only, and without the data."""
        state = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        state["statistics"] = self.statistics._replace(rows=None)
        return state | {"deferred": None, "domain": self.domain._replace(evidence=None)}

    @may_overflow  # Model.w warns of it.
    def monomials(self, centre: Array, scale: Array) -> Array:
        """The (D, targets) weights of the powers of (x - centre) / scale."""
        bounds, held_form = self.statistics.bounds, self.statistics.held_form
        if bounds is None or centre.any() or (scale != 1).any():
            return self._multiplied_out(centre, scale)
        w = self._multiplied_out(centre, scale) if held_form is None else held_form.w[:, None]
        return np.clip(w, *bounds[..., None]) + 0.0  # They hold but for rounding.

    def _multiplied_out(self, centre: Array, scale: Array) -> Array:
        w = self.basis.to_monomials_exactly(self.w.transpose(0, 2, 1), centre, scale)
        if self.covariance is None or not np.isfinite(self.covariance.freedom):
            return w + 0.0
        sizes = np.abs(w) * self.term_bounds(centre, scale)[:, None]
        tiny = (sizes < 1e-26 * sizes.max(axis=0)) & (sizes > 0) & np.isfinite(sizes).all()
        if tiny.any():
            # What refinement leaves of an exact zero would only clutter the weights. It is below
            # what the rounding of y in double-double does to that weight.
            y_norm = self.domain.y_size * np.sqrt(self.covariance.freedom + self.report.rank)
            root = self.basis.to_monomials(self.covariance.root, centre, scale)
            w[tiny & (np.abs(w) < 1e-28 * np.outer(np.hypot.reduce(root, axis=1), y_norm))] = 0.0
        return w + 0.0

    @may_overflow
    def term_bounds(self, centre: Array, scale: Array) -> Array:
        """The largest size of each of those powers on the fitted ranges."""
        low, high = self.domain.ranges
        return self.basis.terms.values_at(np.maximum(high - centre, centre - low) / scale)
