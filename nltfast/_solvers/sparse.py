"""The sparse fit: terms are grown on a bounded sample, and take their weights from all rows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._algebra.conformal import ResidualQuantiles
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.terms import ChosenTerms
from nltfast._design.design import Design
from nltfast._features.composed import Composed
from nltfast._features.feature import Feature
from nltfast._features.orthonormal import Orthonormal
from nltfast._features.powers import Powers
from nltfast._losses import Huber, Logistic, Loss, Poisson, Quantile, Softmax, Squared
from nltfast._passes.classes import class_weight_of
from nltfast._passes.sample import Rows, SampleRows, thinned, with_counts_repeated, without_copies
from nltfast._solvers import growth, sparse_weights
from nltfast._solvers.doubts import TOLERATED, few_digits
from nltfast._solvers.solver import Rounds, Solution, Solver, Stop
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import one_of, whole_number
from nltfast._support.options import option, optional

# A hundred rows for each of a thousand terms choose them about as well as all rows would.
_SAMPLE_ROWS = 100_000
# Wide data gets fewer, but enough to hold some out.
_SAMPLE_BYTES, _FEWEST_SAMPLE_ROWS = 64 << 20, 5000
# Of the arithmetic in `growth`, for checkpoints. Raise it with any change to a task's result.
_GROWTH_VERSION = 6
_UNSETTLED = (
    "The weights from all rows had not settled when the steps ran out. Lower max_terms, or Q."
)


@dataclass(frozen=True, eq=False)
class Sparse(Solver):
    Q: int | None = option(None, optional(whole_number))
    basis: str = option("orthonormal", one_of, ("orthonormal", "raw"))
    maps: Any = "auto"
    """"auto" or None, or one of them for each input's number. Named maps come before the design."""
    max_terms: int | None = option(None, optional(whole_number), 1)
    max_inputs: int | None = option(None, optional(whole_number), 1)
    cv: int = option(5, whole_number, 2)
    seed: int = option(0, whole_number)

    several_targets = chooses_terms = True

    def _require_supported(self, loss: Loss, design: Design) -> None:
        if loss != type(loss)():
            raise ValueError(
                f"A sparse fit takes the {loss.name} loss with no options; got {loss}. For labels, "
                'use loss="logistic", and for a threshold or another quantile, fit_glm.'
            )
        if isinstance(loss, Huber) and design.runner.targets > 1:
            raise ValueError(
                "y has several columns, and Huber's loss one threshold. Fit each alone."
            )
        if isinstance(loss, Softmax) and self.basis == "raw":
            raise ValueError(
                'basis="raw" takes two classes, since more have no one equation each. Use the '
                "default basis, or fit one class against the rest."
            )

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        loss = Softmax() if isinstance(loss, Logistic) and design.runner.targets > 1 else loss
        self._require_supported(loss, design)
        runner, rows = design.runner, design.marginals.rows
        size = max(min(_SAMPLE_ROWS, _SAMPLE_BYTES // (8 * design.terms.d)), _FEWEST_SAMPLE_ROWS)
        sample = runner.run(SampleRows(min(1.0, size / rows), self.seed))
        # A held-out row must not have a copy among the training rows, which would give it away.
        drawn, sample = len(sample.X), without_copies(sample)
        weighted = runner.weighted or len(sample.X) < drawn
        if loss.classifies and weighted:
            sample = with_counts_repeated(sample, class_weight_of(runner), size)
        options = growth.Options(**vars(self), exclusive=runner.reader.exclusive, loss=loss)
        if isinstance(loss, Poisson) and not sample.y.any(axis=0).all():
            raise ValueError(
                f"y is 0 on all {len(sample.y):,} rows on which terms are chosen, so the Poisson "
                "loss has no finite minimum. Give it some counts above 0."
            )
        weight = sample.weight if weighted else None
        execute = functools.partial(runner.execute, version=_GROWTH_VERSION)
        grown = growth.grow(sample.X, sample.y, weight, options, execute)
        basis, places = _basis_of(grown, design.terms.d, self.basis == "raw")
        design, w = design.in_basis(basis), np.zeros((len(places), basis.terms.D))
        for row, own, target in zip(w, places, grown.targets, strict=True):
            row[own] = target.w
        settled = True
        if drawn < rows:
            w, settled = _on_all_rows(design, loss, sample, grown, w, places, self.basis == "raw")
        loss = _with_threshold(loss, basis, w, sample)
        losses = design.losses(loss, w[None]).total[0, 0]
        residuals = np.array([target.residual for target in grown.targets])
        # With a link, the size of a residual depends on the score, so no one width suits all rows.
        additive, rounds = isinstance(loss, Squared | Huber | Quantile), _rounds_of(grown)
        doubts = grown.doubts + _doubts(basis, w, sample, additive)
        return Solution(
            basis,
            w,
            float(losses.mean()),
            Stop.CONVERGED,
            "growth" + " on a sample" * (drawn < rows),
            len(rounds.sizes) - 1,
            doubts=doubts + (_UNSETTLED,) * (not settled),
            training_loss=losses,
            rounds=rounds,
            residual_quantiles=ResidualQuantiles.of(residuals, grown.weight) if additive else None,
            loss=loss,
        )


def _basis_of(grown: growth.Grown, d: int, raw: bool) -> tuple[FeatureBasis, list[Array]]:
    """Over the terms of all targets, and where each target's own stand in it."""
    products = [
        [tuple(j for j, degree in term for _ in range(degree)) for term in target.terms]
        for target in grown.targets
    ]
    merged = ChosenTerms(d, [product for own in products for product in own])
    places = np.split(np.asarray(merged.listed), np.cumsum(list(map(len, products)))[:-1])
    features: list[Feature] = []
    for own, centre, gain, steps, degree in zip(
        grown.maps.features, *grown.polynomials, strict=True
    ):
        recurrence = tuple(map(tuple, steps[:degree].tolist()))
        feature = Powers.plain(degree) if raw else Orthonormal(centre, gain, recurrence)
        features.append(Composed(own, feature) if own else feature)
    return FeatureBasis.of_degrees(features, merged), places


def _on_all_rows(
    design: Design,
    loss: Loss,
    sample: Rows,
    grown: growth.Grown,
    w: Array,
    places: list[Array],
    raw: bool,
) -> tuple[Array, bool]:
    """The weights, and whether they settled. Classes are fitted together, and targets apart."""
    if isinstance(loss, Squared):
        return sparse_weights.least_squares(design, grown, places, raw), True
    ridges = [target.ridge for target in grown.targets]
    parts = [slice(None)] if loss.classifies else [slice(t, t + 1) for t in range(len(w))]
    fits = [
        sparse_weights.minimized(own, loss, sample, w[part], ridges[part], places[part], raw)
        for own, part in zip(design.by_target(), parts, strict=False)
    ]
    return np.vstack([fit[0] for fit in fits]), all(fit[1] for fit in fits)


def _with_threshold(loss: Loss, basis: FeatureBasis, w: Array, sample: Rows) -> Loss:
    """Huber's loss gets that of the fit's own residuals."""
    if not isinstance(loss, Huber):
        return loss
    scores = basis.evaluate(sample.X, w)[0]
    return growth.family_of(loss, basis.are_powers).smooth(sample.y[:, 0], scores, sample.weight, 0)


def _rounds_of(grown: growth.Grown) -> Rounds:
    """The sizes of several targets add, and their errors are averaged."""
    curves = [target.curve for target in grown.targets]
    length = max(len(curve.sizes) for curve in curves)
    sizes, errors = (
        np.array([np.pad(each, (0, length - len(each)), "edge") for each in series])
        for series in ([curve.sizes for curve in curves], [curve.errors for curve in curves])
    )
    best = max(int(curve.chosen) for curve in curves)
    return Rounds(tuple(sizes.sum(axis=0).tolist()), tuple(errors.mean(axis=0).tolist()), best)


def _doubts(basis: FeatureBasis, w: Array, sample: Rows, additive: bool) -> tuple[str, ...]:
    """Monomials of an input far from 0 can cancel."""
    if not basis.are_powers or basis.terms.D == 1:
        return ()
    Z = basis.expand(thinned(sample.X, 1024))
    sizes = np.abs(Z) @ np.abs(w.T)
    # Behind a link, what counts is a score's error beside 1, or beside the score if that is large.
    spread = np.ptp(sample.y, axis=0) if additive else np.maximum(np.abs(Z @ w.T).max(axis=0), 1)
    error = float((EPS * sizes / np.where(spread > 0, spread, np.inf)).max())
    remedy = 'Subtract a round number from such inputs, or use basis="orthonormal".'
    return () if error <= TOLERATED else (few_digits(basis.terms.Q, error, remedy),)
