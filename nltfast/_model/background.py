"""The columns of the fitted rows: what explanations, effects and Sobol indices average over."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nltfast._algebra.column_form import ColumnForm
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._algebra.shapley import Shapley
from nltfast._design.factor_sums import SumFactors
from nltfast._design.maps.columns import Column, ColumnMaps
from nltfast._model.fitted import Fitted
from nltfast._model.observed import Evidence, Observed, Sample, correlations_in
from nltfast._passes.runner import Runner
from nltfast._passes.sample import thinned
from nltfast._support.arrays import Array
from nltfast._support.blas import serial_blas
from nltfast._support.caching import cached_property
from nltfast._support.memory import TooLarge

# Importance is measured on as many rows as this work allows, and on no fewer than these.
_IMPORTANCE_WORK, _FEWEST_ROWS = 2e9, 64
# Growth takes long enough to afford a subsample of this many times the usual size.
_LARGER = 8
_MOST_OFFSET = 1e3


def named_maps(fitted: Fitted, purpose: str) -> ColumnMaps:
    """`purpose` is what needs them, for the refusal of a user's function."""
    if fitted.schema.maps and not fitted.schema.column_maps:
        raise ValueError(
            f"{purpose} cannot see into the maps function of this model. Fit with named maps, or "
            "apply the function yourself and fit to its results."
        )
    return Background(fitted).maps


@np.errstate(over="ignore")
def changes_basis(fitted: Fitted) -> bool:
    """Whether its own terms are no products of single inputs' functions that float64 holds."""
    basis, low, high = fitted.basis, fitted.domain.low, fitted.domain.high
    if basis.mix is not None or isinstance(basis, DoubleDoubleBasis):
        return True
    are_powers = basis.is_plain or (isinstance(basis, FeatureBasis) and basis.has_monomials)
    # Chosen terms may not have been centred, and then an offset takes digits from their values.
    has_offset = (np.abs(low - basis.centre) > _MOST_OFFSET * (high - low))[high > low].any()
    return are_powers and bool(has_offset)


def with_means(fitted: Fitted, runner: Runner) -> Fitted:
    """Most fits have those of their factors already, and the rest take a pass."""
    background, rows = Background(fitted), fitted.report.rows
    if fitted.class_weight is not None:
        # Those weights favour a class, and say nothing of how common its rows are.
        runner = runner.with_spec(class_weight=np.ones_like(fitted.class_weight))
    elif background.has_enough_evidence():
        return fitted
    job = SumFactors(background.form, -(-rows // _LARGER) if fitted.is_grown else rows)
    sums, weight, subsample = runner.run(job)
    evidence = Evidence(subsample if len(subsample.X) else None)
    domain = fitted.domain._replace(observed=Observed(sums / weight), evidence=evidence)
    fitted = replace(fitted, domain=domain)
    return Background(fitted).stored(fitted) if fitted.is_grown else fitted


class Background:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self._evidence = fitted, fitted.domain.evidence or Evidence()
        subsample = self._evidence.subsample
        self._all_rows = subsample if subsample and len(subsample.X) == fitted.report.rows else None

    @cached_property
    def maps(self) -> ColumnMaps:
        """With a function as maps, its inputs stand for the columns."""
        schema = self.fitted.schema
        names = tuple(schema.inputs) if schema.maps else schema.names
        return schema.column_maps or ColumnMaps((Column(),) * len(schema.inputs), names)

    @cached_property
    def form(self) -> ColumnForm:
        fitted, form = self.fitted, None
        if changes_basis(fitted):
            # Terms that have too many divisors to be centred stay as they are.
            with contextlib.suppress(TooLarge):
                form = ProductForm.in_powers(fitted.basis, fitted.w, *fitted.domain.ranges)
        return ColumnForm.of(form or ProductForm.of(fitted.basis, fitted.w), self.maps.owners)

    def has_enough_evidence(self) -> bool:
        """For the `means`."""
        if self._evidence.term_means or self._all_rows:
            return True
        if self.fitted.is_grown:
            return False
        # A wide fit of a low degree is spared the making of its form.
        maps, Q = self.fitted.schema.column_maps, self.fitted.basis.terms.Q
        multiplies_inputs = maps is not None and any(
            column.map.width > 1 and not column.map.are_indicators for column in maps.by_column
        )
        return Q <= 1 or (Q == 2 and not multiplies_inputs) or self.form.needs_two_moments

    @cached_property
    def means(self) -> Array | None:
        """Of the form's factors. None for a model that release 0.1 or 0.2 stored."""
        domain = self.fitted.domain
        if domain.observed is None and domain.evidence is None:
            return None
        if self._kept_means is not None or not self.form.needs_two_moments:
            return self._kept_means
        return self.form.sums(domain.mean + np.outer([-1, 1], domain.deviation), np.full(2, 0.5))

    @cached_property
    def _kept_means(self) -> Array | None:
        """Those that do not follow from the rest of the model."""
        if self.fitted.domain.observed:
            return self.fitted.domain.observed.means
        if self._all_rows:
            X, weight = self._all_rows
            return self.form.sums(X, weight / weight.sum())
        if self._evidence.term_means and not self.form.needs_two_moments:
            return self.form.means_from_terms(*self._evidence.term_means)
        return None

    def known_means(self, remedy: str) -> Array:
        if self.means is None:
            raise ValueError(
                "This model does not know how its columns were distributed. Those that release 0.1 "
                f"or 0.2 stored never do. {remedy}"
            )
        if len(self.means) != len(self.form.owners):
            raise ValueError("The model's file is damaged: its means do not match its terms.")
        return self.means

    @cached_property
    def shapley(self) -> Shapley:
        return Shapley(self.form, self.known_means("Pass some rows, as background=X_train."))

    @cached_property
    def observed(self) -> Observed:
        fitted = self.fitted
        domain = self.fitted.domain
        subsample, covariance, _ = self._evidence
        if domain.evidence is None:
            return domain.observed or Observed()
        with serial_blas(), np.errstate(all="ignore"):
            if subsample and self.means is not None:
                sample, importance = Sample(subsample, self.maps), self._importance_on(*subsample)
                # Only Sobol indices need them.
                has_sobol = (
                    fitted.loss.is_additive and fitted.schema.maps is fitted.schema.column_maps
                )
                correlations = sample.correlations(importance.sum(axis=1)) if has_sobol else None
                return Observed(self._kept_means, importance, sample.points(), correlations)
            if covariance is None:
                return Observed(self._kept_means)
            reach = np.maximum(domain.high - domain.mean, domain.mean - domain.low)
            reach /= np.where(domain.deviation > 0, domain.deviation, 1.0)
            covariance = covariance * np.outer(domain.deviation > 0, domain.deviation > 0)
            correlations = correlations_in(covariance, reach, fitted.report.rows, self.maps.owners)
            return Observed(self._kept_means, correlations=correlations)

    def stored(self, fitted: Fitted) -> Fitted:
        """With what its rows show, in place of them."""
        domain = fitted.domain
        if domain.evidence is not None:
            domain = domain._replace(observed=self.observed, evidence=None)
        return replace(fitted, domain=domain, statistics=fitted.statistics.with_pure_error())

    def importance(self) -> Array:
        """Of shape (columns, targets). Without a sample of the fitted rows, on made-up ones."""
        if self.observed.importance is not None:
            return self.observed.importance
        domain = self.fitted.domain
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FEWEST_ROWS, len(domain.mean)))
        return self._importance_on(domain.mean + signs * domain.deviation, np.ones(len(signs)))

    def _importance_on(self, X: Array, weight: Array) -> Array:
        means = self.known_means("Fit it again, or explain some rows against a background.")
        shapley = Shapley(self.form, means, for_many_rows=False)
        rows = max(int(_IMPORTANCE_WORK / shapley.cost), _FEWEST_ROWS)
        X, weight = thinned(X, rows), thinned(weight, rows)
        values = np.empty((len(X), len(self.maps.by_column), self.fitted.schema.targets))
        shapley.write(X, values)
        return np.tensordot(weight / weight.sum(), np.abs(values, out=values), 1)

    def added_score(self, means: Array, columns: Sequence[int], factors: Sequence[Array]) -> Array:
        """By the terms that hold all these columns, given their factors at some points each."""
        form = self.form
        places = np.array([form.factor_in_terms(column) for column in columns])
        held, w = (places >= 0).all(axis=0), form.w * form.term_means(means, columns)
        score = np.zeros((*(each.shape[1] for each in factors), len(w)))
        np.add.at(score, tuple(places[:, held]), w.T[held])
        for axis, (column, values) in enumerate(zip(columns, factors, strict=True)):
            centred = values - means[form.factors_of(column)]
            score = np.moveaxis(np.tensordot(centred, score, (1, axis)), 0, axis)
        return score
