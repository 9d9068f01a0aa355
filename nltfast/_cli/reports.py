"""Models and sweeps as text and as JSON."""

import dataclasses
import json
import math
from typing import Any

import numpy as np

from nltfast import Model, Sweep
from nltfast._cli.messages import complain, describe


def to_json(facts: dict[str, Any]) -> str:
    return json.dumps(_strict(facts), allow_nan=False)


def _strict(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        return _strict(value.tolist())
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _stderr(model: Model) -> Any:
    """The rest of a wide model is still shown where it cannot give these."""
    try:
        return model.stderr
    except ValueError as error:
        complain("warning", describe(error))
        return None


def model_facts(model: Model) -> dict[str, Any]:
    names = ("Q", "features", "classes", "E_in", "term_names", "w")
    return {
        "learner": model._fitted.learner,
        **{name: getattr(model, name) for name in names},
        "stderr": _stderr(model),
        "report": dataclasses.asdict(model.report),
    }


def sweep_facts(sweep: Sweep) -> dict[str, Any]:
    fields = sweep.table.dtype.names or ()
    return {
        "best_Q": sweep.best_Q,
        "best_alpha": sweep.best_alpha,
        "best_l1": sweep.best_l1,
        "table": [dict(zip(fields, row, strict=True)) for row in sweep.table.tolist()],
        "best": model_facts(sweep.best),
    }


def outline(model: Model) -> str:
    report = model.report
    lines = [repr(model), f"rows: {report.rows:,}"]
    lines += [f"rows dropped for a missing value: {report.missing:,}"] if report.missing else []
    lines += [f"solver: {report.solver}, in {report.passes} pass(es)"]
    if (best := report.best_round) is not None:
        lines += [f"held-out error: {report.history[best]:.6g}, in round {best}"]
    lines += [f"dependent terms: {', '.join(report.dropped)}"] if report.dropped else []
    return "\n".join(lines)


def in_full(model: Model) -> str:
    doubts = [f"warning: {message}" for message in model.report.warnings]
    equation = model.equation(steps=model.report.best_round is not None)
    return "\n".join([outline(model), *doubts, "", *_weights(model), "", equation])


def _weights(model: Model) -> list[str]:
    columns = [["term", *model.term_names]]
    targets = model._fitted.schema.target_names or range(model.w[0].size)
    for label, values, digits in (("w", model.w, ""), ("stderr", _stderr(model), ".4g")):
        if values is not None:
            for target, column in zip(targets, values.reshape(len(values), -1).T, strict=False):
                title = label if values.ndim == 1 else f"{label}[{target}]"
                columns.append([title, *(format(value, digits) for value in column.tolist())])
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
