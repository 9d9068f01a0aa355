"""The oracle: every method in its slowest and plainest form. It imports nothing from nltfast."""

import decimal
import itertools

import mpmath
import numpy as np


def exponents(d, Q):
    rows = [
        np.bincount(np.array(factors, int), minlength=d)
        for degree in range(Q + 1)
        for factors in itertools.combinations_with_replacement(range(d), degree)
    ]
    return np.array(rows)


def columns(X):
    X = np.asarray(X, float)
    return X[:, None] if X.ndim == 1 else X


def phi(X, Q=None, terms=None):
    X = columns(X)
    terms = exponents(X.shape[1], Q) if terms is None else np.asarray(terms)
    return np.prod(X[:, None, :] ** terms, axis=2)


def standardizer(X, weight=None):
    mean = np.average(columns(X), axis=0, weights=weight)
    deviation = np.sqrt(np.average((columns(X) - mean) ** 2, axis=0, weights=weight))
    return lambda new: (columns(new) - mean) / np.where(deviation > 0, deviation, 1)


def ridge(X, y, Q, alpha=0.0, weight=None, penalize_intercept=False, standardize=True):
    """The fitted function."""
    scale = standardizer(X, weight) if standardize else columns
    Z = phi(scale(X), Q)
    root = np.ones(len(Z)) if weight is None else np.sqrt(weight)
    P = np.sqrt(alpha) * np.eye(Z.shape[1])[0 if penalize_intercept else 1 :]
    targets = np.concatenate([(np.asarray(y).T * root).T, np.zeros((len(P), *np.shape(y)[1:]))])
    w = np.linalg.lstsq(np.vstack([Z * root[:, None], P]), targets, rcond=None)[0]
    return lambda new: phi(scale(new), Q) @ w


def logistic(Z, signs, alpha=0.0, weight=None, penalize_intercept=False):
    """The weights and the objective, by damped Newton steps."""
    weight = np.ones(len(Z)) if weight is None else weight
    penalty = alpha * np.r_[penalize_intercept, np.ones(Z.shape[1] - 1)]
    w = np.zeros(Z.shape[1])
    for _ in range(120):
        wrong = np.exp(-np.logaddexp(0, signs * (Z @ w)))
        hessian = Z.T @ (Z * (weight * wrong * (1 - wrong))[:, None]) + np.diag(2 * penalty)
        w += 0.5 * np.linalg.solve(hessian, Z.T @ (weight * signs * wrong) - 2 * penalty * w)
    return w, weight @ np.logaddexp(0, -signs * (Z @ w)) + penalty @ w**2


def cyclic_pocket(Z, signs, w, max_updates):
    """The pocket's weights, and its count of mistakes at the start and after each update."""

    def mistakes(w):
        return int(np.sum((Z @ w > 0) != (signs > 0)))

    best, history, row = w, [mistakes(w)], 0
    while history[-1] and len(history) <= max_updates:
        if (Z[row] @ w > 0) != (signs[row] > 0):
            w = w + signs[row] * Z[row]
            best = w if mistakes(w) < history[-1] else best
            history.append(mistakes(best))
        row = (row + 1) % len(Z)
    return best, history


def exact_fit(X, y, terms, weight=None):
    """Weights, fitted values and standard errors from 400-digit Gram-Schmidt in term order.

    A term in the span of earlier ones gets weight 0.
    """
    with mpmath.workdps(400):
        exact = np.frompyfunc(mpmath.mpf, 1, 1)
        X, y = exact(columns(X)), exact(np.asarray(y, float))
        weight = exact(np.ones(len(y)) if weight is None else np.asarray(weight, float))
        Z = np.array([[mpmath.fprod(x ** np.array(t, object)) for t in terms.tolist()] for x in X])
        found = []
        for z, recipe in zip(Z.T, exact(np.eye(len(terms))), strict=True):
            size = (weight * z) @ z
            for unit, its_recipe in found:
                share = (weight * z) @ unit
                z, recipe = z - unit * share, recipe - its_recipe * share
            if (square := (weight * z) @ z) > size * mpmath.mpf("1e-560"):
                found.append((z / mpmath.sqrt(square), recipe / mpmath.sqrt(square)))
        w = sum(recipe * ((weight * y) @ unit) for unit, recipe in found)
        fitted = Z @ w
        variance = weight @ (y - fitted) ** 2 / max(np.count_nonzero(weight) - len(found), 1)
        errors = (sum(recipe**2 for _, recipe in found) * variance) ** 0.5
        return w.astype(float), fitted.astype(float), errors.astype(float)


def exact_logistic(X, signs, terms, weight=None):
    """The weights, the scores and the mean loss by Newton's method; None if there is no minimum.

    Margins and linear algebra have 250 digits. Rounding each row's exponential to float64 only
    moves its sample weight by as little.
    """
    with decimal.localcontext(prec=250, Emin=decimal.MIN_EMIN, traps=[]):
        exact = np.frompyfunc(decimal.Decimal, 1, 1)
        X, signs = exact(columns(X)), exact(np.asarray(signs, float))
        weight = exact(np.ones(len(X)) if weight is None else np.asarray(weight, float))
        powers = [
            [x**k if k else 1 for x, k in zip(row, term, strict=True)]
            for row in X
            for term in terms.tolist()
        ]
        Z = np.array(powers, object).prod(axis=1).reshape(len(X), -1) * signs[:, None]

        def odds(margins):
            return exact(np.exp(-np.minimum(np.abs(margins.astype(float)), 700)))

        def wrong(margins):
            small = odds(margins)
            return np.where(margins > 0, small, 1) / (1 + small)

        w = exact(np.zeros(len(terms)))
        for _ in range(250):
            margins = Z @ w
            slope, small = weight * wrong(margins), odds(margins)
            system = np.c_[Z.T @ (Z * (weight * small / (1 + small) ** 2)[:, None]), slope @ Z]
            for k in range(len(w)):  # Gauss-Jordan
                row = system[k] / system[k, k]
                system -= np.outer(system[:, k], row)
                system[k] = row
            change, length = Z @ system[:, -1], decimal.Decimal(1)
            if not np.isfinite(change.astype(float)).all() or (margins > 0).all():
                return None
            if (np.abs(change) <= (1 + np.abs(margins)) / 10**10).all():
                losses = np.logaddexp(0, -margins.astype(float))
                loss = np.average(losses, weights=weight.astype(float))
                return w.astype(float), (margins * signs).astype(float), loss
            # No row may lose much more than its margin, and the end may be only a little uphill.
            length = min([length, *((np.abs(margins) + 9)[change < 0] / -change[change < 0])])
            for _ in range(30):
                if (weight * wrong(margins + length * change)) @ change > -(slope @ change) / 10:
                    break
                length /= 2
            w = w + length * system[:, -1]
        return None
