"""The columns of the fitted rows: what explanations, effects and Sobol indices average over."""

import dataclasses

import numpy as np

from nltfast._algebra.column_form import ColumnForm
from nltfast._algebra.marginals import two_valued
from nltfast._algebra.quadrature import Rule
from nltfast._algebra.shapley import Shapley
from nltfast._design.maps.columns import ColumnMaps
from nltfast._features.levels import Category, Code
from nltfast._model.columns import column_form, columns_of
from nltfast._model.fitted import Fitted
from nltfast._model.observed import Observed, Points, Sample, correlations_in
from nltfast._passes.sample import thinned
from nltfast._passes.subsample import Subsample
from nltfast._support.arrays import Array
from nltfast._support.blas import serial_blas
from nltfast._support.caching import cached_property

# Importance is measured on as many rows as this work allows, and on no fewer than these.
_IMPORTANCE_WORK, _FEWEST_ROWS = 2e9, 64


class Background:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    @cached_property
    def maps(self) -> ColumnMaps:
        return columns_of(self.fitted)

    @cached_property
    def form(self) -> ColumnForm:
        return column_form(self.fitted, self.maps)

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
        observed, evidence = self.fitted.domain.observed, self.fitted.domain.evidence
        if evidence is None:
            return observed.means if observed else None
        if evidence.means is not None:
            return evidence.means
        if evidence.subsample and len(evidence.subsample.X) == self.fitted.report.rows:
            X, weight = evidence.subsample
            return self.form.sums(X, weight / weight.sum())
        if evidence.term_means and not self.form.needs_two_moments:
            return self.form.means_from_terms(*evidence.term_means)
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
    def observed(self) -> Observed | None:
        domain, evidence = self.fitted.domain, self.fitted.domain.evidence
        if evidence is None:
            return domain.observed
        with serial_blas(), np.errstate(all="ignore"):
            observed = Observed(self._kept_means)
            if evidence.subsample and self.means is not None:
                sample, importance = (
                    Sample(evidence.subsample, self.maps),
                    self._importance_on(evidence.subsample),
                )
                observed = observed._replace(importance=importance, points=sample.points())
                if has_sobol_indices(self.fitted):
                    correlations = sample.correlations(importance.sum(axis=1))
                    observed = observed._replace(correlations=correlations)
            elif evidence.covariance is not None:
                reach = np.maximum(domain.high - domain.mean, domain.mean - domain.low)
                reach /= np.where(domain.deviation > 0, domain.deviation, 1.0)
                varies = np.outer(domain.deviation > 0, domain.deviation > 0)
                rows, owners = self.fitted.report.rows, self.maps.owners
                correlations = correlations_in(evidence.covariance * varies, reach, rows, owners)
                observed = observed._replace(correlations=correlations)
        return observed

    def stored(self, fitted: Fitted) -> Fitted:
        """With what its rows show, in place of them."""
        domain = fitted.domain._replace(observed=self.observed, evidence=None)
        statistics = fitted.statistics.with_pure_error()
        return dataclasses.replace(fitted, domain=domain, statistics=statistics)

    def importance(self) -> Array:
        """Of shape (columns, targets). Without a sample of the fitted rows, on made-up ones."""
        if self.observed and self.observed.importance is not None:
            return self.observed.importance
        domain = self.fitted.domain
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FEWEST_ROWS, len(domain.mean)))
        return self._importance_on(
            Subsample(domain.mean + signs * domain.deviation, np.ones(len(signs)))
        )

    def _importance_on(self, subsample: Subsample) -> Array:
        means = self.known_means("Fit it again, or explain some rows against a background.")
        shapley = Shapley(self.form, means, for_many_rows=False)
        rows = max(int(_IMPORTANCE_WORK / shapley.cost), _FEWEST_ROWS)
        X, weight = (thinned(each, rows) for each in subsample)
        values = np.empty((len(X), len(self.maps.by_column), self.fitted.schema.targets))
        shapley.write(X, values)
        return np.tensordot(weight / weight.sum(), np.abs(values, out=values), 1)

    @property
    def points(self) -> Points | None:
        return self.observed.points if self.observed else None

    def gap_share(self, column: int) -> float:
        """Of a column that is no category."""
        if not self.maps.by_column[column].has_flag:
            return 0.0
        if self.fitted.class_weight is not None and self.points:
            return float(self.points.gaps[column])
        return float(self.fitted.domain.mean[self.maps.inputs_by_column[column][-1]])

    def level_shares(self, column: int) -> Array:
        inputs = self.maps.inputs_by_column[column]
        own = self.maps.by_column[column].map
        if self.means is None and own.are_indicators:  # An older file's shares are all equal.
            return np.array(self.fitted.domain.mean[inputs])
        assert isinstance(own, Category | Code)
        return np.array(own.shares)

    def distribution(self, column: int) -> tuple[Rule | None, bool]:
        """That of the `coordinate` apart from gaps; and whether the nodes are its own values."""
        own, j = self.maps.by_column[column], self.maps.inputs_by_column[column].start
        low, high, mean, deviation = (each[j] for each in self.fitted.domain[:4])
        # The inputs' means are of all rows, but with the weights of the classes.
        is_exact = own.width == 1 and self.fitted.class_weight is None
        if is_exact and low < high and two_valued(low, high, mean, deviation):
            return Rule(
                np.array([low, high]), np.array([high - mean, mean - low]) / (high - low)
            ), True
        points = self.points
        if not points or column not in points.column:
            return None, False
        chosen = points.column == column
        return Rule(points.value[chosen], points.share[chosen]), bool(points.are_listed[column])


def has_sobol_indices(fitted: Fitted) -> bool:
    is_mean = fitted.classes is None and fitted.loss.link.name == "identity"
    return is_mean and fitted.schema.maps is fitted.schema.column_maps
