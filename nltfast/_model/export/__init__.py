"""A model as source text that predicts without this package. See docs/export.md."""

from typing import Any

from nltfast._model.export.c import write_c
from nltfast._model.export.plan import plan_export
from nltfast._model.export.sql import write_sql
from nltfast._model.fitted import Fitted
from nltfast._support.errors import one_of

LANGUAGES = {"c": write_c, "sql": write_sql}


def export(fitted: Fitted, language: str, method: str, target: Any) -> str:
    write = LANGUAGES[one_of("language", language, list(LANGUAGES))]
    return write(plan_export(fitted, method, target))
