"""The rows in the form that every task shares: scaled, shuffled and cut into folds."""

import math
from typing import NamedTuple

import numpy as np

from nltfast._algebra.orthonormal import HIGHEST_DEGREE, Polynomials
from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.candidates import Limits
from nltfast._solvers.growth.families import Family, family_of
from nltfast._solvers.growth.interface import Curve, Expansion, Options
from nltfast._solvers.growth.levels import Levels
from nltfast._solvers.growth.sample import Sample
from nltfast._support.arrays import Array, frozen

# This many held-out rows give the error to about 2%. They come in pairs of folds, for two cores.
ENOUGH_HELD_OUT = 8000
# The terms must beat the constant by this in rows × log(squared error): a likelihood ratio of 150.
EVIDENCE = 10.0
# Without `max_inputs`. A product of more inputs is nearly 0 on all but a few rows.
MOST_INPUTS = 10


class Problem(NamedTuple):
    """Row t of `y` is (target t - centre[t]) / scale[t], and `weight` is over its mean.

    Three or more classes are one target, with a line for each.
    Fold f holds out the rows order[fold_bounds[f]:fold_bounds[f + 1]].
    """

    y: Array
    centre: Array
    scale: Array
    weight: Array | None
    mean_weight: float
    order: Array
    fold_bounds: Array
    levels: Levels
    options: Options

    @classmethod
    def of(cls, y: Array, weight: Array | None, levels: Levels, options: Options) -> "Problem":
        n, family = len(y), family_of(options.loss, options.basis == "raw")
        mean_weight = 1.0 if weight is None else float(weight.mean())
        weight = None if weight is None else weight / mean_weight
        targets = np.array(y.reshape(n, -1).T, np.float64, order="C")
        order = np.random.default_rng(options.seed).permutation(n).astype(np.int32)
        if options.loss.classifies:
            order = _stratified(order, targets.argmax(axis=0) if len(targets) > 1 else targets[0])
            targets = targets[None] if len(targets) > 1 else targets
        parts = [family.standardised(each, weight) for each in targets]
        y, centre, scale = map(np.array, zip(*parts, strict=True))
        bounds = _fold_bounds(n, options.cv)
        return cls(y, centre, scale, weight, mean_weight, order, bounds, levels, options)

    @property
    def family(self) -> Family:
        return family_of(self.options.loss, self.options.basis == "raw")

    @property
    def least_evidence(self) -> float:
        """The logarithm of the factor by which terms must lower the constant's held-out error."""
        return EVIDENCE * self.family.power / (2 * len(self.held_out))

    @property
    def folds(self) -> int:
        return len(self.fold_bounds) - 1

    @property
    def held_out(self) -> Array:
        return self.order[: self.fold_bounds[-1]]

    @property
    def sample_weight(self) -> Array | None:
        """As it was given: maps count a weight as so many repeats."""
        return None if self.weight is None else self.weight * self.mean_weight

    def sample(self, U: Array, polynomials: Polynomials, target: int) -> Sample:
        return Sample(
            U, self.y[target], self.weight, polynomials, self.levels, self.family, self.order
        )

    def split(self, sample: Sample, fold: int) -> tuple[Sample, Sample]:
        """The fold's training rows and its held-out rows."""
        held = np.zeros(len(self.order), bool)
        held[self.fold_bounds[fold] : self.fold_bounds[fold + 1]] = True
        return sample.take(~held), sample.take(held)

    def limits(self, d: int, terms: int) -> Limits:
        Q, inputs = self.options.Q, self.options.max_inputs
        inputs = min(d, MOST_INPUTS if inputs is None else inputs)
        degree = HIGHEST_DEGREE * inputs if Q is None else Q
        return Limits(degree, max(1, min(inputs, degree)), max(1, terms))

    def curve(self, target: int, sizes: Array, errors: Array, chosen: int) -> Curve:
        rows = self.held_out
        y, weight = self.y[target][..., rows], None if self.weight is None else self.weight[rows]
        losses = self.family.mean_loss(errors, y, weight, self.scale[target])
        return Curve(frozen(sizes), frozen(losses), chosen)

    def expansion(
        self, target: int, terms: Array, w: Array, ridge: Array, curve: Curve, residual: Array
    ) -> Expansion:
        """In the units of y and of the weights."""
        pairs, degree = tables.as_pairs(terms), tables.total_degree(terms)
        order = sorted(range(len(w)), key=lambda i: (degree[i], [(j, -p) for j, p in pairs[i]]))
        w = w * self.scale[target] + self.centre[target] * (degree == 0)
        return Expansion(
            tuple(pairs[i] for i in order),
            frozen(w[order]),
            frozen(ridge[order] * self.mean_weight),
            curve,
            frozen(residual * self.scale[target]),
        )


def _stratified(order: Array, labels: Array) -> Array:
    """With the rows of each class spread evenly, so that every fold has its share of them."""
    place, labels = np.empty(len(order)), labels[order]
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        place[own] = (np.arange(len(own)) + 0.5) / len(own)
    return order[np.argsort(place, kind="stable")]


def _fold_bounds(n: int, cv: int) -> Array:
    cv = min(cv, n)
    size = min(n / cv, ENOUGH_HELD_OUT / 2)
    folds = min(cv, 2 * math.ceil(ENOUGH_HELD_OUT / (2 * size)))
    return np.round(np.arange(folds + 1) * size).astype(np.intp)
