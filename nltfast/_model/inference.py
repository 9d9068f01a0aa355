"""The tests and intervals of `Model.describe`. docs/inference.md derives them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nltfast._algebra.cholesky import substitute_transposed
from nltfast._model.caveats import NO_FREEDOM, notes_on, why_no_tests
from nltfast._model.covariance import ErrorRoot
from nltfast._model.description import Description, LackOfFit
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import Array, frozen
from nltfast._support.errors import AccuracyWarning, warn
from nltfast._support.memory import require_memory

_NUMBERS = ("w", "stderr", "t", "p", "low", "high")
# In an alias, a term this far below the largest is rounding.
_ALIAS_ROUNDING = 1e-11


def critical_value(freedom: Any, level: float) -> float:
    """Student's, or with infinite freedom the normal one."""
    from scipy.special import ndtri, stdtrit

    tail = (1 - level) / 2
    return -float(stdtrit(freedom, tail) if np.isfinite(freedom) else ndtri(tail))


def _tail_of_F(F: Array, tested: float, freedom: Any) -> Array:
    from scipy.special import chdtrc, fdtrc

    return fdtrc(tested, freedom, F) if np.isfinite(freedom) else chdtrc(tested, tested * F)


def _raw_roots(fitted: Fitted) -> Iterator[ErrorRoot]:
    """For raw inputs, with NaN for a dropped term."""
    assert fitted.covariance is not None
    if not fitted.covariance.freedom > 0:
        warn(f"The standard errors are NaN. {NO_FREEDOM}", AccuracyWarning)
    d = fitted.basis.terms.d
    for each in fitted.error_roots():
        root = fitted.basis.to_monomials(each.root, np.zeros(d), np.ones(d))
        root[~fitted.kept] = np.nan
        yield each._replace(root=root)


def standard_errors(fitted: Fitted) -> Array:
    """Of shape (D, targets), in Φ order."""
    return np.hstack(
        [
            np.outer(np.hypot.reduce(root, axis=1), np.sqrt(variance))
            for root, _, variance in _raw_roots(fitted)
        ]
    )


def covariance_matrices(fitted: Fitted) -> Array:
    terms, matrices = fitted.basis.terms, []
    needed = 16 * fitted.schema.targets * terms.D**2
    require_memory(needed, terms.D, "the covariance", "Use stderr, or fit fewer targets at once.")
    for root, _, variance in _raw_roots(fitted):
        listed = root[terms.listed]
        matrices.append(np.multiply.outer(variance, listed @ listed.T))
    return np.concatenate(matrices).reshape(*fitted.schema.target_shape, terms.D, terms.D)


def describe(fitted: Fitted, names: tuple[str, ...], w: Array, level: float) -> Description:
    """`w` is the model's own, in the order of the names."""
    shape, obstacle = fitted.schema.target_shape, why_no_tests(fitted)
    table = np.empty(w.shape, [("term", np.array(names).dtype), *((n, float) for n in _NUMBERS)])
    table["term"] = np.reshape(names, (-1, *(1 for _ in shape)))
    table[list(_NUMBERS)] = np.nan
    table["w"] = w
    if fitted.covariance and fitted.covariance.freedom > 0:
        table["stderr"] = standard_errors(fitted)[fitted.basis.terms.listed].reshape(w.shape)
    F = F_p = np.full(fitted.schema.targets, np.nan)
    lack_of_fit, freedom = None, math.nan
    # An exact fit has errors of 0, and a constant y has no variance.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if not obstacle:
            assert fitted.covariance is not None
            freedom = float(fitted.covariance.freedom)
            margin = critical_value(freedom, level) * table["stderr"]
            table["t"], table["low"], table["high"] = w / table["stderr"], w - margin, w + margin
            table["p"] = _tail_of_F(table["t"] ** 2, 1, freedom)
            F, F_p = _test_all_terms(fitted)
            lack_of_fit = _lack_of_fit(fitted)
        r2 = _r2(fitted, F)
        r2_adjusted = 1 - (1 - r2) * _adjustment(fitted)

    def per_target(values: Array) -> Any:
        return frozen(values) if shape else float(values[0])

    if lack_of_fit:
        lack_of_fit = lack_of_fit._replace(F=per_target(lack_of_fit.F), p=per_target(lack_of_fit.p))
    table.flags.writeable = False
    return Description(
        table,
        r2=per_target(r2),
        r2_adjusted=per_target(r2_adjusted),
        F=per_target(F),
        F_p=per_target(F_p),
        aliases=_aliases(fitted, names),
        lack_of_fit=lack_of_fit,
        freedom=freedom,
        level=level,
        notes=tuple(notes_on(fitted, obstacle, r2)),
        _fitted=fitted,
    )


def _tested_terms(fitted: Fitted) -> Array:
    return np.flatnonzero(fitted.kept)[int(fitted.basis.terms.has_constant) :]


def _test_all_terms(fitted: Fitted) -> tuple[Array, Array]:
    """Wald's F, of whether the constant alone would do. It is the same in any basis."""
    assert fitted.covariance is not None
    tested, F = _tested_terms(fitted), np.full(fitted.schema.targets, np.nan)
    for root, targets, variance in fitted.error_roots() if len(tested) else ():
        R: Any = np.linalg.qr(root[tested].T, "r")
        if np.diagonal(R).all():
            standardized = substitute_transposed(R, fitted.w[0][targets][:, tested].T)
            F[targets] = np.sum(standardized**2, axis=0) / (len(tested) * variance)
    return F, _tail_of_F(F, max(len(tested), 1), fitted.covariance.freedom)


def _r2(fitted: Fitted, F: Array) -> Array:
    """Without a constant term, it is measured against a prediction of 0."""
    statistics, has_constant = fitted.statistics, fitted.basis.terms.has_constant
    if fitted.loss.name == "squared" and fitted.classes is None:
        if statistics:
            total = statistics.y_variance + (0.0 if has_constant else statistics.y_mean**2)
            return np.where(total > 0, 1 - fitted.E_in / total, np.nan)
        if fitted.covariance:
            return 1 - 1 / (1 + F * len(_tested_terms(fitted)) / fitted.covariance.freedom)
    is_logistic = fitted.loss.has_probabilities
    if is_logistic and statistics and not statistics.penalized:
        shares = (1 + statistics.y_mean * (1 if fitted.loss.joint else [-1, 1])) / 2
        mcfadden = 1 + fitted.report.loss / np.sum(shares * np.log(shares))
        return np.full(fitted.schema.targets, mcfadden)
    return np.full(fitted.schema.targets, np.nan)


def _adjustment(fitted: Fitted) -> float:
    """The degrees of freedom of y about its mean, over those of the residuals."""
    if fitted.covariance is None or fitted.loss.distribution != "normal":
        return math.nan
    freedom, statistics = float(fitted.covariance.freedom), fitted.statistics
    observations = statistics.observations if statistics else freedom + fitted.report.rank
    if math.isinf(freedom):
        freedom = observations - fitted.report.rank
    return (observations - fitted.basis.terms.has_constant) / freedom if freedom > 0 else math.nan


def _lack_of_fit(fitted: Fitted) -> LackOfFit | None:
    """The residuals against noise that is known, or else that replicated runs measure."""
    if fitted.statistics is None or fitted.statistics.cov != "classical":
        return None
    statistics, rank = fitted.statistics.with_pure_error(), fitted.report.rank
    if statistics.known_weight is not None:
        tested, freedom = statistics.observations - rank, math.inf
        F = fitted.E_in * statistics.known_weight / np.float64(tested)
    elif statistics.pure_error is not None and statistics.distinct_rows is not None:
        tested = statistics.distinct_rows - rank
        freedom, pure = statistics.observations - statistics.distinct_rows, statistics.pure_error
        # Rows that are mere copies, y included, measure no noise.
        ratio = np.where(pure > 0, np.maximum(fitted.E_in / pure - 1, 0.0), np.nan)
        F = ratio * freedom / np.float64(tested)
    else:
        return None
    if not (tested > 0 and freedom > 0) or np.isnan(F).all():
        return None
    return LackOfFit(F, _tail_of_F(F, tested, freedom), float(tested), float(freedom))


def _aliases(fitted: Fitted, names: tuple[str, ...]) -> dict[str, dict[str, float] | None]:
    terms, dropped = fitted.basis.terms, np.flatnonzero(~fitted.kept)
    place = np.argsort(np.arange(terms.D)[terms.listed])
    vectors = fitted.statistics.alias_vectors if fitted.statistics else None
    if vectors is None:
        return dict.fromkeys(names[place[term]] for term in dropped)
    origin, unit = np.zeros(terms.d), np.ones(terms.d)
    raw = fitted.basis.to_monomials(vectors, origin, unit)
    # A change of coordinates brings in other dropped terms, which their own aliases remove.
    combinations = -np.linalg.solve(raw[dropped].T, raw.T)
    sizes = np.abs(combinations) * fitted.term_bounds(origin, unit)
    counts = (sizes > _ALIAS_ROUNDING * sizes.max(axis=1, keepdims=True)) & fitted.kept
    return {
        names[place[term]]: {names[place[k]]: float(f"{row[k]:.12g}") for k in np.flatnonzero(own)}
        for term, row, own in zip(dropped, combinations, counts, strict=True)
    }
