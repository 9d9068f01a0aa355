"""The means that explanations start from. Most fits have them already, and the rest take a pass."""

import dataclasses

import numpy as np

from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._design.factor_sums import SumFactors
from nltfast._model.background import Background
from nltfast._model.fitted import Fitted
from nltfast._model.observed import Evidence
from nltfast._passes.runner import Runner

# Growth takes long enough to afford a subsample of this many times the usual size.
_LARGER = 8


def with_means(fitted: Fitted, runner: Runner) -> Fitted:
    background, rows = Background(fitted), fitted.report.rows
    if fitted.class_weight is not None:
        # Those weights favour a class, and say nothing of how common its rows are.
        runner = runner.with_spec(class_weight=np.ones_like(fitted.class_weight))
    elif _has_enough(background):
        return fitted
    is_grown = isinstance(fitted.basis, FeatureBasis)
    found = runner.run(SumFactors(background.form, -(-rows // _LARGER) if is_grown else rows))
    subsample = found.subsample if len(found.subsample.X) else None
    domain = fitted.domain._replace(evidence=Evidence(subsample, means=found.sums / found.weight))
    fitted = dataclasses.replace(fitted, domain=domain)
    return Background(fitted).stored(fitted) if is_grown else fitted


def _has_enough(background: Background) -> bool:
    fitted, evidence = background.fitted, background.fitted.domain.evidence
    assert evidence is not None
    has_all_rows = evidence.subsample and len(evidence.subsample.X) == fitted.report.rows
    if evidence.term_means or has_all_rows:
        return True
    if isinstance(fitted.basis, FeatureBasis):
        return False
    # A wide fit of a low degree is spared the making of its form.
    maps, Q = fitted.schema.column_maps, fitted.basis.terms.Q
    multiplies_inputs = maps is not None and any(
        column.map.width > 1 and not column.map.are_indicators for column in maps.by_column
    )
    return Q <= 1 or (Q == 2 and not multiplies_inputs) or background.form.needs_two_moments
