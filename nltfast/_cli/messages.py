"""Errors and warnings as single lines on stderr, in the command line's own words."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from nltfast._support.errors import AccuracyWarning, ConvergenceWarning, ExtrapolationWarning

_KEYWORDS = (
    "target|features|weight|missing|header|skip_rows|skip_footer|delimiter|decimal|thousands|"
    "encoding|date_format|na_values|keep_default_na|cv|cov|kind|maps|terms"
)
# What a message quotes is the user's own text: it is matched only to be passed over.
_KEYWORD = re.compile(
    rf"(?<!\S)(?:'[^']*'|(?P<name>{_KEYWORDS})="
    r"(?P<value>True|False|\[[\d, ]+\]|(?=-?\d|['\"]))?)"
)


def _as_flag(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if name is None:
        return match[0]
    if name == "terms":
        return "terms= in Python"
    flag = ("--no-" if value == "False" else "--") + name.replace("_", "-")
    if value and value.startswith("["):
        return f"{flag}='{value}'"
    return flag + ("=" if value == "" else "")


def describe(problem: Exception | str) -> str:
    """The library's message, with flags where it names keyword arguments."""
    if isinstance(problem, OSError) and problem.filename:
        return f"{problem.filename}: {problem.strerror}. Check the path."
    if isinstance(problem, OSError) and problem.strerror:
        return problem.strerror
    return _KEYWORD.sub(_as_flag, str(problem)) or type(problem).__name__


def complain(kind: str, message: str) -> None:
    line = " ".join(map(str.strip, message.splitlines()))
    click.echo(f"nltfast: {kind}: {line}", err=True)


@contextmanager
def one_line_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        for category in (AccuracyWarning, ConvergenceWarning, ExtrapolationWarning):
            warnings.simplefilter("default", category)
        warnings.showwarning = lambda message, *_, **__: complain("warning", describe(message))
        yield
