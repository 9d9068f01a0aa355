"""What an exported model computes, in any language."""

import enum
import re
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.product_form import ProductForm
from nltfast._design.maps.columns import ColumnMaps
from nltfast._model.columns import link_of, named_maps
from nltfast._model.fitted import Fitted
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import one_of

METHODS = ("predict", "predict_proba", "decision_function")
_TOLERATED = 1e-10


class Output(enum.Enum):
    """What is made of the scores."""

    SCORE = enum.auto()
    EXPONENTIAL = enum.auto()
    LABEL = enum.auto()
    """That of the highest score, and the first among equals."""
    PROBABILITY = enum.auto()
    """exp(score) of the chosen class, as a share of the sum over all classes."""


_LINKS: dict[str | None, Output] = {"identity": Output.SCORE, "log": Output.EXPONENTIAL}


class ExportPlan(NamedTuple):
    form: ProductForm
    """With one score, or with one for each class. That of the first of two classes is 0."""
    maps: ColumnMaps
    output: Output
    classes: list[Any]
    chosen: int
    """The class whose probability is wanted."""


def plan_export(fitted: Fitted, method: str, target: Any) -> ExportPlan:
    maps, form = named_maps(fitted, "export"), _form(fitted)
    classes = [] if fitted.classes is None else fitted.classes.tolist()
    if not np.isfinite(form.w).all():
        raise ValueError("The weights overflow float64. Rescale the columns, and fit again.")
    if one_of("method", method, METHODS) == "predict_proba":
        if not fitted.loss.has_probabilities:
            raise ValueError("Only a logistic model has probabilities. Fit one with fit_logreg.")
        chosen = 1 if target is None and len(classes) == 2 else _chosen_class(classes, target)
        return ExportPlan(_for_each_class(form), maps, Output.PROBABILITY, classes, chosen)
    if classes and method == "predict":
        if target is not None:
            raise ValueError("A classifier predicts one label, so leave target out.")
        return ExportPlan(_for_each_class(form), maps, Output.LABEL, classes, 0)
    if len(classes) == 2 and target is not None:
        raise ValueError(
            f"Two classes have one score, which is for {classes[1]!r}, so leave target out."
        )
    chosen = _chosen_class(classes, target) if len(classes) > 2 else _chosen_target(fitted, target)
    output = _LINKS.get(link_of(fitted.loss)) if method == "predict" else Output.SCORE
    if output is None:
        raise ValueError(
            f"The link of the {fitted.loss.name} loss has no source text. Export the method "
            '"decision_function", and apply the link yourself.'
        )
    return ExportPlan(form._replace(w=form.w[[chosen]]).pruned(), maps, output, [], 0)


def _for_each_class(form: ProductForm) -> ProductForm:
    return form._replace(w=np.vstack([0 * form.w, form.w])) if len(form.w) == 1 else form


def _chosen_class(classes: list[Any], target: Any) -> int:
    for names, wanted in ((classes, target), (list(map(str, classes)), str(target))):
        if target is not None and wanted in names:
            return names.index(wanted)
    raise ValueError(f"An export gives one number. Choose its class with target=, among {classes}.")


def _chosen_target(fitted: Fitted, target: Any) -> int:
    names, count = fitted.schema.target_names or (), fitted.schema.targets
    if target in names:
        return names.index(target)
    if target is None and count == 1:
        return 0
    if re.fullmatch(r"-?\d+", str(target)) and -count <= int(target) < count:
        return int(target)
    raise ValueError(
        f"An export gives one number, and the model has {count} target(s). Choose one with "
        f"target=, by its number from 0{f' or its name, from {list(names)}' * bool(names)}."
    )


def _form(fitted: Fitted) -> ProductForm:
    """The model's own, unless `predict` needs double-double for that."""
    form = ProductForm.of(fitted.basis, fitted.w)
    if not isinstance(fitted.basis, DoubleDoubleBasis):
        return form
    low, high = fitted.domain.low, fitted.domain.high
    forms = form, ProductForm.in_powers(fitted.basis, fitted.w, low, high)
    errors = [EPS * np.max(_term_sizes(each, low, high) / fitted.domain.y_size) for each in forms]
    if not min(errors) <= _TOLERATED:
        raise ValueError(
            "This model's terms cancel so far that predict uses twice the digits of a double, "
            f"and an export could be wrong by {min(errors):.0e} of the size of y. Fit with a "
            "lower Q, with centred columns, or without rows that lie far from the rest."
        )
    return forms[int(np.argmin(errors))]


def _term_sizes(form: ProductForm, low: Array, high: Array) -> Array:
    """For each target, the sum of the largest sizes that its terms take on these ranges."""
    ends = (np.array([low, high]) - form.centre) * form.gain
    middle, radius = ends.mean(axis=0), np.ptp(ends, axis=0) / 2
    if form.mix is not None:
        middle, radius = form.mix @ middle, np.abs(form.mix) @ radius
    grids = middle[:, None] + np.outer(radius, np.linspace(-1, 1, 65))
    values = form.polynomials(np.arange(len(grids)), grids, form.degrees.max())
    return np.abs(form.w) @ np.abs(values).max(axis=2)[form.degrees, form.inputs].prod(axis=1)
