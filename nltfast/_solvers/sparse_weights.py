"""The weights that all rows give to terms which were chosen on a sample of them."""

from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.cholesky import factorize
from nltfast._algebra.systems import Triangle
from nltfast._design.design import Design, require_gram_memory
from nltfast._losses import Loss
from nltfast._passes.sample import Rows
from nltfast._solvers import growth
from nltfast._solvers.line_search import backtracked
from nltfast._support.arrays import EPS, Array
from nltfast._support.work import stretches

# The steps end when one would gain less than this share of the noise: the weights are then within
# a tenth of a standard error of the minimum, in any direction.
_SETTLED = 0.01
_MOST_STEPS = 50
# The rows of Z that are held at one time.
_BLOCK_ROWS = 2048


def least_squares(design: Design, grown: growth.Grown, places: list[Array], by_qr: bool) -> Array:
    """One pass gives R with RᵀR = [Z y]ᵀ[Z y], and each target is fitted on its own columns."""
    D, targets = design.terms.D, len(places)
    require_gram_memory(design.terms, targets)
    # Monomials need the digits of a QR, and some targets may have no constant to take y's centre.
    systems = design.qr(centre_y=False) if by_qr else design.gram()
    if isinstance(system := systems.training(), Triangle):
        R = system.R
    else:
        R = np.hstack(factorize(system.gram()).least_squares_form(system.projections))
    w = np.zeros((targets, D))
    for t, (own, target) in enumerate(zip(places, grown.targets, strict=True)):
        A = np.vstack([R[:, own], np.diag(np.sqrt(target.ridge))])
        norms = np.linalg.norm(A, axis=0) + 1e-300
        w[t, own] = np.linalg.lstsq(A / norms, np.pad(R[:, D + t], (0, len(own))), EPS)[0] / norms
    return w + systems.offset().T


class _Point(NamedTuple):
    """All arrays have a row for each of the scores that are fitted together."""

    w: Array
    value: float
    gradient: Array


class _Outline(NamedTuple):
    """What the sample shows of the objective on all rows."""

    loss: Loss
    noise: float
    roots: list[Array]
    """For each score, T with T·Tᵀ near the inverse of the Hessian of its own terms."""


def minimized(
    design: Design,
    loss: Loss,
    sample: Rows,
    w: Array,
    ridges: list[Array],
    places: list[Array],
    raw: bool,
) -> tuple[Array, bool]:
    """From w, which has a row for one target or for each class; and whether the steps settled.

    The Hessian is the sample's, corrected by each step as in the method of Broyden, Fletcher,
    Goldfarb and Shanno. So a pass only takes the gradient.
    """
    smooth, noise, roots = _outline(design, loss, sample, w, ridges, places, raw)
    ridge = np.zeros_like(w)
    for row, own, given in zip(ridge, places, ridges, strict=True):
        row[own] = given

    def measure(w: Array) -> _Point:
        total, gradient = design.gradient(smooth, w if len(w) > 1 else w[0])
        return _Point(w, total + np.sum(ridge * w**2), gradient + 2 * ridge * w)

    def values(trials: Array) -> Array:
        totals = design.losses(smooth, trials).total[:, 0, design.target]
        return totals + np.sum(ridge * trials**2, axis=(1, 2))

    point, moves = measure(w), list[tuple[Array, Array]]()
    for _ in range(_MOST_STEPS):
        step = -_inverse_hessian_times(point.gradient, moves, roots, places)
        if (gain := -float(np.vdot(step, point.gradient)) / 2) <= _SETTLED * noise:
            return point.w + step, True
        if (better := backtracked(measure, values, point, step, gain, 0.0)) is None:
            return point.w, True  # Rounding hides what is left to gain.
        move, change = better.w - point.w, better.gradient - point.gradient
        moves += [(move, change)] * bool(np.vdot(move, change) > 0)
        point = better
    return point.w, False


def _inverse_hessian_times(
    gradient: Array, moves: list[tuple[Array, Array]], roots: list[Array], places: list[Array]
) -> Array:
    """Each of the moves, with the change that it made to the gradient, corrects those before."""
    if not moves:
        product = np.zeros_like(gradient)
        for row, given, own, T in zip(product, gradient, places, roots, strict=True):
            row[own] = T @ (given[own] @ T)
        return product
    move, change = moves[-1]
    along = np.vdot(move, gradient) / np.vdot(move, change)
    rest = _inverse_hessian_times(gradient - along * change, moves[:-1], roots, places)
    return rest + (along - np.vdot(change, rest) / np.vdot(move, change)) * move


def _outline(
    design: Design,
    loss: Loss,
    sample: Rows,
    w: Array,
    ridges: list[Array],
    places: list[Array],
    raw: bool,
) -> _Outline:
    family, scores = growth.family_of(loss, raw), design.basis.evaluate(sample.X, w)
    targets = sample.y.T if len(w) > 1 else sample.y.T[[design.target]]
    weight = sample.weight * (design.marginals.weight / sample.weight.sum())
    smooth, curvatures = family.smooth(targets[0], scores[0], weight, len(places[0])), []
    for c, y in enumerate(targets):
        _, slope, curvature = growth.derivatives(smooth, y, scores[c] - growth.offset_of(scores, c))
        curvatures.append(curvature * weight)
    noise = family.noise(slope, curvature, weight, len(places[0]))
    noise *= design.marginals.weight / design.marginals.rows
    # Monomials need the digits of a QR. For them these are triangles, and otherwise Gram matrices.
    sums: list[Any] = [np.diag(np.sqrt(2 * ridge) if raw else 2 * ridge) for ridge in ridges]
    for rows in stretches(len(sample.X), 0, _BLOCK_ROWS):
        Z = design.basis.expand(sample.X[rows])
        for c, own in enumerate(places):
            A = Z[:, own] * np.sqrt(curvatures[c][rows, None])
            sums[c] = np.linalg.qr(np.vstack([sums[c], A]), mode="r") if raw else sums[c] + A.T @ A
    roots = [np.linalg.inv(each if raw else np.linalg.cholesky(each).T) for each in sums]
    return _Outline(loss if len(w) > 1 else smooth, noise, roots)
