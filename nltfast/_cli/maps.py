"""The flag --maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from nltfast._design.maps.request import AUTO, named_maps

_SPELLINGS = [name for name, kind in named_maps().items() if kind.takes(0)]
_SPELLINGS += [
    ":".join([name, *map(str.upper, kind.parameters)])
    for name, kind in named_maps().items()
    if kind.parameters
]
_CHOICES = f"{', '.join(_SPELLINGS)}, none, or for --learner sparse {AUTO}"


def _one_map(text: str) -> Any:
    if text in (AUTO, "none"):
        return None if text == "none" else text
    name, *arguments = text.split(":")
    kind = named_maps().get(name)
    if kind and kind.reads == "level" and arguments:
        return name, ":".join(arguments)
    if kind is None or not kind.takes(len(arguments)):
        raise click.BadParameter(f"{text!r} is no map. Use {_CHOICES}.")
    return (name, *map(_number, arguments, kind.parameters)) if arguments else name


def _number(text: str, parameter: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is no {parameter}. Give a number: for dates in seconds, as 86400 for a day."
        ) from None


def _parsed(_context: Any, _flag: Any, given: Sequence[str]) -> dict[str, Any]:
    """The keyword of the fits, or nothing, which leaves the learner's default."""
    parts = [text.rpartition("=") for text in given]
    if len(parts) == 1 and not parts[0][1]:
        return {"maps": _one_map(given[0])}
    by_column = {column: _one_map(name) for column, _, name in parts}
    if "" in by_column or len(by_column) < len(parts):
        raise click.BadParameter("give one map for all numbers, or COLUMN=MAP once for each.")
    return {"maps": by_column} if by_column else {}


option = click.option(
    "--maps",
    "given_maps",
    multiple=True,
    callback=_parsed,
    metavar="MAP|COLUMN=MAP",
    help=f"For all numeric columns, or for one; repeat that for several. A map is {_CHOICES}. "
    "Text is a category without being named.",
)


def keywords(flags: Mapping[str, Any], may_choose: bool = False) -> dict[str, Any]:
    """`maps` and `missing` for a fit. Rows are dropped by the source."""
    indicates = "indicate" in flags["missing"] or (may_choose and not flags["missing"])
    missing = "indicate" if indicates else "error"
    return {"maps": AUTO if may_choose else None, **flags["given_maps"], "missing": missing}
