"""Standard errors that a wide fit leaves until they are asked for."""

import contextlib
import dataclasses

import numpy as np

from nltfast._algebra.rank import Rounding
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design, gram_bytes
from nltfast._design.offsets import with_offsets
from nltfast._model.fit_statistics import Covariance
from nltfast._model.fitted import Fitted
from nltfast._model.minimum import Minimum
from nltfast._model.sandwiches import Misfit, covariance_at
from nltfast._passes.classes import with_signs
from nltfast._passes.runner import Execution, running
from nltfast._support.memory import TooLarge, memory_limit

# Up to so many terms, the errors from rows in memory take well under a second.
CHEAP_TERMS = 1000


def affordable(terms: Terms) -> bool:
    """Reading an attribute should not fill the machine."""
    return gram_bytes(terms) <= memory_limit() // 2


def with_cheap_covariance(fitted: Fitted) -> Fitted:
    if fitted.deferred and fitted.deferred.rows and fitted.basis.terms.D <= CHEAP_TERMS:
        with contextlib.suppress(ValueError):  # It comes again if the errors are asked for.
            return with_covariance(fitted)
    return fitted


def with_covariance(fitted: Fitted) -> Fitted:
    if fitted.covariance or not fitted.deferred:
        return fitted
    alpha, penalty, rows, reader = fitted.deferred
    terms, loss = fitted.basis.terms, fitted.loss
    if not affordable(terms):
        raise TooLarge(
            f"With D = {terms.D:,} terms, standard errors and intervals would need "
            f"{gram_bytes(terms):,} bytes, over half of this process's memory. The weights and "
            "predictions do not need them. For errors, fit fewer terms."
        )
    if rows:
        reader = rows.reader()
    if reader is None:
        raise ValueError(
            f"A fit of {terms.D:,} terms computes standard errors and intervals from its data "
            "once they are asked for, and this copy has no data. Ask the model that the fit "
            "returned, before you save it."
        )
    with running(reader, Execution()) as runner:
        if fitted.classes is not None and not rows:
            runner = with_signs(runner, fitted.classes, fitted.class_weight)
        design = Design.of(with_offsets(runner, loss), terms).in_basis(fitted.basis)
        errors = design.losses(loss.error, fitted.w[0])
        if not np.allclose(errors / design.marginals.weight, fitted.E_in, rtol=1e-4, atol=0):
            raise ValueError("The training data has changed since the fit. Fit it again.")
        minimum = Minimum(fitted, design, penalty.matrix(alpha, fitted.basis, design.marginals))
        if not loss.is_quadratic:
            covariance = covariance_at(minimum, Misfit.at(minimum))
            return dataclasses.replace(fitted, covariance=covariance)
        systems = design.gram()
        solved = systems.training().factorize(minimum.P, systems.origin(), Rounding.none(terms))
        if len(solved.cholesky.dropped):
            raise ValueError("Rounding hides the standard errors at this alpha. Raise it.")
        root, used = solved.covariance_root(fitted.basis)
        squares = design.losses(loss, fitted.w[0])
        covariance = Covariance.of(root, minimum.observations - used, squares, minimum.unit)
        return dataclasses.replace(fitted, covariance=covariance)
