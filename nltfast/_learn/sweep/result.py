"""The result of a sweep: its table, its models, and how it prints."""

import html
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nltfast._algebra.price import vc_bound
from nltfast._learn.sweep.choice import RULES, choose, deciding_measure
from nltfast._learn.sweep.validation import Candidate, Measures
from nltfast._losses import Loss
from nltfast._model.model import Model
from nltfast._support.arrays import Array, frozen
from nltfast._support.memory import format_count

FIELDS = [
    ("Q", np.int64),
    ("alpha", np.float64),
    ("D", np.int64),
    ("d_vc", np.int64),
    *((name, np.float64) for name in ("E_in", "E_val", "E_val_se", "bound")),
]


class Sweep:
    """The errors of each degree and penalty, and the choice among them. `sweep_Q` makes one.

    It prints as a table.

    Attributes
    ----------
    table : structured array
        A row for each (Q, alpha), with the fields Q, alpha, D, d_vc, E_in, E_val, E_val_se and
        bound. The last is `vc_bound` at delta=0.05, and is printed only where it applies: to
        the error rate of two classes.
        A sweep with `l1s` has a row for each of those too, and the further field l1.
        What could not be computed is NaN, and the printed table says why.
    best_Q : int
    best_alpha, best_l1 : float
    best : Model
        The choice, fitted on all rows.
    """

    table: Array
    best_Q: int
    best_alpha: float
    best_l1: float
    best: Model
    _shown: Loss
    """What E_in and E_val are the mean of."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        measures: Measures,
        rule: str,
        tie_tolerance: float,
        method: str,
    ) -> None:
        self._candidates, self._rule, self._method = candidates, rule, method
        self._measure = deciding_measure(candidates, measures, rule, tie_tolerance)
        self._shown = measures.shown
        self._chosen = chosen = choose(candidates, self._measure, rule, tie_tolerance)
        assert chosen.outcome is not None
        rows = chosen.outcome.fitted.report.rows
        self._fields = FIELDS + [("l1", np.float64)] * any(each.l1 for each in candidates)
        self.table = frozen([_row(e, rows)[: len(self._fields)] for e in candidates], self._fields)
        self.best_Q, self.best_alpha, self.best_l1 = chosen.Q, chosen.alpha, chosen.l1
        self.best = chosen.outcome.model()

    def model(self, Q: int, alpha: float | None = None, l1: float | None = None) -> Model:
        """The model of one row of the table, fitted on all rows.

        Without the penalties it is the choice if that has this degree, or else the row of the
        lowest E_val.
        """
        rows = [each for each in self._candidates if each.Q == Q and alpha in (None, each.alpha)]
        if rows and not (rows := [each for each in rows if l1 in (None, each.l1)]):
            raise ValueError(f"The sweep has no row for l1={l1}. Give one of its l1s.")
        if not rows:
            raise ValueError(
                f"The sweep has no row for Q={Q}{'' if alpha is None else f', alpha={alpha}'}. Its "
                f"degrees are {np.unique(self.table['Q']).tolist()}, and its alphas "
                f"{np.unique(self.table['alpha']).tolist()}."
            )
        if any(each is self._chosen for each in rows):
            return self.best
        row = min(
            rows, key=lambda each: np.nan_to_num(getattr(each, self._measure).mean, nan=np.inf)
        )
        if row.outcome is None:
            raise ValueError(f"Q={Q} could not be fitted. {row.problem}")
        return row.outcome.model()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1 always showed the error."""
        vars(self).update({"_shown": state["best"]._fitted.loss.error, **state})

    @property
    def _shows_error_rates(self) -> bool:
        return self._shown.name == "zero-one"

    @property
    def _has_bound(self) -> bool:
        return self._shows_error_rates and self.best._fitted.schema.targets == 1

    def _cells(self) -> list[list[str]]:
        names = [name for name, _ in self._fields if name != "bound" or self._has_bound]
        cells = [[*names, ""]]
        for each, row in zip(self._candidates, self.table[names].tolist(), strict=True):
            numbers = ["-" if math.isnan(value) else f"{value:.5g}" for value in row[4:]]
            mark = "<- best" if each is self._chosen else ""
            mark = "passed over" if each.problem else mark + " (!)" * bool(_remarks(each))
            D = format_count(each.D)
            cells.append([str(each.Q), f"{each.alpha:g}", D, D, *numbers, mark.strip()])
        return cells

    def _notes(self) -> list[str]:
        notes = [f"Errors are {self._kind()}; E_val is from {self._method}.", self._choice()]
        notes += ["bound is the VC bound on E_out - E_in, at 95%."] * self._has_bound
        degrees: dict[str, dict[int, None]] = {}
        for each in self._candidates:
            for remark in _remarks(each):
                degrees.setdefault(remark, {})[each.Q] = None
        return notes + [f"Q={', '.join(map(str, at))}: {text}" for text, at in degrees.items()]

    def _kind(self) -> str:
        loss = self._shown
        if self._shows_error_rates or loss.name == "squared":
            return "shares misclassified" if self._shows_error_rates else "mean squared errors"
        options = "".join(f" at {name}={value:.5g}" for name, value in vars(loss).items())
        return f"mean {loss.name} losses{options}"

    def _choice(self) -> str:
        if self._measure == "error" or not self._shows_error_rates:
            paired = self._measure == "loss" and self._rule == "one_se"
            how = " (the standard error of their difference)" * paired
            return f"Best is {RULES[self._rule]} E_val{how}."
        return (
            "E_val would choose a model that predicts one class for all rows, so the loss chooses: "
            f"best is {RULES[self._rule]} held-out {self.best._fitted.loss.name} loss, "
            f"at {self._chosen.loss.mean:.5g}."
        )

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
        lines = ["  ".join([*map(str.rjust, row, widths), row[-1]]).rstrip() for row in cells]
        return "\n".join(lines + self._notes())

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in row) + "</tr>"

        head, *rows = self._cells()
        body = "".join(line("td", row) for row in rows)
        notes = "<br>".join(map(html.escape, self._notes()))
        return (
            f"<table><thead>{line('th', head)}</thead><tbody>{body}</tbody></table><p>{notes}</p>"
        )


def _remarks(candidate: Candidate) -> tuple[str, ...]:
    if candidate.problem or candidate.outcome is None:
        return (candidate.problem,)
    return candidate.outcome.fitted.report.warnings + (candidate.note,) * bool(candidate.note)


def _row(candidate: Candidate, rows: int) -> tuple[float, ...]:
    Q, alpha, D, outcome, estimate, *_ = candidate
    stored = min(D, np.iinfo(np.int64).max)
    E_in = math.nan if outcome is None else float(outcome.fitted.E_in.mean())
    E_in = E_in if candidate.training_loss is None else candidate.training_loss
    return Q, alpha, stored, stored, E_in, *estimate[:2], vc_bound(D, rows), candidate.l1
