"""The result of `Model.describe`, and how it prints."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.recurrence_basis import RecurrenceBasis
from nltfast._model.fitted import Fitted
from nltfast._model.report import held_out_measure
from nltfast._model.tables import Part, as_html, as_text
from nltfast._support.arrays import Array

_METHODS = {
    "squared": "Least squares",
    "logistic": "Logistic regression",
    "softmax": "Softmax regression",
    "zero-one": "The pocket algorithm",
}
_MOST_SHOWN, _MOST_IN_AN_ALIAS = 60, 8


class LackOfFit(NamedTuple):
    """The F test of whether residuals exceed the noise, with its two degrees of freedom."""

    F: Any
    p: Any
    freedom: float
    noise_freedom: float


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """A model's weights with their tests. A number that does not apply is NaN, and `notes` say why.

    With k targets, `table` has the shape (D, k), and the statistics the length k.

    Attributes
    ----------
    table : structured array
        For each term: `term`, `w`, `stderr`, `t` = w / stderr, the two-sided `p`, and the `low`
        and `high` ends of the confidence interval.
    r2, r2_adjusted : float
        The share of y's variance that least squares explains, and that share corrected for the
        number of terms. For a logistic model, `r2` is McFadden's.
    F, F_p : float
        The test of whether all weights but the constant are 0.
    aliases : dict
        From each dropped term's name to the terms and multipliers whose sum it equals on the data.
    lack_of_fit : named tuple or None
        `F`, `p`, `freedom` and `noise_freedom`, for replicated runs or known errors.
    freedom : float
        The degrees of freedom of t. They are infinite where t is normal.
    level : float
        Of the intervals.
    notes : tuple of str
    """

    table: Array
    r2: Any
    r2_adjusted: Any
    F: Any
    F_p: Any
    aliases: dict[str, dict[str, float] | None]
    lack_of_fit: LackOfFit | None
    freedom: float
    level: float
    notes: tuple[str, ...]
    _fitted: Fitted = field(kw_only=True)

    def __str__(self) -> str:
        return as_text(list(self._parts(None)))

    def __repr__(self) -> str:
        return as_text(list(self._parts(_MOST_SHOWN)))

    def _repr_html_(self) -> str:
        return as_html(list(self._parts(_MOST_SHOWN)))

    def _parts(self, most: int | None, weight_digits: str = ".7g") -> Iterator[Part]:
        """With up to `most` rows of tables in all, and as many aliases."""
        fitted, schema = self._fitted, self._fitted.schema
        yield from heading(fitted)
        tables = self.table.reshape(len(self.table), -1).T
        shown = len(tables) if most is None else max(1, most // len(self.table))
        for target, rows in enumerate(tables[:shown]):
            name = f"[{schema.target_names[target] if schema.target_names else target}]"
            yield from self._weights(rows, name * len(schema.target_shape), most, weight_digits)
            yield from self._statistics(target)
        if shown < len(tables):
            yield f"{len(tables) - shown:,} more targets are not shown."
        if fitted.loss.joint and not math.isnan(self.r2[0]):
            yield f"McFadden's R², of all classes: {self.r2[0]:.6g}"
        yield from self._aliases(most)
        yield from self.notes

    def _weights(self, rows: Array, of: str, most: int | None, digits: str) -> Iterator[Part]:
        t = "z" if math.isinf(self.freedom) else "t"
        level = f"{100 * self.level:g}%"
        columns = {"w": (f"weight{of}", digits), "stderr": (f"stderr{of}", ".4g"), "t": (t, ".4g")}
        columns |= {"p": ("p-value", ".3g")}
        columns |= {end: (f"{level} {end}", ".6g") for end in ("low", "high")}
        columns = {n: look for n, look in columns.items() if not np.isnan(rows[n]).all()}
        used = rows[(rows["w"] != 0) | ~np.isnan(rows["stderr"])]
        yield [
            ["term", *(title for title, _ in columns.values())],
            *(
                [str(row["term"]), *(_number(row[n], look[1]) for n, look in columns.items())]
                for row in used[:most]
            ),
        ]
        if most is not None and len(used) > most:
            yield f"{len(used) - most:,} more terms are not shown."
        if zeros := len(rows) - len(used) - len(self.aliases):
            yield f"{zeros:,} other term(s) have the weight 0."

    def _statistics(self, target: int) -> Iterator[str]:
        def own(values: Any) -> float:
            return np.ravel(values)[target]

        if not math.isnan(r2 := own(self.r2)) and not self._fitted.loss.joint:
            name = "R²" if self._fitted.classes is None else "McFadden's R²"
            adjusted = own(self.r2_adjusted)
            yield f"{name}: {r2:.6g}" + f", adjusted {adjusted:.6g}" * (not math.isnan(adjusted))
        if not math.isnan(own(self.F)):
            yield f"All terms against none: F = {own(self.F):.6g}, p = {own(self.F_p):.3g}"
        if (test := self.lack_of_fit) and not math.isnan(F := own(test.F)):
            if math.isinf(test.noise_freedom):
                text = f"the known errors: χ² = {F * test.freedom:.6g} on {test.freedom:g}"
            else:
                text = (
                    f"replicated runs: F = {F:.6g} on {test.freedom:g} and {test.noise_freedom:g}"
                )
            yield f"Lack of fit, against {text} degrees of freedom, p = {own(test.p):.3g}"

    def _aliases(self, most: int | None) -> Iterator[str]:
        if self.aliases:
            yield "These terms got the weight 0, since on the data earlier terms give them:"
        for name, combination in list(self.aliases.items())[:most]:
            yield f"  {name}" + ("" if combination is None else f" = {_sum(combination)}")
        if most is not None and len(self.aliases) > most:
            yield f"  and {len(self.aliases) - most:,} more"


def heading(fitted: Fitted) -> Iterator[str]:
    """What was fitted to what, and how well."""
    report, terms, loss = fitted.report, fitted.basis.terms, fitted.loss
    method = _METHODS.get(loss.name, f"{loss.name.capitalize()} regression")
    chosen = " chosen" * (fitted.learner == "sparse")
    size = f"{terms.D:,}{chosen} term(s) up to degree {terms.Q}"
    yield f"{method} on {report.rows:,} rows, with {size}"
    if isinstance(fitted.basis, RecurrenceBasis):
        yield from _chosen_maps(fitted.basis, fitted.schema.inputs)
    if report.missing:
        yield f"Rows dropped for a missing value: {report.missing:,}"
    errors = ", ".join(f"{error:.6g}" for error in fitted.E_in[:8]) + ", …" * (len(fitted.E_in) > 8)
    measure = "squared error" if loss.name == "squared" else "loss"
    if settings := {name: v for name, v in vars(loss).items() if isinstance(v, float)}:
        yield ", ".join(f"{name.capitalize()}: {value:.6g}" for name, value in settings.items())
    if fitted.classes is not None:
        classes = ", ".join(map(str, fitted.classes.tolist()))
        favoured = " (positive weights favour the second)" * (len(fitted.classes) == 2)
        yield f"Classes: {classes}{favoured}"
        yield f"Share of training rows misclassified: {errors}"
    else:
        has_sigma = fitted.statistics and fitted.statistics.known_weight is not None
        weighted = ", weighted by the known errors" if has_sigma else ""
        yield f"Mean {measure} on the training rows{weighted}: {errors}"
    if report.best_round is not None:
        error = report.history[report.best_round]
        yield f"Mean {held_out_measure(loss.name)} on held-out rows: {error:.6g}"
    if (statistics := fitted.statistics) and statistics.cov != "classical":
        yield f"Standard errors allow for unequal noise ({statistics.cov})"
    elif statistics and statistics.known_weight is not None and fitted.covariance:
        yield "Standard errors follow from the known errors of y"


def _chosen_maps(basis: RecurrenceBasis, inputs: tuple[str, ...]) -> Iterator[str]:
    kinds = basis.maps.kinds
    for kind, text in ("rank", "Replaced by their ranks"), ("clip", "Held to their fitted ranges"):
        if names := [inputs[j] for j in basis.terms.inputs if kinds[j] == kind]:
            yield f"{text}: {', '.join(names[:8])}" + ", …" * (len(names) > 8)


def _number(value: float, digits: str) -> str:
    return "" if math.isnan(value) else format(float(value), digits)


def _sum(combination: dict[str, float]) -> str:
    pieces = []
    for name, value in list(combination.items())[:_MOST_IN_AN_ALIAS]:
        size = f"{abs(value):.6g}"
        product = size if name == "1" else name if size == "1" else f"{size} {name}"
        pieces.append(f"{'-' if value < 0 else '+'} {product}")
    more = " + …" * (len(combination) > _MOST_IN_AN_ALIAS)
    return re.sub("^- ", "-", " ".join(pieces).removeprefix("+ ")) + more or "0"
