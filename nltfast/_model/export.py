"""A model as source text that predicts without this package. See docs/export.md."""

import re
from typing import Any

import numpy as np

from nltfast._design.offsets import require_offsets_suit
from nltfast._expr.languages import LANGUAGES
from nltfast._expr.nodes import Cell, Expr, choice, clip, constant, exp, log, node, number, total
from nltfast._expr.printer import Program
from nltfast._model.background import named_maps
from nltfast._model.fitted import Fitted
from nltfast._model.trees import accurate_form, scores
from nltfast._support.arrays import Array
from nltfast._support.errors import one_of

METHODS = ("predict", "predict_proba", "decision_function")
# Databases and sheets stop with an error where exp would overflow or underflow.
_LARGEST_EXPONENT = 700.0


def export(
    fitted: Fitted,
    language: str,
    name: str,
    dialect: str | None,
    method: str,
    target: Any,
    offset: str | None,
    exposure: str | None,
) -> str:
    printer = LANGUAGES[one_of("language", language, list(LANGUAGES))]
    if dialect is not None:
        if not printer.dialects:
            raise ValueError(f"The language {language!r} has no dialects, so leave dialect out.")
        one_of("dialect", dialect, printer.dialects)
    given = {"offset": offset, "exposure": exposure}
    offsets = {role: column for role, column in given.items() if column is not None}
    require_offsets_suit(offsets, fitted.loss, fitted.classes)
    program = _program(fitted, one_of("method", method, METHODS), target, printer.flat, offsets)
    return printer(program._replace(name=name), dialect).source()


def _program(
    fitted: Fitted, method: str, target: Any, flat: bool, offsets: dict[str, str]
) -> Program:
    maps, form = named_maps(fitted, "export"), accurate_form(fitted)
    if not np.isfinite(form.w).all():
        raise ValueError("The weights overflow float64. Rescale the columns, and fit again.")
    cells = [cell.data for cell in maps.cells()]
    added = [_offset(role, name, cells) for role, name in offsets.items()]

    def scores_of(w: Array) -> list[Expr]:
        polynomials = scores(form._replace(w=w), maps.exprs(), flat)
        return [sum(added, each) for each in polynomials]

    classes = [] if fitted.classes is None else fitted.classes.tolist()
    if method == "predict_proba":
        if not (fitted.loss.has_probabilities and classes):
            raise ValueError("Only a logistic model has probabilities. Fit one with fit_logreg.")
        chosen = 1 if target is None and len(classes) == 2 else _chosen_class(classes, target)
        probability = _probability(scores_of(form.w), chosen)
        return Program(probability, cells, meaning=f"the probability of {classes[chosen]!r}")
    if classes and method == "predict":
        if target is not None:
            raise ValueError("A classifier predicts one label, so leave target out.")
        return Program(_label(scores_of(form.w)), cells, labels=classes)
    if len(classes) == 2 and target is not None:
        raise ValueError(
            f"Two classes have one score, which is for {classes[1]!r}, so leave target out."
        )
    chosen = _chosen_class(classes, target) if len(classes) > 2 else _chosen_target(fitted, target)
    [score] = scores_of(form.w[[chosen]])
    if method == "decision_function":
        return Program(score, cells, meaning="the score")
    return Program(_mean(fitted, score), cells)


def _offset(role: str, name: Any, cells: list[Cell]) -> Expr:
    """What that column adds to the score. It joins the cells, unless it is one of them."""
    if not isinstance(name, str):
        raise ValueError(f"An export reads its {role} from a column. Give that column's name.")
    names = [cell.name for cell in cells]
    cell = number(names.index(name) if name in names else len(cells), name)
    if name not in names:
        cells.append(cell.data)
    return log(cell) if role == "exposure" else cell


def _mean(fitted: Fitted, score: Expr) -> Expr:
    link: Any = fitted.loss.link
    try:
        return link.inverse(score)
    except (TypeError, AttributeError):
        raise ValueError(
            f'The {link.name} link has no formula. Export the method "decision_function", and '
            "apply the link yourself."
        ) from None


def _probability(by_class: list[Expr], chosen: int) -> Expr:
    """The first of two classes has the score 0."""
    by_class = [constant(0.0), *by_class] if len(by_class) == 1 else by_class
    leads = [score - by_class[chosen] for k, score in enumerate(by_class) if k != chosen]
    odds = [exp(clip(lead, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)) for lead in leads]
    return 1 / total([1.0, *odds])


def _label(by_class: list[Expr]) -> Expr:
    """The first class that no later one beats. The last has a test too, so that a gap has none."""
    by_class = [constant(0.0), *by_class] if len(by_class) == 1 else by_class
    tests = [
        node("and", *(later <= score for later in by_class[k + 1 :]))
        for k, score in enumerate(by_class[:-1])
    ]
    tests.append(by_class[-1] > by_class[-2])
    return choice((test, node("label", data=k)) for k, test in enumerate(tests))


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
    by_name = f" or its name, from {list(names)}" if names else ""
    raise ValueError(
        f"An export gives one number, and the model has {count} target(s). Choose one with "
        f"target=, by its number from 0{by_name}."
    )
