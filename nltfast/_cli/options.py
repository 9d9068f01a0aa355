"""The flags that several commands share."""

import csv
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from nltfast._cli import maps
from nltfast._design.maps.request import MISSING
from nltfast._growth.solver import BASES
from nltfast._learn.learners import LEARNERS, losses_of
from nltfast._passes.runner import CHECKPOINT_SECONDS
from nltfast._sources.source import Source, scan

Decorator = Callable[[Any], Any]

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _lines_to_skip(_context: Any, _flag: Any, text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\[? *\d+ *(, *\d+ *)*,?\]?", text):
        raise click.BadParameter(f"{text!r} is neither a count nor a list such as '[1]' or 0,2.")
    lines = [int(number) for number in re.findall(r"\d+", text)]
    return lines if "," in text or "[" in text else lines[0]


def _date_formats(_context: Any, _flag: Any, given: Sequence[str]) -> str | dict[str, str] | None:
    parts = [text.rpartition("=") for text in given]
    if len(parts) == 1 and not parts[0][1]:
        return given[0]
    by_column = {column: date_format for column, _, date_format in parts}
    if "" in by_column or len(by_column) < len(parts):
        raise click.BadParameter("give one format for all dates, or COLUMN=FORMAT once for each.")
    return by_column or None


def reading(*, needs_target: bool, takes_summaries: bool = False) -> Decorator:
    """DATA and the options of `scan`, which `open_data` takes."""
    role = "to learn; repeat it for several" if needs_target else "to leave out of the features"
    return _together(
        click.argument("data", nargs=-1, required=True),
        click.option(
            "--target",
            metavar="COLUMN",
            multiple=True,
            required=needs_target and not takes_summaries,
            help=f"The column {role}. A name, or a number from 0; -1 is the last.",
        ),
        click.option(
            "--features",
            metavar="A,B,...",
            multiple=True,
            help="The input columns. By default, all that no other flag names.",
        ),
        click.option("--weight", metavar="COLUMN", help="The column of row weights."),
        click.option("--offset", metavar="COLUMN", help="A column that is added to the score."),
        click.option("--exposure", metavar="COLUMN", help="One that multiplies a log link's mean."),
        click.option(
            "--missing",
            type=click.Choice(MISSING),
            multiple=True,
            help="With drop, rows with a missing cell are not fitted, and score as missing. With "
            "indicate, a fit fills and flags gaps in the features. Both may be given. A sparse fit "
            "indicates by default.",
        ),
        click.option("--exclude", metavar="A,B,...", multiple=True, help="Columns to leave out."),
        click.option(
            "--date-format",
            metavar="FORMAT|COLUMN=FORMAT",
            multiple=True,
            callback=_date_formats,
            help="How dates are written, such as %d/%m/%Y. A model remembers it.",
        ),
        click.option("--header/--no-header", default=None, help="Whether text has column names."),
        click.option(
            "--skip-rows",
            callback=_lines_to_skip,
            metavar="N|[A,B,...]",
            help="How many lines lie above the table, or which lines to pass over, from 0.",
        ),
        click.option("--delimiter", metavar="CHAR", help="Between fields; ' ' is any spaces."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option("--encoding", default="utf-8", metavar="NAME", help="If it is not UTF-8."),
        click.option(
            "--skip-footer", type=click.IntRange(0), metavar="N", help="Lines below the table."
        ),
        click.option("--thousands", metavar="CHAR", help="The thousands separator."),
        click.option(
            "--na-values",
            metavar="VALUE",
            multiple=True,
            help="A number or word that marks a missing cell; repeat it for several.",
        ),
        click.option(
            "--keep-default-na/--no-keep-default-na",
            default=True,
            help="Whether words such as NA are missing among labels too. By default they are.",
        ),
    )


def listed(texts: Sequence[str]) -> list[str]:
    """The names in the values of a flag that takes A,B,..."""
    lines = [line for text in texts for line in text.splitlines()]
    return [name for row in csv.reader(lines, skipinitialspace=True) for name in row]


def open_data(
    data: Sequence[str], flags: Mapping[str, Any], also_excluded: Sequence[str] = ()
) -> Source:
    """Each option of `scan` is the flag of the same name."""
    given = {name: flags[name] for name in inspect.signature(scan).parameters if name in flags}
    target = flags["target"]
    given["target"] = target[0] if len(target) == 1 else target or None
    given["features"] = listed(flags["features"]) if flags["features"] else None
    given["exclude"] = [*listed(flags["exclude"]), *also_excluded]
    given["missing"] = "drop" if "drop" in flags["missing"] else "error"
    return scan(list(data), **given)


def degree(text: str, **settings: Any) -> Decorator:
    return click.option(
        "-Q", "Q", type=click.IntRange(0), metavar="N", show_default=True, help=text, **settings
    )


def output(text: str, **settings: Any) -> Decorator:
    return click.option("-o", "--output", type=FILE, help=text, **settings)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

running = _together(
    click.option("--threads", type=click.IntRange(1), metavar="N", help="By default, all cores."),
    click.option(
        "--progress/--no-progress",
        default=None,
        help="A bar on stderr. By default, on a terminal once the work is slow.",
    ),
)

resuming = _together(
    click.option("--checkpoint", type=FILE, help="The same command resumes from this file."),
    click.option(
        "--checkpoint-every",
        type=click.FloatRange(0),
        default=CHECKPOINT_SECONDS,
        show_default=True,
        metavar="SECONDS",
        help="The time between two writes of the checkpoint.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Read the files on this Dask cluster."),
    running,
)

repeats = click.option(
    "--repeats",
    is_flag=True,
    default=None,
    help="For standard errors, --weight counts copies of a row. By default it is relative.",
)

learning = _together(
    click.option(
        "--learner",
        type=click.Choice(list(LEARNERS)),
        default="linreg",
        show_default=True,
        help="What to minimise, and how. linreg is least squares; sparse also chooses the terms.",
    ),
    click.option(
        "--loss",
        type=click.Choice([loss.name for loss in losses_of("glm")]),
        help="The loss of one row, for a learner that has several, as glm does.",
    ),
    click.option(
        "--quantile",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        metavar="P",
        help="Of the quantile loss. By default 0.5, the median.",
    ),
    click.option(
        "--threshold",
        type=click.FloatRange(0, min_open=True),
        metavar="T",
        help="Of Huber's loss. By default 1.345 robust deviations of the residuals.",
    ),
    click.option("--power", type=float, metavar="P", help="Of the Tweedie loss. By default 1.5."),
    click.option(
        "--theta", type=float, metavar="T", help="Of the negative binomial loss. By default fitted."
    ),
    repeats,
    maps.option,
    click.option(
        "--max-updates", type=click.IntRange(0), metavar="N", help="The pocket's limit of updates."
    ),
    click.option(
        "--seed",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Fixes the pocket's order, and the folds.",
    ),
    resuming,
    as_json,
)

groups = click.option(
    "--groups", metavar="COLUMN", help="Keep rows with one value of this in one fold."
)


def _directions(_context: Any, _flag: Any, given: Sequence[str]) -> dict[str, int] | None:
    parts = [text.rpartition("=") for text in given]
    directions = {column: click.INT(direction) for column, _, direction in parts if column}
    if len(directions) < len(parts):
        raise click.BadParameter("give COLUMN=+1 or COLUMN=-1, once for each column.")
    return directions or None


def _exponents(_context: Any, _flag: Any, given: str | None) -> list[float] | None:
    return [click.FLOAT(each) for each in given.split(",")] if given else None


sparse = _together(
    click.option(
        "--basis",
        type=click.Choice(BASES),
        help="Of a sparse fit. By default it chooses ramps or orthonormal; raw finds an equation.",
    ),
    click.option(
        "--cv", type=click.IntRange(2), metavar="K", help="A sparse fit's folds, 5 by default."
    ),
    groups,
    click.option("--max-terms", type=click.IntRange(1), metavar="N", help="Of a sparse fit."),
    click.option(
        "--max-inputs", type=click.IntRange(1), metavar="N", help="In one term of a sparse fit."
    ),
    click.option(
        "--monotone",
        multiple=True,
        callback=_directions,
        metavar="COLUMN=+1|-1",
        help="A sparse fit never falls, or never rises, along this; repeat it for several.",
    ),
    click.option(
        "--powers",
        callback=_exponents,
        metavar="P,P,...",
        help="Further exponents for --basis raw, as in --powers=-2,-1,0.5.",
    ),
)
