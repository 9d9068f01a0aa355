"""The tests and intervals of `Model.describe`. docs/inference.md derives them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nltfast._algebra.cholesky import substitute_transposed
from nltfast._model.caveats import NO_FREEDOM, allows_F, notes_on, term_freedom, why_no_tests
from nltfast._model.covariance import ErrorRoot
from nltfast._model.description import Description, LackOfFit
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import Array, frozen, may_overflow
from nltfast._support.errors import AccuracyWarning, warn
from nltfast._support.memory import require_memory

_NUMBERS = ("w", "stderr", "t", "p", "low", "high")
# In an alias, a term this far below the largest is rounding.
_ALIAS_ROUNDING = 1e-11


def critical_value(freedom: Any, level: float) -> Any:
    """Student's, or with infinite freedom the normal one."""
    from scipy.special import ndtri, stdtrit

    tail = (1 - level) / 2
    return -np.where(np.isinf(freedom), ndtri(tail), stdtrit(freedom, tail))


def _tail_of_F(F: Array, tested: float, freedom: Any) -> Array:
    from scipy.special import chdtrc, fdtrc

    return np.where(np.isinf(freedom), chdtrc(tested, tested * F), fdtrc(tested, freedom, F))


def _raw_roots(fitted: Fitted) -> Iterator[ErrorRoot]:
    """For raw inputs, with NaN for a term that is dropped or held, or whose rows show no noise."""
    assert fitted.covariance is not None
    if not fitted.covariance.freedom > 0:
        warn(f"The standard errors are NaN. {NO_FREEDOM}", AccuracyWarning)
    d = fitted.basis.terms.d
    for each in fitted.error_roots():
        root = fitted.basis.to_monomials(each.root, np.zeros(d), np.ones(d))
        root[~fitted.kept | fitted.held | (term_freedom(fitted) == 0)] = np.nan
        yield each._replace(root=root)


@may_overflow
def standard_errors(fitted: Fitted) -> Array:
    """Of shape (D, targets), in Φ order."""
    return np.hstack(
        [
            np.outer(np.hypot.reduce(root, axis=1), np.sqrt(variance))
            for root, _, variance in _raw_roots(fitted)
        ]
    )


@may_overflow  # In raw units, a variance can be beyond float64.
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
            _test_each_term(fitted, table.reshape(len(table), -1), level)
            F, F_p = _test_all_terms(fitted, table["p"].reshape(len(table), -1))
            lack_of_fit = _lack_of_fit(fitted)
        r2 = _r2(fitted)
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
        notes=tuple(notes_on(fitted, names, obstacle, r2)),
        _fitted=fitted,
    )


def _test_each_term(fitted: Fitted, table: Array, level: float) -> None:
    """Fills in a table of shape (D, targets)."""
    assert fitted.covariance is not None
    listed, statistics = fitted.basis.terms.listed, fitted.statistics
    freedom = np.minimum(term_freedom(fitted)[listed, None], fitted.covariance.freedom)
    error = table["stderr"]
    if statistics.term_inflation is not None:
        error = error * statistics.term_inflation[listed, None]
    margin = critical_value(freedom, level) * error
    table["t"] = table["w"] / table["stderr"]
    table["p"] = _tail_of_F((table["w"] / error) ** 2, 1, freedom)
    table["low"], table["high"] = table["w"] - margin, table["w"] + margin


def _tested_terms(fitted: Fitted) -> Array:
    return np.flatnonzero(fitted.kept)[int(fitted.basis.terms.has_constant) :]


def _test_all_terms(fitted: Fitted, p: Array) -> tuple[Array, Array]:
    """Of whether the constant alone would do. `p` is that of each term, as they are listed."""
    assert fitted.covariance is not None
    tested, F = _tested_terms(fitted), np.full(fitted.schema.targets, np.nan)
    if not len(tested) or fitted.held.any():
        return F, F
    freedom = term_freedom(fitted)[tested]
    # Wald's F is the same in any basis.
    for root, targets, variance in fitted.error_roots() if freedom.all() else ():
        R: Any = np.linalg.qr(root[tested].T, "r")
        if np.diagonal(R).all():
            standardized = substitute_transposed(R, fitted.w[0][targets][:, tested].T)
            F[targets] = np.sum(standardized**2, axis=0) / (len(tested) * variance)
    if allows_F(fitted):
        return F, _tail_of_F(F, len(tested), fitted.covariance.freedom)
    # Bonferroni's bound holds whenever each term's own test does.
    p = p[np.isin(np.arange(len(p))[fitted.basis.terms.listed], tested)]
    return F, np.minimum(np.fmin.reduce(p) * np.isfinite(p).sum(axis=0), 1.0)


def _r2(fitted: Fitted) -> Array:
    """Without a constant term, it is measured against a prediction of 0."""
    statistics, has_constant = fitted.statistics, fitted.basis.terms.has_constant
    if fitted.loss.is_quadratic and fitted.classes is None:
        total = statistics.y_variance + (0.0 if has_constant else statistics.y_mean**2)
        return np.where(total > 0, 1 - fitted.E_in / total, np.nan)
    is_logistic = fitted.loss.has_probabilities and fitted.classes is not None
    if is_logistic and not (statistics.penalized or statistics.has_offsets):
        shares = (1 + statistics.y_mean * (1 if fitted.loss.joint else [-1, 1])) / 2
        mcfadden = 1 + fitted.report.loss / np.sum(shares * np.log(shares))
        return np.full(fitted.schema.targets, mcfadden)
    return np.full(fitted.schema.targets, np.nan)


def _adjustment(fitted: Fitted) -> float:
    """The degrees of freedom of y about its mean, over those of the residuals."""
    if fitted.covariance is None or not fitted.loss.is_quadratic:
        return math.nan
    freedom, observations = float(fitted.covariance.freedom), fitted.statistics.observations
    if math.isinf(freedom):
        freedom = observations - fitted.report.rank
    return (observations - fitted.basis.terms.has_constant) / freedom if freedom > 0 else math.nan


def _lack_of_fit(fitted: Fitted) -> LackOfFit | None:
    """The residuals against noise that is known, or else that replicated runs measure."""
    if fitted.statistics.cov != "classical":
        return None
    statistics, rank = fitted.statistics.with_pure_error(), fitted.report.rank - fitted.held.sum()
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
    vectors = fitted.statistics.alias_vectors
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
