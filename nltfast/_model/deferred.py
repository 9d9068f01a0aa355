"""Standard errors that a wide fit leaves until they are asked for."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.rank import Rounding
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design, gram_bytes
from nltfast._design.offsets import with_offsets
from nltfast._losses import Loss
from nltfast._model.covariance import Covariance
from nltfast._model.minimum import Minimum
from nltfast._model.sandwiches import errors_at
from nltfast._passes.classes import with_signs
from nltfast._passes.runner import Execution, running
from nltfast._passes.sample import Rows
from nltfast._sources.reader import Reader
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array
from nltfast._support.memory import TooLarge, memory_limit

_REMEDY = "The weights and predictions do not need them. For errors, fit fewer terms."


def affordable(terms: Terms) -> bool:
    """Reading an attribute should not fill the machine."""
    return gram_bytes(terms) <= memory_limit() // 2


class Deferred(NamedTuple):
    alpha: float
    penalty: Penalty
    rows: Rows | None
    """All training rows, where they are few. They are never stored."""
    reader: Reader | None = None
    """Otherwise the training data, which only the process that fitted has."""

    def covariance(
        self,
        basis: Basis,
        w: Array,
        loss: Loss,
        classes: Array | None,
        class_weight: Array | None,
        E_in: Array,
        repeats: bool,
    ) -> Covariance | None:
        terms = basis.terms
        if not affordable(terms):
            raise TooLarge(
                f"With D = {terms.D:,} terms, standard errors and intervals would need "
                f"{gram_bytes(terms):,} bytes, over half of this process's memory. {_REMEDY}"
            )
        reader = open_labelled(*self.rows[:3]) if self.rows else self.reader
        if reader is None:
            raise ValueError(
                f"A fit of {terms.D:,} terms computes standard errors and intervals from its data "
                "once they are asked for, and this copy has no data. Ask the model that the fit "
                "returned, before you save it."
            )
        with running(reader, Execution()) as runner:
            if classes is not None and not self.rows:
                runner = with_signs(runner, classes, class_weight)
            design = Design.of(with_offsets(runner, loss), terms).in_basis(basis)
            marginals, errors = design.marginals, design.losses(loss.error, w[None]).total[0, 0]
            if not np.allclose(errors / marginals.weight, E_in, rtol=1e-4, atol=0):
                raise ValueError("The training data has changed since the fit. Fit it again.")
            P = self.penalty.matrix(self.alpha, basis, marginals)
            minimum = Minimum(design, w[0], P, np.ones(terms.D, bool), False, repeats)
            if not loss.is_quadratic:
                return errors_at(minimum, loss).covariance
            systems = design.gram()
            factorization = systems.training().factorize(P, systems.offset(), Rounding.none(terms))
            if len(factorization.cholesky.dropped):
                raise ValueError("Rounding hides the standard errors at this alpha. Raise it.")
            root, used = factorization.covariance_root(basis)
            squares, freedom = design.losses(loss, w[None]).total[0, 0], minimum.observations - used
            return Covariance.of(root, freedom, squares, minimum.weighing.unit)
