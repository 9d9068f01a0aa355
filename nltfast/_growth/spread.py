"""How far new rows miss a model, from its held-out rows. See "Intervals" in docs/growth.md."""

import numpy as np

from nltfast._algebra.conformal import HeldOutErrors, Tail
from nltfast._design.maps.columns import Input
from nltfast._growth.dictionary import Fit, Inputs, Limits
from nltfast._growth.expansion import basis_of
from nltfast._growth.fold import Response, Split
from nltfast._growth.growth import Growth
from nltfast._growth.path import Each
from nltfast._growth.ramps import RampDictionary
from nltfast._losses import Loss, Poisson
from nltfast._passes.sample import thinned
from nltfast._support.arrays import Array

# The size of the residuals is fitted on at most this many rows, by a sum of so many functions.
_ROWS, _TERMS = 4000, 24
# A residual counts as no larger than this share of them are, so that outliers set no width.
_USUAL = 0.98


def held_out_errors(
    inputs: Inputs,
    loss: Loss,
    y: Array,
    scores: Array,
    offset: Array,
    drifts: bool,
    seed: int,
    each: Each,
) -> HeldOutErrors:
    """From the held-out rows of one target, and their scores.

    Where the data `drifts`, the side to which earlier rows missed says nothing of later ones.
    """
    means = loss.inverse_link(scores + offset)
    with np.errstate(divide="ignore", invalid="ignore"):
        residuals = np.nan_to_num((y - means) / np.sqrt(loss.variance(means)))
    X = np.column_stack([inputs.X, scores])
    described = (*inputs.described, Input(-1, "number", True))
    rows = thinned(np.arange(len(X)), _ROWS)
    seen = X[rows]
    if drifts:  # An input may only have marked the time, so the score alone sets the width.
        seen[:, :-1], described = 0.0, (described[-1],) * len(described)
    some = Inputs(seen, inputs.weight[rows], described, seen.min(axis=0), seen.max(axis=0))
    dictionary = RampDictionary(some, Limits(None, 1, _TERMS))

    sizes = np.abs(residuals[rows] - np.median(residuals))
    sizes = np.minimum(sizes, np.quantile(sizes, _USUAL))
    zero = np.zeros(1)
    fit = Fit(dictionary.start[:1], zero, zero, zero, 1.0)
    if sizes.any():
        # Poisson's loss gives the mean size under a log link, and admits a residual of 0.
        response = Response.of(Poisson(), sizes[None] / sizes.mean(), some.weight)
        growth = Growth(dictionary, response, dictionary.start[:1], seed, False)
        halves = [np.arange(first, len(rows), 2, dtype=np.int32) for first in (0, 1)]
        growth.add([Split(*halves), Split(*halves[::-1])])
        [fit] = growth.result(each, 2).fits
    basis, [w], _ = basis_of(dictionary, [fit], with_trends=False)
    standardized = residuals / np.exp(basis.evaluate(X, w[None])[0])
    weight = inputs.weight
    if drifts and (not loss.smoothing or loss.smoothing.quantile == 0.5):
        standardized, weight = np.append(standardized, -standardized), np.tile(weight, 2)
    tails = Tail.of(-standardized, weight), Tail.of(standardized, weight)
    return HeldOutErrors(*tails, basis, w)
